"""Building an ONNX graph from an architecture and its weights, and running it."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from tallygram.classify.embedding.transformer import onnx_format
from tallygram.classify.embedding.transformer.forward import FromIds
from tallygram.classify.embedding.transformer.quantise import LEVELS, float_rows
from tallygram.runtime.parallel import thread_count

_ZERO_POINT = 128  # Processors multiply unsigned bytes by signed ones, so inputs are shifted.


def runtime() -> Any:
    """ONNX Runtime, with the usage reports that it would send to Microsoft turned off."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read when the library starts.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def open_session(model: Any, bounded: bool) -> Any:
    """A session without threads of its own: ours share it, and it survives a fork.

    A `bounded` session, for a graph that someone else made, fails at `graph_memory`.
    """
    options = runtime().SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4  # Errors are raised, and need not be printed too.
    options.enable_mem_pattern = False  # It would keep a plan for every shape that it has met.
    if bounded:
        _register_bounded_arena()
        options.add_session_config_entry("session.use_env_allocators", "1")
        # The optimisers would work out constants ahead of time, outside that arena.
        options.graph_optimization_level = runtime().GraphOptimizationLevel.ORT_DISABLE_ALL
    return runtime().InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def graph_memory() -> int:
    """The bytes that all bounded sessions may hold together: weights, and each thread's states."""
    return (3 << 30) + (1 << 27) * thread_count(None)


@cache
def _register_bounded_arena() -> None:
    ort = runtime()
    cpu = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(cpu, ort.OrtArenaCfg({"max_mem": graph_memory()}))


