"""The shape of a transformer encoder, in terms that cover every family that Tallygram knows.

A stored encoder is an `Architecture` and the weights that it names. It holds no code and no graph.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any

from tallygram.io.container import require

ACTIVATIONS = ("gelu", "gelu-tanh", "relu", "silu", "tanh")
POSITIONS = ("absolute", "after-padding", "none")
RELATIVE_POSITIONS = ("none", "buckets", "disentangled", "rotary")

# The range of each size. With windows of 512 tokens, no intermediate result passes 300 MB.
_RANGES = {
    "vocabulary": (1, 1 << 21),
    "width": (1, 1 << 13),
    "embedding_width": (1, 1 << 13),
    "inner_width": (1, 1 << 15),
    "depth": (1, 64),
    "heads": (1, 64),
    "places": (1, 1 << 20),
    "padding_id": (0, 1 << 21),
    "relative_span": (0, 1024),
    "relative_reach": (0, 1 << 20),
    "convolution_width": (0, 15),
    "local_reach": (0, 1 << 20),
}

Shape = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The defaults are BERT's. Each comment names the families that differ."""

    family: str  # As Hugging Face's `model_type` spells it. It is only shown.
    vocabulary: int
    width: int
    embedding_width: int  # ALBERT and ELECTRA project narrower embeddings up to `width`.
    inner_width: int  # Of the feed-forward block.
    depth: int
    heads: int
    places: int  # The most positions that it was built for.
    epsilon: float  # Of layer normalisation.
    activation: str = "gelu"
    # RoBERTa and MPNet number positions from after `padding_id`.
    positions: str = "absolute"
    padding_id: int = 0
    shares_layers: bool = False  # ALBERT runs one layer `depth` times.
    # ModernBERT normalises before each block, gates its feed-forward block, and ends with a norm.
    pre_norm: bool = False
    gated: bool = False
    final_norm: bool = False
    # MPNet's buckets, DeBERTa's disentangled attention, or ModernBERT's rotary positions.
    relative: str = "none"
    relative_span: int = 0  # Half the rows of the table of relative positions.
    relative_reach: int = 0  # The distance of the last logarithmic bucket; 0 for no buckets.
    relative_norm: bool = False
    shares_position_weights: bool = False  # DeBERTa's positions use the words' query and key.
    convolution_width: int = 0  # The largest DeBERTas add a convolution to their first layer.
    convolution_activation: str = "tanh"
    rotary_bases: tuple[float, ...] = ()  # By layer.
    local_layers: tuple[int, ...] = ()  # Their tokens attend only `local_reach` places each way.
    local_reach: int = 0

    @classmethod
    def from_json(cls, settings: dict[str, Any]) -> "Architecture":
        tuples: dict[str, Any] = {
            name: tuple(own) for name, own in settings.items() if type(own) is list
        }
        return cls(**settings | tuples)

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            size = getattr(self, name)
            require(type(size) is int and low <= size <= high, f"its {name} is out of range")
        for field in fields(self):
            if field.type in (bool, str):
                require(type(getattr(self, field.name)) is field.type, f"its {field.name} is wrong")
        require(self.width % self.heads == 0, "its heads do not divide its width")
        require(0 < self.epsilon < 1, "its epsilon is out of range")
        for activation in (self.activation, self.convolution_activation):
            require(activation in ACTIVATIONS, f"its activation is {activation!r}")
        require(self.positions in POSITIONS, "its positions are of an unknown kind")
        require(self.relative in RELATIVE_POSITIONS, "its positions are of an unknown kind")
        if self.relative == "rotary":
            require(len(self.rotary_bases) == self.depth, "its rotary bases do not fit it")
            require(all(1 < base < 1e12 for base in self.rotary_bases), "a rotary base is wrong")
            require(self.width // self.heads % 2 == 0, "its heads have an odd width")
        elif self.relative != "none":
            reach, span = self.relative_reach, self.relative_span
            require(span >= 4 and (reach > span // 2 + 1 or not reach), "its buckets do not fit it")
            require(reach or self.relative == "disentangled", "its buckets do not fit it")
        require(self.convolution_width % 2 or not self.convolution_width, "its convolution is even")

    @property
    def longest_window(self) -> int:
        return self.places - (self.padding_id + 1 if self.positions == "after-padding" else 0)

    def layer_name(self, number: int) -> str:
        """The prefix of the weights of a layer, counted from 0."""
        return f"layers.{0 if self.shares_layers else number}"

    def shapes(self) -> dict[str, Shape]:
        """Every weight. A linear layer's matrix is outputs by inputs, as in PyTorch."""
        shapes: dict[str, Shape] = {}
        for name, shape, has_bias in self._parts():
            shapes[f"{name}.weight"] = shape
            if has_bias:
                shapes[f"{name}.bias"] = shape[:1]
        return shapes

    def _parts(self) -> Iterator[tuple[str, Shape, bool]]:
        width, square = self.width, (self.width, self.width)
        yield "words", (self.vocabulary, self.embedding_width), False
        if self.positions != "none":
            yield "positions", (self.places, self.embedding_width), False
        yield "segment", (1, self.embedding_width), False  # A text is always the first segment.
        yield "embedding_norm", (self.embedding_width,), True
        if self.embedding_width != width or self.shares_layers:
            yield "projection", (width, self.embedding_width), True
        if self.relative in ("buckets", "disentangled"):
            columns = self.heads if self.relative == "buckets" else width
            yield "relative_positions", (2 * self.relative_span, columns), False
        if self.relative_norm:
            yield "relative_norm", (width,), True
        if self.convolution_width:
            yield "convolution", (*square, self.convolution_width), True
            yield "convolution_norm", (width,), True
        for number in range(1 if self.shares_layers else self.depth):
            layer = self.layer_name(number)
            squares = ["query", "key", "value", "attention_output"]
            if self.relative == "disentangled" and not self.shares_position_weights:
                squares += ["position_query", "position_key"]
            yield from ((f"{layer}.{name}", square, True) for name in squares)
            for name in ("expand", "gate")[: 1 + self.gated]:
                yield f"{layer}.{name}", (self.inner_width, width), True
            yield f"{layer}.contract", (width, self.inner_width), True
            if number or not self.pre_norm:  # The embeddings have just been normalised.
                yield f"{layer}.attention_norm", (width,), True
            yield f"{layer}.feed_forward_norm", (width,), True
        if self.final_norm:
            yield "final_norm", (width,), True
