"""Compiled kernels on disk: safe against damage and races, and readable in a read-only install."""

import inspect
import os
import pickle
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite.binding import get_process_triple
from numba.core.caching import NullCache
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import AppDirs
from xxhash import xxh3_64_digest, xxh3_64_hexdigest

from tallygram.runtime.notes import inform

# What x86-64-v3 asks of a processor, by LLVM's names. Nearly all made since 2015 have these.
_V3 = "avx avx2 bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sahf sse3 sse4.1 sse4.2 ssse3 xsave"


class KernelCache(NullCache):
    """One checksummed file per kernel, signature and processor: no index to race on."""

    # Whether code for a generic processor will do, where there is none for this one.
    takes_generic_code = True

    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        targets = [target_context.codegen().magic_tuple()]
        if self.takes_generic_code:
            targets += [(targets[0][0], name, "") for name in generic_processors()]
        for file in (file for target in targets for file in self._files(sig, target)):
            try:
                stored = file.read_bytes()
            except OSError:
                continue
            if xxh3_64_digest(stored[8:]) == stored[:8]:
                # Numba would load its whole compiler here, which takes longer than most commands.
                rtsys.initialize(target_context)
                return CompileResult._rebuild(target_context, *pickle.loads(stored[8:]))
        _announce()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Write to the first folder that allows it. With none, every process compiles."""
        if cres.library.has_dynamic_globals:  # Addresses that hold only in this process.
            return
        payload = dumps(cres._reduce())
        for file in self._files(sig, cres.codegen.magic_tuple()):
            partial = file.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
            with suppress(OSError):
                file.parent.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(xxh3_64_digest(payload) + payload)
                partial.replace(file)
                return

    def _files(self, sig: Any, target: tuple[str, ...]) -> list[Path]:
        build = numba.__version__, np.__version__, vars(numba.config)["BOUNDSCHECK"], target
        key = xxh3_64_hexdigest(repr((sig, build, _fingerprint(self._function))).encode())
        code, source = self._function.__code__, Path(inspect.getfile(self._function))
        python = "py{}{}".format(*sys.version_info) + getattr(sys, "abiflags", "")
        name = f"{source.stem}.{code.co_name}-{code.co_firstlineno}.{python}.{key}.kernel"
        return [folder / name for folder in cache_folders(source.parent)]


def cache_folders(source_folder: Path) -> list[Path]:
    """`NUMBA_CACHE_DIR` if it is set; else beside the source, and then the user's cache folder."""
    if chosen := vars(numba.config)["CACHE_DIR"]:
        return [Path(chosen, "tallygram")]
    return [source_folder / "__pycache__", Path(AppDirs("tallygram", False).user_cache_dir)]


@cache
def generic_processors() -> list[str]:
    """The generic processors whose code runs on this one, by LLVM's names, the fastest first."""
    if not get_process_triple().startswith("x86_64"):
        return ["generic"]
    features = set(get_host_cpu_features().split(","))
    return ["x86-64-v3"] * features.issuperset(f"+{name}" for name in _V3.split()) + ["x86-64"]


@cache
def _announce() -> None:
    inform("Compiling for this machine. This happens once.")


@cache
def _fingerprint(function: Any) -> str:
    """A digest of a function's file, and of the kernels and constants that it names."""
    parts = [Path(inspect.getfile(function)).read_bytes()]
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        callee = getattr(value, "py_func", None) or getattr(value, "_defn", None)
        if callee is not None and callee is not function:
            parts.append(_fingerprint(callee).encode())
        elif isinstance(value, np.ndarray):
            parts.append(value.tobytes())
        elif isinstance(value, int | float | tuple | np.generic):
            parts.append(repr(value).encode())
    return xxh3_64_hexdigest(b"\0".join(parts))
