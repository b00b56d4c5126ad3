"""Weights in one byte each, with the zeros left out."""

from typing import NamedTuple

import numpy as np

from tallygram.io.container import Stored, require
from tallygram.runtime.jit.simd import padded_zeros

_MOST_WEIGHTS = 1 << 29  # When unpacked. More than any model that can be trained has.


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
        """Flat, as `products` takes them."""
        weights = padded_zeros(len(self.lengths) * width)
        starts = np.repeat(np.arange(len(self.lengths)) * width, self.lengths)
        weights[starts + self.columns] = self.levels[self.codes]
        return weights
