"""What a model did on labelled rows, and every figure that follows from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.decision import Decision
from tallygram.classify.metrics import measures
from tallygram.classify.metrics.calibration import Reliability, reliability
from tallygram.classify.metrics.precision import CoverageCurve, coverage_curve, label_set_curve
from tallygram.classify.predictor import Predictor
from tallygram.runtime.tabular import Columns, Tabular, data_frame, html_table

if TYPE_CHECKING:
    import pandas

TARGET_PRECISIONS = (0.9, 0.95, 0.99)

_LABEL_MEASURES = ("precision", "recall", "f1", "support")
_BLOCK_SCORES = 1 << 22
_NOT_REACHED = {"threshold": None, "coverage": 0.0, "precision": None}


class Outcomes(NamedTuple):
    """What is kept of each row's probabilities, which would not fit in memory for many classes."""

    classes: np.ndarray  # Rows by ranks, likeliest first.
    probabilities: np.ndarray
    known: np.ndarray
    confidence: np.ndarray  # That the row's answer is right as a whole.
    losses: np.ndarray
    chosen_bits: np.ndarray  # The labels that a multi-label model gave, eight to a byte.


def outcomes_of(model: Predictor, data: Dataset) -> Outcomes:
    """Apply a model to rows whose classes begin with its own."""
    rule, step, parts = model.decision_, max(1, _BLOCK_SCORES // len(model.classes_)), []
    for start in range(0, len(data), step):
        scores = model.adjusted_scores(data.batch.slice(start, start + step))
        probabilities = rule.probabilities(scores.values)
        chosen = rule.chosen(probabilities) if rule.multilabel else probabilities[:, :0] > 0
        losses = measures.row_losses(
            probabilities, data.labels[start : start + step], rule.multilabel
        )
        ranked = measures.likeliest(probabilities, rule.multilabel)
        confidence = rule.confidence(probabilities)
        parts.append((*ranked, scores.known, confidence, losses, np.packbits(chosen, axis=1)))
    return Outcomes(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Tabular):
    """What a classifier did on labelled rows. Every measure is a fraction.

    `to_frame` gives each label's measures, and `confusion_frame` the confusion matrix.

    Attributes
    ----------
    classes : list
        The model's labels, then any others in the rows.
    labels : sparse array
        The true labels, as rows by `classes`.
    multilabel : bool
        Whether a row may have several labels.
    folds : array or None
        Each row's fold, after cross-validation.
    notes : tuple of str
        What was noted about the rows, such as how many had no label.
    trained_share : float
        About what share of the rows the model was trained on; 0 if there is no sign of any.

    Examples
    --------
    >>> result = tg.cross_validate(tg.MaxEnt(), tg.read("examples/tickets.csv"), folds=3)
    >>> low, high = result.accuracy_interval
    >>> low < result.accuracy < high
    True
    >>> list(result.per_class["billing"])
    ['precision', 'recall', 'f1', 'support']
    """

    classes: list[Any]
    labels: csr_array
    outcomes: Outcomes
    multilabel: bool
    folds: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    trained_share: float = 0.0
    _rules: tuple[Decision, ...] = ()  # The model's, or each fold's.

    @property
    def rows(self) -> int:
        """The number of rows measured."""
        return self.labels.shape[0]

    @property
    def accuracy(self) -> float:
        """The share of rows that are right. With several labels a row, all must be."""
        return float(self.correct.mean())

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """Wilson's 95% interval around `accuracy`."""
        return measures.accuracy_interval(self.correct)

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the labels that occur or are predicted."""
        return self.counts.macro_f1

    @property
    def micro_f1(self) -> float:
        """F1 over all pairs of a row and a label."""
        return self.counts.micro_f1

    @property
    def precision_at_1(self) -> float:
        """The share of rows whose likeliest label is one of theirs."""
        return float(self.likeliest_is_right.mean())

    @property
    def log_loss(self) -> float:
        """The mean of -ln p(true label); with several labels a row, over every row and label."""
        return float(self.outcomes.losses.mean())

    @property
    def ece(self) -> float:
        """The calibration error of each row's likeliest label, in 15 bins."""
        return self.reliability.error

    @property
    def unfamiliar(self) -> float:
        """The share of rows that are unlike the training rows, and so never automated."""
        return 1 - float(self.outcomes.known.mean())

    @property
    def fold_accuracies(self) -> list[float]:
        """Each fold's accuracy, after cross-validation."""
        if self.folds is None:
            return []
        return (np.bincount(self.folds, self.correct) / np.bincount(self.folds)).tolist()

    @property
    def per_class(self) -> dict[Any, dict[str, float]]:
        """Precision, recall, F1 and support of each label that occurs or is predicted."""
        columns = {name: getattr(self.counts, name).tolist() for name in _LABEL_MEASURES}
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
        """Which labels were taken for which, the commonest confusion first.

        Parameters
        ----------
        count : int, optional
            How many to list. By default, all.

        Returns
        -------
        list of (true label, predicted label, rows)

        Examples
        --------
        >>> result = tg.cross_validate(tg.MaxEnt(), tg.read("examples/tickets.csv"), folds=3)
        >>> (label, predicted, rows), *_ = result.confusions(3)
        >>> label != predicted
        True
        """
        cells = self.confusion.tocoo()
        wrong = np.flatnonzero(cells.row != cells.col)
        wrong = wrong[np.lexsort((cells.col[wrong], cells.row[wrong], -cells.data[wrong]))][:count]
        return [
            (self.classes[cells.row[at]], self.classes[cells.col[at]], int(cells.data[at]))
            for at in wrong
        ]

    def confusion_frame(self) -> "pandas.DataFrame":
        """The confusion matrix of the labels that occur or are predicted.

        Returns
        -------
        pandas.DataFrame
            Numbers of rows, with true labels down and predicted labels across.

        Examples
        --------
        >>> result = tg.cross_validate(tg.MaxEnt(), tg.read("examples/tickets.csv"), folds=3)
        >>> matrix = result.confusion_frame()
        >>> int(matrix.loc["billing"].sum()) == result.per_class["billing"]["support"]
        True
        """
        shown = np.flatnonzero(self.counts.present)
        names, counts = [self.classes[at] for at in shown], self.confusion[shown][:, shown]
        frame = data_frame(dict(zip(names, counts.toarray().T, strict=True)), names)
        return frame.rename_axis(index="label", columns="predicted")

    def automation(self, precision: float) -> dict[str, Any]:
        """What `predict --precision` does to these rows. It counts whole rows.

        Parameters
        ----------
        precision : float
            The precision wanted, such as 0.95.

        Returns
        -------
        dict
            The `target`, its `threshold` (None if the model cannot reach it), the `coverage`
            (the share of these rows that pass) and their `precision`. `label_thresholds` has the
            labels whose own is stricter, with None for one that is never accepted. After
            cross-validation, thresholds are the median of the folds' models.

            `from_these_rows` has the `threshold`, `coverage` and `precision` of the laxest plain
            `--threshold` that these rows support, for traffic that is just like them. A model
            that held out no rows has only that: then `held_out` is False, and the rest repeats it.

        Examples
        --------
        >>> model = tg.Classifier().fit(tg.read("examples/tickets.csv"))
        >>> result = tg.evaluate(model, tg.read("examples/tickets-test.csv", like=model))
        >>> result.automation(0.9)["precision"] >= 0.9
        True
        """
        curve, plain = self._threshold_curve, dict(_NOT_REACHED)
        if len(enough := np.flatnonzero(curve.assured_precision >= precision)):
            figures = curve.thresholds, curve.rows / self.rows, curve.precision
            plain = dict(zip(plain, (float(column[enough[-1]]) for column in figures), strict=True))
        own = self._automated(precision) if self._keeps_precision else plain
        about = {"held_out": self._keeps_precision, "from_these_rows": plain}
        return {"target": precision, "label_thresholds": {}} | own | about

    @property
    def _keeps_precision(self) -> bool:
        """Whether every model has thresholds of its own that count whole rows."""
        own = [r.precision_curve and r.whole_rows == r.multilabel for r in self._rules]
        return bool(own) and all(own)

    def _automated(self, precision: float) -> dict[str, Any]:
        least, tables, shared = np.full(self.rows, np.inf), [], []
        for fold, rule in enumerate(self._rules):
            if rule.shared_threshold(precision) is not None:
                cutoffs = rule.threshold_for(precision)
                own = slice(None) if self.folds is None else self.folds == fold
                least[own] = cutoffs.for_labels(self.outcomes.classes[own, 0])
                tables.append(
                    np.zeros(len(self.classes)) + cutoffs.for_labels(np.arange(len(self.classes)))
                )
                shared.append(cutoffs.shared)
        if not shared:
            return dict(_NOT_REACHED)
        passed = self.outcomes.known & (self.outcomes.confidence >= least)
        threshold, table = float(np.median(shared)), np.quantile(tables, 0.5, 0, method="lower")
        return {
            "threshold": threshold,
            "coverage": float(passed.mean()),
            "precision": float(self.correct[passed].mean()) if passed.any() else None,
            "label_thresholds": {
                str(self.classes[at]): float(table[at]) if table[at] <= 1 else None
                for at in np.flatnonzero(table > threshold)
            },
        }

    def to_json(self) -> dict[str, Any]:
        """The measures as `tallygram evaluate --json` prints them.

        Returns
        -------
        dict

        Examples
        --------
        >>> result = tg.cross_validate(tg.MaxEnt(), tg.read("examples/tickets.csv"), folds=3)
        >>> result.to_json()["accuracy"] == result.accuracy
        True
        """
        names = ["rows", "accuracy", "accuracy_interval", "macro_f1", "micro_f1", "log_loss", "ece"]
        names += ["unfamiliar", "trained_share"]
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

    def _columns(self) -> Columns:
        return _label_columns(list(self.per_class.items()))

    def _repr_html_(self) -> str:
        right = "Exact match" if self.multilabel else "Accuracy"
        low, high = self.accuracy_interval
        verdict = (
            f"{right} {self.accuracy:.1%} (95% interval: {low:.1%} to {high:.1%}) and macro-F1 "
            f"{self.macro_f1:.1%}, on {self.rows:,} rows."
        )
        caption = " ".join([verdict, *self.notes, "The weakest labels come first."])
        html = html_table(_label_columns(weakest_first(self)), caption)
        if pairs := self.confusions(5):
            columns = zip(("label", "predicted", "rows"), zip(*pairs, strict=True), strict=True)
            html += html_table(dict(columns), "The commonest confusions:")
        return html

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
        """Whether each row got its labels and no other."""
        return measures.exact_matches(self.chosen, self.labels)

    @cached_property
    def likeliest_is_right(self) -> np.ndarray:
        """Whether each row's likeliest label is one of its own."""
        return measures.has_label(self.labels, np.arange(self.rows), self.outcomes.classes[:, 0])

    @cached_property
    def counts(self) -> measures.ClassCounts:
        """For each class: its rows, its predictions, and those that were right."""
        return measures.class_counts(self.chosen, self.labels)

    @cached_property
    def reliability(self) -> Reliability:
        """The calibration curve: rows, mean probability and accuracy in each bin."""
        return reliability(self.outcomes.probabilities[:, 0], self.likeliest_is_right)

    @cached_property
    def curve(self) -> CoverageCurve:
        """Precision and coverage at every threshold."""
        if self._rules and all(rule.whole_rows for rule in self._rules):
            return self._confidence_curve
        return self._threshold_curve

    @property
    def _confidence_curve(self) -> CoverageCurve:
        confidence = self.outcomes.confidence
        return coverage_curve(confidence, self.correct, self.outcomes.known * (confidence > 0) * 1)

    @cached_property
    def _threshold_curve(self) -> CoverageCurve:
        """That of `--threshold`."""
        if not self.outcomes.chosen_bits.size:
            return self._confidence_curve
        classes, probabilities, known, *_ = self.outcomes
        return label_set_curve(classes, probabilities, known, self.labels)


def _label_columns(labels: list[tuple[Any, dict[str, float]]]) -> Columns:
    columns = {name: [row[name] for _, row in labels] for name in _LABEL_MEASURES}
    return {"label": [label for label, _ in labels]} | columns


def weakest_first(result: Evaluation) -> list[tuple[Any, dict[str, float]]]:
    """Labels with their measures, by F1. Those that no row has cannot be judged, and come last."""
    return sorted(
        result.per_class.items(),
        key=lambda item: (not item[1]["support"], item[1]["f1"], -item[1]["support"]),
    )


def threshold_text(threshold: float) -> str:
    """Rounded down, with digits enough to tell a threshold near 0 or 1 from its neighbours."""
    margin = max(min(threshold, 1 - threshold), 1e-12)
    scale = 10 ** (digits := max(3, 1 - int(np.floor(np.log10(margin)))))
    return f"{np.floor(threshold * scale) / scale:.{digits}f}"
