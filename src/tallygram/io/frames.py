"""Batches from what Python users hold: strings, columns, data frames and matrices."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tallygram.io.batch import Batch, Utf8, number_column
from tallygram.io.conforming import column_named
from tallygram.io.conforming import conform as conform
from tallygram.io.roles import Kind, Roles
from tallygram.runtime.errors import InputError


def to_batch(rows: Any) -> Batch:
    """All the rows. Lone texts become the column `text`, and a matrix the column `matrix`."""
    if isinstance(rows, Batch):
        return rows
    if isinstance(rows, str | bytes) or not isinstance(rows, Iterable | pa.Table):
        raise InputError(f"Expected a list of texts, or a table; got one {type(rows).__name__}.")
    if isinstance(rows, pa.Table | pa.RecordBatch):
        columns = {name: _column(rows[name]) for name in rows.column_names}
    elif isinstance(rows, Mapping) or hasattr(rows, "columns"):
        names = rows if isinstance(rows, Mapping) else rows.columns
        columns = {str(name): _column(rows[name]) for name in names}
    elif getattr(rows, "ndim", 1) == 2:
        columns = {"matrix": _vectors(rows)}
    elif isinstance(rows, pa.Array | pa.ChunkedArray) or hasattr(rows, "__arrow_c_stream__"):
        columns = {"text": _column(rows).cast(pa.large_string())}
    else:
        columns = {"text": _texts(rows if isinstance(rows, list) else list(rows))}
    return Batch(columns, np.arange(len(next(iter(columns.values())))))


def _texts(texts: list[Any]) -> pa.Array:
    try:
        return Utf8.of_texts(texts).column()
    except TypeError:
        return Utf8.of_texts([_text(cell) for cell in texts]).column()


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if cell is None or (isinstance(cell, float) and cell != cell):
        return ""
    raise InputError(f"Expected a text; got the {type(cell).__name__} {cell!r:.60}.")


def _column(cells: Any) -> pa.Array:
    if hasattr(cells, "to_arrow"):
        cells = cells.to_arrow()
    if not isinstance(cells, pa.Array | pa.ChunkedArray):
        cells = pa.array(cells, from_pandas=True)
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _vectors(matrix: Any) -> pa.Array:
    from scipy.sparse import csr_array

    try:
        rows = csr_array(matrix, dtype=np.float32, copy=True)
    except (TypeError, ValueError):
        raise InputError(
            "A two-dimensional array must hold numbers. Put texts in a list."
        ) from None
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
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return "vector" if pa.types.is_struct(kind.value_type) else "tokens"
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "date"
    return "number" if pa.types.is_integer(kind) or pa.types.is_floating(kind) else "category"


def roles_of(
    batch: Batch,
    text: str | Sequence[str] | Mapping[str, float] | None = None,
    features: Sequence[str] | None = None,
    cross: Sequence[tuple[str, str]] = (),
) -> Roles:
    """The roles asked for. With none, every column is used, and free-form strings are text."""
    if text is None:
        unnamed = [name for name in batch.columns if name not in (features or ())]
        text = [name for name in unnamed if _is_text(batch.columns[name], len(unnamed))]
        features = [n for n in batch.columns if n not in text] if features is None else features
    names = [text] if isinstance(text, str) else text
    weights = dict(text) if isinstance(text, Mapping) else dict.fromkeys(names, 1.0)
    others = [*(features or ()), *(name for pair in cross for name in pair)]
    kinds = {name: kind_of(column_named(batch, name)) for name in others if name not in weights}
    return Roles(weights, kinds, tuple((a, b) for a, b in cross))


def _is_text(column: pa.Array, columns: int) -> bool:
    if kind_of(column) != "category" or pa.types.is_dictionary(column.type):
        return False
    sample = [str(cell or "") for cell in column[:1000].to_pylist()]
    return columns == 1 or sum(map(len, sample)) > 20 * len(sample)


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
