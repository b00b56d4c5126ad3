"""What the linear learners share: their features, and the making of a scorer from weights."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.linear.scorer import LinearScorer
from tallygram.classify.linear.weights import Linear
from tallygram.runtime.errors import InputError
from tallygram.runtime.jit.kernel import kernel
from tallygram.text.counts import TermCounts
from tallygram.text.families import Family
from tallygram.text.featuriser import CsrRows
from tallygram.text.fit import FittedFeatures, families_for, fit_featuriser
from tallygram.text.options import NgramOptions

# Past either, the features in the fewest rows are dropped.
MAX_FEATURES = 1 << 22
MAX_WEIGHTS = 1 << 27  # Features times labels: 512 MB.


class Examples(NamedTuple):
    """Featurised rows, with their labels (rows by classes) and weights."""

    rows: CsrRows
    labels: csr_array
    weights: np.ndarray

    @classmethod
    def of(cls, fitted: FittedFeatures, data: Dataset) -> "Examples":
        return cls(rows_of(fitted, data), data.labels, row_weights(data))


def columns_for(data: Dataset) -> int:
    """The columns of weights: one for each class, but two classes share one."""
    return 1 if len(data.classes) == 2 and not data.multilabel else len(data.classes)


def targets_of(labels: csr_array, columns: int) -> csr_array:
    """Rows by columns: ones where a score should be high."""
    return labels[:, 1:] if columns == 1 else labels


def row_weights(data: Dataset) -> np.ndarray:
    return (np.ones(len(data)) if data.weights is None else data.weights).astype(np.float32)


def most_features(columns: int) -> int:
    return min(MAX_FEATURES, MAX_WEIGHTS // columns)


def term_counts_of(
    data: Dataset, families: Iterable[Family], threads: int | None
) -> list[TermCounts]:
    """Each family's counts in all the source's rows, made once for all folds."""
    return [
        data.shared(family, partial(TermCounts.of, family, threads=threads)) for family in families
    ]


def fit_features(
    data: Dataset,
    options: NgramOptions,
    threads: int | None,
    most: int | None = None,
    soft_limit: int | None = None,
) -> FittedFeatures:
    """Features learned from the data's rows; by default as many as its classes leave room for."""
    term_counts = term_counts_of(
        data, families_for(data.source.batch, data.roles, options), threads
    )
    most = most_features(columns_for(data)) if most is None else most
    return fit_featuriser(term_counts, data.positions, data.roles, options, most, soft_limit)


def rows_of(fitted: FittedFeatures, data: Dataset) -> CsrRows:
    """The features of any rows. Those that were counted are not read again."""
    if data.source.batch is fitted.term_counts[0].batch:
        return fitted.rows(data.positions)
    return fitted.featuriser.rows(data.batch)


class Strongest(NamedTuple):
    """For each class, its strongest features and their weights; 0 where it has no more."""

    features: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, model: Linear, classes: int, frequencies: np.ndarray) -> "Strongest":
        if not np.isfinite(model.weights.sum() + model.bias.sum()):
            raise InputError("Training overflowed. Scale the values or the weights down.")
        shape = classes, 50 if classes <= 20 else 20
        # A feature of a single row says little about its class, and would quote that row.
        eligible = frequencies >= (2 if frequencies.max() >= 20 else 1)
        features, weights = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
        sides = (
            [(-0.5, slice(1)), (0.5, slice(1, 2))] if len(model.bias) == 1 else [(1.0, slice(None))]
        )
        for sign, own in sides:
            floors = np.zeros(classes, np.float32)
            _keep_largest(model.matrix, eligible, sign, features[own], weights[own], floors)
        return cls(features, weights)

    @property
    def distinct(self) -> np.ndarray:
        return np.unique(self.features[self.weights > 0])

    def named(self, names: Mapping[int, str]) -> list[list[tuple[str, float]]]:
        rounded = self.weights.astype(float).round(4).tolist()
        return [
            [(names[f], weight) for f, weight in zip(*pair, strict=True) if weight and f in names]
            for pair in zip(self.features.tolist(), rounded, strict=True)
        ]


def linear_scorer(fitted: FittedFeatures, model: Linear, classes: int) -> LinearScorer:
    strongest = Strongest.of(model, classes, fitted.frequencies)
    named = strongest.named(fitted.names(strongest.distinct))
    return LinearScorer(fitted.featuriser, *model, classes, named, frequencies=fitted.frequencies)


@kernel
def _keep_largest(
    matrix: np.ndarray,
    eligible: np.ndarray,
    sign: float,
    best: np.ndarray,
    sizes: np.ndarray,
    floors: np.ndarray,
) -> None:
    """For each column, the rows with the largest positive values of `sign * matrix`, in order."""
    last = best.shape[1] - 1
    for feature in range(len(matrix)):
        if not eligible[feature]:
            continue
        for column in range(len(best)):
            size = np.float32(sign) * matrix[feature, column]
            if size > floors[column]:
                at = last
                while at and sizes[column, at - 1] < size:
                    best[column, at], sizes[column, at] = (
                        best[column, at - 1],
                        sizes[column, at - 1],
                    )
                    at -= 1
                best[column, at], sizes[column, at] = feature, size
                floors[column] = sizes[column, last]
