"""Each feature's total in each class: what Naive Bayes and NBSVM count."""

import numpy as np
from scipy.sparse import csr_array

from tallygram.runtime.errors import InputError
from tallygram.runtime.jit.kernel import kernel
from tallygram.text.featuriser import CsrRows, Featuriser


def require_counts(rows: CsrRows, featuriser: Featuriser) -> None:
    if "vector" in featuriser.roles.features.values() and rows.values.min(initial=0) < 0:
        raise InputError("Negative values in data: Naive Bayes and NBSVM take a matrix of counts.")


def add_class_sums(sums: np.ndarray, rows: CsrRows, labels: csr_array, weights: np.ndarray) -> None:
    """Add to `sums`, which is features by the columns of `labels`."""
    _add_sums(*rows, labels.indices.astype(np.int32), labels.indptr.astype(np.int64), weights, sums)


def feature_sums(rows: CsrRows, weights: np.ndarray, features: int) -> np.ndarray:
    """Each feature's total over all the rows."""
    sums, size = np.zeros((features, 1)), len(weights)
    _add_sums(*rows, np.zeros(size, np.int32), np.arange(size + 1), weights, sums)
    return sums[:, 0]


@kernel
def _add_sums(
    ids: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    classes: np.ndarray,
    class_offsets: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(len(weights)):
        for place in range(class_offsets[row], class_offsets[row + 1]):
            column, weight = np.uint32(classes[place]), np.float64(weights[row])
            for at in range(offsets[row], offsets[row + 1]):
                sums[np.uint32(ids[np.uint64(at)]), column] += weight * values[np.uint64(at)]
