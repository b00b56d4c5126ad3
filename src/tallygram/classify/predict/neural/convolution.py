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

from tallygram.classify.predict.neural.backend import project
from tallygram.classify.predict.neural.ragged import offsets_of
from tallygram.classify.predict.neural.sparse import add_scaled
from tallygram.runtime.kernel import kernel


def lag_offsets(widths: Sequence[int], filters: int) -> np.ndarray:
    """`lags`, for this many filters of each width."""
    return offsets_of(np.array([filters * sum(w > j for w in widths) for j in range(max(widths))]))


def pool(
    table: np.ndarray, tokens: np.ndarray, offsets: np.ndarray, lags: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Texts by filters: the best window's sum, and where in its text it ends (-1: padding)."""
    best = np.zeros((len(offsets) - 1, lags[1]), np.float32)
    ends = np.full(best.shape, -1, np.int32)
    _pool(table, tokens, offsets, lags, best, ends, np.empty(lags[1], np.float32))
    return best, ends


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
    def backward(ctx: Any, slopes: Tensor) -> Any:
        vectors, filters = (tensor.detach().contiguous().numpy() for tensor in ctx.saved_tensors)
        to_vectors = np.zeros_like(vectors if ctx.needs_input_grad[0] else vectors[:0])
        to_filters = np.empty_like(filters)
        _unpool(slopes.contiguous().numpy(), *ctx.layout, vectors, filters, to_vectors, to_filters)
        first = torch.from_numpy(to_vectors) if ctx.needs_input_grad[0] else None
        return first, torch.from_numpy(to_filters), None, None, None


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
    widest = len(lags) - 1
    for text in range(len(best)):
        words, top, at = tokens[offsets[text] : offsets[text + 1]], best[text], ends[text]
        for end in range(len(words) + widest - 1):
            for unit in range(len(window)):
                window[unit] = 0
            for lag in range(max(0, end - len(words) + 1), min(widest, end + 1)):
                taps = table[words[end - lag], lags[lag] : lags[lag + 1]]
                for unit in range(len(taps)):
                    window[unit] += taps[unit]
            for unit in range(len(window)):
                better = window[unit] > top[unit]
                at[unit] = np.int32(end) if better else at[unit]
                top[unit] = window[unit] if better else top[unit]


@kernel
def _unpool(
    slopes: np.ndarray,
    tokens: np.ndarray,
    offsets: np.ndarray,
    lags: np.ndarray,
    ends: np.ndarray,
    vectors: np.ndarray,
    filters: np.ndarray,
    to_vectors: np.ndarray,
    to_filters: np.ndarray,
) -> None:
    """Filter by filter, so that its taps stay in the nearest cache."""
    for unit in range(slopes.shape[1]):
        width = 0
        while width < len(lags) - 1 and unit < lags[width + 1] - lags[width]:
            tap = to_filters[lags[width] + unit]
            for column in range(len(tap)):
                tap[column] = 0
            width += 1
        for text in range(len(slopes)):
            slope, end = slopes[text, unit], ends[text, unit]
            if slope == 0:
                continue
            length = offsets[text + 1] - offsets[text]
            for lag in range(max(0, end - length + 1), min(width, end + 1)):
                word, row = tokens[offsets[text] + end - lag], lags[lag] + unit
                add_scaled(to_filters[row], slope, vectors[word])
                if len(to_vectors):
                    add_scaled(to_vectors[word], slope, filters[row])
