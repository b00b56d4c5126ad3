"""Reading another tool's binary file from start to end, as views of its snapshot."""

import math
import struct
from typing import Any

import numpy as np

from tallygram.io.atomic import PathLike
from tallygram.io.container import require
from tallygram.io.snapshot import snapshot


class Cursor:
    """A place in a little-endian file. Reading past its end is damage."""

    def __init__(self, source: PathLike | np.ndarray) -> None:
        """`source` is a file's path, or its bytes."""
        self.data, self.at = source if isinstance(source, np.ndarray) else snapshot(source), 0

    def array(self, dtype: Any, *shape: int) -> np.ndarray:
        """A read-only view, which need not be aligned."""
        require(min(shape) >= 0, "it gives a negative size")
        start, self.at = self.at, self.at + math.prod(shape) * np.dtype(dtype).itemsize
        require(self.at <= len(self.data), "it is cut short")
        return self.data[start : self.at].view(dtype).reshape(shape)

    def fields(self, layout: str) -> tuple[Any, ...]:
        """Numbers in the notation of `struct`."""
        return struct.unpack("<" + layout, self.array(np.uint8, struct.calcsize("<" + layout)).data)
