"""An encoder of an architecture that Tallygram does not know, as someone else's ONNX graph.

Such a graph may come from a model file of any origin. It may hold only the listed operators, none
of which loops, branches, draws random numbers or reads a file. It runs in bounded memory.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from tallygram.classify.embedding.transformer import onnx_format
from tallygram.classify.embedding.transformer.forward import FromIds
from tallygram.classify.embedding.transformer.graph import GraphOperators
from tallygram.classify.embedding.transformer.model import (
    MAX_GRAPH_WEIGHTS,
    Transformer,
    stored_weight,
)
from tallygram.io.container import DamageError, Stored, require
from tallygram.runtime.errors import InputError

# All are of ONNX's standard domain.
OPERATORS = frozenset(
    """
    Abs Add And Cast CastLike Ceil Clip Concat Constant ConstantOfShape Conv Cos CumSum Div Einsum
    Equal Erf Exp Expand Flatten Floor Gather GatherElements GatherND Gelu Gemm Greater
    GreaterOrEqual Identity IsNaN LayerNormalization Less LessOrEqual Log MatMul Max Min Mod Mul Neg
    Not Or Pad Pow Range Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    Relu Reshape ScatterND Shape Sigmoid Sign Sin Slice Softmax Split Sqrt Squeeze Sub Tanh Tile
    Transpose Trilu Unsqueeze Where
    """.split()  # noqa: SIM905
)
_MOST_NODES = 50_000
_MOST_WIDTH = 1 << 13
_LARGE = 1 << 14  # A matrix with fewer weights stays as the graph has it.
_INPUTS: dict[str, FromIds] = {
    "input_ids": lambda ids: ids,
    "attention_mask": np.ones_like,
    "token_type_ids": np.zeros_like,
    "position_ids": lambda ids: np.broadcast_to(np.arange(ids.shape[1]), ids.shape),
}
_STATES = ("last_hidden_state", "token_embeddings")


@dataclass(eq=False)
class ForeignTransformer(Transformer):
    """`model` is the graph without its large matrices, which are in `weights`."""

    model: Any
    weights: Mapping[str, np.ndarray]
    family: str
    width: int
    vocabulary: int
    longest_window: int
    folder: Path | None = None  # Where Transformers can open it, to fine-tune it. Not stored.

    is_foreign = True

    def __post_init__(self) -> None:
        self.model.DiscardUnknownFields()  # Subgraphs, functions and file names are among them.
        graph = self.model.graph
        self.layers = tuple(range(1, len(graph.output) + 1))
        sizes = self.width, self.vocabulary, self.longest_window
        require(all(type(n) is int and n > 0 for n in sizes), "its sizes are wrong")
        require(self.width <= _MOST_WIDTH and 1 <= len(self.layers) <= 4, "its outputs are wrong")
        require(len(graph.node) <= _MOST_NODES, "its graph has too many nodes")
        require(all(given.name in _INPUTS for given in graph.input), "it takes more than tokens")
        tensors = list(graph.initializer)
        for node in graph.node:
            listed = node.op_type in OPERATORS and not node.domain
            require(
                listed, f"its graph has the operator {node.op_type!r:.40}, which is not allowed"
            )
            tensors += [attribute.t for attribute in node.attribute if attribute.HasField("t")]
        require(not any(t.data_location for t in tensors), "its graph refers to another file")
        # ONNX Runtime makes a copy of a matrix for each use.
        used = (self.weights.get(f"{name}.weight") for node in graph.node for name in node.input)
        total = sum(matrix.size for matrix in used if matrix is not None)
        require(total <= MAX_GRAPH_WEIGHTS, f"it has more than {MAX_GRAPH_WEIGHTS:,} weights")

    @classmethod
    def of(
        cls, file: bytes, config: Mapping[str, Any], folder: Path | None = None
    ) -> "ForeignTransformer":
        """From an ONNX file and the `config.json` beside it."""
        model = onnx_format.Model.FromString(file)
        graph, weights = model.graph, {}
        constants = {tensor.name for tensor in graph.initializer}
        _keep(graph.input, lambda given: given.name not in constants)
        if any(output.name in _STATES for output in graph.output):
            _keep(graph.output, lambda output: output.name in _STATES)
        uses: dict[str, set[tuple[str, int]]] = {}
        for node in graph.node:
            for place, name in enumerate(node.input):
                by_row = not any(attribute.i for attribute in node.attribute)  # No other axis.
                uses.setdefault(name, set()).add((node.op_type if by_row else "", place))
        for tensor in graph.initializer:
            array, use = onnx_format.array_of(tensor), uses.get(tensor.name)
            large = array.dtype == np.float32 and array.ndim == 2 and array.size >= _LARGE
            if large and use in ({("MatMul", 1)}, {("Gather", 0)}):
                weights[f"{tensor.name}.weight"] = array.T if ("MatMul", 1) in use else array
        _keep(graph.initializer, lambda tensor: f"{tensor.name}.weight" not in weights)
        # RoBERTa and its kin skip two places, and the graph does not say whether this one does.
        places = config.get("max_position_embeddings", 514)
        width = config.get("hidden_size") or config["n_embd"]
        window = places - 2 * (places % 8 == 2)
        return cls(
            model, weights, config["model_type"], width, config["vocab_size"], window, folder
        )

    def build(self, integers: bool) -> tuple[GraphOperators, list[str]]:
        graph = self.model.graph
        opset = max(own.version for own in self.model.opset_import if not own.domain)
        ops = GraphOperators(self.weights, integers, opset)
        ops.graph.initializer.extend(graph.initializer)
        for given in graph.input:
            fed = ops.computed(_INPUTS[given.name], np.int64)
            onnx_format.add_node(ops.graph, "Identity", [fed], given.name, {})
        for node in graph.node:
            if node.op_type == "MatMul" and f"{node.input[1]}.weight" in self.weights:
                result = ops.product(node.input[0], node.input[1])
            elif node.op_type == "Gather" and f"{node.input[0]}.weight" in self.weights:
                result = _rows(ops, *node.input)
            else:
                ops.graph.node.append(node)
                continue
            onnx_format.add_node(ops.graph, "Identity", [result], node.output[0], {})
        return ops, [output.name for output in graph.output]

    def states(self, ids: np.ndarray) -> list[np.ndarray]:
        """One text at a time, since nothing shows that the graph keeps its texts apart."""
        try:
            texts = [self.run(text[None]) for text in ids]
        except Exception as error:  # ONNX Runtime's classes have no common base.
            raise InputError(f"The encoder's graph failed: {error!s:.200}") from error
        if any(states.shape != (1, ids.shape[1], self.width) for own in texts for states in own):
            raise InputError("The encoder's graph does not give a state for each token.")
        return [np.concatenate(layer) for layer in zip(*texts, strict=True)]

    def tables(self) -> list[str]:
        looked_up = {node.input[0] for node in self.model.graph.node if node.op_type == "Gather"}
        return [name for name in looked_up if len(self.weights.get(f"{name}.weight", ())) > 4096]

    def has_outliers(self, matrix: str) -> bool:
        return self.weights[f"{matrix}.weight"].shape[1] == self.width

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        names = "family", "width", "vocabulary", "longest_window"
        graph = np.frombuffer(self.model.SerializeToString(), np.uint8)
        return {"graph": {n: getattr(self, n) for n in names}}, {**self.weights, "graph": graph}

    @classmethod
    def restore(cls, stored: Stored) -> "ForeignTransformer":
        try:
            model = onnx_format.Model.FromString(stored.array("graph", np.uint8, None).tobytes())
        except DecodeError:
            raise DamageError("its graph cannot be read") from None
        weights: dict[str, np.ndarray] = {}
        for name in {f"{name}.weight" for node in model.graph.node for name in node.input}:
            if name in stored.arrays:
                rows, columns = stored.arrays[name].shape
                weights |= stored_weight(stored, name, (rows, columns))
        about = stored.settings["graph"]
        sizes = about["width"], about["vocabulary"], about["longest_window"]
        return cls(model, weights, str(about["family"]), *sizes)


def _rows(ops: GraphOperators, table: str, rows: str) -> str:
    found = ops.node("Gather", ops.weight(f"{table}.weight"), rows)
    if f"{table}.scale" not in ops.weights:
        return found
    floats = ops.node("Cast", found, to=onnx_format.ELEMENT_TYPES["float32"])
    return ops.multiply(floats, ops.node("Gather", ops.weights[f"{table}.scale"][:, None], rows))


def _keep(messages: Any, wanted: Any) -> None:
    for number in reversed(range(len(messages))):
        if not wanted(messages[number]):
            del messages[number]
