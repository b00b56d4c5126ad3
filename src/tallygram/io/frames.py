"""Batches from what Python users hold: strings, columns, data frames and matrices."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from tallygram.io.batch import Batch, list_column, number_column, python_values, string_column
from tallygram.io.conforming import column_named, is_list, is_string, text_column
from tallygram.io.infer.columns import Column, copies_labels, is_free_text
from tallygram.io.labels import label_key
from tallygram.io.names import listed
from tallygram.io.roles import Kind, Roles
from tallygram.io.utf8 import Utf8
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note

_SEVERAL = (list, tuple, set, np.ndarray)
_SAMPLE_ROWS = 1000


def to_batch(rows: Any) -> Batch:
    """All the rows. Lone texts become the column `text`, and a matrix the column `matrix`."""
    if isinstance(rows, Batch):
        return rows
    if hasattr(type(rows), "__array__") and not isinstance(rows, Iterable | pa.Table | np.generic):
        rows = np.asarray(rows)
    if isinstance(rows, str | bytes) or not isinstance(rows, Iterable | pa.Table):
        if isinstance(batch := getattr(rows, "batch", None), Batch):  # What `tg.read` gives.
            return batch
        advice = " Put one text in a list, or open a file with tg.read." * isinstance(rows, str)
        kind = type(rows).__name__
        raise InputError(f"Expected a list of texts, or a table; got one {kind}.{advice}")
    columns = _columns(rows)
    if len(lengths := set(map(len, columns.values()))) != 1:
        raise InputError(f"Expected equally long columns; got lengths {sorted(lengths)}.")
    return Batch(columns, np.arange(lengths.pop()))


def _columns(rows: Any) -> dict[str, pa.Array]:
    dimensions = getattr(rows, "ndim", None)
    if isinstance(rows, Mapping) and dimensions is None:  # One sparse format is a dict too.
        return {str(name): _column(cells) for name, cells in rows.items()}
    if dimensions != 1 and (hasattr(rows, "column_names") or hasattr(rows, "columns")):
        names = list(rows.column_names if hasattr(type(rows), "column_names") else rows.columns)
        if len(set(map(str, names))) < len(names):
            raise InputError(f"Two columns have the same name among {listed(names)}.")
        return {str(name): _column(rows[name]) for name in names}
    if dimensions == 2:
        lone = isinstance(rows, np.ndarray) and rows.shape[1] == 1 and rows.dtype.kind in "OUT"
        if lone and any(isinstance(cell, str) for cell in rows.flat):
            return {"text": _texts(rows[:, 0].tolist())}
        return {"matrix": _vectors(rows)}
    if isinstance(rows, pa.Array | pa.ChunkedArray) or hasattr(rows, "__arrow_c_stream__"):
        return {"text": text_column(_column(rows), "text")}
    rows = rows if isinstance(rows, list) else list(rows)
    if rows and isinstance(rows[0], Mapping) and all(isinstance(row, Mapping) for row in rows):
        keys = dict.fromkeys(key for row in rows for key in row)
        return {str(key): _column([row.get(key) for row in rows]) for key in keys}
    if rows and isinstance(rows[0], _SEVERAL) and isinstance(next(iter(rows[0]), None), Real):
        return {"matrix": _vectors(rows)}
    return {"text": _texts(rows)}


def _texts(texts: list[Any]) -> pa.Array:
    try:
        return Utf8.of_texts(texts).column()
    except TypeError:
        return Utf8.of_texts([_text(cell) for cell in texts]).column()


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if is_missing(cell):
        return ""
    advice = " Reshape your data into rows and columns if it is a matrix." * isinstance(cell, Real)
    raise InputError(f"Expected a text; got the {type(cell).__name__} {cell!r:.60}.{advice}")


def is_missing(cell: Any) -> bool:
    if isinstance(cell, float | np.floating):
        return bool(np.isnan(cell))
    return cell is None or type(cell).__name__ in ("NAType", "NaTType")


def _column(cells: Any) -> pa.Array:
    if isinstance(cells, str | bytes) or not isinstance(cells, Iterable):
        raise InputError(f"Expected a column of cells; got {cells!r:.60}.")
    if hasattr(cells, "to_arrow"):
        cells = cells.to_arrow()
    if isinstance(cells, pa.ChunkedArray):  # Short offsets would overflow at 2 GB.
        return (cells.cast(pa.large_string()) if is_string(cells.type) else cells).combine_chunks()
    if isinstance(cells, pa.Array):
        return cells
    cells = cells if hasattr(cells, "dtype") else list(cells)
    if isinstance(cells, list) and all(cell is None or type(cell) is str for cell in cells):
        return string_column(cells)
    try:
        return _column(pa.array(cells, from_pandas=True))
    except (pa.ArrowException, UnicodeError, OverflowError):  # Mixed types, or broken Unicode.
        present = [None if is_missing(cell) else cell for cell in cells]
        if not any(isinstance(cell, _SEVERAL) for cell in present):
            return string_column([None if cell is None else str(cell) for cell in present])
        lists = (c if isinstance(c, _SEVERAL) else [] if c is None else [c] for c in present)
        return list_column([list(map(str, items)) for items in lists])


def _vectors(matrix: Any) -> pa.Array:
    from scipy.sparse import csr_array

    if getattr(getattr(matrix, "dtype", None), "kind", "") == "c":
        raise InputError("Complex data not supported: the matrix must hold real numbers.")
    try:
        numbers = matrix if hasattr(matrix, "nnz") else np.asarray(matrix, np.float32)
        rows = csr_array(numbers, dtype=np.float32, copy=True)
    except (TypeError, ValueError):
        raise InputError(
            "A two-dimensional array must hold numbers. Put texts in a list."
        ) from None
    if not rows.shape[1]:
        raise InputError(
            f"The matrix has 0 feature(s) (shape={rows.shape}) while a minimum of 1 is required."
        )
    rows.sum_duplicates()
    rows.eliminate_zeros()
    if not np.isfinite(rows.data).all():
        raise InputError("The matrix holds NaN or infinity.")
    entries = [number_column(rows.indices.astype(np.int64)), number_column(rows.data)]
    cells = pa.StructArray.from_arrays(entries, ["index", "value"])
    # The width travels as the name of the list's field.
    kind = pa.large_list(pa.field(str(rows.shape[1]), cells.type))
    return pa.LargeListArray.from_arrays(number_column(rows.indptr.astype(np.int64)), cells, kind)


def vector_width(column: pa.Array) -> int:
    """The number of columns of the matrix that this was made from."""
    return int(column.type.value_field.name)


def kind_of(column: pa.Array) -> Kind:
    kind = column.type
    if is_list(kind):
        is_matrix = pa.types.is_struct(kind.value_type) and kind.value_field.name.isdecimal()
        return "vector" if is_matrix else "tokens"
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "date"
    numeric = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    return "number" if numeric else "category"


def roles_of(
    batch: Batch,
    text: str | Sequence[str] | Mapping[str, float] | None = None,
    features: Sequence[str] | None = None,
    cross: Sequence[tuple[str, str]] = (),
    labels: Any = None,
) -> Roles:
    """The roles asked for. With none, free-form strings are text and other columns are features.

    An id, or a copy of the `labels`, is never taken unasked.
    """
    features = [features] if isinstance(features, str) else features
    if text is None:
        unnamed = [name for name in batch.columns if name not in (features or ())]
        if len(unnamed) > 1:
            rows = np.arange(0, len(batch), len(batch) // _SAMPLE_ROWS + 1)
            columns = _learnable(batch.take(rows), unnamed, _sampled(labels, rows, len(batch)))
            unnamed = [column.name for column in columns]
        text = [
            name
            for index, name in enumerate(unnamed)
            if kind_of(batch.columns[name]) == "category"
            and (len(unnamed) == 1 or is_free_text(columns[index]))
        ]
        features = [name for name in unnamed if name not in text] if features is None else features
    names = [text] if isinstance(text, str | int) else text
    weights = text if isinstance(text, Mapping) else dict.fromkeys(names, 1.0)
    weights = {str(name): weight for name, weight in weights.items()}
    others = map(str, [*(features or ()), *(name for pair in cross for name in pair)])
    kinds = {name: kind_of(column_named(batch, name)) for name in others if name not in weights}
    return Roles(weights, kinds, tuple((a, b) for a, b in cross), percent_as_fraction=True)


def _sampled(labels: Any, rows: np.ndarray, count: int) -> list[str]:
    if (
        not isinstance(labels, Collection)
        or getattr(labels, "ndim", 1) != 1
        or len(labels) != count
    ):
        return []
    cells = list(labels)
    return [label_key(cells[row]) for row in rows]


def _learnable(sample: Batch, names: Sequence[str], labels: list[str]) -> list[Column]:
    columns, left_out = list[Column](), list[Column]()
    for name in names:
        cells = python_values(sample.columns[name])
        column, keys = Column(name, cells), list(map(label_key, cells))
        is_id = column.is_id and not column.is_named_as_text
        (left_out if is_id or copies_labels(column, keys, labels) else columns).append(column)
    if left_out and columns:
        shown = listed([column.name for column in left_out])
        note(f"Left out {shown}, as an id or a copy of the label. Name it in features= to use it.")
    return columns or left_out


def blocks(rows: Any, block_bytes: int, block_rows: int) -> Iterator[Any]:
    """Slices for `to_batch`, at least one. A list stays a list, for threads to encode."""
    if isinstance(rows, list):
        sample = rows[:: len(rows) // 64 + 1]
        size = sum(len(text) for text in sample if isinstance(text, str)) / max(len(sample), 1)
    else:
        rows = to_batch(rows)
        size = sum(column.nbytes for column in rows.columns.values()) / max(len(rows), 1)
    step = max(1, min(block_rows, int(block_bytes / (size + 1))))
    for start in range(0, max(len(rows), 1), step):
        yield (
            rows[start : start + step]
            if isinstance(rows, list)
            else rows.slice(start, start + step)
        )
