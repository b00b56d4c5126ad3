"""A transformer with its weights: what every one provides, and those of known architectures."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import asdict
from functools import cached_property
from typing import Any, Self

import numpy as np

from tallygram.classify.embedding.transformer.architecture import Architecture
from tallygram.classify.embedding.transformer.forward import hidden_states
from tallygram.classify.embedding.transformer.graph import GraphOperators, multiplies_bytes_exactly
from tallygram.classify.embedding.transformer.quantise import quantised
from tallygram.io.container import Stored, require

# Far above any weight that training leaves.
MAX_WEIGHT = 1e6
# A graph is one Protocol Buffers message, which holds at most 2 GB.
MAX_GRAPH_WEIGHTS = 500_000_000


class Transformer(ABC):
    """Turns token ids into states. Many threads may share it."""

    family: str
    width: int
    layers: tuple[int, ...]  # Those whose states it gives, counted from 1.
    vocabulary: int
    longest_window: int
    weights: Mapping[str, np.ndarray]
    # Enough tokens to repay reading the weights, and few enough that their states stay in cache.
    tokens_at_once = 384
    is_foreign = False  # Whether someone else made its graph.

    @abstractmethod
    def build(self, integers: bool) -> tuple[GraphOperators, list[str]]:
        """Its graph, and the value of each of `layers`."""

    @abstractmethod
    def tables(self) -> list[str]:
        """The large matrices whose rows are looked up."""

    @abstractmethod
    def has_outliers(self, matrix: str) -> bool:
        """Whether it reads normalised states, whose outliers are in the same places each time."""

    @abstractmethod
    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]: ...

    def states(self, ids: np.ndarray) -> list[np.ndarray]:
        """From texts by places, without padding, to texts by places by width for each layer."""
        return self.run(ids)

    @cached_property
    def run(self) -> Callable[[np.ndarray], list[np.ndarray]]:
        ops, outputs = self.build(integers=multiplies_bytes_exactly())
        return ops.compiled(outputs, self.is_foreign)

    def in_8_bits(self, sample: np.ndarray) -> Self:
        """A copy with 8-bit matrices, whose scales suit the states of these ids."""
        ops, _ = self.build(integers=False)
        smoothed = [(name, value) for name, value in ops.products if self.has_outliers(name)]
        inputs = sorted({value for _, value in smoothed})
        taken = dict(zip(inputs, ops.compiled(inputs, self.is_foreign)(sample), strict=True))
        peaks: dict[str, np.ndarray] = {}
        for name, value in smoothed:
            by_token = abs(taken[value]).reshape(-1, taken[value].shape[-1])
            peaks[name] = np.maximum(peaks.get(name, 0), by_token.max(axis=0))
        small, weights = copy(self), dict(self.weights)
        for name in sorted({*self.tables(), *(name for name, _ in ops.products)}):
            weights |= quantised(name, self.weights[f"{name}.weight"], peaks.get(name))
        small.weights = weights
        return small

    def __getstate__(self) -> dict[str, Any]:
        """A copy opens a session of its own."""
        return {name: value for name, value in vars(self).items() if name != "run"}

    @property
    def bits(self) -> int:
        return 8 if any(array.dtype == np.int8 for array in self.weights.values()) else 32

    @property
    def parameters(self) -> int:
        return sum(a.size for name, a in self.weights.items() if not name.endswith("scale"))


class KnownTransformer(Transformer):
    """Its graph is built from the architecture when it is first needed, and is never stored."""

    def __init__(
        self, architecture: Architecture, weights: Mapping[str, np.ndarray], layers: Sequence[int]
    ) -> None:
        within = all(type(n) is int and 1 <= n <= architecture.depth for n in layers)
        require(within and 1 <= len(layers) <= 4, "its layers are out of range")
        require(list(layers) == sorted(set(layers)), "its layers are out of order")
        self.architecture, self.weights, self.layers = architecture, weights, tuple(layers)
        self.family, self.width = architecture.family, architecture.width
        self.vocabulary, self.longest_window = architecture.vocabulary, architecture.longest_window
        # ONNX Runtime makes a copy of a shared layer for each use.
        repeats = architecture.depth if architecture.shares_layers else 1
        shapes = [s for name, s in architecture.shapes().items() if name.startswith("layers.")]
        require(
            repeats * sum(map(math.prod, shapes)) <= MAX_GRAPH_WEIGHTS,
            f"its layers have more than {MAX_GRAPH_WEIGHTS:,} weights",
        )

    def build(self, integers: bool) -> tuple[GraphOperators, list[str]]:
        ops = GraphOperators(self.weights, integers)
        states = list(hidden_states(ops, self.architecture))
        return ops, [states[layer - 1] for layer in self.layers]

    def tables(self) -> list[str]:
        return ["words"]

    def has_outliers(self, matrix: str) -> bool:
        return matrix.rpartition(".")[2] in ("query", "key", "value", "expand", "gate")

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings = {"architecture": asdict(self.architecture), "layers": list(self.layers)}
        return settings, dict(self.weights)

    @classmethod
    def restore(cls, stored: Stored) -> "KnownTransformer":
        architecture = Architecture.from_json(stored.settings["architecture"])
        weights: dict[str, np.ndarray] = {}
        for name, shape in architecture.shapes().items():
            weights |= stored_weight(stored, name, shape)
        return cls(architecture, weights, stored.settings["layers"])


def pooled_layers(depth: int) -> list[int]:
    """The last layer serves the encoder's own task; an earlier one knows more of the wording."""
    return sorted({max(1, depth * 3 // 4), depth})


def stored_weight(stored: Stored, name: str, shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """A checked array of floats, or a matrix of bytes with its scales."""
    if stored.arrays[name].dtype != np.int8 or len(shape) != 2:
        return {name: stored_floats(stored, name, *shape)}
    part = name.removesuffix(".weight")
    arrays = {name: stored.array(name, np.int8, *shape)}
    arrays[f"{part}.scale"] = stored_floats(stored, f"{part}.scale", shape[0])
    if f"{part}.input_scale" in stored.arrays:
        arrays[f"{part}.input_scale"] = stored_floats(stored, f"{part}.input_scale", shape[1])
    return arrays


def stored_floats(stored: Stored, name: str, *shape: int) -> np.ndarray:
    array = stored.array(name, np.float32, *shape)
    low, high = array.min(initial=0), array.max(initial=0)
    require(-MAX_WEIGHT < low <= high < MAX_WEIGHT, f"{name} is out of range")
    return array
