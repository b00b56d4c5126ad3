"""The numbers that `filter` takes of a record. Unknown words never improve one."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tallygram.bulk.job import LazyModel
from tallygram.classify.drift import count_answers
from tallygram.io.batch import Batch
from tallygram.lm.unknown_words import count_unknown
from tallygram.lm.vocabulary import BOS, EOS, UNK

_NEVER = -90  # ARPA files write -99 for what cannot occur.
_SCORES_AT_ONCE = 1 << 17


class Measure(ABC):
    model: LazyModel
    name: str  # Of its column of scores.

    @property
    def models(self) -> list[LazyModel]:
        return [self.model]

    @abstractmethod
    def __call__(self, batch: Batch, seen: Counter[str]) -> np.ndarray:
        """A number for each row, or NaN where it is unfamiliar to the model.

        A classifier adds its `count_answers` to `seen`, and a language model its `count_unknown`.
        """


def _probabilities(
    handle: LazyModel, batch: Batch, seen: Counter[str]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some rows at a time: every label's probability, and whether each row is familiar."""
    model = handle.loaded
    step = max(1, _SCORES_AT_ONCE // len(model.classes_))
    for start in range(0, len(batch), step):
        values, known = model.adjusted_scores(batch.slice(start, start + step))
        seen.update(count_answers(values.argmax(axis=1), known))
        yield model.decision_.probabilities(values), known


@dataclass
class Probability(Measure):
    """That a record has one of `labels`. With none named, that of its likeliest label."""

    model: LazyModel
    name: str
    labels: list[int]

    def __call__(self, batch: Batch, seen: Counter[str]) -> np.ndarray:
        exclusive = self.labels and self.model.loaded.decision_.link == "softmax"
        parts = []
        for probabilities, known in _probabilities(self.model, batch, seen):
            named = probabilities[:, self.labels] if self.labels else probabilities
            either = np.minimum(named.sum(axis=1), 1) if exclusive else named.max(axis=1)
            parts.append(np.where(known, either, np.nan))
        return np.concatenate(parts)


@dataclass
class LikeliestLabel(Measure):
    """The label's place in `classes_`."""

    model: LazyModel
    name: str

    def __call__(self, batch: Batch, seen: Counter[str]) -> np.ndarray:
        parts = _probabilities(self.model, batch, seen)
        return np.concatenate([np.where(known, p.argmax(axis=1), np.nan) for p, known in parts])


class _TokenCosts:
    """Tokens' costs (-log10 p), with an unknown word costing at least what the rarest does.

    A model that was trained with `<unk>` in its corpus would find unknown words likely.
    """

    def __init__(self, handle: LazyModel) -> None:
        self._handle, model = handle, handle.loaded
        everything = np.arange(len(model.lexicon), dtype=np.uint32)
        unigrams = model.tables.find(everything, 1, -1).log_prob
        words = np.delete(unigrams, BOS)
        self._rarest = words[words > _NEVER].min(initial=0)
        self._surcharge = max(unigrams[UNK] - self._rarest, 0)

    def encode(self, batch: Batch, seen: Counter[str]) -> tuple[np.ndarray, np.ndarray]:
        model, texts = self._handle.loaded, batch.text("text")
        tokens, starts = model.splitter.encode(texts, model.lexicon)
        totals = int(np.count_nonzero(tokens != BOS)), int(np.count_nonzero(tokens == UNK))
        seen.update(count_unknown(model.splitter, model.lexicon, texts, *totals))
        return tokens, starts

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

    def __call__(self, batch: Batch, seen: Counter[str]) -> np.ndarray:
        token_costs = self._token_costs
        tokens, starts = token_costs.encode(batch, seen)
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

    def __call__(self, batch: Batch, seen: Counter[str]) -> np.ndarray:
        inside, outside = self._token_costs
        tokens, starts = inside.encode(batch, seen)
        others, _ = outside.encode(batch, Counter())

        def costs(kept: Any) -> np.ndarray:
            return inside.costs(tokens[kept]) - outside.costs(others[kept])

        return _mean_cost(costs, np.where(others == UNK, others, tokens), starts)


def _mean_cost(
    costs: Callable[[Any], np.ndarray], tokens: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Each text's cost per token, with its unknown words or without, whichever is higher."""
    from tallygram.lm.scores import TextScores

    whole = TextScores.of(tokens, costs(slice(None)), starts)
    mean, known = whole.log_prob / np.maximum(whole.tokens, 1), whole.tokens - whole.oov
    if whole.oov.any():
        kept, shift = tokens != UNK, np.append(0, np.cumsum(whole.oov))
        known_only = TextScores.of(tokens[kept], costs(kept), starts - shift)
        mean = np.maximum(mean, known_only.log_prob / np.maximum(known, 1))
    ends = np.diff(np.searchsorted(np.flatnonzero(tokens == EOS), starts))
    return np.where(known > ends, mean, np.nan)
