"""The forward pass of every known architecture, written once.

`graph.GraphOperators` turns it into an ONNX graph. The neural package runs it in PyTorch, for
fine-tuning and for GPUs. States are texts by places by width.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from tallygram.classify.embedding.transformer.architecture import Architecture

Value = Any  # A tensor, or the name of one in a graph.
FromIds = Callable[[np.ndarray], np.ndarray]  # From token ids, texts by places.

MASKED = -1e9  # Added to the attention score of a token that is not to be seen.


class Operators(Protocol):
    """What the forward pass is made of. A `name` is that of some weights, without `.weight`."""

    def computed(self, compute: FromIds, dtype: type) -> Value:
        """An array that depends on the ids alone."""

    def look_up(self, name: str, rows: FromIds) -> Value: ...

    def linear(self, values: Value, name: str) -> Value: ...

    def norm(self, values: Value, name: str, epsilon: float) -> Value: ...

    def convolve(self, states: Value, name: str) -> Value:
        """Along the places, with zeros beyond each end of a text."""

    def activate(self, values: Value, activation: str) -> Value: ...

    def attend(
        self, query: Value, key: Value, value: Value, heads: int, scale: float, bias: Value | None
    ) -> Value:
        """`softmax(scale * query @ key.T + bias) @ value` for each head."""

    def add(self, left: Value, right: Value) -> Value: ...

    def multiply(self, left: Value, right: Value | float) -> Value: ...

    def matmul(self, left: Value, right: Value) -> Value: ...

    def reshape(self, values: Value, *shape: int) -> Value:
        """Keep the first two axes, and give the rest this shape."""

    def transpose(self, values: Value, *axes: int) -> Value: ...

    def take(self, values: Value, indices: list[int], axis: int) -> Value: ...

    def take_along(self, values: Value, indices: Value) -> Value:
        """NumPy's `take_along_axis` on the last axis, without broadcasting."""


def hidden_states(ops: Operators, model: Architecture) -> Iterator[Value]:
    """The states after each layer in turn."""
    states = embedded = _embeddings(ops, model)
    attention = _Attention(ops, model)
    for number in range(model.depth):
        layer = model.layer_name(number)
        norms = f"{layer}.attention_norm", f"{layer}.feed_forward_norm"
        if model.pre_norm:
            normed = ops.norm(states, norms[0], model.epsilon) if number else states
            states = ops.add(states, attention(normed, number))
            normed = ops.norm(states, norms[1], model.epsilon)
            states = ops.add(states, _feed_forward(ops, model, normed, layer))
        else:
            states = ops.norm(ops.add(states, attention(states, number)), norms[0], model.epsilon)
            added = ops.add(states, _feed_forward(ops, model, states, layer))
            states = ops.norm(added, norms[1], model.epsilon)
        if model.convolution_width and number == 0:
            near = ops.activate(ops.convolve(embedded, "convolution"), model.convolution_activation)
            states = ops.norm(ops.add(states, near), "convolution_norm", model.epsilon)
        if model.final_norm and number == model.depth - 1:
            states = ops.norm(states, "final_norm", model.epsilon)
        yield states


def _embeddings(ops: Operators, model: Architecture) -> Value:
    def positions(ids: np.ndarray) -> np.ndarray:
        if model.positions == "absolute":
            return np.arange(ids.shape[1])[None]
        counted = ids != model.padding_id
        return counted.cumsum(1) * counted + model.padding_id

    states = ops.look_up("words", lambda ids: ids)
    states = ops.add(states, ops.look_up("segment", lambda ids: np.zeros((1, 1), np.int64)))
    if model.positions != "none":
        states = ops.add(states, ops.look_up("positions", positions))
    states = ops.norm(states, "embedding_norm", model.epsilon)
    return ops.linear(states, "projection") if "projection.weight" in model.shapes() else states


def _feed_forward(ops: Operators, model: Architecture, states: Value, layer: str) -> Value:
    inner = ops.activate(ops.linear(states, f"{layer}.expand"), model.activation)
    if model.gated:
        inner = ops.multiply(inner, ops.linear(states, f"{layer}.gate"))
    return ops.linear(inner, f"{layer}.contract")


