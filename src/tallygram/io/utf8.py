"""Strings as bytes and offsets, the form that kernels read. Arrow is imported only on use."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import pyarrow as pa


class Utf8(NamedTuple):
    """Text `i` is `data[offsets[i]:offsets[i + 1]]`. Always read-only, so kernels compile once."""

    data: np.ndarray  # uint8
    offsets: np.ndarray  # int64

    @classmethod
    def of(cls, data: "bytes | memoryview | pa.Buffer", offsets: np.ndarray) -> "Utf8":
        array = np.frombuffer(data, np.uint8)
        array.flags.writeable = offsets.flags.writeable = False
        return cls(array, offsets)

    @classmethod
    def of_text(cls, text: str) -> "Utf8":
        data = text.encode("utf-8", "replace")
        return cls.of(data, np.array([0, len(data)], np.int64))

    @classmethod
    def of_texts(cls, texts: Sequence[str]) -> "Utf8":
        """Raises TypeError if one is not a string. A lone surrogate becomes a question mark."""
        encoded = [str.encode(text, "utf-8", "replace") for text in texts]
        offsets = np.zeros(len(encoded) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)), out=offsets[1:])
        return cls.of(b"".join(encoded), offsets)

    @classmethod
    def of_column(cls, column: "pa.Array") -> "Utf8":
        """A view of a string column, in which null is the empty text."""
        import pyarrow as pa

        if column.type != pa.large_string():
            column = column.cast(pa.large_string())
        if column.null_count:
            column = column.fill_null(cls.of_text("").column()[0])
        if not len(column):
            return cls.of_texts([])
        _, offsets, data = column.buffers()
        ends = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
        return cls.of(data or b"", ends)

    def column(self) -> "pa.Array":
        """As an Arrow column. Unlike `pa.array`, this does not import pandas."""
        import pyarrow as pa

        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_string(), len(self.offsets) - 1, buffers)
