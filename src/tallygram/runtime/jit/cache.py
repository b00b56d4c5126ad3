"""Numba's cache of compiled code, made safe against damage, races and stale callees."""

import inspect
import os
import pickle
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from xxhash import xxh3_64_digest, xxh3_64_hexdigest

from tallygram.runtime.notes import inform


class KernelCache(FunctionCache):
    """One checksummed file per kernel and signature: no index for processes to race on."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            stored = self._file(sig, target_context.codegen()).read_bytes()
        except OSError:
            stored = b""
        if xxh3_64_digest(stored[8:]) != stored[:8]:
            _announce()
            return None
        # Numba would load its whole compiler here, which takes longer than most commands.
        rtsys.initialize(target_context)
        return self._impl.rebuild(target_context, pickle.loads(stored[8:]))

    def save_overload(self, sig: Any, data: Any) -> None:
        if not self._impl.check_cachable(data):
            return
        file, payload = self._file(sig, data.codegen), dumps(self._impl.reduce(data))
        partial = file.with_suffix(f".{os.getpid()}-{threading.get_ident()}")
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(xxh3_64_digest(payload) + payload)
            partial.replace(file)

    def _file(self, sig: Any, codegen: Any) -> Path:
        build = (
            numba.__version__,
            np.__version__,
            vars(numba.config)["BOUNDSCHECK"],
            codegen.magic_tuple(),
        )
        key = xxh3_64_hexdigest(repr((sig, build, _fingerprint(self._py_func))).encode())
        return Path(self._cache_path, f"{self._impl.filename_base}.{key}.kernel")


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
