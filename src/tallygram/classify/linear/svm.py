"""NBSVM (Wang and Manning, 2012), and the linear SVM under it.

The SVM has the squared hinge loss, and is solved by dual coordinate descent (Hsieh et al., 2008).
Up to sixteen classes are solved at once, one in each lane, and threads take different classes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.learner import FitResult
from tallygram.classify.linear.fit import (
    Examples,
    columns_for,
    fit_features,
    linear_scorer,
    targets_of,
)
from tallygram.classify.linear.learner import LinearLearner
from tallygram.classify.linear.naive_bayes import (
    add_class_sums,
    feature_sums,
    log_ratios,
    require_counts,
)
from tallygram.classify.linear.weights import Linear, add_product
from tallygram.classify.options import NBSVMOptions
from tallygram.runtime.jit.kernel import kernel, prefetch
from tallygram.runtime.jit.simd import LANES, larger, largest, load, padded_zeros, splat, store
from tallygram.runtime.notes import progress
from tallygram.runtime.options import lists_options
from tallygram.runtime.parallel import ordered_map

U, F = np.uint64, np.float32
_EPOCHS = 20
_ENTRIES_PER_CALL = 1 << 25  # Ctrl-C waits for a kernel.
_CLOSE_ENOUGH = 0.05  # Margins this near to optimal.
_UNSCALED = np.empty(0, np.float32)


@lists_options
class NBSVM(NBSVMOptions, LinearLearner):
    """A linear SVM over Naive Bayes's log ratios, each class against the rest.

    Features are scaled by their log ratios `r`. The SVM's weights `w` are then drawn towards
    Naive Bayes's: `(1 - beta) * mean(|w|) + beta * w`. Probabilities come from a temperature that
    is fitted on held-out rows.

    Examples
    --------
    >>> model = tg.NBSVM().fit(["good film", "bad film"], ["yes", "no"])
    >>> model.predict(["so good"]).tolist()
    ['yes']
    """

    name = "nbsvm"
    gives_logits = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.weighting != "presence"
        tags.classifier_tags.poor_score = True  # On numbers that are not counts.
        return tags

    def train(self, data: Dataset, dev: Dataset | None) -> FitResult:
        fitted = fit_features(data, self, self.threads)
        examples, columns = Examples.of(fitted, data), columns_for(data)
        totals = feature_sums(examples.rows, examples.weights, fitted.size)
        require_counts(examples.rows, fitted.featuriser)
        numeric = fitted.featuriser.numeric
        totals[numeric] = 0
        model = Linear.zeros(fitted.size, columns)

        def solve(own: slice) -> None:
            tile = Tile(examples, totals, columns, own)
            scales = tile.ratios(self.alpha)
            scales.matrix[numeric] = 1
            svm, ratios = tile.solve(self.cost, _EPOCHS, self.seed, scales), scales.matrix
            mean = np.abs(svm.matrix / np.where(ratios == 0, 1, ratios)).mean(axis=0, dtype=float)
            ratios *= (1 - self.beta) * mean
            ratios[numeric] = 0
            model.matrix[:, own] = ratios + self.beta * svm.matrix
            model.bias[own] = self.beta * svm.bias

        with progress("Training", len(tiles(columns))) as advance:
            for _ in ordered_map(solve, tiles(columns), self.threads):
                advance(1)
        return FitResult(linear_scorer(fitted, model, len(data.classes)))


def tiles(columns: int) -> list[slice]:
    """The columns in runs of `LANES`, which are solved at once."""
    return [slice(start, min(start + LANES, columns)) for start in range(0, columns, LANES)]


@dataclass
class Tile:
    """The SVMs of up to `LANES` classes: the columns `own`, among `columns` in all.

    `totals` has each feature's sum over the rows, or 0 if it is not a count.
    """

    examples: Examples
    totals: np.ndarray
    columns: int
    own: slice

    @cached_property
    def targets(self) -> csr_array:
        return targets_of(self.examples.labels, self.columns)[:, self.own]

    @cached_property
    def _class_sums(self) -> np.ndarray:
        """Each feature's sum in each column's class."""
        rows, _, weights = self.examples
        sums = np.zeros((len(self.totals), self.targets.shape[1]))
        add_class_sums(sums, rows, self.targets, weights)
        sums[self.totals == 0] = 0
        return sums

    def ratios(self, alpha: float) -> Linear:
        """Naive Bayes's log ratios of each class to the rest."""
        return log_ratios(self._class_sums, self.totals, alpha)

    def solve(self, cost: float, epochs: int, seed: int, scales: Linear | None = None) -> Linear:
        """Weights for the features as they are, fitted as if multiplied by `scales`."""
        rows, _, weights = self.examples
        size, width = self.targets.shape
        model = Linear(padded_zeros(len(self.totals) * width), np.zeros(LANES, np.float32))
        squared_scales = _UNSCALED
        if scales is not None:
            squared_scales = np.square(scales.weights, out=padded_zeros(scales.matrix.size))
        signs = np.zeros((size, LANES), np.float32)
        signs[:, :width] = 2 * self.targets.toarray() - 1
        diagonal = (0.5 / (cost * weights.astype(np.float64)).clip(1e-30)).astype(np.float32)
        duals, curvatures = np.zeros((2, signs.size), np.float32)
        state = signs.ravel(), diagonal, duals, curvatures, squared_scales, *model, width
        random, scratch = np.random.default_rng(seed), np.zeros(LANES, np.float32)
        for _ in range(epochs):
            parts = np.array_split(random.permutation(size), len(rows.ids) // _ENTRIES_PER_CALL + 1)
            if max(_dual_steps(*rows, part, *state, scratch) for part in parts) < _CLOSE_ENOUGH:
                break
        return Linear(model.weights, model.bias[:width])


@kernel
def _dual_steps(
    ids: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    order: np.ndarray,
    signs: np.ndarray,
    diagonal: np.ndarray,
    duals: np.ndarray,
    curvatures: np.ndarray,
    squared_scales: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    width: int,
    scratch: np.ndarray,
) -> np.float32:
    """One pass of dual coordinate descent. Returns the largest violation of optimality it met.

    For each row in `order`, with a class in each lane (Hsieh et al., algorithm 1):

        gradient = sign * (weights @ row) - 1 + diagonal * dual
        dual = max(dual - gradient / curvature, 0)
        weights += (the change in dual) * sign * row

    `sign` is 1 inside the class, -1 outside it, and 0 in an idle lane. `diagonal` is `1 / 2C`.
    `curvature` is the row's squared length plus that, worked out on its first visit.
    """
    zero, scaled, worst = splat(0), len(squared_scales) > 0, F(0)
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
            sums = splat(F(1) + diagonal[row])
            for at in range(start, stop):
                square = splat(values[U(at)] * values[U(at)])
                sums = sums + (
                    square * load(squared_scales, ids[U(at)] * width) if scaled else square
                )
            store(curvatures, own, sums)
        store(scratch, 0, load(bias, 0))
        add_product(ids, values, start, stop, weights, width, scratch)
        sign, dual, curvature = load(signs, own), load(duals, own), load(curvatures, own)
        gradient = sign * (load(scratch, 0) - sign) + dual * splat(diagonal[row])
        change = larger(dual - gradient / curvature, zero) - dual
        violation = largest(larger(change, zero - change) * curvature)
        if violation < F(1e-3):
            continue
        worst = violation if violation > worst else worst
        store(duals, own, dual + change)
        step = change * sign
        store(bias, 0, load(bias, 0) + step)
        store(scratch, 0, step)
        for at in range(start, stop):
            cell, value = ids[U(at)] * width, values[U(at)]
            if width == 1:
                weights[U(cell)] += (
                    scratch[0] * value * (squared_scales[U(cell)] if scaled else F(1))
                )
            elif scaled:
                store(
                    weights,
                    cell,
                    load(weights, cell) + step * splat(value) * load(squared_scales, cell),
                )
            else:
                store(weights, cell, load(weights, cell) + step * splat(value))
    return worst
