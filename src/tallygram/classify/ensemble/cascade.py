"""A cascade: the linear model answers, and the rows that it is unsure of go on to an encoder."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tallygram.classify.ensemble.scorer import summed_contributions
from tallygram.classify.familiarity.word_filter import Novelty, count_novelty, stored_filter
from tallygram.classify.scorer import Contributions, Scorer, Scores, stored_parts
from tallygram.io.batch import Batch
from tallygram.io.container import Stored, require
from tallygram.text.tokeniser import Tokens

_LARGEST = 1e6  # Far above any weight or score that training leaves.


@dataclass(frozen=True, eq=False)
class Gate:
    """Tells which rows the linear model is unsure of."""

    cutoff: float  # Rows with a smaller margin go on.
    words: np.ndarray  # The filter of the training texts' words.
    boundaries: np.ndarray | None = None  # For multi-label rows: the score that each label needs.

    def margins(self, scores: Scores, novelty: Novelty) -> np.ndarray:
        """How far a score would have to move to change the row's labels.

        It is -1 for a row of mostly new words, as in another language, where the linear model can
        be sure only of the prior.
        """
        if self.boundaries is None:
            second, first = np.partition(scores.values, -2, axis=1)[:, -2:].T
            margins = first - second
        else:
            margins = abs(scores.values - self.boundaries).min(axis=1)
        return np.where(scores.known & (2 * novelty.new_words <= novelty.words), margins, -1)


@dataclass(eq=False)
class CascadeScorer(Scorer):
    """A row that goes on scores `linear_weight * linear @ mixing + encoder`."""

    linear: Scorer
    encoder: Scorer
    gate: Gate
    linear_weight: float
    mixing: np.ndarray | None = None  # Classes by classes.

    kind = "cascade"
    has_own_threads = reads_unseen_words = True

    def __post_init__(self) -> None:
        self.roles, self.width = self.linear.roles, self.linear.width

    def scores(self, batch: Batch, threads: int) -> Scores:
        return self.scores_and_words(batch, threads)[0]

    def text_scores(self, text: str) -> Scores:
        return self.scores_and_words(text, 1)[0]

    def scores_and_words(self, rows: Batch | str, threads: int) -> tuple[Scores, list[Tokens]]:
        scores, words, sent = self._first_stage(rows, threads)
        if sent.any():
            batch = self._as_batch(rows)
            second = self.encoder.scores(batch.take(np.flatnonzero(sent)), threads)
            scores.values[sent] = self._weighted(scores.values[sent]) + second.values
            scores.known[sent] |= second.known
        return scores, words

    def stages(self, batch: Batch, threads: int) -> np.ndarray:
        sent = self._first_stage(batch, threads)[2]
        return np.array([self.linear.kind, self.encoder.kind], object)[sent.astype(np.intp)]

    def contributions(self, row: Batch, label: int) -> Contributions:
        if not self._first_stage(row, 1)[2][0]:
            return self.linear.contributions(row, label)
        sources = {label: 1.0} if self.mixing is None else dict(enumerate(self.mixing[:, label]))
        terms = [
            (self.linear_weight * float(factor), self.linear.contributions(row, source))
            for source, factor in sources.items()
        ]
        return summed_contributions([*terms, (1.0, self.encoder.contributions(row, label))])

    def strongest(self, count: int) -> list[list[tuple[str, float]]]:
        return self.linear.strongest(count)

    def on(self, device: str) -> "CascadeScorer":
        return replace(self, encoder=self.encoder.on(device))

    def describe(self) -> dict[str, Any]:
        return self.linear.describe() | {"encoder": self.encoder.describe()}

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings, arrays = stored_parts([self.linear, self.encoder])
        own = {"words": self.gate.words, "mixing": self.mixing, "boundaries": self.gate.boundaries}
        arrays |= {name: array for name, array in own.items() if array is not None}
        return settings | {"cutoff": self.gate.cutoff, "linear_weight": self.linear_weight}, arrays

    def _first_stage(
        self, rows: Batch | str, threads: int
    ) -> tuple[Scores, list[Tokens], np.ndarray]:
        """The linear scores, each text column's words, and a mask of the rows that go on."""
        scores, columns = self.linear.scores_and_words(rows, threads)
        words = list(columns)
        novelty = count_novelty(self.gate.words, words, len(scores.known))
        return scores, words, self.gate.margins(scores, novelty) < self.gate.cutoff

    def _weighted(self, values: np.ndarray) -> np.ndarray:
        if self.mixing is not None:  # Not by BLAS, whose digits depend on the other rows.
            values = (values[:, None] * self.mixing.T).sum(axis=2)
        return np.float32(self.linear_weight) * values


def restore(stored: Stored, linear: Scorer, encoder: Scorer) -> CascadeScorer:
    def optional(name: str, *shape: int) -> np.ndarray | None:
        if name not in stored.arrays:
            return None
        array = stored.array(name, np.float32, *shape)
        require((abs(array) < _LARGEST).all(), f"{name} is out of range")
        return array

    require(linear.width == encoder.width > 1, "its parts have different labels")
    alike = encoder.roles.text == linear.roles.text and not encoder.roles.features
    require(alike, "its parts read different columns")
    cutoff, weight = float(stored.settings["cutoff"]), float(stored.settings["linear_weight"])
    require(cutoff >= 0 and 0 <= weight < _LARGEST, "its cut-off or weight is out of range")
    words = stored_filter(stored, "words")
    gate = Gate(cutoff, words, optional("boundaries", linear.width))
    mixing = optional("mixing", linear.width, linear.width)
    return CascadeScorer(linear, encoder, gate, weight, mixing)
