"""A block of rows as Arrow columns, and strings in the form that kernels read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa


class Utf8(NamedTuple):
    """Text `i` is `data[offsets[i]:offsets[i + 1]]`. Always read-only, so kernels compile once."""

    data: np.ndarray  # uint8
    offsets: np.ndarray  # int64

    @classmethod
    def of(cls, data: bytes | pa.Buffer, offsets: np.ndarray) -> "Utf8":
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
    def of_column(cls, column: pa.Array) -> "Utf8":
        """A view of a string column, in which null is the empty text."""
        if column.type != pa.large_string():
            column = column.cast(pa.large_string())
        if column.null_count:
            column = column.fill_null(cls.of_text("").column()[0])
        if not len(column):
            return cls.of_texts([])
        _, offsets, data = column.buffers()
        ends = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
        return cls.of(data or b"", ends)

    def column(self) -> pa.Array:
        """As an Arrow column. Unlike `pa.array`, this does not import pandas."""
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.data)]
        return pa.Array.from_buffers(pa.large_string(), len(self.offsets) - 1, buffers)


def number_column(values: np.ndarray) -> pa.Array:
    """A NumPy vector of integers or floats as an Arrow column, without importing pandas."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


@dataclass(frozen=True)
class Batch:
    """Equally long columns, and each row's number in its source as a user would count it."""

    columns: Mapping[str, pa.Array]
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def text(self, name: str) -> Utf8:
        return Utf8.of_column(self.columns[name])

    def slice(self, start: int, stop: int) -> "Batch":
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        return Batch(columns, self.rows[start:stop])

    def take(self, positions: np.ndarray) -> "Batch":
        indices = number_column(positions)
        columns = {name: column.take(indices) for name, column in self.columns.items()}
        return Batch(columns, self.rows[positions])

    @staticmethod
    def join(batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        names = batches[0].columns
        columns = {name: pa.concat_arrays([b.columns[name] for b in batches]) for name in names}
        return Batch(columns, np.concatenate([batch.rows for batch in batches]))
