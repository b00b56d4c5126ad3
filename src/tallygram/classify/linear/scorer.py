"""The scorer of every linear model: Naive Bayes, MaxEnt, NBSVM and their blends."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from tallygram.classify.linear.weights import Quantised, add_products, padded
from tallygram.classify.scorer import Contributions, Scorer, Scores, Share
from tallygram.io.batch import Batch
from tallygram.io.container import Stored, require
from tallygram.runtime.jit.simd import LANES, padded_zeros
from tallygram.text.families import Ngrams
from tallygram.text.featuriser import CsrRows, Featuriser
from tallygram.text.normalise import normalise
from tallygram.text.tokeniser import Tokens, words

_IMPOSSIBLE = -1e30
_HALVES = np.array([-0.5, 0.5], np.float32)


def class_scores(scores: np.ndarray) -> np.ndarray:
    """A column per class, from scores in which two classes may share one."""
    return scores * _HALVES if scores.shape[1] == 1 else scores


@dataclass(eq=False)
class LinearScorer(Scorer):
    """Scores are `features @ weights + bias`.

    Two classes share one column, the second's score less the first's. Unsmoothed Naive Bayes
    has a second column for each class, which counts the reasons why the class is impossible.
    """

    featuriser: Featuriser
    weights: np.ndarray  # Flat, as `add_products` takes them.
    bias: np.ndarray
    width: int
    named: list[list[tuple[str, float]]]  # Each class's strongest features.
    log_prior: list[float] | None = None  # The scores of a row for which no class is possible.
    quantised: Quantised | None = None  # The same weights, as a shrunk model stores them.
    frequencies: np.ndarray | None = None  # Of each feature in training, for shrinking. Not stored.

    kind = "linear"

    def __post_init__(self) -> None:
        self.roles = self.featuriser.roles
        self.weights.flags.writeable = False  # As when mapped from a file: kernels compile once.
        self._columns = len(self.bias)
        self._start = np.zeros((1, padded(self._columns)), np.float32)
        self._start[0, : self._columns] = self.bias

    @property
    def matrix(self) -> np.ndarray:
        """The weights as features by columns."""
        return self.weights[:-LANES].reshape(-1, self._columns)

    def scores(self, batch: Batch, threads: int) -> Scores:
        return self.row_scores(self.featuriser.block_rows(batch))

    def text_scores(self, text: str) -> Scores:
        return self.scores_and_words(text, 1)[0]

    def scores_and_words(self, rows: Batch | str, threads: int) -> tuple[Scores, Iterable[Tokens]]:
        if isinstance(rows, str) and not self.roles.only_text:
            return super().scores_and_words(rows, threads)
        parts, tokens = self.featuriser.rows_and_words(rows)
        return self.row_scores(parts), tokens

    def row_scores(self, parts: Sequence[CsrRows]) -> Scores:
        """The scores of rows that are already featurised, block by block."""
        values = self._start.repeat(len(parts[0].offsets) - 1, axis=0)
        for rows, start in zip(parts, self.featuriser.starts, strict=False):
            add_products(rows, self.weights[start * self._columns :], self._columns, values)
        if self.log_prior is not None:
            impossible = values[:, self.width : self._columns] > 1e-6
            values = np.where(impossible, _IMPOSSIBLE, values[:, : self.width])
            values[impossible.all(axis=1)] = self.log_prior
        return Scores(class_scores(values[:, : self.width]), self.featuriser.known(parts))

    def contributions(self, row: Batch, label: int) -> Contributions:
        column, sign = (0, float(_HALVES[label])) if self._columns < self.width else (label, 1.0)
        shares = feature_shares(self.featuriser, row, lambda ids: sign * self.matrix[ids, column])
        return Contributions(sign * float(self.bias[column]), shares)

    def strongest(self, count: int) -> list[list[tuple[str, float]]]:
        return [features[:count] for features in self.named]

    def describe(self) -> dict[str, Any]:
        return {
            "features": self.featuriser.size,
            "blocks": self.featuriser.describe(),
            "quantised": self.quantised is not None,
        }

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings, arrays = self.featuriser.stored()
        settings |= {"strongest": self.named, "log_prior": self.log_prior}
        weights = {"weights": self.weights} if self.quantised is None else self.quantised._asdict()
        return settings, arrays | {"bias": self.bias} | weights


def merged(scorers: list[LinearScorer]) -> LinearScorer:
    """One model whose scores are the sum of theirs. Each leaves the list once it is copied."""
    first = scorers[0]
    if len(scorers) == 1:
        return scorers.pop()
    featuriser = Featuriser(first.roles, tuple(b for s in scorers for b in s.featuriser.blocks))
    bias, width = np.sum([scorer.bias for scorer in scorers], axis=0), first.width
    named = [
        sorted(chain(*own), key=lambda feature: -feature[1])[: max(map(len, own))]
        for own in zip(*(scorer.named for scorer in scorers), strict=True)
    ]
    frequencies = np.concatenate([s.frequencies for s in scorers if s.frequencies is not None])
    weights, end = padded_zeros(featuriser.size * len(bias)), 0
    while scorers:
        own = scorers.pop(0).matrix.ravel()
        weights[end : end + len(own)], end = own, end + len(own)
    return LinearScorer(featuriser, weights, bias, width, named, frequencies=frequencies)


def feature_shares(
    featuriser: Featuriser, row: Batch, weights_of: Callable[[np.ndarray], np.ndarray]
) -> list[Share]:
    """Value times weight for each feature of one row. An n-gram's goes to its words."""
    by_word: dict[str, np.ndarray] = {}
    others = []
    for block, start in zip(featuriser.blocks, featuriser.starts, strict=False):
        family, counts = block.family, block.family.count(row)
        ids, values, _ = block.rows(counts)
        keys = counts.keys[block.find(counts.keys) >= 0]
        shares = values.astype(np.float64) * weights_of(start + ids)
        if isinstance(family, Ngrams):
            spread = family.word_shares(normalise(row.text(family.column)), keys, shares)
            by_word[family.column] = by_word.get(family.column, 0) + spread
        else:
            named = zip(family.names(row, keys), shares.tolist(), strict=True)
            others += [Share(name, share, family.column) for name, share in named]
    placed = []
    for name, shares in by_word.items():
        text = row.columns[name][0].as_py() or ""
        for word, share in zip(words(text), shares.tolist(), strict=True):
            placed.append(Share(text[word.start : word.end], share, name, word.start, word.end))
    return placed + others


def restore(stored: Stored) -> LinearScorer:
    featuriser, width = Featuriser.restore(stored), len(stored.settings["classes"])
    require(width > 1, "it has fewer than two labels")
    bias, log_prior = stored.array("bias", np.float32, None), stored.settings["log_prior"]
    if log_prior is None:
        require(len(bias) == width or (len(bias), width) == (1, 2), "its bias has the wrong shape")
    else:
        log_prior = list(map(float, log_prior))
        require(len(bias) == 2 * width == 2 * len(log_prior), "its prior has the wrong shape")
    if "weights" in stored.arrays:
        packed, weights = (
            None,
            stored.array("weights", np.float32, featuriser.size * len(bias) + LANES),
        )
    else:
        packed = Quantised.restore(stored, featuriser.size, len(bias))
        weights = packed.unpacked(len(bias))
    require(np.isfinite([weights.sum(), bias.sum(), *(log_prior or ())]).all(), "it holds NaN")
    named = [[(str(n), float(w)) for n, w in own] for own in stored.settings["strongest"]]
    require(len(named) == width, "its strongest features do not fit its labels")
    return LinearScorer(featuriser, weights, bias, width, named, log_prior, packed)
