"""Where arrays wait between the stages of estimation: in memory up to a budget, then on disk."""

import math
import mmap
import secrets
import threading
import weakref
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tallygram.io.temporary import scratch_folder

_OWN_MAPPING = 1 << 18


@dataclass(frozen=True)
class OnDisk:
    """An array in a file. Slicing it reads those rows."""

    path: str
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]

    def __getitem__(self, rows: Any) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        array = np.empty((stop - start, *self.shape[1:]), self.dtype)
        if array.size:
            with open(self.path, "rb") as file:
                file.seek(self.offset + start * math.prod(self.shape[1:]) * self.dtype.itemsize)
                if file.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:
                    raise OSError(f"the temporary file {self.path} is cut short")
        return array


Spillable = np.ndarray | OnDisk  # Read either with a slice: `array[:]`.
SpillSlice = tuple[Spillable, int, int]  # An array, and the rows of it to start and stop at.


def narrowest(numbers: np.ndarray) -> np.ndarray:
    """Unsigned numbers in the smallest type that holds them."""
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)), copy=False)


class SpillStore:
    """A context manager, which removes its files. A copy in another process writes only files."""

    def __init__(self, parent: Path, budget: int) -> None:
        self.parent, self.budget = parent.resolve(), budget
        self._folder: Path | None = None
        self._lock, self._open, self._cleanup = threading.RLock(), True, ExitStack()

    def __getstate__(self) -> Path:
        return self.folder

    def __setstate__(self, folder: Path) -> None:
        self._folder, self.budget, self._lock, self._open = folder, -1, threading.RLock(), False

    def __enter__(self) -> "SpillStore":
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock, self._cleanup, suppress(OSError):
            self._open = False
            if self._folder:  # Renamed first, so that tasks still running can add nothing.
                self._folder.rename(self._folder.with_name("closed"))

    @property
    def folder(self) -> Path:
        """Made when it is first needed."""
        with self._lock:
            if self._folder is None:
                if not self._open:
                    raise OSError("the temporary folder has been removed")
                self._folder = self._cleanup.enter_context(scratch_folder(self.parent)) / "arrays"
                self._folder.mkdir()
            return self._folder

    def claim(self, size: int) -> bool:
        """Take bytes from the budget if it has them. A negative size gives them back."""
        with self._lock:
            granted = size < 0 or size <= self.budget
            self.budget -= size * granted
            return granted

    def put(self, *arrays: np.ndarray) -> list[Any]:
        """Copies of the arrays. Their memory is released when none of them is referred to."""
        *offsets, size = np.cumsum([0, *(-(-a.nbytes // 8) * 8 for a in arrays)]).tolist()
        if not self.claim(size):
            return self._write(arrays, offsets)
        buffer = _releasable(size)
        weakref.finalize(buffer, self.claim, -size).atexit = False
        copies = [
            np.ndarray(a.shape, a.dtype, buffer, at) for a, at in zip(arrays, offsets, strict=True)
        ]
        for copy, array in zip(copies, arrays, strict=True):
            copy[...] = array
        return copies

    def _write(self, arrays: tuple[np.ndarray, ...], offsets: list[int]) -> list[OnDisk]:
        path = str(self.folder / secrets.token_hex(8))
        with open(path, "wb") as file:
            for array in arrays:
                file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
                file.write(bytes(-array.nbytes % 8))
        return [OnDisk(path, at, a.dtype, a.shape) for a, at in zip(arrays, offsets, strict=True)]


def discard(arrays: Iterable[Spillable]) -> None:
    """Remove the files of arrays that no task will read again, even if it is retried."""
    for path in {array.path for array in arrays if isinstance(array, OnDisk)}:
        Path(path).unlink(missing_ok=True)


def _releasable(size: int) -> Any:
    """Memory that goes back to the system when it is dropped, which `malloc`'s may not."""
    if size < _OWN_MAPPING:
        return np.empty(size, np.uint8)
    mapping = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):
        mapping.madvise(mmap.MADV_HUGEPAGE)
    return mapping
