"""Giving a batch the columns and types that a model's roles promise."""

import numpy as np
import pyarrow as pa

from tallygram.io.batch import Batch, list_column, number_column, string_column
from tallygram.io.infer.values import (
    BadValue,
    Quantity,
    read_values,
    split_list,
)
from tallygram.io.labels import WHOLE_WITH_POINT
from tallygram.io.lines import Fault
from tallygram.io.names import listed, match_name
from tallygram.io.roles import Kind, Roles
from tallygram.runtime.errors import InputError

_STRING = pa.large_string()
_TYPES = {"number": pa.float64(), "date": pa.timestamp("s"), "tokens": pa.large_list(_STRING)}


class BadCell(InputError):
    def __init__(self, fault: Fault) -> None:
        super().__init__(fault)
        self.fault = fault

    def __str__(self) -> str:
        return f"Row {self.fault.line}: {self.fault.reason}"


def conform(batch: Batch, roles: Roles) -> Batch:
    """The columns that `roles` names, in any case or spacing, in the types that it promises."""
    if (name := roles.only_text) and len(batch.columns) == 1:
        only, column = next(iter(batch.columns.items()))
        if only in (name, "text") or is_string(column.type):
            return Batch({name: text_column(column, name)}, batch.rows)
    columns = {}
    for name in roles.names:
        column = column_named(batch, name)
        if name in roles.text:
            columns[name] = text_column(column, name)
        else:
            kind, spelling = roles.features[name], roles.spellings.get(name)
            columns[name] = convert(
                column, kind, spelling, name, batch.rows, roles.percent_as_fraction
            )
    return Batch(columns, batch.rows)


def column_named(batch: Batch, name: str) -> pa.Array:
    if (found := match_name(list(batch.columns), name)) is None:
        raise InputError(f"There is no column {name!r}. There are: {listed(list(batch.columns))}.")
    return batch.columns[found]


def is_string(kind: pa.DataType) -> bool:
    return kind in (_STRING, pa.string(), pa.string_view())


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def strings(column: pa.Array) -> pa.Array:
    """Any column of single values as `large_string`. NaN is missing, never the word."""
    if column.type == _STRING:
        return column
    if pa.types.is_dictionary(column.type):
        return strings(column.dictionary).take(column.indices)
    if pa.types.is_floating(column.type):
        column = _finite(column.cast(pa.float64()))
    return column.cast(_STRING)


def text_column(column: pa.Array, name: str) -> pa.Array:
    if column.type == _STRING:
        return column
    if is_list(column.type) and is_string(column.type.value_type):  # Paragraphs, or words.
        cells = column.to_pylist()
        return string_column([" ".join(filter(None, cell or ())) for cell in cells])
    try:
        return strings(column)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(f"The column {name!r} holds {column.type}, not UTF-8 text.") from None


def convert(
    column: pa.Array,
    kind: Kind,
    spelling: str | None,
    name: str,
    rows: np.ndarray,
    percent_as_fraction: bool = True,
) -> pa.Array:
    """One column as `kind`. A cell that is not of that kind raises `BadCell`."""
    try:
        if kind == "vector":
            return column
        if kind == "category":
            return _category(_trimmed(strings(column)))
        if kind == "tokens":
            if is_list(column.type):
                return column.cast(_TYPES[kind])
            return list_column([split_list(cell or "") for cell in strings(column).to_pylist()])
        return _quantities(column, kind, spelling, percent_as_fraction)
    except BadValue as bad:
        row = int(rows[strings(column).to_pylist().index(bad.value)])
        raise BadCell(Fault(row, f"{bad.value[:60]!r} in column {name!r} {bad.reason}")) from None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise InputError(f"The column {name!r} holds {column.type}, not a {kind}.") from None


def _category(column: pa.Array) -> pa.Array:
    """pandas writes 1 as 1.0 wherever a column has an empty cell."""
    import pyarrow.compute as pc

    if not pc.any(pc.match_substring(column, ".0")).as_py():
        return column
    return pc.replace_substring_regex(column, f"^{WHOLE_WITH_POINT.pattern}$", r"\1")


def _trimmed(column: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    column = pc.utf8_trim_whitespace(column)
    return _only_where(column, pc.binary_length(column).cast(pa.bool_()))


def _finite(column: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    return _only_where(column, pc.is_finite(column))


def _only_where(column: pa.Array, keep: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    return pc.if_else(keep, column, pa.nulls(len(column), column.type))


def _quantities(
    column: pa.Array, kind: Quantity, spelling: str | None, as_fraction: bool
) -> pa.Array:
    spelled = is_string(column.type) or pa.types.is_dictionary(column.type)
    if spelled or pa.types.is_temporal(column.type) != (kind == "date"):
        column = _parsed(strings(column), kind, spelling, as_fraction)
    column = column.cast(_TYPES[kind], safe=False)
    return _finite(column) if kind == "number" else column


def _parsed(cells: pa.Array, kind: Quantity, spelling: str | None, as_fraction: bool) -> pa.Array:
    if spelling != ",":
        try:
            return _trimmed(cells).cast(_TYPES[kind])
        except pa.ArrowInvalid:
            pass
    coded = cells.dictionary_encode()
    spelled = coded.dictionary.to_pylist()
    values = np.array(read_values(spelled, kind, spelling), np.float64)
    if as_fraction:
        values[["%" in cell or "％" in cell for cell in spelled]] /= 100
    numbers = _finite(number_column(values)).take(coded.indices)
    return numbers if kind == "number" else numbers.cast(pa.int64(), safe=False)
