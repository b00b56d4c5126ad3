"""What every trainable classifier shares: `fit`, and scikit-learn's contract."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.dev_rows import OutOfScope, dev_rows
from tallygram.classify.data.from_python import labelled
from tallygram.classify.decision import Decision
from tallygram.classify.estimator_base import Estimator
from tallygram.classify.familiarity.fit import FILTER_BYTES, TrainingWords
from tallygram.classify.options import LearnerOptions
from tallygram.classify.predictor import Predictor
from tallygram.classify.scorer import Scorer
from tallygram.classify.sketch import sketch_of
from tallygram.classify.tuning import HeldOut, estimate, tuned_decision
from tallygram.classify.validation import CALIBRATION, HoldOut, silenced
from tallygram.io.frames import roles_of, to_batch
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note
from tallygram.runtime.options import check_options


@dataclass(frozen=True)
class FitResult:
    """A learner's result.

    `fit` makes the decision rule from `held_out`. Without that, it scores the dev rows itself, or
    holds some out if there is anything to tune.
    """

    scorer: Scorer
    held_out: HeldOut | None = None
    summary: dict[str, Any] = field(default_factory=dict)
    state: Any = None  # Becomes the learner's `state_`. It is not saved.


class Learner(LearnerOptions, Predictor, Estimator):
    """Subclass as `class MaxEnt(MaxEntOptions, Learner)`, and write `train`."""

    name: ClassVar[str]  # As `--model` spells it.
    gives_logits: ClassVar[bool] = True  # If not, `fit` finds a temperature on held-out rows.
    gives_estimate: ClassVar[bool] = False  # Of accuracy, in `summary_`.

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
            How many rows each counts as. Weights that average less than 1 are scaled up to that.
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
        data = self.weighted(data)
        data = scaled(data, scale := weight_scale(data))
        dev, out_of_scope = (None, None) if dev is None else dev_rows(dev, data)
        result = self.train(data, dev)
        self.keep(result, data, data.class_counts, len(data), scale)
        self.sketch_ = sketch_of(data.batch, data.roles)
        self.tune(result, data, dev, out_of_scope)
        return self

    def tune(
        self, result: FitResult, data: Dataset, dev: Dataset | None, out_of_scope: OutOfScope | None
    ) -> None:
        """The last step of `fit`: learn the decision rule from held-out rows, if there are any."""
        held_out, temperature = result.held_out, None
        if held_out is None:
            held_out = self._held_out(result.scorer, data, dev)
            temperature = 1.0 if self.gives_logits else None
        if held_out is not None:
            self.learn_decision(result.scorer, held_out, data, out_of_scope, temperature)

    def learn_decision(
        self,
        scorer: Scorer,
        held_out: HeldOut,
        data: Dataset,
        out_of_scope: OutOfScope | None,
        temperature: float | None = None,
    ) -> None:
        training = TrainingWords(data, self.threads, self.filter_bytes())
        self.decision_ = tuned_decision(scorer, held_out, training, out_of_scope, temperature)
        if self.gives_estimate:
            self.summary_ |= estimate(self.decision_, held_out, out_of_scope)

    def filter_bytes(self) -> int:
        """The most room for the record of which words are familiar."""
        return FILTER_BYTES

    def keep(
        self,
        result: FitResult,
        data: Dataset,
        class_counts: np.ndarray,
        rows: int,
        scale: float = 1.0,
    ) -> Self:
        """Become the model that was trained on `rows` rows with the classes of `data`."""
        self.scorer_, self.classes_, self.state_ = result.scorer, data.classes, result.state
        self.decision_ = plain_decision(data)
        counts = dict(zip(map(str, data.classes), class_counts.tolist(), strict=True))
        self.summary_ = {"model": self.name, "rows": rows, "labels": counts} | result.summary
        if scale != 1:
            self.summary_["weight_scale"] = scale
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
            from sklearn.exceptions import DataConversionWarning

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

    def _held_out(self, scorer: Scorer, data: Dataset, dev: Dataset | None) -> HeldOut | None:
        """The dev rows. Without any, a twin holds some out if there is anything to tune."""
        if dev is not None:
            return HeldOut.of(scorer, dev, self.threads)
        if self.gives_logits and not data.multilabel:
            return None
        twin = self.twin(data, CALIBRATION)
        return None if twin is None else HeldOut.of(*twin, self.threads)

    def twin(self, data: Dataset, hold_out: HoldOut) -> tuple[Scorer, Dataset] | None:
        """A model like this one that has not seen some of the rows, and those rows."""
        if (sides := hold_out.split(data, self.seed)) is None:
            return None
        with silenced():
            return self.train(sides[0], None).scorer, sides[1]

    def __getattr__(self, name: str) -> Any:
        if name in self._internal or name == "n_features_in_":
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    # Unlike a loaded model, it is cloned and shown by its options.
    __sklearn_clone__ = Estimator.__sklearn_clone__
    __repr__ = Estimator.__repr__


def require_learner(learner: Any) -> None:
    """Refuse anything but a learner whose options are in range."""
    if not isinstance(learner, Learner):
        kind = type(learner).__name__
        raise InputError(f"Expected a learner, such as tg.Classifier(); got a {kind}.")
    check_options(learner)


def weight_scale(data: Dataset) -> float:
    """A weight counts as that many rows, so weights that average less are shares to scale up."""
    mean = (
        1.0
        if data.weights is None or not data.weights.any()
        else data.weights[data.weights > 0].mean()
    )
    return 1 / float(mean) if mean < 1 - 1e-9 else 1.0


def scaled(data: Dataset, scale: float) -> Dataset:
    return data if data.weights is None else replace(data, weights=data.weights * scale)


def plain_decision(data: Dataset) -> Decision:
    """The rule for logits, with no held-out rows to tune it on."""
    return Decision("sigmoid", 1.0, (0.5,) * len(data.classes)) if data.multilabel else Decision()


def _are_names(labels: list[Any]) -> bool:
    """Whether someone could have given one example of each. Ids are numbered, or very many."""
    numbered = sum(any(map(str.isdigit, str(label))) for label in labels)
    return len(labels) <= 1000 and numbered <= len(labels) / 2


def check_labels(classes: np.ndarray, counts: np.ndarray, rows: int) -> None:
    if not rows:
        raise InputError("There are no labelled rows to learn from.")
    if len(classes) < 2:
        raise InputError(f"Training needs two labels or more; found one class, {classes.tolist()}.")
    lone = classes[counts == 1].tolist()
    if rows >= 50 and len(lone) > 0.9 * rows and not _are_names(lone):
        kind = "a continuous quantity" if isinstance(lone[0], float) else "an id"
        raise InputError(
            f"{len(lone):,} of the {rows:,} rows have a label of their own, such as "
            f"{lone[0]!r:.40}. That looks like {kind}: name the label column with --label."
        )
    if lone and len(lone) < len(classes):
        shown = ", ".join(map(repr, lone[:5])) + (f" and {len(lone) - 5:,} more" * (len(lone) > 5))
        note(f"Labels with only one row will rarely be predicted: {shown}.")
