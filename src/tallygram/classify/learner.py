"""What every trainable classifier shares: `fit`, and scikit-learn's contract."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.duplicates import text_keys
from tallygram.classify.data.from_python import labelled
from tallygram.classify.decision import Decision
from tallygram.classify.metrics.thresholds import fit_decision
from tallygram.classify.options import LearnerOptions
from tallygram.classify.predictor import Predictor
from tallygram.classify.scorer import Scorer
from tallygram.classify.validation import CALIBRATION, silenced
from tallygram.io.frames import roles_of, to_batch
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note
from tallygram.runtime.options import check_options


@dataclass(frozen=True)
class FitResult:
    """A learner's result. Without a decision rule, the scores are taken to be logits, and
    `fit` tunes multi-label thresholds itself."""

    scorer: Scorer
    decision: Decision | None = None
    summary: dict[str, Any] = field(default_factory=dict)
    state: Any = None  # Becomes the learner's `state_`. It is not saved.


class Learner(LearnerOptions, Predictor, ClassifierMixin, BaseEstimator):
    """Subclass as `class MaxEnt(MaxEntOptions, Learner)`, and write `train`."""

    name: ClassVar[str]  # As `--model` spells it.
    gives_logits: ClassVar[bool] = True  # If not, `fit` finds a temperature on held-out rows.

    def train(self, data: Dataset, dev: Dataset | None) -> FitResult:
        """Learn from weighted rows without changing `self`. `dev` has the same classes."""
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        dev: Any = None,
    ) -> Self:
        """Learn from labelled rows, afresh.

        Parameters
        ----------
        X : texts, table or Dataset
            Any iterable of strings, a column, a data frame, a matrix, or what `tg.read` gives.
        y : labels, optional
            A label for each row, a list of labels for each, or a 0/1 matrix of rows by labels.
            A `Dataset` brings its own.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts.
        groups : array-like of shape (rows,), optional
            Rows of one group stay on one side of every split.
        dev : pair or Dataset, optional
            Other rows and their labels, `(X, y)`, for early stopping and tuning.

        Returns
        -------
        self
            The fitted model.

        Examples
        --------
        >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
        >>> model.predict(["so good"]).tolist()
        ['yes']
        """
        check_options(self)
        data = self.dataset(X, y, weights=sample_weight, groups=groups)
        if data.weights is not None and not data.weights.all():
            data = data.select(data.weights > 0)  # Or they would count when held out.
        check_labels(data.classes, data.class_counts, len(data))
        data, dev = self.weighted(data), None if dev is None else dev_rows(dev, data)
        trained = self.train(data, dev)
        decision = trained.decision or self._decision(trained, data, dev)
        self.keep(replace(trained, decision=decision), data, data.class_counts, len(data))
        self.finish(data, dev)
        return self

    def finish(self, data: Dataset, dev: Dataset | None) -> None:
        """The last step of `fit`, on the fitted model."""

    def keep(self, trained: FitResult, data: Dataset, class_counts: np.ndarray, rows: int) -> Self:
        """Become the model that was trained on `rows` rows with the classes of `data`."""
        self.scorer_, self.classes_, self.state_ = trained.scorer, data.classes, trained.state
        self.decision_ = trained.decision or plain_decision(data)
        counts = dict(zip(map(str, data.classes), class_counts.tolist(), strict=True))
        self.summary_ = {"model": self.name, "rows": rows, "labels": counts} | trained.summary
        if data.indicator:
            self.summary_["indicator"] = True
        if data.label_separator is not None:
            self.summary_["label_separator"] = data.label_separator
        if data.label_names is not None:
            self.summary_["label_names"] = list(data.label_names)
        return self

    def dataset(self, X: Any, y: Any = None, **per_row: Any) -> Dataset:
        """Rows and labels as this learner's column options read them."""
        if isinstance(X, Dataset):
            if y is not None or any(value is not None for value in per_row.values()):
                raise InputError("A Dataset brings its own labels, weights and groups.")
            return X
        if y is None:
            raise InputError("Training requires y to be passed, but the target y is None.")
        batch = to_batch(X)
        if getattr(y, "shape", ())[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        return labelled(
            batch, roles_of(batch, self.text, self.features, self.cross, y), y, **per_row
        )

    def weighted(self, data: Dataset, class_counts: np.ndarray | None = None) -> Dataset:
        """The rows with `class_weight` applied. The counts are their own unless given."""
        counts = data.class_counts if class_counts is None else class_counts
        if self.class_weight is None:
            return data
        if self.class_weight == "balanced":
            by_class = 1 / np.maximum(counts, 1)
            by_class *= counts.sum() / (by_class @ counts)
        elif isinstance(self.class_weight, dict):
            if unknown := set(self.class_weight) - set(data.classes.tolist()):
                raise InputError(f"class_weight names {unknown.pop()!r}, which is not a label.")
            by_class = np.array([self.class_weight.get(c, 1.0) for c in data.classes.tolist()])
            if not (np.isfinite(by_class).all() and by_class.min() >= 0):
                raise InputError("Class weights must be finite, and zero or more.")
        else:
            raise InputError(f"class_weight is 'balanced' or a dict; got {self.class_weight!r}")
        per_row = np.diff(data.labels.indptr)
        weights = np.where(per_row, data.labels @ by_class / np.maximum(per_row, 1), 1.0)
        return replace(data, weights=weights if data.weights is None else weights * data.weights)

    def _decision(self, trained: FitResult, data: Dataset, dev: Dataset | None) -> Decision:
        """Tuned on the dev rows. Without any, some are held out if there is anything to tune."""
        scorer = trained.scorer
        if dev is None and (data.multilabel or not self.gives_logits):
            sides = CALIBRATION.split(data, self.seed)
            if sides is not None:
                with silenced():
                    dev, scorer = sides[1], self.train(sides[0], None).scorer
        if dev is None:
            return plain_decision(data)
        scores = Predictor.of(scorer, data.classes, Decision(), {}, self.threads).scores(dev.batch)
        return fit_decision(scores, dev.labels, data.multilabel, 1.0 if self.gives_logits else None)

    def __getattr__(self, name: str) -> Any:
        if name in self._internal or name == "n_features_in_":
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    # Unlike a loaded model, it is cloned and shown by its options.
    __sklearn_clone__ = BaseEstimator.__sklearn_clone__
    __repr__ = BaseEstimator.__repr__


def plain_decision(data: Dataset) -> Decision:
    """The rule for logits, with no held-out rows to tune it on."""
    return Decision("sigmoid", 1.0, (0.5,) * len(data.classes)) if data.multilabel else Decision()


def check_labels(classes: np.ndarray, counts: np.ndarray, rows: int) -> None:
    if not rows:
        raise InputError("There are no labelled rows to learn from.")
    if len(classes) < 2:
        raise InputError(f"Training needs two labels or more; found one class, {classes.tolist()}.")
    lone = classes[counts == 1].tolist()
    if rows >= 50 and len(lone) > 0.9 * rows:
        kind = "a continuous quantity" if isinstance(lone[0], float) else "an id"
        raise InputError(
            f"{len(lone):,} of the {rows:,} rows have a label of their own, such as "
            f"{lone[0]!r:.40}. That looks like {kind}: name the label column with --label."
        )
    if lone:
        shown = ", ".join(map(repr, lone[:5])) + (f" and {len(lone) - 5:,} more" * (len(lone) > 5))
        note(f"Labels with only one row will rarely be predicted: {shown}.")


def dev_rows(dev: Any, data: Dataset, blocks: Iterable[Dataset] | None = None) -> Dataset:
    """Dev rows over the training classes. Those with other labels can tune nothing.

    `blocks` are all the training rows, where `data` is only some.
    """
    names = data.classes.tolist()
    if not isinstance(dev, Dataset):
        dev = labelled(to_batch(dev[0]), data.roles, dev[1], classes=names)
    if dev.classes[: len(names)].tolist() != names:
        raise InputError("Read the dev rows with the classes of the training rows, or give (X, y).")
    dev = _unseen(dev, [data] if blocks is None else blocks)
    dev = replace(dev, classes=data.classes, labels=dev.labels[:, : len(names)])
    if not data.multilabel:
        if dev.multilabel:
            raise InputError("The dev rows have several labels each, but the training rows one.")
        dev = dev.select(np.diff(dev.labels.indptr) > 0)
    if not dev.labels.nnz:
        raise InputError("No dev row has a label that occurs in the training rows.")
    return replace(dev, multilabel=data.multilabel)


def _unseen(dev: Dataset, training: Iterable[Dataset]) -> Dataset:
    """Texts that were trained on would flatter the estimate, and the thresholds with it."""
    keys = text_keys(dev.batch, dev.roles)
    seen = np.zeros(len(dev), bool)
    for block in training:
        seen |= np.isin(keys, text_keys(block.batch, block.roles)) & (keys != 0)
    if not seen.any():
        return dev
    if seen.all():
        raise InputError("Every dev text is in the training data too. Give other rows, or none.")
    note(f"Left out {seen.sum():,} of {len(dev):,} dev rows, whose texts are training texts too.")
    return dev.select(~seen)
