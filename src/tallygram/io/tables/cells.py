"""Columns spelled as CSV cells or JSON values, a column at a time."""

import base64
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tallygram.io.batch import python_values, string_column
from tallygram.io.conforming import is_list, is_string
from tallygram.io.tables.table import Cells
from tallygram.io.tables.workbook import cell_text
from tallygram.io.utf8 import Utf8

_STRING = pa.large_string()
_FORMULA = r"(?s)^(\s*[=+\-@＝＋－＠]\s*\S|[\t\r].)"
_NUMBER = r"^\s*[+-](\d[\d.,]*|\.\d+)([eE][+-]?\d+)?%?\s*$"


def constant(text: str) -> pa.Scalar:
    """Unlike `pa.scalar`, this does not import pandas."""
    return string_column([text])[0]


def joined(*parts: pa.Array | str) -> pa.Array:
    """Columns and constants side by side."""
    arrays = [constant(part) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*arrays, constant(""))


def as_bytes(lines: pa.Array) -> memoryview:
    data, offsets = Utf8.of_column(lines)
    return data[offsets[0] : offsets[-1]].data


def values(cells: Cells) -> list[Any]:
    return cells if isinstance(cells, list) else python_values(cells)


def _is_plain(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_boolean(kind) or kind == pa.float64()


def _each_distinct(column: pa.Array, spell: Callable[[pa.Array], pa.Array], null: str) -> pa.Array:
    return spell(column.dictionary).take(column.indices).fill_null(constant(null))


def text_of(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    return _json(cell) if isinstance(cell, list | dict | tuple) else _plain(cell)


def _plain(cell: Any) -> str:
    return base64.b64encode(cell).decode() if isinstance(cell, bytes) else cell_text(cell)


def as_text(cells: Cells) -> pa.Array:
    """Strings with no nulls. Lists and objects are spelled as JSON."""
    if isinstance(cells, list) or not (_is_plain(cells.type) or is_string(cells.type)):
        if not isinstance(cells, list) and pa.types.is_dictionary(cells.type):
            return _each_distinct(cells, as_text, "")
        return Utf8.of_texts([text_of(cell) or "" for cell in values(cells)]).column()
    return cells.cast(_STRING).fill_null(constant(""))


def as_csv(cells: Cells, delimiter: str, guard: bool) -> tuple[pa.Array, int]:
    """Quoted where needed, and the number of would-be formulas that `guard` made text."""
    column, count = as_text(cells), 0
    if not isinstance(cells, list) and _is_plain(cells.type):
        return column, 0
    if guard and pc.any(risky := pc.match_substring_regex(column, _FORMULA)).as_py():
        risky = pc.and_not(risky, pc.match_substring_regex(column, _NUMBER))
        column, count = pc.if_else(risky, joined("'", column), column), risky.true_count
    if _found_in(column, f'{delimiter}"\r\n'):
        quoted = joined('"', pc.replace_substring(column, '"', '""'), '"')
        column = pc.if_else(pc.match_substring_regex(column, f'[{delimiter}"\r\n]'), quoted, column)
    return column, count


def _found_in(column: pa.Array, characters: Iterable[str]) -> list[str]:
    data = bytes(as_bytes(column))
    return [character for character in characters if character.encode() in data]


def _escaped(column: pa.Array, characters: Iterable[str]) -> pa.Array:
    for character in _found_in(column, characters):
        column = pc.replace_substring(column, character, json.dumps(character)[1:-1])
    return column


def as_field(cells: Cells) -> pa.Array:
    """For lines of tab-separated results, which have no quoting."""
    if not isinstance(cells, list) and pa.types.is_dictionary(cells.type):
        return _each_distinct(cells, as_field, "")
    return _escaped(as_text(cells), "\t\r\n")


def as_json(cells: Cells) -> pa.Array:
    if isinstance(cells, list):
        return Utf8.of_texts(list(map(_json, cells))).column()
    if pa.types.is_dictionary(cells.type):
        return _each_distinct(cells, as_json, "null")
    if is_list(cells.type) and not cells.null_count:
        return joined("[", join_items(cells, as_json, ", "), "]")
    if not (_is_plain(cells.type) or is_string(cells.type)):
        return as_json(python_values(cells))
    column = cells.cast(_STRING)
    if is_string(cells.type):
        column = joined('"', _escaped(column, ["\\", '"', *map(chr, range(32))]), '"')
    elif cells.type == pa.float64():  # JSON has no NaN or infinity.
        column = pc.if_else(pc.is_finite(cells), column, constant("null"))
    return column.fill_null(constant("null"))


def join_items(lists: pa.Array, spell: Callable[[Cells], pa.Array], separator: str) -> pa.Array:
    lists = lists.cast(pa.large_list(lists.type.value_type))
    spelled = pa.LargeListArray.from_arrays(lists.offsets, spell(lists.values))
    return pc.binary_join(spelled, constant(separator))


def _json(cell: Any) -> str:
    if isinstance(cell, str):
        return json.encoder.encode_basestring(cell)
    try:
        return json.dumps(cell, ensure_ascii=False, allow_nan=False, default=_plain)
    except ValueError:  # JSON has no NaN or infinity, so they become null.
        finite = json.loads(json.dumps(cell, default=_plain), parse_constant=lambda _: None)
        return json.dumps(finite, ensure_ascii=False)


def json_members(names: Sequence[str], columns: Sequence[Cells]) -> pa.Array:
    """`"a": 1, "b": 2` for each row."""
    parts: list[pa.Array | str] = []
    for name, cells in zip(names, columns, strict=True):
        parts += [f"{', ' * bool(parts)}{_json(name)}: ", as_json(cells)]
    return joined(*parts)
