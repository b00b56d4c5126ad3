"""A block of rows as Arrow columns, and ways to make columns without importing pandas."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tallygram.io.utf8 import Utf8

_SHORT_ROW_BYTES = 32  # Room is first made for rows of this size.


def number_column(values: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """A NumPy vector of integers or floats as an Arrow column, without importing pandas."""
    validity = None if present is None or present.all() else _bits(present)
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def flag_column(flags: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(flags), [None, _bits(flags)])


def _bits(flags: np.ndarray | list[bool]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def numbers_of(column: pa.Array) -> np.ndarray:
    """A view of a column of signed integers or floats that has no nulls."""
    dtype = f"{'f' if pa.types.is_floating(column.type) else 'i'}{column.type.byte_width}"
    return np.frombuffer(column.buffers()[1] or b"", dtype)[column.offset :][: len(column)]


def _validity(cells: Sequence[object]) -> pa.Buffer | None:
    return _bits([cell is not None for cell in cells]) if None in cells else None


def string_column(cells: Sequence[str | None]) -> pa.Array:
    """Like `pa.array`, which would import pandas."""
    data, offsets = Utf8.of_texts([cell or "" for cell in cells])
    buffers = [_validity(cells), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(cells), buffers)


def list_column(cells: Sequence[Sequence[str] | None]) -> pa.Array:
    offsets = np.cumsum([0, *(len(cell or ()) for cell in cells)], dtype=np.int64)
    items = string_column([item for cell in cells for item in cell or ()])
    buffers = [_validity(cells), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(pa.large_list(items.type), len(cells), buffers, children=[items])


def retyped(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """A type with `change` applied to each of the plain types inside it."""
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(retyped(field.type, change)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(retyped(kind.key_type, change), retyped(kind.item_type, change))
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        inner = retyped(kind.value_type, change)
        return kind if inner == kind.value_type else pa.large_list(inner)
    return change(kind)


def python_values(column: pa.Array) -> list[Any]:
    """Like `to_pylist`. A time that Python cannot hold, such as the year 10000, is a string."""
    try:
        return column.to_pylist()
    except (OverflowError, ValueError):
        if len(column) > 1:
            return [python_values(column[row : row + 1])[0] for row in range(len(column))]
        spelled = retyped(column.type, lambda t: pa.string() if pa.types.is_temporal(t) else t)
        return column.cast(spelled).to_pylist()


@dataclass(frozen=True)
class Batch:
    """Equally long columns, and each row's number in its source as a user would count it."""

    columns: Mapping[str, pa.Array]
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def text(self, name: str) -> Utf8:
        return Utf8.of_column(self.columns[name])

    def tuples(self) -> Iterator[tuple[Any, ...]]:
        """Each row's cells."""
        return zip(*map(python_values, self.columns.values()), strict=True)

    def slice(self, start: int, stop: int) -> "Batch":
        columns = {name: column[start:stop] for name, column in self.columns.items()}
        return Batch(columns, self.rows[start:stop])

    def take(self, positions: np.ndarray) -> "Batch":
        indices = number_column(positions)
        columns = {name: column.take(indices) for name, column in self.columns.items()}
        return Batch(columns, self.rows[positions])

    def emptied(self, rows: np.ndarray) -> "Batch":
        """With null cells in the rows where this mask is true."""
        indices = number_column(np.arange(len(self)), ~rows)
        return Batch({name: c.take(indices) for name, c in self.columns.items()}, self.rows)

    @staticmethod
    def join(batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        names = batches[0].columns
        columns = {name: pa.concat_arrays([b.columns[name] for b in batches]) for name in names}
        return Batch(columns, np.concatenate([batch.rows for batch in batches]))


class _Growing:
    """An array that grows. Room that is never written to takes no memory."""

    def __init__(self, dtype: type, room: int) -> None:
        self._room: np.ndarray = np.empty(room, dtype)
        self.size = 0

    def extend(self, count: int) -> np.ndarray:
        """The next `count` elements, to be filled."""
        start, self.size = self.size, self.size + count
        if self.size > len(self._room):
            old, self._room = self._room, np.empty(3 * self.size, self._room.dtype)
            self._room[:start] = old[:start]
        return self._room[start : self.size]

    def values(self) -> np.ndarray:
        return self._room[: self.size]


class BatchBuilder:
    """Joins batches as they come, so that their texts are not all held twice at the end."""

    def __init__(self, expected_bytes: int) -> None:
        self._bytes = min(expected_bytes, 1 << 31)
        self._rows = _Growing(np.int64, self._bytes // _SHORT_ROW_BYTES)
        self._texts: dict[str, tuple[_Growing, _Growing]] = {}  # Bytes, and offsets.
        self._others: dict[str, list[pa.Array]] = defaultdict(list)

    def append(self, batch: Batch, texts: Collection[str]) -> None:
        self._rows.extend(len(batch))[:] = batch.rows
        for name, column in batch.columns.items():
            if name in texts:
                self._append_text(name, batch.text(name))
            else:
                self._others[name].append(column)

    def _append_text(self, name: str, texts: Utf8) -> None:
        if name not in self._texts:
            rows = self._bytes // _SHORT_ROW_BYTES
            self._texts[name] = _Growing(np.uint8, self._bytes), _Growing(np.int64, rows)
            self._texts[name][1].extend(1)[0] = 0
        data, offsets = self._texts[name]
        start, stop = int(texts.offsets[0]), int(texts.offsets[-1])
        np.add(texts.offsets[1:], data.size - start, out=offsets.extend(len(texts.offsets) - 1))
        data.extend(stop - start)[:] = texts.data[start:stop]

    def finish(self) -> Batch:
        columns = {
            name: Utf8.of(data.values().data, offsets.values()).column()
            for name, (data, offsets) in self._texts.items()
        }
        columns |= {name: pa.concat_arrays(parts) for name, parts in self._others.items()}
        return Batch(columns, self._rows.values())
