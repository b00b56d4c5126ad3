"""Reading another tool's binary file from start to end, without copying it."""

import math
import mmap
import struct
from typing import Any

import numpy as np

from tallygram.io.atomic import PathLike
from tallygram.io.container import require


class Cursor:
    """A place in a mapped, little-endian file. Reading past its end is damage."""

    def __init__(self, source: PathLike | np.ndarray) -> None:
        """`source` is a file, or its bytes."""
        if not isinstance(source, np.ndarray):
            with open(source, "rb") as file:
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            source = np.frombuffer(mapped, np.uint8)
        self.data, self.at = source, 0

    def array(self, dtype: Any, *shape: int) -> np.ndarray:
        """A read-only view, which need not be aligned."""
        require(min(shape) >= 0, "it gives a negative size")
        start, self.at = self.at, self.at + math.prod(shape) * np.dtype(dtype).itemsize
        require(self.at <= len(self.data), "it is cut short")
        return self.data[start : self.at].view(dtype).reshape(shape)

    def fields(self, layout: str) -> tuple[Any, ...]:
        """Numbers in the notation of `struct`."""
        return struct.unpack("<" + layout, self.array(np.uint8, struct.calcsize("<" + layout)).data)
