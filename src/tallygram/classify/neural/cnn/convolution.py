"""Convolution and max-over-time pooling as one operator, without padding.

Each distinct word is multiplied by the filters once. A window is then a sum of table rows, and
gradient flows only through each filter's winning window.

The filters are one matrix with a row per tap. Filters are ordered widest first, and taps by
lag, the distance from the window's last word. So rows `lags[j]:lags[j + 1]` are the taps of lag
`j` of all the filters that are wider than `j`, and those come first among the filters.
Every filter also sees a window of padding alone, whose sum is zero.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tallygram.classify.embedding.ragged import offsets_of
from tallygram.classify.neural.backend import project
from tallygram.classify.neural.sparse import add_scaled, prefetch_row
from tallygram.runtime.jit.kernel import inline, kernel
from tallygram.runtime.jit.simd import LANES, load, padded_zeros, splat, store

_AHEAD = 2  # How many words ahead to prefetch.
_STRIDE = 64  # Of the compiler's widest loops, which then leave no remainder.


def lag_offsets(widths: Sequence[int], filters: int) -> np.ndarray:
    """`lags`, for this many filters of each width."""
    return offsets_of(np.array([filters * sum(w > j for w in widths) for j in range(max(widths))]))


def pool(
    table: np.ndarray, tokens: np.ndarray, offsets: np.ndarray, lags: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Texts by filters: the best window's sum, and where in its text it ends (-1: padding)."""
    room = -(-lags[1] // _STRIDE) * _STRIDE
    best = np.zeros((len(offsets) - 1, room), np.float32)
    ends = np.full(best.shape, -1, np.int32)
    _pool(table, tokens, offsets, lags, best, ends, padded_zeros(room)[:room])
    return best[:, : lags[1]], ends[:, : lags[1]]


class ConvolveAndPool(torch.autograd.Function):
    """`apply(vectors, filters, tokens, offsets, lags)`, where tokens are rows of `vectors`."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, filters: Tensor, *layout: np.ndarray) -> Tensor:
        best, ends = pool(project(vectors, filters).numpy(), *layout)
        ctx.save_for_backward(vectors, filters)
        ctx.layout = *layout, ends
        return torch.from_numpy(best)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradients: Tensor) -> Any:
        vectors, filters = (tensor.detach().contiguous().numpy() for tensor in ctx.saved_tensors)
        *layout, ends = ctx.layout
        (words, size), texts, wanted = vectors.shape, len(ends), ctx.needs_input_grad[0]
        padded, to_vectors = _lane_rows(words, size), _lane_rows(words * wanted, size)
        padded[:, :size], to_filters = vectors, np.empty_like(filters)
        by_unit = gradients.numpy().T.copy(), *layout, ends.T.copy()
        scratch = _lane_rows(2, size), np.empty(texts, np.int64), np.empty(texts, np.float32)
        _pool_backward(*by_unit, padded, filters, to_vectors, to_filters, *scratch)
        first = torch.from_numpy(to_vectors[:, :size]) if wanted else None
        return first, torch.from_numpy(to_filters), None, None, None


def _lane_rows(rows: int, columns: int) -> np.ndarray:
    """Zeros, with each row widened to start at a cache line."""
    room = -(-columns // LANES) * LANES
    return padded_zeros(rows * room)[:-LANES].reshape(rows, room)


@kernel
def _pool(
    table: np.ndarray,
    tokens: np.ndarray,
    offsets: np.ndarray,
    lags: np.ndarray,
    best: np.ndarray,
    ends: np.ndarray,
    window: np.ndarray,
) -> None:
    """Max-over-time pooling: each filter's largest window sum in `best`, and its end in `ends`.

    `table` has each word's product with every tap. `window` is scratch, for one window's sums.
    """
    widest = len(lags) - 1
    for text in range(len(best)):
        words, top, at = tokens[offsets[text] : offsets[text + 1]], best[text], ends[text]
        for end in range(len(words) + widest - 1):
            if offsets[text] + end + _AHEAD < len(tokens) and end < len(words):
                prefetch_row(table, tokens[offsets[text] + end + _AHEAD])
            for lag in range(max(0, end - len(words) + 1), min(widest, end + 1)):
                taps = table[words[end - lag], lags[lag] : lags[lag + 1]]
                add_scaled(window[: len(taps)], np.float32(1), taps)
            for unit in range(len(window)):
                # Read first, or the compiler would choose between addresses, and gather.
                new, old, place = window[unit], top[unit], at[unit]
                at[unit] = np.int32(end) if new > old else place
                top[unit] = max(old, new)
                window[unit] = 0


@kernel
def _pool_backward(
    gradients: np.ndarray,
    tokens: np.ndarray,
    offsets: np.ndarray,
    lags: np.ndarray,
    ends: np.ndarray,
    vectors: np.ndarray,
    filters: np.ndarray,
    to_vectors: np.ndarray,
    to_filters: np.ndarray,
    taps: np.ndarray,
    starts: np.ndarray,
    factors: np.ndarray,
) -> None:
    """The gradient by the vectors and by the filters, through each filter's winning window.

    It goes tap by tap, so that a tap's gradient is summed in registers. For each text whose winning
    window has a word under the tap, the scratch `starts` has that word's offset in `vectors`, and
    `factors` the pooled value's gradient. The scratch `taps` holds the tap and its gradient. It,
    the vectors and their gradient are padded to whole lanes.
    """
    room, tap, total = vectors.shape[1], taps[0], taps[1]
    for lag in range(len(lags) - 1):
        for unit in range(lags[lag + 1] - lags[lag]):
            count = 0
            for text in range(gradients.shape[1]):
                place = offsets[text] + ends[unit, text] - lag
                inside = (place >= offsets[text]) & (place < offsets[text + 1])
                starts[count], factors[count] = place, gradients[unit, text]
                count += inside & (gradients[unit, text] != 0)
            for entry in range(count):
                starts[entry] = tokens[starts[entry]] * room
            _copy(tap, filters[lags[lag] + unit], filters.shape[1])
            for at in range(0, room, LANES):
                weights, sums = load(tap, at), splat(0)
                for entry in range(count):
                    place, factor = starts[entry] + at, splat(factors[entry])
                    sums = sums + factor * load(vectors, place)
                    if len(to_vectors):
                        store(to_vectors, place, load(to_vectors, place) + factor * weights)
                store(total, at, sums)
            _copy(to_filters[lags[lag] + unit], total, filters.shape[1])


@inline
def _copy(target: np.ndarray, source: np.ndarray, count: int) -> None:
    for at in range(count):
        target[at] = source[at]
