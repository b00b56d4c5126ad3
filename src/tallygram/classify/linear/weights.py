"""A linear model's weights: their product with sparse rows, and their one-byte form.

Weights are flat, a row of `width` for each feature, with `LANES` spare numbers at the end.
"""

from typing import NamedTuple

import numpy as np

from tallygram.io.container import Stored, require
from tallygram.runtime.jit.kernel import inline, kernel, prefetch
from tallygram.runtime.jit.simd import LANES, load, padded_zeros, splat, store
from tallygram.text.featuriser import CsrRows

U = np.uint64
_AHEAD = 28  # Each feature's weights are fetched this many entries early.
_MOST_WEIGHTS = 1 << 29  # When unpacked. More than any model that can be trained has.


class Linear(NamedTuple):
    """Weights and biases, with a column per class or one column for two classes."""

    weights: np.ndarray  # Flat, as `add_products` takes them.
    bias: np.ndarray

    @classmethod
    def zeros(cls, features: int, columns: int) -> "Linear":
        return cls(padded_zeros(features * columns), np.zeros(columns, np.float32))

    @classmethod
    def of(cls, matrix: np.ndarray, bias: np.ndarray) -> "Linear":
        model = cls.zeros(*matrix.shape)
        model.matrix[:], model.bias[:] = matrix, bias
        return model

    @property
    def matrix(self) -> np.ndarray:
        return self.weights[:-LANES].reshape(-1, len(self.bias))

    def scores(self, rows: CsrRows) -> np.ndarray:
        weights = self.weights.view()
        weights.flags.writeable = False  # The form in which prediction compiled the kernel.
        return product(rows, weights, len(self.bias)) + self.bias


class Quantised(NamedTuple):
    """Feature by feature: how many weights it has, their columns, and their places in `levels`."""

    lengths: np.ndarray
    columns: np.ndarray
    codes: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(
        cls, features: np.ndarray, columns: np.ndarray, weights: np.ndarray, shape: tuple[int, int]
    ) -> "Quantised":
        """From entries in order of feature. Levels are 7% apart, down to 1/6000 of the largest."""
        sizes = np.abs(weights).max(initial=0) * 2.0 ** (-np.arange(128) / 10)
        levels = np.r_[-sizes, sizes[::-1]].astype(np.float32)
        codes = np.searchsorted((levels[1:] + levels[:-1]) / 2, weights).astype(np.uint8)
        small = np.min_scalar_type(shape[1])
        return cls(
            np.bincount(features, minlength=shape[0]).astype(small),
            columns.astype(small),
            codes,
            levels,
        )

    @classmethod
    def restore(cls, stored: Stored, features: int, width: int) -> "Quantised":
        lengths = stored.array("lengths", np.min_scalar_type(width), features)
        columns = stored.array("columns", lengths.dtype, int(lengths.sum()))
        require(
            columns.max(initial=0) < width and features * width <= _MOST_WEIGHTS,
            "its weights do not fit it",
        )
        return cls(
            lengths,
            columns,
            stored.array("codes", np.uint8, len(columns)),
            stored.array("levels", np.float32, 256),
        )

    def unpacked(self, width: int) -> np.ndarray:
        """Flat, as `add_products` takes them."""
        weights = padded_zeros(len(self.lengths) * width)
        starts = np.repeat(np.arange(len(self.lengths)) * width, self.lengths)
        weights[starts + self.columns] = self.levels[self.codes]
        return weights


def padded(width: int) -> int:
    """The room that one row's scores take."""
    return 1 if width == 1 else -(-width // LANES) * LANES


def add_products(rows: CsrRows, weights: np.ndarray, width: int, scores: np.ndarray) -> None:
    """Add to `scores`, which is rows by `padded(width)`."""
    _add_products(*rows, weights, width, scores.reshape(-1), scores.shape[1])


def product(rows: CsrRows, weights: np.ndarray, width: int) -> np.ndarray:
    """`rows @ weights`."""
    scores = np.zeros((len(rows.offsets) - 1, padded(width)), np.float32)
    add_products(rows, weights, width, scores)
    return scores[:, :width]


@inline
def add_product(
    ids: np.ndarray,
    values: np.ndarray,
    start: int,
    stop: int,
    weights: np.ndarray,
    width: int,
    scores: np.ndarray,
) -> None:
    """Add the product of one row's entries to `scores`."""
    last = len(ids) - 1
    if width == 1:
        score = 0.0
        for at in range(start, stop):
            prefetch(weights, ids[U(at + 3 * _AHEAD if at + 3 * _AHEAD < last else last)])
            score += values[U(at)] * weights[np.uint32(ids[U(at)])]
        scores[0] += score
        return
    # The last tile overlaps the one before, so as not to touch memory past the row's end.
    final = width - LANES if width > LANES else 0
    final_scores = load(scores, final)
    for at in range(start, stop):
        coming = ids[U(at + _AHEAD if at + _AHEAD < last else last)] * width
        for line in range(0, width if width < 256 else 0, LANES):
            prefetch(weights, coming + line)
        prefetch(weights, coming + final + LANES - 1)
        final_scores = final_scores + splat(values[U(at)]) * load(
            weights, ids[U(at)] * width + final
        )
    for tile in range(0, final, LANES):
        tile_scores = load(scores, tile)
        for at in range(start, stop):
            tile_scores = tile_scores + splat(values[U(at)]) * load(
                weights, ids[U(at)] * width + tile
            )
        store(scores, tile, tile_scores)
    store(scores, final, final_scores)


@kernel
def _add_products(
    ids: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    width: int,
    scores: np.ndarray,
    room: int,
) -> None:
    """`scores += rows @ weights`, where each row's scores take `room` places."""
    for row in range(len(offsets) - 1):
        add_product(
            ids, values, offsets[row], offsets[row + 1], weights, width, scores[row * room :]
        )
