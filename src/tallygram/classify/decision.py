"""From scores to probabilities, and from probabilities to what may be acted on."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tallygram.classify.losses import sigmoid, softmax
from tallygram.classify.scorer import Scores
from tallygram.runtime.errors import InputError


class Decisions(NamedTuple):
    """Rows by ranks, best first. A row with nothing accepted needs review."""

    indices: np.ndarray  # Into `classes_`.
    probabilities: np.ndarray
    accepted: np.ndarray


@dataclass(frozen=True)
class Decision:
    link: Literal["softmax", "sigmoid"] = "softmax"
    temperature: float = 1.0
    # One per class, where a row may have any number of labels.
    thresholds: tuple[float, ...] = ()
    # (precision, the least threshold that gave it on held-out rows), by rising precision.
    precision_curve: tuple[tuple[float, float], ...] = ()

    @property
    def multilabel(self) -> bool:
        return bool(self.thresholds)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        values = np.multiply(scores, 1 / self.temperature, dtype=np.float64)
        return sigmoid(values) if self.link == "sigmoid" else softmax(values)

    def chosen(self, probabilities: np.ndarray) -> np.ndarray:
        """Which labels each multi-label row gets."""
        return probabilities >= np.array(self.thresholds)

    def checked_threshold(
        self, top_k: int | None, threshold: float | None, precision: float | None
    ) -> float | None:
        """The threshold that a request comes to, if it makes sense."""
        if top_k is not None and top_k < 1:
            raise InputError(f"top_k (--top-k) must be at least 1; got {top_k}.")
        if threshold is not None and (precision is not None or not 0 <= threshold <= 1):
            raise InputError("Give either a threshold from 0 to 1, or a precision.")
        return threshold if precision is None else self.threshold_for(precision)

    def threshold_for(self, precision: float) -> float:
        """The threshold at which held-out rows reached this precision."""
        if not 0 < precision <= 1:
            raise InputError(f"precision must be a fraction, such as 0.95; got {precision}")
        if not self.precision_curve:
            raise InputError(
                "This model holds no held-out results to take a threshold from. Train it with "
                "--model auto, or find a threshold with `evaluate` and give it as --threshold."
            )
        for reached, threshold in self.precision_curve:
            if reached >= precision:
                return threshold
        raise InputError(
            f"A precision of {precision:g} cannot be reached: "
            f"the best on held-out rows was {self.precision_curve[-1][0]:.3f}."
        )

    def decide(self, scores: Scores, top_k: int, threshold: float | None) -> Decisions:
        """The `top_k` best classes. A row with no known feature is never accepted."""
        probabilities = self.probabilities(scores.values)
        if threshold is None and self.multilabel:
            accepted = self.chosen(probabilities)
            rank = probabilities + accepted
        else:
            accepted, rank = probabilities >= (threshold or 0), probabilities
        if top_k == 1:
            order = rank.argmax(axis=1)[:, None]
        else:
            order = np.argsort(-rank, axis=1, kind="stable")[:, :top_k]
        rows = np.arange(len(order))[:, None]
        accepted = accepted[rows, order] & scores.known[:, None]
        return Decisions(order, probabilities[rows, order], accepted)
