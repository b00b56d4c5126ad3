"""Sixteen float32 numbers that kernels treat as one value.

A loop over a handful of classes is too short for the compiler to vectorise by itself. LLVM
turns these into whatever vector instructions the processor has. Arrays need `LANES` spare
elements at their end, since a load or store always spans all the lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model

from tallygram.runtime.jit.kernel import element_pointer, intrinsic

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


_LANES = _Lanes()
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def padded_zeros(size: int) -> np.ndarray:
    """Float32 zeros with the spare elements, starting at a cache line."""
    room = np.zeros(size + 2 * LANES, np.float32)
    start = -room.ctypes.data % 64 // 4
    return room[start : start + size + LANES]


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(element_pointer(context, builder, signature, args, _VECTOR), align=4)

    return (_LANES(array, types.intp), lower) if array.dtype == types.float32 else None


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], element_pointer(context, builder, signature, args, _VECTOR), align=4)

    return (types.void(array, types.intp, _LANES), lower) if array.dtype == types.float32 else None


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """The same number in every lane."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _LANES(types.float32), lower


def _lanewise(build: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(_: Any, left: Any, right: Any) -> Any:
        return _LANES(_LANES, _LANES), lambda context, builder, _, args: build(builder, *args)

    return intrinsic(typed)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


larger = _lanewise(_larger)


def _reduction(build: Callable[[Any, Any, Any], Any]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        for half in (8, 4, 2, 1):
            swapped = ir.VectorType(ir.IntType(32), LANES)([i ^ half for i in range(LANES)])
            value = build(builder, value, builder.shuffle_vector(value, value, swapped))
        return builder.extract_element(value, ir.IntType(32)(0))

    def typed(_: Any, value: Any) -> Any:
        return types.float32(_LANES), lower

    return intrinsic(typed)


total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(_larger)


def _define(operation: Any, build: Callable[[Any, Any, Any], Any]) -> None:
    compute = _lanewise(build)

    @overload(operation)
    def _(left, right):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        return (lambda left, right: compute(left, right)) if left == right == _LANES else None


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