class GraphOperators:
    """The `forward.Operators` that add nodes to a graph. A value is the name of a tensor.

    Tables are looked up in NumPy and fed in, so that the largest weights are never copied.
    """

    def __init__(self, weights: Mapping[str, np.ndarray], integers: bool, opset: int = 20) -> None:
        """With `integers`, layers whose weights have 8 bits also multiply in 8 bits."""
        self.weights, self.integers, self.opset = weights, integers, opset
        self.model = onnx_format.Model(ir_version=onnx_format.IR_VERSION)
        self.graph = self.model.graph
        self.graph.name = "encoder"
        for domain, version in (("", opset), ("com.microsoft", 1)):
            self.model.opset_import.add(domain=domain, version=version)
        self.products: list[tuple[str, str]] = []  # Each matrix, and a value that it multiplies.
        self._feeds: dict[str, tuple[FromIds, type]] = {}
        self._constants: set[str] = set()
        self._quantised: dict[tuple[str, bytes], tuple[str, str]] = {}

    def compiled(
        self, outputs: Sequence[str], bounded: bool = False
    ) -> Callable[[np.ndarray], list[np.ndarray]]:
        """A function from ids, texts by places, to these values."""
        for name in outputs:
            onnx_format.declare(self.graph.output, name, np.float32)
        session, feeds = open_session(self.model, bounded), self._feeds

        def run(ids: np.ndarray) -> list[np.ndarray]:
            given: dict[str, np.ndarray] = {
                n: np.ascontiguousarray(feed(ids), dtype) for n, (feed, dtype) in feeds.items()
            }
            return session.run(outputs, given)

        return run

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """An input is a value, or an array to store as a constant."""
        output = f"tallygram.value.{len(self.graph.node)}"
        names = [
            given if isinstance(given, str) else self._constant(f"{output}.{n}", lambda g=given: g)
            for n, given in enumerate(inputs)
        ]
        onnx_format.add_node(self.graph, operator, names, output, attributes)
        return output

    def computed(self, compute: FromIds, dtype: type) -> str:
        name = f"tallygram.input.{len(self._feeds)}"
        self._feeds[name] = compute, dtype
        onnx_format.declare(self.graph.input, name, dtype)
        return name

    def look_up(self, name: str, rows: FromIds) -> str:
        weights = self.weights  # The function must not keep `self`, and with it the whole graph.
        return self.computed(lambda ids: float_rows(weights, name, rows(ids)), np.float32)

    def linear(self, values: str, name: str) -> str:
        return self.add(self.product(values, name), self.weight(f"{name}.bias"))

    def product(self, values: str, name: str) -> str:
        """`values @ matrix.T`."""
        weights = self.weights
        self.products.append((name, values))
        if not (self.integers and f"{name}.scale" in weights):
            matrix = self._constant(f"{name}.weight", lambda: float_rows(weights, name).T)
            return self.node("MatMul", values, matrix)
        integers, steps = self._in_8_bits(values, weights.get(f"{name}.input_scale"))
        product = self.node(
            "com.microsoft.MatMulIntegerToFloat",
            integers,
            self._constant(f"{name}.weight", lambda: weights[f"{name}.weight"].T),
            np.float32(1),
            self.weight(f"{name}.scale"),
            np.uint8(_ZERO_POINT),
        )
        return self.multiply(product, steps)

    def norm(self, values: str, name: str, epsilon: float) -> str:
        weights = map(self.weight, (f"{name}.weight", f"{name}.bias"))
        return self.node("LayerNormalization", values, *weights, epsilon=float(epsilon))

    def convolve(self, states: str, name: str) -> str:
        weights = map(self.weight, (f"{name}.weight", f"{name}.bias"))
        padding = [self.weights[f"{name}.weight"].shape[2] // 2] * 2
        convolved = self.node("Conv", self.transpose(states, 0, 2, 1), *weights, pads=padding)
        return self.transpose(convolved, 0, 2, 1)

    def activate(self, values: str, activation: str) -> str:
        if activation == "silu":
            return self.multiply(values, self.node("Sigmoid", values))
        if activation == "gelu-tanh":
            return self.node("Gelu", values, approximate="tanh")
        return self.node(activation.capitalize(), values)

    def attend(
        self, query: str, key: str, value: str, heads: int, scale: float, bias: str | None
    ) -> str:
        inputs = [query, key, value, *([] if bias is None else ["", "", bias])]
        return self.node("com.microsoft.MultiHeadAttention", *inputs, num_heads=heads, scale=scale)

    def add(self, left: str, right: str) -> str:
        return self.node("Add", left, right)

    def multiply(self, left: str, right: str | float) -> str:
        return self.node("Mul", left, right if isinstance(right, str) else np.float32(right))

    def matmul(self, left: str, right: str) -> str:
        return self.node("MatMul", left, right)

    def reshape(self, values: str, *shape: int) -> str:
        return self.node("Reshape", values, np.array([0, 0, *shape], np.int64))

    def transpose(self, values: str, *axes: int) -> str:
        return self.node("Transpose", values, perm=axes)

    def take(self, values: str, indices: list[int], axis: int) -> str:
        return self.node("Gather", values, np.array(indices, np.int64), axis=axis)

    def take_along(self, values: str, indices: str) -> str:
        return self.node("GatherElements", values, indices, axis=-1)

    def _in_8_bits(self, values: str, input_scale: np.ndarray | None) -> tuple[str, str]:
        """The values as bytes, and the size of a step for each token.

        ONNX Runtime's own dynamic quantisation takes one step for a whole batch, which is coarser
        and makes a text's result depend on the others.
        """
        key = values, b"" if input_scale is None else input_scale.tobytes()
        if key not in self._quantised:  # Query, key and value read the same states.
            if input_scale is not None:
                values = self.node("Mul", values, input_scale)
            if self.opset >= 18:
                largest = self.node("ReduceMax", self.node("Abs", values), np.array([-1], np.int64))
            else:
                largest = self.node("ReduceMax", self.node("Abs", values), axes=[-1])
            steps = self.node("Add", self.multiply(largest, 1 / LEVELS), np.float32(1e-30))
            scaled = self.multiply(values, self.node("Reciprocal", steps))
            integers = self.node("QuantizeLinear", scaled, np.float32(1), np.uint8(_ZERO_POINT))
            self._quantised[key] = integers, steps
        return self._quantised[key]

    def weight(self, name: str) -> str:
        return self._constant(name, lambda: self.weights[name])

    def _constant(self, name: str, make: Callable[..., Any]) -> str:
        if name not in self._constants:
            self._constants.add(name)
            onnx_format.add_constant(self.graph, name, make())
        return name


@cache
def multiplies_bytes_exactly() -> bool:
    """False on x86 processors without VNNI, which add pairs of products in 16 bits.

    Those sums overflow, and the way round that is hardly faster than floats.
    """
    weights: dict[str, np.ndarray] = {
        "trial.weight": np.full((64, 64), LEVELS, np.int8),
        "trial.scale": np.ones(64, np.float32),
    }
    ops = GraphOperators(weights, integers=True)
    product = ops.product(ops.computed(lambda ids: np.ones((1, 8, 64)), np.float32), "trial")
    return np.allclose(ops.compiled([product])(np.zeros(0))[0], 64 * LEVELS)
