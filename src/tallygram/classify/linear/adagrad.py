"""MaxEnt's fast solver: Adagrad on one row at a time, with one step size for each feature.

The penalties are applied after each epoch, as a proximal step.
"""

import numpy as np

from tallygram.classify.linear.fit import Examples, targets_of
from tallygram.classify.linear.weights import Linear, add_product, padded
from tallygram.runtime.jit.kernel import inline, kernel, prefetch
from tallygram.runtime.jit.simd import LANES, larger, largest, load, splat, store, total

U, F = np.uint64, np.float32
_NEGLIGIBLE = F(2e-3)  # A row whose probabilities are this close to right is passed over.
_FIRST_SQUARE = 0.02  # Keeps the first steps of a rare feature in proportion to its value.
_WORK_PER_CALL = 1 << 28  # Ctrl-C waits for a kernel.


class Adagrad:
    """The weights, and the sum of each feature's squared gradients. The bias has the last sum."""

    def __init__(self, features: int, columns: int, multilabel: bool) -> None:
        self.model, self.sigmoid = Linear.zeros(features, columns), multilabel or columns == 1
        self.squares = np.full(features + 1, _FIRST_SQUARE, np.float32)

    def grown(self, features: int, moved: np.ndarray) -> "Adagrad":
        """A copy with room for more features, among which the present ones have these numbers."""
        other = Adagrad(features, len(self.model.bias), self.sigmoid)
        other.model.matrix[moved], other.model.bias[:] = self.model.matrix, self.model.bias
        other.squares[np.append(moved, features)] = self.squares
        return other

    def arrays(self) -> dict[str, np.ndarray]:
        """What a pickle needs beside the weights, which are the scorer's."""
        return {"squared_gradients": self.squares}

    def visit(self, examples: Examples, order: np.ndarray, rate: float) -> None:
        """Take a step for each of the rows, in this order."""
        columns = len(self.model.bias)
        if self.squares[-1] == F(_FIRST_SQUARE) and self.sigmoid:
            self._start_at_prior(examples)
        targets, room = targets_of(examples.labels, columns), padded(columns) + LANES
        labels = targets.indices.astype(np.int32), targets.indptr.astype(np.int64)
        state = *self.model, self.squares, self.sigmoid, F(rate)
        scratch = np.zeros(room, np.float32), np.zeros(room, np.int64)
        calls = len(examples.rows.ids) * (columns + LANES) // _WORK_PER_CALL + 1
        for part in np.array_split(order, calls):
            _adagrad_steps(*examples.rows, *labels, examples.weights, part, *state, *scratch)

    def _start_at_prior(self, examples: Examples) -> None:
        """A rare label's bias lies further from 0 than the steps would take it."""
        positive = examples.weights @ targets_of(examples.labels, len(self.model.bias))
        self.model.bias[:] = np.log((positive + 1) / (examples.weights.sum() - positive + 1))

    def penalise(self, rate: float, l1: float, l2: float) -> None:
        """Apply a whole epoch's L1 and L2 penalties at once."""
        if l1 or l2:
            _penalise(self.model.matrix, self.squares, F(rate * l1), F(rate * l2))


@inline
def _exp(x: np.ndarray) -> np.ndarray:
    """Lane by lane, for x of at most 0: a short series for x / 64, squared six times."""
    x, one = larger(x, splat(-30)) * splat(1 / 64), splat(1)
    y = one + x * (one + x * (splat(1 / 2) + x * (splat(1 / 6) + x * splat(1 / 24))))
    for _ in range(6):
        y = y * y
    return y


