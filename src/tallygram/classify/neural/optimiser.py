"""Six rules of descent, with L1 and L2 penalties.

On the CPU a step touches only the rows of a table that have a gradient. A row that sat out some
steps makes up for them when it is next touched, so that rare words learn as fast as they would
under a dense optimiser. With no step missed, each rule equals PyTorch's, which a GPU uses.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tallygram.classify.neural.network import Network
from tallygram.classify.neural.options import OPTIMISERS
from tallygram.classify.neural.sparse import prefetch_row
from tallygram.runtime.jit.kernel import inline, kernel

_SGD, _MOMENTUM, _ADAGRAD, _ADADELTA, _RMSPROP, _ADAM = range(len(OPTIMISERS))
_MOMENTUM_DECAY, _ADADELTA_DECAY, _RMSPROP_DECAY, _ADAM_DECAY = 0.9, 0.95, 0.99, 0.999
_TINY = np.float32(1e-30)  # Keeps running means off denormal numbers, which are slow.
_LEAST_AVERAGED_SHARE = 1 / 64
_WHOLE = np.zeros(1, np.int64)

_IN_TORCH: dict[str, tuple[str, dict[str, Any]]] = {
    "sgd": ("SGD", {}),
    "momentum": ("SGD", {"momentum": _MOMENTUM_DECAY}),
    "adagrad": ("Adagrad", {"eps": 1e-8}),
    "adadelta": ("Adadelta", {"rho": _ADADELTA_DECAY}),
    "rmsprop": ("RMSprop", {"alpha": _RMSPROP_DECAY}),
    "adam": ("Adam", {}),
}


class _State(NamedTuple):
    """What a rule remembers of one tensor. Its zeros take no memory until they are touched."""

    mean: np.ndarray  # Of the gradient; for Adadelta, of the squared updates.
    square: np.ndarray  # The running mean or sum of the squared gradient.
    last_step: np.ndarray  # By row: when it was last updated.


class Optimiser:
    """Penalties are `l1 * |w| + l2 * w² / 2`, on weights but not on biases."""

    def __init__(self, network: Network, rule: str, rate: float, l1: float, l2: float) -> None:
        self.parameters = [tensor for tensor in network.parameters() if tensor.requires_grad]
        self.rule, self.rate, self.penalties = OPTIMISERS.index(rule), float(rate), (l1, l2)
        self.steps = 0
        self.states: dict[int, _State] = {}
        self.in_torch = None
        if not network.fused:
            name, settings = _IN_TORCH[rule]
            self.in_torch = getattr(torch.optim, name)(self.parameters, lr=rate, **settings)

    def step(self) -> None:
        """Apply the gradients, and clear them."""
        self.steps += 1
        for number, tensor in enumerate(self.parameters):
            if tensor.grad is None:
                continue
            l1, l2 = map(float, self.penalties) if tensor.ndim > 1 else (0.0, 0.0)
            if self.in_torch is None:
                self._step_rows(number, tensor.detach().numpy(), tensor.grad, l1, l2)
            elif l1 or l2:
                tensor.grad += l1 * tensor.detach().sign() + l2 * tensor.detach()
        if self.in_torch is not None:
            self.in_torch.step()
        for tensor in self.parameters:
            tensor.grad = None

    def _step_rows(
        self, number: int, weights: np.ndarray, gradient: Tensor, l1: float, l2: float
    ) -> None:
        """A sparse gradient names each row at most once. A dense one is a single row."""
        if gradient.is_sparse:
            rows, gradients = (
                gradient._indices().numpy()[0],
                gradient._values().contiguous().numpy(),
            )
        else:
            weights = weights.reshape(1, -1)
            rows, gradients = _WHOLE, gradient.contiguous().numpy().reshape(1, -1)
        if number not in self.states:
            means = np.zeros(weights.shape, np.float32), np.zeros(weights.shape, np.float32)
            self.states[number] = _State(*means, np.zeros(len(weights), np.int64))
        state = self.states[number]
        _update_rows(self.rule, self.steps, self.rate, l1, l2, rows, gradients, weights, *state)


class WeightAverage:
    """A running mean of weights, mostly over the last quarter of the steps.

    Each step jolts the weights towards its own batch. Their mean does better on new rows.
    """

    def __init__(self, weights: list[Tensor]) -> None:
        self.weights = [tensor.detach() for tensor in weights]
        self.means = [tensor.clone() for tensor in self.weights]
        self.samples = 0

    def sample(self) -> None:
        self.samples += 1
        for mean, tensor in zip(self.means, self.weights, strict=True):
            mean.lerp_(tensor, max(4 / (self.samples + 3), _LEAST_AVERAGED_SHARE))

    def swap(self) -> None:
        """Put the means in the weights' place, or back."""
        for mean, tensor in zip(self.means, self.weights, strict=True):
            held = tensor.clone()
            tensor.copy_(mean)
            mean.copy_(held)