class _Attention:
    """Self-attention, with what all the layers share of the architecture's relative positions."""

    def __init__(self, ops: Operators, model: Architecture) -> None:
        self.ops, self.model = ops, model
        self.head_width = model.width // model.heads
        # DeBERTa's score is a sum of three products, and is scaled for that.
        self.scale = (self.head_width * (3 if model.relative == "disentangled" else 1)) ** -0.5
        self.bias = self.local_mask = None
        span, reach = model.relative_span, model.relative_reach
        if model.relative == "buckets":
            by_pair = ops.look_up(
                "relative_positions", lambda ids: _mpnet_buckets(ids.shape[1], span, reach)[None]
            )
            self.bias = ops.transpose(by_pair, 0, 3, 1, 2)
        if model.relative == "disentangled":
            self.table = ops.look_up("relative_positions", lambda ids: np.arange(2 * span)[None])
            if model.relative_norm:
                self.table = ops.norm(self.table, "relative_norm", model.epsilon)
            self.table_rows = [self._table_rows(sign) for sign in (1, -1)]
        if model.relative == "rotary":
            self.angles = {base: self._angles(base) for base in sorted(set(model.rotary_bases))}
        if model.local_layers:
            self.local_mask = ops.computed(
                lambda ids: _local_mask(ids.shape[1], model.local_reach), np.float32
            )

    def __call__(self, states: Value, number: int) -> Value:
        ops, model, layer = self.ops, self.model, self.model.layer_name(number)
        query, key, value = (ops.linear(states, f"{layer}.{n}") for n in ("query", "key", "value"))
        bias = self.local_mask if number in model.local_layers else self.bias
        if model.relative == "rotary":
            query, key = (self._rotated(part, model.rotary_bases[number]) for part in (query, key))
        if model.relative == "disentangled":
            bias = self._disentangled_bias(query, key, layer)
        attended = ops.attend(query, key, value, model.heads, self.scale, bias)
        return ops.linear(attended, f"{layer}.attention_output")

    def _angles(self, base: float) -> tuple[Value, Value]:
        """The cosines and signed sines of each place, shaped as `_rotated` splits a state."""
        rates = base ** -(np.arange(0, self.head_width, 2) / self.head_width)
        signs = np.array([[-1], [1]])

        def angles(ids: np.ndarray) -> np.ndarray:
            return np.arange(ids.shape[1])[:, None, None, None] * rates

        cosines = self.ops.computed(lambda ids: np.cos(angles(ids)), np.float32)
        return cosines, self.ops.computed(lambda ids: np.sin(angles(ids)) * signs, np.float32)

    def _rotated(self, states: Value, base: float) -> Value:
        """Rotary positions (Su et al., 2021). The two halves of a head are the pairs that turn."""
        ops, (cosines, sines) = self.ops, self.angles[base]
        halves = ops.reshape(states, self.model.heads, 2, self.head_width // 2)
        swapped = ops.take(halves, [1, 0], axis=3)
        turned = ops.add(ops.multiply(halves, cosines), ops.multiply(swapped, sines))
        return ops.reshape(turned, self.model.width)

    def _table_rows(self, sign: int) -> Value:
        model, span = self.model, self.model.relative_span

        def rows(ids: np.ndarray) -> np.ndarray:
            buckets = _deberta_buckets(ids.shape[1], span, model.relative_reach)
            each = (span + sign * buckets).clip(0, 2 * span - 1)
            return np.broadcast_to(each, (len(ids), model.heads, *each.shape))

        return self.ops.computed(rows, np.int64)

    def _disentangled_bias(self, query: Value, key: Value, layer: str) -> Value:
        """Content-to-position plus position-to-content scores (He et al., 2021, equation 4)."""
        ops, shape = self.ops, (self.model.heads, self.head_width)
        own = "" if self.model.shares_position_weights else "position_"

        def scores(content: Value, other: str, rows: Value) -> Value:
            positions = ops.reshape(ops.linear(self.table, f"{layer}.{own}{other}"), *shape)
            by_head = ops.transpose(ops.reshape(content, *shape), 0, 2, 1, 3)
            return ops.take_along(ops.matmul(by_head, ops.transpose(positions, 0, 2, 3, 1)), rows)

        from_queries = scores(query, "key", self.table_rows[0])
        from_keys = ops.transpose(scores(key, "query", self.table_rows[1]), 0, 1, 3, 2)
        return ops.multiply(ops.add(from_queries, from_keys), self.scale)


def _distances(length: int) -> np.ndarray:
    """The query's place less the key's."""
    return np.subtract.outer(np.arange(length), np.arange(length))


def _local_mask(length: int, reach: int) -> np.ndarray:
    return np.where(abs(_distances(length)) <= reach, 0, MASKED)[None, None]


@lru_cache(4)
def _mpnet_buckets(length: int, span: int, reach: int) -> np.ndarray:
    """`span` buckets each way: half hold one distance each, and the rest widen up to `reach`."""
    distances, exact = _distances(length), span // 2
    share = np.log2(np.maximum(abs(distances), exact) / exact) / np.log2(reach / exact)
    far = np.minimum(exact + (share * (span - exact)).astype(np.int64), span - 1)
    return np.where(abs(distances) < exact, abs(distances), far) + span * (distances < 0)


@lru_cache(4)
def _deberta_buckets(length: int, span: int, reach: int) -> np.ndarray:
    """Signed distances, which past half the span grow as their logarithm."""
    distances, exact = _distances(length), span // 2
    if not reach:
        return distances
    share = np.log(np.maximum(abs(distances), exact) / exact) / np.log((reach - 1) / exact)
    far = exact + np.ceil(share * (exact - 1)).astype(np.int64)
    return np.where(abs(distances) <= exact, distances, far * np.sign(distances))
