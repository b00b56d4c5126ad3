"""How well predictions match labels. `labels` and `chosen` are sparse, rows by classes."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

LEAST_PROBABILITY = 1e-15  # Keeps the log loss finite for a label that the model rules out.

_RANKS = 32  # The classes of a multi-label row that are worth ranking.


class ClassCounts(NamedTuple):
    """For each class: its rows, its predictions, and the predictions that were right."""

    support: np.ndarray
    predicted: np.ndarray
    correct: np.ndarray

    @property
    def precision(self) -> np.ndarray:
        return self.correct / np.maximum(self.predicted, 1)

    @property
    def recall(self) -> np.ndarray:
        return self.correct / np.maximum(self.support, 1)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.correct / np.maximum(self.support + self.predicted, 1)

    @property
    def present(self) -> np.ndarray:
        return self.support + self.predicted > 0

    @property
    def macro_f1(self) -> float:
        """The mean over the classes that occur or are predicted."""
        return float(self.f1.sum() / max(self.present.sum(), 1))

    @property
    def micro_f1(self) -> float:
        return float(2 * self.correct.sum() / max((self.support + self.predicted).sum(), 1))


def class_counts(chosen: csr_array, labels: csr_array) -> ClassCounts:
    both = chosen.multiply(labels)
    return ClassCounts(
        *(np.bincount(m.indices, minlength=labels.shape[1]) for m in (labels, chosen, both))
    )


def one_hot(classes: np.ndarray, width: int) -> csr_array:
    """One class number per row, as a sparse matrix."""
    rows = len(classes)
    return csr_array((np.ones(rows, np.float32), classes, np.arange(rows + 1)), (rows, width))


def exact_matches(chosen: csr_array, labels: csr_array) -> np.ndarray:
    """Whether each row got all its labels and no other."""
    return np.diff((chosen != labels).indptr) == 0


def has_label(labels: csr_array, rows: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Whether each of these rows has the class beside it."""
    return np.asarray(labels[rows, classes]).ravel() != 0 if len(rows) else np.zeros(0, bool)


def likeliest(probabilities: np.ndarray, multilabel: bool) -> tuple[np.ndarray, np.ndarray]:
    """Rows by ranks: classes and their probabilities. One rank, unless rows have several labels."""
    if not multilabel:
        classes = probabilities.argmax(axis=1)[:, None]
    elif probabilities.shape[1] <= _RANKS:
        classes = np.argsort(-probabilities, axis=1, kind="stable")
    else:
        classes = np.sort(np.argpartition(-probabilities, _RANKS, axis=1)[:, :_RANKS], axis=1)
        order = np.argsort(-np.take_along_axis(probabilities, classes, 1), axis=1, kind="stable")
        classes = np.take_along_axis(classes, order, 1)
    return classes.astype(np.int32), np.take_along_axis(probabilities, classes, 1)


def row_losses(probabilities: np.ndarray, labels: csr_array, multilabel: bool) -> np.ndarray:
    """Each row's log loss: the mean over its labels or, from a multi-label model, over all classes.

    `labels` may have further classes, to which the model gives no probability.
    """
    rows, width = probabilities.shape
    per_row = np.diff(labels.indptr)
    owners, classes = np.repeat(np.arange(rows), per_row), labels.indices
    given = np.where(classes < width, probabilities[owners, np.minimum(classes, width - 1)], 0)
    if not multilabel:
        return np.bincount(owners, _surprise(given), rows) / np.maximum(per_row, 1)
    present = np.bincount(owners, _surprise(given) - _surprise(1 - given), rows)
    return (_surprise(1 - probabilities).sum(axis=1) + present) / labels.shape[1]


def _surprise(probabilities: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(probabilities, LEAST_PROBABILITY))


def wilson_bound(correct: np.ndarray, total: np.ndarray | int, z: float) -> np.ndarray:
    """An end of the score interval of a proportion: the lower one for negative `z`."""
    spread = np.sqrt(correct * (total - correct) / total + z * z / 4)
    return (correct + z * z / 2 + z * spread) / (total + z * z)


def accuracy_interval(correct: np.ndarray) -> tuple[float, float]:
    """The 95% interval, from whether each row was right."""
    low, high = (float(wilson_bound(correct.sum(), len(correct), z)) for z in (-1.96, 1.96))
    return max(low, 0.0), min(high, 1.0)


def paired_p_value(first: np.ndarray, second: np.ndarray) -> float:
    """McNemar's exact test that two models are right equally often, on the same rows."""
    from scipy.special import bdtr

    wins, losses = int((first & ~second).sum()), int((second & ~first).sum())
    return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))