@kernel
def _update_rows(
    rule: int,
    step: int,
    rate: float,
    l1: float,
    l2: float,
    rows: np.ndarray,
    gradients: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    last_step: np.ndarray,
) -> None:
    """Update these rows of `weights` by the rule, from a row of `gradients` for each.

    `gap` is the number of steps since a row's last update, so running means decay `gap` times.
    """
    bias_correction = math.sqrt(1 - _ADAM_DECAY**step)
    adam_rate = rate * bias_correction / (1 - _MOMENTUM_DECAY**step)
    for number, row in enumerate(rows):
        if number + 2 < len(rows):
            prefetch_row(weights, rows[number + 2])
            prefetch_row(means, rows[number + 2])
            prefetch_row(squares, rows[number + 2])
        gap, last_step[row] = step - last_step[row], step
        weight, gradient, mean, square = weights[row], gradients[number], means[row], squares[row]
        if l1 or l2:
            _penalise(weight, gradient, np.float32(gap * l1), np.float32(gap * l2))
        if rule == _ADAM:
            _adam(weight, gradient, mean, square, np.float32(adam_rate), gap, bias_correction)
        elif rule == _ADADELTA:
            _adadelta(weight, gradient, mean, square, np.float32(rate), gap)
        elif rule == _RMSPROP:
            _rmsprop(weight, gradient, square, rate, _RMSPROP_DECAY**gap, 1 - _RMSPROP_DECAY)
        elif rule == _ADAGRAD:
            _rmsprop(weight, gradient, square, rate, 1.0, 1.0)
        else:
            _sgd(weight, gradient, mean, rate, _MOMENTUM_DECAY if rule == _MOMENTUM else 0.0, gap)


@inline
def _penalise(weight: np.ndarray, gradient: np.ndarray, l1: float, l2: float) -> None:
    """Add the penalties' gradient."""
    for i in range(len(weight)):
        gradient[i] += l1 * np.sign(weight[i]) + l2 * weight[i]


@inline
def _sgd(
    weight: np.ndarray, gradient: np.ndarray, mean: np.ndarray, rate: float, decay: float, gap: int
) -> None:
    """Gradient descent with momentum `decay`, which is 0 for none."""
    kept = np.float32(decay**gap)
    gain = np.float32((1 - kept) / (1 - decay))
    for i in range(len(weight)):
        mean[i] = kept * mean[i] + gain * gradient[i] + _TINY
        weight[i] -= np.float32(rate) * mean[i]


@inline
def _rmsprop(
    weight: np.ndarray,
    gradient: np.ndarray,
    square: np.ndarray,
    rate: float,
    kept: float,
    gain: float,
) -> None:
    """Divide the step by the root of past squared gradients. `kept = gain = 1` is Adagrad."""
    for i in range(len(weight)):
        square[i] = (
            np.float32(kept) * square[i] + np.float32(gain) * gradient[i] * gradient[i] + _TINY
        )
        weight[i] -= np.float32(rate) * gradient[i] / (np.sqrt(square[i]) + np.float32(1e-8))


@inline
def _adadelta(
    weight: np.ndarray,
    gradient: np.ndarray,
    moves: np.ndarray,
    square: np.ndarray,
    rate: float,
    gap: int,
) -> None:
    """Adadelta (Zeiler, 2012). `moves` is the running mean of the squared updates."""
    idle, kept = np.float32(_ADADELTA_DECAY ** (gap - 1)), np.float32(_ADADELTA_DECAY)
    gain, floor = np.float32(1 - _ADADELTA_DECAY), np.float32(1e-6)
    for i in range(len(weight)):
        square[i] = kept * idle * square[i] + gain * gradient[i] * gradient[i] + _TINY
        move = gradient[i] * np.sqrt((idle * moves[i] + floor) / (square[i] + floor))
        moves[i] = kept * idle * moves[i] + gain * move * move + _TINY
        weight[i] -= rate * move


@inline
def _adam(
    weight: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    rate: float,
    gap: int,
    bias_correction: float,
) -> None:
    """Adam (Kingma and Ba, 2015). `rate` has the bias corrections in it."""
    kept, square_kept = np.float32(_MOMENTUM_DECAY**gap), np.float32(_ADAM_DECAY**gap)
    gain, square_gain = np.float32(1 - kept), np.float32(1 - _ADAM_DECAY)
    floor = np.float32(1e-8 * bias_correction)
    for i in range(len(weight)):
        mean[i] = kept * mean[i] + gain * gradient[i] + _TINY
        square[i] = square_kept * square[i] + square_gain * gradient[i] * gradient[i] + _TINY
        weight[i] -= rate * mean[i] / (np.sqrt(square[i]) + floor)
