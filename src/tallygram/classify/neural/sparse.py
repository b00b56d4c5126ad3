"""Sparse rows times a table, with a gradient that names only the table's rows that were used."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tallygram.classify.embedding.ragged import Ragged
from tallygram.runtime.jit.kernel import inline, kernel, prefetch
from tallygram.runtime.jit.simd import LANES, load, splat, store

_AHEAD = 4  # How many table rows ahead to prefetch.


class SparseProduct(torch.autograd.Function):
    """`apply(table, rows)` is `rows @ table`, for rows of feature ids and values."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Ragged) -> Tensor:
        ctx.rows, ctx.shape = rows, table.shape
        products = np.zeros((len(rows), table.shape[1]), np.float32)
        _gather(rows.ids, rows.values, rows.offsets, table.detach().numpy(), products)
        return torch.from_numpy(products)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradients: Tensor) -> Any:
        rows = ctx.rows
        used, places = distinct(rows.ids, ctx.shape[0])
        sums = np.zeros((len(used), ctx.shape[1]), np.float32)
        _scatter(places, rows.values, rows.offsets, gradients.contiguous().numpy(), sums)
        parts = torch.from_numpy(used)[None], torch.from_numpy(sums)
        return torch.sparse_coo_tensor(*parts, ctx.shape, check_invariants=False), None


def distinct(ids: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The different ids, which are below `count`, and each id's place among them. No sorting."""
    used, places = np.empty_like(ids), np.empty_like(ids)
    return used[: _number_distinct(ids, np.empty(count, np.uint32), used, places)], places


@kernel
def _number_distinct(
    ids: np.ndarray, guesses: np.ndarray, used: np.ndarray, places: np.ndarray
) -> int:
    """List the distinct ids in `used`, set `places` to each id's index there, and count them.

    `guesses` maps an id to that index. It need not be cleared, since an entry counts only if
    `used` agrees with it: the sparse set of Briggs and Torczon.
    """
    size = 0
    for at, number in enumerate(ids):
        if guesses[number] >= size or used[guesses[number]] != number:
            guesses[number], used[size] = size, number
            size += 1
        places[at] = guesses[number]
    return size


@inline
def add_scaled(total: np.ndarray, factor: float, part: np.ndarray) -> None:
    """`total += factor * part`, in whole vector registers.

    The compiler's own loop would spend most of a short row on its last few numbers.
    """
    last, factors = len(total) - LANES, splat(factor)
    if last < 0:
        for column in range(len(total)):
            total[column] += factor * part[column]
        return
    ending = load(total, last) + factors * load(part, last)  # It may overlap the lanes before.
    for at in range(0, last, LANES):
        store(total, at, load(total, at) + factors * load(part, at))
    store(total, last, ending)


@inline
def prefetch_row(table: np.ndarray, row: int) -> None:
    for at in range(row * table.shape[1], (row + 1) * table.shape[1], LANES):
        prefetch(table, at)


@kernel
def _gather(
    ids: np.ndarray, values: np.ndarray, offsets: np.ndarray, table: np.ndarray, sums: np.ndarray
) -> None:
    """`sums += X @ table`, where X is the sparse matrix of ids, values and offsets."""
    for row in range(len(sums)):
        for at in range(offsets[row], offsets[row + 1]):
            prefetch_row(table, ids[min(at + _AHEAD, len(ids) - 1)])
            add_scaled(sums[row], values[at], table[ids[at]])


@kernel
def _scatter(
    ids: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    gradients: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`sums += X.T @ gradients`: the gradient of `_gather` by its table."""
    for row in range(len(gradients)):
        for at in range(offsets[row], offsets[row + 1]):
            add_scaled(sums[ids[at]], values[at], gradients[row])
