"""Squared-hinge SVMs, each class against the rest, by dual coordinate descent (Hsieh et al., 2008).

Up to sixteen classes are solved at once, one in each lane, and threads take different classes.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from tallygram.classify.linear.class_sums import add_class_sums
from tallygram.classify.linear.fit import Examples, Linear, targets_of
from tallygram.classify.linear.products import add_product
from tallygram.runtime.jit.kernel import kernel, prefetch
from tallygram.runtime.jit.simd import LANES, larger, largest, load, padded_zeros, splat, store

U, F = np.uint64, np.float32
_ENTRIES_PER_CALL = 1 << 25  # Ctrl-C waits for a kernel.
_CLOSE_ENOUGH = 0.05  # Margins this near to optimal.
_UNSCALED = np.empty(0, np.float32)


def tiles(columns: int) -> list[slice]:
    return [slice(start, min(start + LANES, columns)) for start in range(0, columns, LANES)]


@dataclass
class Tile:
    """The problem of a few columns. `totals` has each feature's sum, or 0 if it is no count."""

    examples: Examples
    totals: np.ndarray
    columns: int
    own: slice

    @cached_property
    def targets(self) -> csr_array:
        return targets_of(self.examples.labels, self.columns)[:, self.own]

    @cached_property
    def _sums(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's sum in each column's class, and the sum of those."""
        rows, _, weights = self.examples
        sums = np.zeros((len(self.totals), self.targets.shape[1]))
        add_class_sums(sums, rows, self.targets, weights)
        sums[self.totals == 0] = 0
        return sums, np.einsum("fc->c", sums)

    def ratios(self, alpha: float) -> Linear:
        """Naive Bayes's log ratios of each class to the rest."""
        (sums, mass), smoothing = self._sums, alpha * len(self.totals)
        balance = (self.totals.sum() - mass + smoothing) / (mass + smoothing)
        model = Linear.zeros(*sums.shape)
        _smoothed_ratios(sums, self.totals, alpha, balance, model.matrix)
        np.log(model.matrix, out=model.matrix)
        return model

    def solve(self, cost: float, epochs: int, seed: int, scales: Linear | None = None) -> Linear:
        """Weights for the features as they are, fitted as if multiplied by `scales`."""
        rows, _, weights = self.examples
        size, width = self.targets.shape
        model = Linear(padded_zeros(len(self.totals) * width), np.zeros(LANES, np.float32))
        squares = _UNSCALED
        if scales is not None:
            squares = np.square(scales.weights, out=padded_zeros(scales.matrix.size))
        signs = np.zeros((size, LANES), np.float32)
        signs[:, :width] = 2 * self.targets.toarray() - 1
        slack = (0.5 / (cost * weights.astype(np.float64)).clip(1e-30)).astype(np.float32)
        duals, curvatures = np.zeros((2, signs.size), np.float32)
        state = signs.ravel(), slack, duals, curvatures, squares, *model, width
        random, scratch = np.random.default_rng(seed), np.zeros(LANES, np.float32)
        for _ in range(epochs):
            parts = np.array_split(random.permutation(size), len(rows.ids) // _ENTRIES_PER_CALL + 1)
            if max(_ascend(*rows, part, *state, scratch) for part in parts) < _CLOSE_ENOUGH:
                break
        return Linear(model.weights, model.bias[:width])


@kernel
def _smoothed_ratios(
    inside: np.ndarray, totals: np.ndarray, alpha: float, balance: np.ndarray, ratios: np.ndarray
) -> None:
    for feature in range(len(inside)):
        for column in range(len(balance)):
            own = inside[feature, column]
            rest = totals[feature] - own
            ratios[feature, column] = (
                balance[column] * (own + alpha) / ((rest if rest > 0 else 0) + alpha)
            )


@kernel
def _ascend(
    ids: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    order: np.ndarray,
    signs: np.ndarray,
    slack: np.ndarray,
    duals: np.ndarray,
    curvatures: np.ndarray,
    squares: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    width: int,
    scratch: np.ndarray,
) -> np.float32:
    """Visit the rows in this order. Returns the largest violation of optimality that it met.

    A lane whose sign is 0 is idle. A row's curvature is worked out on its first visit.
    """
    zero, scaled, worst = splat(0), len(squares) > 0, F(0)
    for place in range(len(order)):
        row = order[place]
        start, stop, own = offsets[row], offsets[row + 1], row * LANES
        if place + 2 < len(order):
            coming = order[place + 2]
            prefetch(ids, offsets[coming])
            prefetch(values, offsets[coming])
            prefetch(signs, coming * LANES)
            prefetch(duals, coming * LANES)
            prefetch(curvatures, coming * LANES)
        if not curvatures[own]:
            sums = splat(F(1) + slack[row])
            for at in range(start, stop):
                square = splat(values[U(at)] * values[U(at)])
                sums = sums + (square * load(squares, ids[U(at)] * width) if scaled else square)
            store(curvatures, own, sums)
        store(scratch, 0, load(bias, 0))
        add_product(ids, values, start, stop, weights, width, scratch)
        sign, dual, curvature = load(signs, own), load(duals, own), load(curvatures, own)
        slope = sign * (load(scratch, 0) - sign) + dual * splat(slack[row])
        change = larger(dual - slope / curvature, zero) - dual
        miss = largest(larger(change, zero - change) * curvature)
        if miss < F(1e-3):
            continue
        worst = miss if miss > worst else worst
        store(duals, own, dual + change)
        step = change * sign
        store(bias, 0, load(bias, 0) + step)
        store(scratch, 0, step)
        for at in range(start, stop):
            cell, value = ids[U(at)] * width, values[U(at)]
            if width == 1:
                weights[U(cell)] += scratch[0] * value * (squares[U(cell)] if scaled else F(1))
            elif scaled:
                store(
                    weights, cell, load(weights, cell) + step * splat(value) * load(squares, cell)
                )
            else:
                store(weights, cell, load(weights, cell) + step * splat(value))
    return worst
