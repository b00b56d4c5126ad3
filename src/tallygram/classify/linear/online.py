"""Linear learners that take rows a block at a time: from memory, from disk, or as they come."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.from_python import labelled
from tallygram.classify.learner import FitResult, scaled, weight_scale
from tallygram.classify.linear.fit import (
    MAX_FEATURES,
    Examples,
    Strongest,
    columns_for,
    fit_features,
    most_features,
    term_counts_of,
)
from tallygram.classify.linear.learner import LinearLearner
from tallygram.classify.linear.scorer import LinearScorer
from tallygram.classify.linear.weights import Linear
from tallygram.io.container import Stored
from tallygram.io.frames import roles_of, to_batch
from tallygram.runtime.errors import InputError
from tallygram.runtime.options import check_options
from tallygram.text.featuriser import Featuriser
from tallygram.text.fit import grow_featuriser
from tallygram.text.options import NgramOptions


@dataclass(frozen=True)
class TrainingBlocks:
    """All that there is to learn from. `blocks(random)` gives every row once."""

    featuriser: Featuriser
    classes: int
    columns: int
    multilabel: bool
    rows: int
    entries: int  # Features in all the rows.
    blocks: Callable[[np.random.Generator], Iterable[Examples]]
    dev: Examples | None = None

    @classmethod
    def of(cls, featuriser: Featuriser, data: Dataset, examples: Examples) -> "TrainingBlocks":
        shape = len(data.classes), columns_for(data), data.multilabel, len(data)
        return cls(featuriser, *shape, len(examples.rows.ids), lambda random: [examples])


@dataclass(frozen=True)
class LinearFit:
    model: Linear
    checkpoint: Any  # What `resume` carries on from.
    summary: dict[str, Any] = field(default_factory=dict)
    log_prior: list[float] | None = None


@dataclass(frozen=True)
class OnlineState:
    """What `partial_fit` needs beside the scorer."""

    checkpoint: Any
    frequencies: np.ndarray
    names: dict[int, str]


class IncrementalLearner(NgramOptions, LinearLearner):
    """A linear learner with `partial_fit`. A subclass writes `learn` and `resume`."""

    state_: OnlineState

    def learn(self, training: TrainingBlocks) -> LinearFit:
        """Learn from all the rows, afresh."""
        raise NotImplementedError

    def resume(self, training: TrainingBlocks, checkpoint: Any, moved: np.ndarray) -> LinearFit:
        """Add one pass over more rows. The features learned before now have the numbers `moved`."""
        raise NotImplementedError

    def _checkpoint_from(self, arrays: dict[str, np.ndarray]) -> Any:
        """The inverse of `checkpoint.arrays()`."""
        raise NotImplementedError

    def _to_stored(self) -> tuple[Stored, dict[str, np.ndarray]]:
        state = self.state_
        unsaved = {} if state.checkpoint is None else state.checkpoint.arrays()
        return self.stored(), unsaved | {
            "frequencies": state.frequencies,
            "named_features": np.array(list(state.names), np.int64),
            "names": np.array(list(state.names.values()), object),
        }

    def _from_stored(self, stored: Stored, unsaved: dict[str, np.ndarray]) -> None:
        super()._from_stored(stored, unsaved)
        names = dict(zip(unsaved["named_features"].tolist(), unsaved["names"], strict=True))
        self.state_ = OnlineState(self._checkpoint_from(unsaved), unsaved["frequencies"], names)

    def feature_options(self) -> NgramOptions:
        return self

    def bytes_per_weight(self) -> int:
        """The memory that learning takes for each weight."""
        raise NotImplementedError

    def most_features(self, columns: int) -> int:
        return most_features(columns)

    def soft_feature_limit(self, columns: int) -> int | None:
        """With more features than this, phrases found in one row are not worth their weights."""
        return None

    def train(self, data: Dataset, dev: Dataset | None, most: int = MAX_FEATURES) -> FitResult:
        most = min(most, self.most_features(columns_for(data)))
        soft_limit = self.soft_feature_limit(columns_for(data))
        fitted = fit_features(data, self.feature_options(), self.threads, most, soft_limit)
        training = TrainingBlocks.of(fitted.featuriser, data, Examples.of(fitted, data))
        if dev is not None:
            training = replace(training, dev=Examples.of(fitted, dev))
        return trained(training, self.learn(training), fitted.frequencies, fitted.names)

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn from more rows, and from their new features.

        Parameters
        ----------
        X : texts, table or Dataset
            The rows, as for `fit`. Large parts are faster than small ones.
        y : labels, optional
            Their labels, as for `fit`.
        classes : iterable, optional
            Every label that will occur. The first call needs it, unless `fit` came before.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts.

        Returns
        -------
        self
            The model, having learned from these rows too.

        Examples
        --------
        >>> model = tg.NaiveBayes().partial_fit(["good film"], ["yes"], classes=["yes", "no"])
        >>> model.partial_fit(["bad film"], ["no"]).predict(["so bad"]).tolist()
        ['no']
        """
        check_options(self)
        if self.min_count > 1 or self.class_weight == "balanced" or self.max_size:
            raise InputError(
                "min_count, max_size and balanced classes need all the rows at once: use fit."
            )
        batch, fitted_before = to_batch(X), hasattr(self, "state_")
        if not fitted_before and classes is None:
            raise InputError("The first call of partial_fit needs classes=, with every label.")
        names = self.classes_.tolist() if fitted_before else np.unique(list(classes)).tolist()
        if isinstance(X, Dataset) and y is None:
            y = X.row_labels()
        if fitted_before:
            roles = self.scorer_.roles
        elif isinstance(X, Dataset):
            roles = X.roles
        else:
            roles = roles_of(batch, self.text, self.features, self.cross, y)
        data = labelled(batch, roles, y, classes=names, weights=sample_weight)
        if len(data.classes) > len(names):
            raise InputError(f"The label {data.classes.tolist()[-1]!r} is not among the classes.")
        if not fitted_before:
            data = self.weighted(data)
            data = scaled(data, scale := weight_scale(data))
            return self.keep(self.train(data, None), data, data.class_counts, len(data), scale)
        if data.multilabel and not self.decision_.multilabel:
            raise InputError("These rows have several labels each, but the earlier ones had one.")
        data = self.weighted(replace(data, multilabel=self.decision_.multilabel))
        data = scaled(data, scale := self.summary_.get("weight_scale", 1.0))
        rows = self.summary_["rows"] + len(data)
        counts = data.class_counts + list(self.summary_["labels"].values())
        return self.keep(self._resumed(data, rows), data, counts, rows, scale)

    def _resumed(self, data: Dataset, rows: int) -> FitResult:
        before, state = self.linear.featuriser, self.state_
        term_counts = term_counts_of(data, [block.family for block in before.blocks], self.threads)
        most = self.most_features(columns_for(data))
        fitted, moved = grow_featuriser(
            before, state.frequencies, term_counts, data.positions, rows, most
        )
        training = replace(
            TrainingBlocks.of(fitted.featuriser, data, Examples.of(fitted, data)), rows=rows
        )
        names = {int(moved[feature]): name for feature, name in state.names.items()}
        learned = self.resume(training, state.checkpoint, moved)
        return trained(training, learned, fitted.frequencies, lambda new: names | fitted.names(new))

    @property
    def linear(self) -> LinearScorer:
        assert isinstance(self.scorer_, LinearScorer)
        return self.scorer_


def trained(
    training: TrainingBlocks,
    learned: LinearFit,
    frequencies: np.ndarray,
    spell: Callable[[np.ndarray], dict[int, str]],
) -> FitResult:
    """A scorer for the weights, with names for its strongest features from `spell`."""
    model = learned.model
    strongest = Strongest.of(model, training.classes, frequencies)
    names = spell(strongest.distinct)
    named = strongest.named(names)
    scorer = LinearScorer(
        training.featuriser,
        *model,
        training.classes,
        named,
        learned.log_prior,
        frequencies=frequencies,
    )
    return FitResult(
        scorer, None, learned.summary, OnlineState(learned.checkpoint, frequencies, names)
    )
