"""What every trainable classifier shares: `fit`, and scikit-learn's contract."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError

from tallygram.classify.options import LearnerOptions
from tallygram.classify.predict.decision import Decision
from tallygram.classify.predict.predictor import Predictor
from tallygram.classify.predict.scorer import Scorer
from tallygram.classify.train.dataset import Dataset
from tallygram.classify.train.labels import labelled
from tallygram.io.frames import roles_of, to_batch
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note
from tallygram.runtime.options import check_options
from tallygram.runtime.parallel import thread_count

_FITTED = ("scorer_", "classes_", "decision_", "summary_")


@dataclass(frozen=True)
class Trained:
    """A learner's result. Without a decision rule, the scores are taken to be logits, and
    `fit` tunes multi-label thresholds itself."""

    scorer: Scorer
    decision: Decision | None = None
    summary: dict[str, Any] = field(default_factory=dict)


class Learner(LearnerOptions, Predictor, ClassifierMixin, BaseEstimator):
    """Subclass as `class MaxEnt(MaxEntOptions, Learner)`, and write `train`."""

    name: ClassVar[str]  # As `--model` spells it.

    def train(self, data: Dataset, dev: Dataset | None) -> Trained:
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
        """Learn from texts or a table and their labels, or from a `Dataset`.

        `dev` is a pair `(X, y)` or a `Dataset`, for early stopping and tuning. Splits keep rows
        of one of the `groups` together.
        """
        check_options(self)
        thread_count(self.threads)
        data = self.dataset(X, y, weights=sample_weight, groups=groups)
        _check_labels(data)
        data, dev = self._weighted(data), None if dev is None else _dev_rows(dev, data)
        trained = self.train(data, dev)
        self.scorer_, self.classes_ = trained.scorer, data.classes
        self.decision_ = trained.decision or self._decision(trained, data, dev)
        counts = dict(zip(map(str, data.classes), data.class_counts.tolist(), strict=True))
        self.summary_ = {"model": self.name, "rows": len(data), "labels": counts} | trained.summary
        if data.indicator:
            self.summary_["indicator"] = True
        return self

    def dataset(self, X: Any, y: Any = None, **per_row: Any) -> Dataset:
        """Rows and labels as this learner's column options read them."""
        if isinstance(X, Dataset):
            if y is not None or any(value is not None for value in per_row.values()):
                raise InputError("A Dataset brings its own labels, weights and groups.")
            return X
        batch = to_batch(X)
        return labelled(batch, roles_of(batch, self.text, self.features, self.cross), y, **per_row)

    def _weighted(self, data: Dataset) -> Dataset:
        if self.class_weight is None:
            return data
        if self.class_weight == "balanced":
            by_class = 1 / np.maximum(data.class_counts, 1)
            by_class *= data.class_counts.sum() / (by_class @ data.class_counts)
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

    def _decision(self, trained: Trained, data: Dataset, dev: Dataset | None) -> Decision:
        if not data.multilabel:
            return Decision()
        return Decision("sigmoid", thresholds=(0.5,) * len(data.classes))

    def __getattr__(self, name: str) -> Any:
        if name in _FITTED:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.sparse = tags.classifier_tags.multi_label = True
        return tags


def _check_labels(data: Dataset) -> None:
    if not len(data):
        raise InputError("There are no labelled rows to learn from.")
    if data.weights is not None and not data.weights.any():
        raise InputError("Every row has weight zero.")
    if len(data.classes) < 2:
        raise InputError(f"Training needs two labels or more; found only {data.classes.tolist()}.")
    lone = data.classes[data.class_counts == 1].tolist()
    if len(data) >= 50 and len(lone) > 0.9 * len(data):
        raise InputError(
            f"{len(lone):,} of the {len(data):,} rows have a label of their own, such as "
            f"{lone[0]!r:.40}. That looks like an id: name the label column with --label."
        )
    if lone:
        shown = ", ".join(map(repr, lone[:5])) + (f" and {len(lone) - 5:,} more" * (len(lone) > 5))
        note(f"Labels with only one row will rarely be predicted: {shown}.")


def _dev_rows(dev: Any, data: Dataset) -> Dataset:
    """Dev rows over the training classes. Those with other labels can tune nothing."""
    names = data.classes.tolist()
    if not isinstance(dev, Dataset):
        dev = labelled(to_batch(dev[0]), data.roles, dev[1], classes=names)
    if dev.classes[: len(names)].tolist() != names:
        raise InputError("Read the dev rows with the classes of the training rows, or give (X, y).")
    dev = replace(dev, classes=data.classes, labels=dev.labels[:, : len(names)])
    if not data.multilabel:
        if dev.multilabel:
            raise InputError("The dev rows have several labels each, but the training rows one.")
        dev = dev.select(np.diff(dev.labels.indptr) > 0)
    if not dev.labels.nnz:
        raise InputError("No dev row has a label that occurs in the training rows.")
    return replace(dev, multilabel=data.multilabel)
