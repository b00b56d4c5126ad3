"""What a model did on labelled rows, and every figure that follows from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.metrics import measures
from tallygram.classify.metrics.calibration import Reliability, reliability
from tallygram.classify.metrics.thresholds import Trade, coverage_trade
from tallygram.classify.predictor import Predictor

TARGET_PRECISIONS = (0.9, 0.95, 0.99)

_BLOCK_SCORES = 1 << 22


class Outcomes(NamedTuple):
    """What is kept of each row's probabilities, which would not fit in memory for many classes."""

    classes: np.ndarray  # Rows by ranks, likeliest first.
    probabilities: np.ndarray
    known: np.ndarray
    losses: np.ndarray
    chosen_bits: np.ndarray  # The labels that a multi-label model gave, eight to a byte.


def outcomes_of(model: Predictor, data: Dataset) -> Outcomes:
    """Apply a model to rows whose classes begin with its own."""
    rule, step, parts = model.decision_, max(1, _BLOCK_SCORES // len(model.classes_)), []
    for start in range(0, len(data), step):
        scores = model.scores(data.batch.slice(start, start + step))
        probabilities = rule.probabilities(scores.values)
        chosen = rule.chosen(probabilities) if rule.multilabel else probabilities[:, :0] > 0
        losses = measures.row_losses(
            probabilities, data.labels[start : start + step], rule.multilabel
        )
        ranked = measures.likeliest(probabilities, rule.multilabel)
        parts.append((*ranked, scores.known, losses, np.packbits(chosen, axis=1)))
    return Outcomes(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Measures are fractions. With several labels a row, `accuracy` needs exactly those."""

    classes: list[Any]  # The model's, then any others in the rows.
    labels: csr_array
    outcomes: Outcomes
    multilabel: bool
    folds: np.ndarray | None = None  # Each row's, after cross-validation.

    @property
    def rows(self) -> int:
        return self.labels.shape[0]

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean())

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """The 95% interval."""
        return measures.accuracy_interval(self.correct)

    @property
    def macro_f1(self) -> float:
        return self.counts.macro_f1

    @property
    def micro_f1(self) -> float:
        return self.counts.micro_f1

    @property
    def precision_at_1(self) -> float:
        """The share of rows whose likeliest label is one of theirs."""
        return float(self.likeliest_is_right.mean())

    @property
    def log_loss(self) -> float:
        return float(self.outcomes.losses.mean())

    @property
    def ece(self) -> float:
        """The calibration error of each row's likeliest label, in 15 bins."""
        return self.reliability.error

    @property
    def fold_accuracies(self) -> list[float]:
        if self.folds is None:
            return []
        return (np.bincount(self.folds, self.correct) / np.bincount(self.folds)).tolist()

    @property
    def per_class(self) -> dict[Any, dict[str, float]]:
        """Precision, recall, F1 and support of each label that occurs or is predicted."""
        names = ("precision", "recall", "f1", "support")
        columns = {name: getattr(self.counts, name).tolist() for name in names}
        return {
            self.classes[at]: {name: column[at] for name, column in columns.items()}
            for at in np.flatnonzero(self.counts.present)
        }

    @cached_property
    def confusion(self) -> csr_array:
        """True by predicted `classes`, sparse.

        With several labels a row, a label that was missed pairs with each that was given wrongly.
        """
        right = self.chosen.multiply(self.labels)
        pairs = (self.labels - right).T.astype(np.int64) @ (self.chosen - right).astype(np.int64)
        every = np.arange(len(self.classes))
        return csr_array(pairs + coo_array((self.counts.correct, (every, every))))

    def confusions(self, count: int | None = None) -> list[tuple[Any, Any, int]]:
        """True label, wrong prediction and number of rows, the commonest first."""
        cells = self.confusion.tocoo()
        wrong = np.flatnonzero(cells.row != cells.col)
        wrong = wrong[np.lexsort((cells.col[wrong], cells.row[wrong], -cells.data[wrong]))][:count]
        return [
            (self.classes[cells.row[at]], self.classes[cells.col[at]], int(cells.data[at]))
            for at in wrong
        ]

    def automation(self, precision: float) -> dict[str, float | None]:
        """The laxest threshold at which new rows can be expected to reach this precision.

        Beside it are the share of these rows that it lets through, and their precision.
        """
        trade = self.trade
        enough = np.flatnonzero(trade.assured_precision >= precision)
        if not len(enough):
            return {"target": precision, "threshold": None, "coverage": 0.0, "precision": None}
        return {
            "target": precision,
            "threshold": float(trade.thresholds[enough[-1]]),
            "coverage": float(trade.rows[enough[-1]] / self.rows),
            "precision": float(trade.precision[enough[-1]]),
        }

    def to_json(self) -> dict[str, Any]:
        names = ["rows", "accuracy", "accuracy_interval", "macro_f1", "micro_f1", "log_loss", "ece"]
        names += ["precision_at_1"] * self.multilabel
        names += ["fold_accuracies"] * (self.folds is not None)
        confusion: dict[str, dict[str, int]] = {}
        cells = self.confusion.tocoo()
        for true, given, rows in zip(cells.row, cells.col, cells.data.tolist(), strict=True):
            confusion.setdefault(str(self.classes[true]), {})[str(self.classes[given])] = rows
        return {name: getattr(self, name) for name in names} | {
            "automation": list(map(self.automation, TARGET_PRECISIONS)),
            "per_class": {str(label): row for label, row in self.per_class.items()},
            "confusion": confusion,
        }

    def __repr__(self) -> str:
        names = ("accuracy", "macro_f1", "micro_f1", "log_loss", "ece")
        shown = ", ".join(f"{name}={getattr(self, name):.4f}" for name in names)
        return f"Evaluation(rows={self.rows}, {shown})"

    @cached_property
    def chosen(self) -> csr_array:
        """Rows by classes: what `predict` gives."""
        bits = self.outcomes.chosen_bits
        if not bits.size:
            return measures.one_hot(self.outcomes.classes[:, 0], len(self.classes))
        rows, places = np.nonzero(bits)
        which, bit = np.nonzero(np.unpackbits(bits[rows, places][:, None], axis=1))
        entries = np.ones(len(bit), np.float32), (rows[which], 8 * places[which] + bit)
        return csr_array(entries, self.labels.shape)

    @cached_property
    def correct(self) -> np.ndarray:
        return measures.exact_matches(self.chosen, self.labels)

    @cached_property
    def likeliest_is_right(self) -> np.ndarray:
        return measures.has_label(self.labels, np.arange(self.rows), self.outcomes.classes[:, 0])

    @cached_property
    def counts(self) -> measures.ClassCounts:
        return measures.class_counts(self.chosen, self.labels)

    @cached_property
    def reliability(self) -> Reliability:
        return reliability(self.outcomes.probabilities[:, 0], self.likeliest_is_right)

    @cached_property
    def trade(self) -> Trade:
        classes, probabilities, known, *_ = self.outcomes
        return coverage_trade(classes, probabilities, known, self.labels)


def threshold_text(threshold: float) -> str:
    """Rounded down, with digits enough to tell a threshold near 0 or 1 from its neighbours."""
    margin = max(min(threshold, 1 - threshold), 1e-12)
    scale = 10 ** (digits := max(3, 1 - int(np.floor(np.log10(margin)))))
    return f"{np.floor(threshold * scale) / scale:.{digits}f}"
