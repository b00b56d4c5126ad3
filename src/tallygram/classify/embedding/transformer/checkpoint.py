"""Reading a published model's weights, under the names that PyTorch gave them."""

from pathlib import Path

import numpy as np
from safetensors import deserialize

from tallygram.classify.embedding.transformer import onnx_format
from tallygram.runtime.errors import require_extra

ONNX_FILES = ("onnx/model.onnx", "model.onnx")
# In order of preference. Only the last needs PyTorch.
WEIGHT_FILES = ("model.safetensors", "model-*-of-*.safetensors", *ONNX_FILES, "pytorch_model.bin")

_FLOATS = {"F16": np.float16, "F32": np.float32, "F64": np.float64}


def read_weights(folder: Path) -> dict[str, np.ndarray]:
    readers = {".safetensors": _safetensors, ".onnx": _onnx, ".bin": _pickled}
    for pattern in WEIGHT_FILES:
        if paths := sorted(folder.glob(pattern)):
            return {name: a for path in paths for name, a in readers[path.suffix](path).items()}
    raise ValueError("it has no file of weights")


def _safetensors(path: Path) -> dict[str, np.ndarray]:
    weights = {}
    for name, tensor in deserialize(path.read_bytes()):
        if tensor["dtype"] == "BF16":  # The upper half of a float32. NumPy has no such type.
            bits = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16
            weights[name] = bits.view(np.float32).reshape(tensor["shape"])
        elif dtype := _FLOATS.get(tensor["dtype"]):
            weights[name] = np.frombuffer(tensor["data"], dtype).reshape(tensor["shape"])
    return weights


def _onnx(path: Path) -> dict[str, np.ndarray]:
    """An export transposes a linear layer's matrix and drops its name, but names the node."""
    graph = onnx_format.Model.FromString(path.read_bytes()).graph
    weights = {tensor.name: onnx_format.array_of(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in weights:  # Equal tensors are kept once.
            weights[node.output[0]] = weights[node.input[0]]
        elif node.op_type == "MatMul" and node.input[1] in weights:
            module = node.name.strip("/").rpartition("/")[0].replace("/", ".")
            weights[f"{module}.weight"] = weights[node.input[1]].T
    return weights


def _pickled(path: Path) -> dict[str, np.ndarray]:
    require_extra("neural", "torch")
    import torch

    if torch.__version__ < "2.6":  # CVE-2025-32434.
        raise ValueError("its weights are a pickle, which PyTorch reads safely only from 2.6")
    tensors = torch.load(path, map_location="cpu", weights_only=True)
    return {name: tensor.float().numpy() for name, tensor in tensors.items()}
