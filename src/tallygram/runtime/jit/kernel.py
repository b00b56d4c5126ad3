"""The decorators that compile hot loops. Kernels check no bounds: validate arrays before a call."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, njit, types

from tallygram.runtime.jit.cache import KernelCache

Function = Callable[..., Any]
intrinsic: Callable[[Any], Any] = extending.intrinsic  # Its own hints count the typing context.


def _compile(function: Function, **flags: Any) -> Function:
    flags |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    compiled: Any = njit(**flags)(function)
    if hasattr(compiled, "_cache") and not flags.get("forceinline"):
        compiled._cache = KernelCache(function)
    return compiled


def kernel(function: Function) -> Function:
    """A cached loop that releases the GIL and fills arrays that its caller allocated.

    With no allocation there is no reference counting, which is slow to compile and makes
    threads contend. NumPy also asks for huge pages, which Numba does not.
    """
    return _compile(function)


def inline(function: Function) -> Function:
    """A step of a kernel, compiled into its callers. Python cannot call it."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True)


def element_pointer(context: Any, builder: Any, signature: Any, args: Any, to: Any) -> Any:
    """For an intrinsic whose first arguments are an array and an index: a pointer to a `to`."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), to.as_pointer())


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array.flat[index]` into the cache. An index out of range is harmless."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = element_pointer(context, builder, signature, args, ir.IntType(8))
        i32 = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [address.type, i32, i32, i32])
        call = builder.module.declare_intrinsic("llvm.prefetch", [address.type], shape)
        builder.call(call, [address, i32(0), i32(3), i32(1)])

    return types.void(array, types.intp), lower
