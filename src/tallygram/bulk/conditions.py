"""What `filter` asks of a record. Unknown words never help one to pass."""

import math
import os
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tallygram.bulk.job import Model
from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, Utf8
from tallygram.io.labels import label_key
from tallygram.io.names import listed
from tallygram.io.tables.plain import LABEL_PREFIX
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
    model: Model
    name: str  # Of its column of scores.

    @property
    def models(self) -> list[Model]:
        return [self.model]

    @abstractmethod
    def __call__(self, batch: Batch) -> np.ndarray:
        """A number for each row, or NaN where the model knows nothing in it."""


@dataclass
class Probability(Measure):
    model: Model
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


@dataclass
class Perplexity(Measure):
    model: Model
    name: str

    @cached_property
    def _unigrams(self) -> tuple[float, float]:
        """The log probabilities of the rarest word and of `<unk>`."""
        model = self.model.loaded
        log_probs = model.tables.find(
            np.arange(len(model.lexicon), dtype=np.uint32), 1, -1
        ).log_prob
        words = np.delete(log_probs, BOS)
        return float(words[words > _NEVER].min(initial=0)), float(log_probs[UNK])

    def tokens(self, texts: Utf8) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Token ids, their log probabilities, and where each text starts.

        A model trained with `<unk>` in its corpus finds unknown words likely, so here each costs
        at least what the rarest word would.
        """
        model, (rarest, unknown) = self.model.loaded, self._unigrams
        tokens, starts = model.splitter.encode(texts, model.lexicon)
        log_probs, at = model.match(tokens).log_prob, np.flatnonzero(tokens == UNK)
        log_probs[at] = np.minimum(log_probs[at] - max(unknown - rarest, 0), rarest)
        return tokens, log_probs, starts

    def __call__(self, batch: Batch) -> np.ndarray:
        tokens, log_probs, starts = self.tokens(batch.text("text"))
        return 10 ** _mean_cost(tokens, -log_probs, starts)


@dataclass
class Difference(Measure):
    """Moore and Lewis's score: this model's cross-entropy less the other's, in log10 a token."""

    model: Model
    name: str
    inside: Perplexity
    other: Perplexity

    @property
    def models(self) -> list[Model]:
        return [self.model, self.other.model]

    def __call__(self, batch: Batch) -> np.ndarray:
        tokens, inside, starts = self.inside.tokens(batch.text("text"))
        others, outside, _ = self.other.tokens(batch.text("text"))
        return _mean_cost(np.where(others == UNK, others, tokens), outside - inside, starts)


def _mean_cost(tokens: np.ndarray, costs: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The mean over all of a text's tokens or over its known ones, whichever is worse."""
    from tallygram.lm.scores import Scores

    sums = Scores.of(tokens, costs, starts)
    ends = np.diff(np.searchsorted(np.flatnonzero(tokens == EOS), starts))
    known = sums.tokens - sums.oov
    with np.errstate(all="ignore"):
        worse = np.maximum(sums.log_prob / sums.tokens, sums.known_log_prob / known)
    return np.where(known > ends, worse, np.nan)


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
    models: dict[str, Model] = {}

    def model_at(path: str) -> Model:
        if path not in models:
            models[path] = Model(os.path.expanduser(path), sentencepiece)
        return models[path]

    return [_parse(spelling, model_at) for spelling in spellings]


def _parse(spelling: str, model_at: Any) -> Condition:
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
        if percent or not 0 <= limit <= 1:
            raise InputError(f"In {spelling!r}, the limit is a probability, from 0 to 1.")
        measure = Probability(model, f"{stem}_{subject}", _label_number(model, subject))
        return Condition(spelling, measure, comparison, limit)
    if comparison[0] != "<":
        raise InputError(f"In {spelling!r}, use <: a lower limit would keep unknown words.")
    if percent and not 0 < limit <= 100:
        raise InputError(f"In {spelling!r}, a percentile is above 0 and at most 100.")
    measured = _language_measure(model, stem, subject, model_at)
    if percent:
        return Condition(spelling, measured, "<=", math.nan, limit)
    return Condition(spelling, measured, comparison, limit)


def _language_measure(model: Model, stem: str, subject: str, model_at: Any) -> Measure:
    perplexity = Perplexity(model, f"{stem}_perplexity")
    if subject == "perplexity":
        return perplexity
    if not (match := re.fullmatch(r"difference\((.+)\)", subject)):
        raise InputError(
            f"{model.name} is a language model, so it has perplexity or difference(OTHER), "
            f"not {subject!r}."
        )
    other = model_at(match[1])
    if other.is_classifier or other.loaded.splitter.to_json() != model.loaded.splitter.to_json():
        raise InputError(f"{other.name} is not a language model that splits as {model.name} does.")
    return Difference(model, f"{stem}_difference", perplexity, Perplexity(other, ""))


def _label_number(model: Model, label: str) -> int:
    names = [str(name) for name in model.loaded.classes_]
    keys = [label_key(name.removeprefix(LABEL_PREFIX)) for name in names]
    if label in names:
        return names.index(label)
    if (key := label_key(label.removeprefix(LABEL_PREFIX))) in keys:
        return keys.index(key)
    raise InputError(f"{model.name} has no label {label!r}. It has {listed(names)}.")
