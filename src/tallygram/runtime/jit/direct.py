"""Calling a kernel once per short text, where Numba's dispatch would cost more than the work."""

from typing import Any

from numba import typeof, types
from numba.core import cgutils
from numba.extending import intrinsic

from tallygram.runtime.jit.kernel import Function


def direct(kernel: Any, *examples: Any) -> Function:
    """The compiled code of a kernel, for arguments of exactly the types of these.

    Dispatch works out the type of every array on every call. This does not, and so cannot
    notice an array of another type: the caller has to make each one itself.
    """
    return kernel.compile(tuple(map(typeof, examples)))


def _on_stack(_: Any, length: Any, dtype: Any) -> Any:
    """An uninitialised vector of constant length, which lasts until the kernel returns."""
    if not isinstance(length, types.IntegerLiteral):
        return None
    vector = types.Array(dtype.instance_type, 1, "C")

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_data_type(vector.dtype)
        size = context.get_constant(types.intp, context.get_abi_sizeof(element))
        array = context.make_array(vector)(context, builder)
        context.populate_array(
            array,
            data=cgutils.alloca_once(builder, element, size=length.literal_value),
            shape=[context.get_constant(types.intp, length.literal_value)],
            strides=[size],
            itemsize=size,
            meminfo=None,
        )
        return array._getvalue()

    return vector(length, dtype), lower


on_stack: Function = intrinsic(prefer_literal=True)(_on_stack)
