"""Weights in 8 bits.

A matrix `name.weight` in signed bytes stands for itself times `name.scale`, which has a number for
each row, and times `name.input_scale`, if there is one, which has a number for each column.
"""

from collections.abc import Mapping
from types import EllipsisType

import numpy as np

LEVELS = 127

_ROWS_AT_ONCE = 4096


def quantised(
    name: str, matrix: np.ndarray, peaks: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """The arrays that stand for this matrix.

    `peaks` are the largest values that each of its inputs took on a sample. A few inputs are far
    larger than the rest, and would take up a token's whole range. As in SmoothQuant (Xiao et al.,
    2023), those are scaled down and their weights up. That halves the error of e5's embeddings.
    """
    arrays = {}
    if peaks is not None:
        stretch = np.sqrt((peaks / max(np.median(peaks), 1e-6)).clip(1, 1e4), dtype=np.float32)
        matrix, arrays[f"{name}.input_scale"] = matrix * stretch, 1 / stretch
    integers, scales = np.empty(matrix.shape, np.int8), np.empty(len(matrix), np.float32)
    for start in range(0, len(matrix), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        scales[rows] = np.maximum(abs(matrix[rows]).max(axis=1), 1e-20) / LEVELS
        integers[rows] = np.rint(matrix[rows] / scales[rows, None])
    return arrays | {f"{name}.weight": integers, f"{name}.scale": scales}


def float_rows(
    weights: Mapping[str, np.ndarray], name: str, rows: np.ndarray | EllipsisType = ...
) -> np.ndarray:
    """Some rows of a matrix, or all, in float32 however it is kept."""
    values = weights[f"{name}.weight"][rows]
    if f"{name}.scale" in weights:
        values = values * weights[f"{name}.scale"][rows][..., None]
    if f"{name}.input_scale" in weights:
        values = values * weights[f"{name}.input_scale"]
    return values
