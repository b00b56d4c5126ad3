"""Sparse rows times dense weights.

Weights are flat, a row of `width` for each feature, with `LANES` spare numbers at the end.
"""

import numpy as np

from tallygram.runtime.jit.kernel import inline, kernel, prefetch
from tallygram.runtime.jit.simd import LANES, load, splat, store
from tallygram.text.featuriser import CsrRows

U = np.uint64
_AHEAD = 28


def padded(width: int) -> int:
    """The room that one row's scores take."""
    return 1 if width == 1 else -(-width // LANES) * LANES


def add_products(rows: CsrRows, weights: np.ndarray, width: int, scores: np.ndarray) -> None:
    """Add to `scores`, which is rows by `padded(width)`."""
    _add_products(*rows, weights, width, scores.reshape(-1), scores.shape[1])


def product(rows: CsrRows, weights: np.ndarray, width: int) -> np.ndarray:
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
    for row in range(len(offsets) - 1):
        add_product(
            ids, values, offsets[row], offsets[row + 1], weights, width, scores[row * room :]
        )
