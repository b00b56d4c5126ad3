"""What `filter` asks of a record. Unknown words never help one to pass."""

import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tallygram.bulk.job import LazyModel
from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch
from tallygram.io.labels import LABEL_PREFIX, label_key
from tallygram.io.names import listed
from tallygram.lm.vocabulary import BOS, EOS, UNK
from tallygram.runtime.errors import InputError

_FORMS = (
    "MODEL:LABEL>0.8, MODEL:LABEL<0.2, MODEL:perplexity<500, MODEL:perplexity<30% "
    "or MODEL:difference(OTHER)<0"
)
_COMPARISON = re.compile(r"(.+?) *([<>]=?) *([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?) *(%?) *")
_COMPARE = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_NEVER = -90  # ARPA files write -99 for what cannot occur.
_SCORES_AT_ONCE = 1 << 17


class Measure(ABC):
    model: LazyModel
    name: str  # Of its column of scores.

    @property
    def models(self) -> list[LazyModel]:
        return [self.model]

    @abstractmethod
    def __call__(self, batch: Batch) -> np.ndarray:
        """A number for each row, or NaN where the model knows nothing in it."""


@dataclass
class Probability(Measure):
    model: LazyModel
    name: str
    label: int

    def __call__(self, batch: Batch) -> np.ndarray:
        model, parts = self.model.loaded, []
        step = max(1, _SCORES_AT_ONCE // len(model.classes_))
        for start in range(0, len(batch), step):
            values, known = model.scores(batch.slice(start, start + step))
            probabilities = model.decision_.probabilities(values)[:, self.label]
            parts.append(np.where(known, probabilities, np.nan))
        return np.concatenate(parts)


class _TokenCosts:
    """A language model's costs, with each unknown word costing at least what the rarest does.

    A model that was trained with `<unk>` in its corpus would find unknown words likely.
    """

    def __init__(self, handle: LazyModel) -> None:
        self._handle, model = handle, handle.loaded
        everything = np.arange(len(model.lexicon), dtype=np.uint32)
        unigrams = model.tables.find(everything, 1, -1).log_prob
        words = np.delete(unigrams, BOS)
        self._rarest = words[words > _NEVER].min(initial=0)
        self._surcharge = max(unigrams[UNK] - self._rarest, 0)

    def encode(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        model = self._handle.loaded
        return model.splitter.encode(batch.text("text"), model.lexicon)

    def costs(self, tokens: np.ndarray) -> np.ndarray:
        log_probs, at = self._handle.loaded.match(tokens).log_prob, np.flatnonzero(tokens == UNK)
        log_probs[at] = np.minimum(log_probs[at] - self._surcharge, self._rarest)
        return -log_probs


@dataclass
class PerplexityMeasure(Measure):
    model: LazyModel
    name: str

    @cached_property
    def _token_costs(self) -> _TokenCosts:
        return _TokenCosts(self.model)

    def __call__(self, batch: Batch) -> np.ndarray:
        token_costs = self._token_costs
        tokens, starts = token_costs.encode(batch)
        return 10 ** _mean_cost(lambda kept: token_costs.costs(tokens[kept]), tokens, starts)


@dataclass
class Difference(Measure):
    """Moore and Lewis's score: this model's cross-entropy less the other's, in log10 a token."""

    model: LazyModel
    name: str
    other: LazyModel

    @property
    def models(self) -> list[LazyModel]:
        return [self.model, self.other]

    @cached_property
    def _token_costs(self) -> tuple[_TokenCosts, _TokenCosts]:
        return _TokenCosts(self.model), _TokenCosts(self.other)

    def __call__(self, batch: Batch) -> np.ndarray:
        inside, outside = self._token_costs
        (tokens, starts), (others, _) = inside.encode(batch), outside.encode(batch)

        def costs(kept: Any) -> np.ndarray:
            return inside.costs(tokens[kept]) - outside.costs(others[kept])

        return _mean_cost(costs, np.where(others == UNK, others, tokens), starts)


def _mean_cost(
    costs: Callable[[Any], np.ndarray], tokens: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """That of each text, or of the text with its unknown words struck out, whichever is worse."""
    from tallygram.lm.scores import TextScores

    whole = TextScores.of(tokens, costs(slice(None)), starts)
    mean, known = whole.log_prob / np.maximum(whole.tokens, 1), whole.tokens - whole.oov
    if whole.oov.any():
        kept, shift = tokens != UNK, np.append(0, np.cumsum(whole.oov))
        known_only = TextScores.of(tokens[kept], costs(kept), starts - shift)
        mean = np.maximum(mean, known_only.log_prob / np.maximum(known, 1))
    ends = np.diff(np.searchsorted(np.flatnonzero(tokens == EOS), starts))
    return np.where(known > ends, mean, np.nan)


@dataclass
class Condition:
    spelling: str
    measure: Measure
    comparison: str
    limit: float  # NaN until its percentile has been looked up.
    percentile: float | None = None

    def holds(self, scores: np.ndarray) -> np.ndarray:
        return _COMPARE[self.comparison](scores, self.limit)


def parse_conditions(spellings: list[str], sentencepiece: PathLike | None) -> list[Condition]:
    models: dict[str, LazyModel] = {}

    def model_at(path: str) -> LazyModel:
        if path not in models:
            models[path] = LazyModel(os.path.expanduser(path), sentencepiece)
        return models[path]

    return [_parse(spelling, model_at) for spelling in spellings]


def _parse(spelling: str, model_at: Callable[[str], LazyModel]) -> Condition:
    # Paths and labels may hold colons too.
    colons = [match.start() for match in re.finditer(":", spelling)]
    cut = next(
        (at for at in colons if os.path.isfile(os.path.expanduser(spelling[:at]))),
        colons[0] if colons else 0,
    )
    path, match = spelling[:cut], _COMPARISON.fullmatch(spelling[cut + 1 :].strip())
    if not (cut and match):
        raise InputError(f"Cannot read --keep {spelling!r}. Write, in quotes, one of {_FORMS}.")
    model, (subject, comparison, number, percent) = model_at(path), match.groups()
    limit, stem = float(number), Path(path).name.split(".")[0]
    if model.is_classifier:
        measure = Probability(model, f"{stem}_{subject}", _label_number(model, subject))
        if percent or not 0 <= limit <= 1:
            raise InputError(f"In {spelling!r}, the limit is a probability, from 0 to 1.")
        return Condition(spelling, measure, comparison, limit)
    measured = _language_measure(model, stem, subject, model_at)
    if comparison[0] != "<":
        raise InputError(f"In {spelling!r}, use <: a lower limit would keep unknown words.")
    if percent and not 0 < limit <= 100:
        raise InputError(f"In {spelling!r}, a percentile is above 0 and at most 100.")
    if percent:
        return Condition(spelling, measured, "<=", math.nan, limit)
    return Condition(spelling, measured, comparison, limit)


def _language_measure(
    model: LazyModel, stem: str, subject: str, model_at: Callable[[str], LazyModel]
) -> Measure:
    if subject == "perplexity":
        return PerplexityMeasure(model, f"{stem}_perplexity")
    if not (match := re.fullmatch(r"difference\((.+)\)", subject)):
        raise InputError(
            f"{model.name} is a language model, so it has perplexity or difference(OTHER), "
            f"not {subject!r}."
        )
    other = model_at(match[1])
    if other.is_classifier or other.loaded.splitter.to_json() != model.loaded.splitter.to_json():
        raise InputError(f"{other.name} is not a language model that splits as {model.name} does.")
    return Difference(model, f"{stem}_difference", other)


def _label_number(model: LazyModel, label: str) -> int:
    names = [str(name) for name in model.loaded.classes_]
    keys = [label_key(name.removeprefix(LABEL_PREFIX)) for name in names]
    if label in names:
        return names.index(label)
    if (key := label_key(label.removeprefix(LABEL_PREFIX))) in keys:
        return keys.index(key)
    if label.startswith(("perplexity", "difference(")):
        raise InputError(f"{model.name} is a classifier. Only a language model has a {label}.")
    raise InputError(f"{model.name} has no label {label!r}. It has {listed(names)}.")
