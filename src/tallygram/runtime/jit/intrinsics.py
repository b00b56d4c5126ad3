"""Machine instructions that Numba does not expose. Supported processors are little-endian."""

from typing import Any

from llvmlite import ir
from numba import types

from tallygram.runtime.jit.kernel import element_pointer, inline, intrinsic

_EIGHT = ir.IntType(64)


@intrinsic
def load_eight(_: Any, data: Any, at: Any) -> Any:
    """`data[at:at + 8]` as one number, the first byte lowest."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(element_pointer(context, builder, signature, args, _EIGHT), align=1)

    return types.uint64(data, types.intp), lower


@intrinsic
def store_eight(_: Any, data: Any, at: Any, value: Any) -> Any:
    """The reverse of `load_eight`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], element_pointer(context, builder, signature, args, _EIGHT), align=1)

    return types.void(data, types.intp, types.uint64), lower


@intrinsic
def lowest_bit(_: Any, value: Any) -> Any:
    """The position of the first bit that is set, or 64."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.intp(types.uint64), lower


@inline
def lowest_byte(value: int) -> int:
    return lowest_bit(value) >> 3


@intrinsic
def choose(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no` for integers, without a branch that the processor must guess."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.intp(types.boolean, types.intp, types.intp), lower


@intrinsic
def used_bytes(_: Any, value: Any) -> Any:
    """The number of bytes up to the last that is not zero."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zeros = builder.ctlz(args[0], ir.IntType(1)(0))
        return builder.sub(zeros.type(8), builder.lshr(zeros, zeros.type(3)))

    return types.intp(types.uint64), lower


def _compare_16(operator: str) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = ir.VectorType(context.get_data_type(signature.args[0].dtype), 16)
        stored = builder.load(element_pointer(context, builder, signature, args, lanes), align=1)
        value = builder.trunc(args[2], lanes.element)
        first = builder.insert_element(lanes(None), value, _EIGHT(0))
        every = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 16)(None))
        bits = builder.bitcast(builder.icmp_unsigned(operator, stored, every), ir.IntType(16))
        return builder.zext(bits, _EIGHT)

    return lower


@intrinsic
def equal_among_16(_: Any, array: Any, at: Any, value: Any) -> Any:
    """A bit for each of the unsigned `array[at:at + 16]` that equals the value."""
    return types.intp(array, types.intp, types.intp), _compare_16("==")


@intrinsic
def less_among_16(_: Any, array: Any, at: Any, value: Any) -> Any:
    """A bit for each of the unsigned `array[at:at + 16]` that is less than the value."""
    return types.intp(array, types.intp, types.intp), _compare_16("<")
