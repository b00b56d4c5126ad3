"""From scores to probabilities, and from probabilities to what may be acted on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from tallygram.classify.losses import sigmoid, softmax
from tallygram.classify.scorer import Scores
from tallygram.runtime.errors import InputError
from tallygram.runtime.tabular import Columns, Tabular


@dataclass(frozen=True, eq=False)
class Decisions(Tabular):
    """Each row's best classes, best first. A row with nothing accepted needs review.

    It unpacks as `indices, probabilities, accepted`. `to_frame` gives a row for each text.

    Attributes
    ----------
    indices : ndarray of shape (rows, top_k)
        Places in the model's `classes_`.
    probabilities : ndarray of shape (rows, top_k)
        The probability of each.
    accepted : ndarray of shape (rows, top_k)
        Whether each is sure enough to act on.
    familiar : ndarray of shape (rows,)
        False for a row unlike those that the model learned from. Such a row is never accepted.
    classes : ndarray of shape (classes,)
        The model's `classes_`.
    multilabel : bool
        Whether a row may have any number of labels.

    Examples
    --------
    >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
    >>> decisions = model.decide(["good film", "qzx"])
    >>> decisions.accepted[:, 0].tolist(), decisions.familiar.tolist()
    ([True, False], [True, False])
    >>> list(decisions.to_frame())
    ['label', 'probability', 'accepted', 'familiar']
    """

    indices: np.ndarray
    probabilities: np.ndarray
    accepted: np.ndarray
    familiar: np.ndarray
    classes: np.ndarray = field(repr=False)
    multilabel: bool = field(repr=False)

    @property
    def labels(self) -> np.ndarray:
        """The labels that `indices` stand for, in the same shape."""
        return self.classes[self.indices]

    @staticmethod
    def _joined(parts: Sequence["Decisions"], classes: np.ndarray) -> "Decisions":
        indices, probabilities, accepted = map(np.concatenate, zip(*parts, strict=True))
        familiar = np.concatenate([part.familiar for part in parts])
        return Decisions(indices, probabilities, accepted, familiar, classes, parts[0].multilabel)

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.indices, self.probabilities, self.accepted))

    def __getitem__(self, place: Any) -> Any:
        return tuple(self)[place]

    def _columns(self) -> Columns:
        columns, labels = dict[str, Any](), self.labels
        if self.multilabel:
            for name, ranked in (("labels", labels), ("probabilities", self.probabilities)):
                rows = zip(ranked, self.accepted, strict=True)
                columns[name] = [row[accepted].tolist() for row, accepted in rows]
        else:
            for rank in range(labels.shape[1]):
                suffix = f"_{rank + 1}" if rank else ""
                columns[f"label{suffix}"] = labels[:, rank]
                columns[f"probability{suffix}"] = self.probabilities[:, rank]
        return columns | {"accepted": self.accepted.any(axis=1), "familiar": self.familiar}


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

    def margins(self, scores: np.ndarray) -> np.ndarray:
        """Logits, less that of each label's threshold where labels have their own."""
        logits = np.multiply(scores, 1 / self.temperature, dtype=np.float64)
        if self.multilabel:
            thresholds = np.clip(self.thresholds, 1e-300, 1 - 1e-16)
            return logits - np.log(thresholds / (1 - thresholds))
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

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
        numbers = np.arange(probabilities.shape[1])  # The predictor puts its labels in their place.
        best = probabilities[rows, order]
        return Decisions(order, best, accepted, scores.known, numbers, self.multilabel)
