"""The part of ONNX's file format that Tallygram reads and writes, as Protocol Buffers messages.

The `onnx` package has the whole of it, but would add a fifth to the extra's size. Field numbers
are those of `onnx.proto`, and never change.
"""

from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

IR_VERSION = 9
# ONNX's numbers for the types of a tensor's elements, and for those of an attribute.
ELEMENT_TYPES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float16": 10,
    "float64": 11,
}
_FLOAT, _INT, _STRING, _INTS = 1, 2, 3, 7

# Each field is its name, number and type. A star marks a list.
_MESSAGES = {
    "Model": "ir_version 1 int64, graph 7 Graph, opset_import 8 *OperatorSet",
    "OperatorSet": "domain 1 string, version 2 int64",
    "Graph": "node 1 *Node, name 2 string, initializer 5 *Tensor, input 11 *ValueInfo, "
    "output 12 *ValueInfo",
    "Node": "input 1 *string, output 2 *string, name 3 string, op_type 4 string, "
    "attribute 5 *Attribute, domain 7 string",
    "Attribute": "name 1 string, f 2 float, i 3 int64, s 4 bytes, t 5 Tensor, floats 7 *float, "
    "ints 8 *int64, type 20 int32",
    "Tensor": "dims 1 *int64, data_type 2 int32, float_data 4 *float, int32_data 5 *int32, "
    "int64_data 7 *int64, name 8 string, raw_data 9 bytes, data_location 14 int32",
    "ValueInfo": "name 1 string, type 2 Type",
    "Type": "tensor_type 1 TensorType",
    "TensorType": "elem_type 1 int32",
}


def _model_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="onnx_subset.proto", package="onnx_subset")
    kinds = descriptor_pb2.FieldDescriptorProto
    for message_name, listed in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, number, kind in map(str.split, listed.split(", ")):
            label = kinds.LABEL_REPEATED if kind.startswith("*") else kinds.LABEL_OPTIONAL
            field, kind = (
                message.field.add(name=name, number=int(number), label=label),
                kind.strip("*"),
            )
            if kind in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".onnx_subset.{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("onnx_subset.Model"))


Model = _model_class()


def add_node(
    graph: Any, operator: str, inputs: list[str], output: str, attributes: dict[str, Any]
) -> None:
    """`operator` may have its domain in front, as in `com.microsoft.Gelu`."""
    domain, _, name = operator.rpartition(".")
    node = graph.node.add(op_type=name, domain=domain, input=inputs, output=[output])
    for key, value in attributes.items():
        if isinstance(value, float):
            node.attribute.add(name=key, type=_FLOAT, f=value)
        elif isinstance(value, int):
            node.attribute.add(name=key, type=_INT, i=value)
        elif isinstance(value, str):
            node.attribute.add(name=key, type=_STRING, s=value.encode())
        else:
            node.attribute.add(name=key, type=_INTS, ints=value)


def add_constant(graph: Any, name: str, array: np.ndarray) -> None:
    kind = ELEMENT_TYPES[array.dtype.name]
    graph.initializer.add(name=name, dims=array.shape, data_type=kind, raw_data=array.tobytes())


def declare(values: Any, name: str, dtype: Any) -> None:
    """Add to a graph's `input` or `output` a tensor of any shape."""
    values.add(name=name).type.tensor_type.elem_type = ELEMENT_TYPES[np.dtype(dtype).name]


def array_of(tensor: Any) -> np.ndarray:
    names = {number: name for name, number in ELEMENT_TYPES.items()}
    if tensor.data_location or tensor.data_type not in names:
        raise ValueError(f"its tensor {tensor.name!r:.60} is in another file, or of a rare type")
    dtype, shape = np.dtype(names[tensor.data_type]), tuple(tensor.dims)
    if tensor.HasField("raw_data"):
        return np.frombuffer(tensor.raw_data, dtype).reshape(shape)
    listed = tensor.float_data or tensor.int64_data or tensor.int32_data
    if dtype == np.float16:  # Listed as bit patterns.
        return np.array(listed, np.uint16).view(dtype).reshape(shape)
    return np.array(listed, dtype).reshape(shape)