@inline
def _to_probabilities(scores: np.ndarray, columns: int, sigmoid: bool) -> None:
    """The softmax or the sigmoid, in place. Lanes past the last column become negligible."""
    for lane in range(columns, len(scores)):
        scores[lane] = -1e30
    zero = splat(0)
    if sigmoid:
        for tile in range(0, columns, LANES):
            x = load(scores, tile)
            above = larger(x, zero)
            up = _exp(x - above)
            store(scores, tile, up / (up + _exp(zero - above)))
        return
    top, sums = load(scores, 0), zero
    for tile in range(LANES, columns, LANES):
        top = larger(top, load(scores, tile))
    top = splat(largest(top))
    for tile in range(0, columns, LANES):
        store(scores, tile, _exp(load(scores, tile) - top))
        sums = sums + load(scores, tile)
    scale = splat(F(1) / total(sums))
    for tile in range(0, columns, LANES):
        store(scores, tile, load(scores, tile) * scale)


@inline
def _squared_length(gradient: np.ndarray, columns: int) -> np.float32:
    """The sum of the squares of the first `columns` lanes. The rest must be 0."""
    sums = splat(0)
    for tile in range(0, columns, LANES):
        sums = sums + load(gradient, tile) * load(gradient, tile)
    return total(sums)


@kernel
def _adagrad_steps(
    ids: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    labels: np.ndarray,
    label_offsets: np.ndarray,
    row_weights: np.ndarray,
    order: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray,
    squares: np.ndarray,
    sigmoid: bool,
    rate: np.float32,
    gradient: np.ndarray,
    tiles: np.ndarray,
) -> None:
    """For each row in `order`, move the weights of its features against the softmax gradient.

    A feature's step is `rate / sqrt(squares[feature])`, where `squares` sums its squared gradients.
    `gradient` and `tiles` are scratch: the row's gradient by each score, and the first column of
    each vector of `LANES` columns in which that is worth applying.
    """
    columns = len(bias)
    for place in range(len(order)):
        row = order[place]
        start, stop = offsets[row], offsets[row + 1]
        if place + 1 < len(order):
            prefetch(ids, offsets[order[place + 1]])
            prefetch(values, offsets[order[place + 1]])
        # The softmax gradient: softmax(bias + features @ weights) - targets.
        for column in range(columns):
            gradient[column] = bias[column]
        add_product(ids, values, start, stop, weights, columns, gradient)
        _to_probabilities(gradient, columns, sigmoid)
        for at in range(label_offsets[row], label_offsets[row + 1]):
            gradient[labels[at]] -= F(1)
        for lane in range(columns, len(gradient)):
            gradient[lane] = 0  # So that the next feature's weights stay as they are.
        squared_norm = _squared_length(gradient, columns)
        if squared_norm < _NEGLIGIBLE * _NEGLIGIBLE:
            continue
        active = 0  # With many classes, most have next to no probability.
        for tile in range(0, columns, LANES):
            tiles[active] = tile
            active += total(load(gradient, tile) * load(gradient, tile)) > squared_norm * F(1e-6)
        weight = row_weights[row]
        for at in range(start, stop):
            feature, value = np.uint32(ids[U(at)]), values[U(at)] * weight
            squares[feature] += squared_norm * value * value
            step = rate * value / np.sqrt(squares[feature])
            if columns == 1:
                weights[feature] -= step * gradient[0]
                continue
            for number in range(active):
                tile = tiles[number]
                cell = feature * columns + tile
                store(weights, cell, load(weights, cell) - splat(step) * load(gradient, tile))
        # The bias is a feature of every row, and takes a tenth of the rate.
        squares[len(squares) - 1] += squared_norm * weight * weight
        step = F(0.1) * rate * weight / np.sqrt(squares[len(squares) - 1])
        for column in range(columns):
            bias[column] -= step * gradient[column]


@kernel
def _penalise(matrix: np.ndarray, squares: np.ndarray, l1: np.float32, l2: np.float32) -> None:
    """The proximal step of the elastic net: soft-threshold by `l1`, then shrink by `l2`."""
    for feature in range(len(matrix)):
        step = F(1) / np.sqrt(squares[feature])
        cut, scale = l1 * step, F(1) / (F(1) + l2 * step)
        for column in range(matrix.shape[1]):
            weight = matrix[feature, column]
            kept = weight - cut if weight > cut else weight + cut if weight < -cut else F(0)
            matrix[feature, column] = kept * scale
