"""The decorators that compile hot loops. Kernels check no bounds: validate arrays before a call."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from llvmlite import ir
from numba import extending, njit, types

from tallygram.runtime.kernel_cache import KernelCache

Function = Callable[..., Any]
intrinsic: Callable[[Any], Any] = extending.intrinsic  # Its own hints count the typing context.


def _compile(function: Function, **flags: Any) -> Function:
    flags |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    compiled: Any = njit(**flags)(function)
    if hasattr(compiled, "_cache") and not flags.get("forceinline"):
        with suppress(RuntimeError):  # No folder is writable: compile in every process.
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


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array.flat[index]` into the cache. An index out of range is harmless."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        pointer, i32 = ir.IntType(8).as_pointer(), ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [pointer, i32, i32, i32])
        call = builder.module.declare_intrinsic("llvm.prefetch", [pointer], shape)
        address = builder.bitcast(builder.gep(data, [args[1]]), pointer)
        builder.call(call, [address, i32(0), i32(3), i32(1)])

    return types.void(array, types.intp), lower
