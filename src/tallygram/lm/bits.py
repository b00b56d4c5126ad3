"""Machine instructions that Numba does not expose. Supported processors are little-endian."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _eight_bytes_at(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(64).as_pointer())


@intrinsic
def load_eight(_: Any, data: Any, at: Any) -> Any:
    """`data[at:at + 8]` as one number, the first byte lowest."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_eight_bytes_at(context, builder, signature, args), align=1)

    return types.uint64(data, types.intp), lower


@intrinsic
def store_eight(_: Any, data: Any, at: Any, value: Any) -> Any:
    """The reverse of `load_eight`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _eight_bytes_at(context, builder, signature, args), align=1)

    return types.void(data, types.intp, types.uint64), lower


@intrinsic
def lowest_byte(_: Any, value: Any) -> Any:
    """The position of the first byte that is not zero, or 8."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zeros = builder.cttz(args[0], ir.IntType(1)(0))
        return builder.lshr(zeros, zeros.type(3))

    return types.intp(types.uint64), lower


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
