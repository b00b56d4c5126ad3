"""JSON objects, one a line or in an array.

Arrow parses a block whose fields keep one type. The json module takes every other, line by line.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, list_column, string_column
from tallygram.io.lines import BLOCK_BYTES, MAX_LINE_BYTES, Block, Fault, is_rereadable, read_blocks
from tallygram.io.names import TEXT_NAMES, fold_name, is_known_name, listed, match_name
from tallygram.io.tables.table import (
    SAMPLE_ROWS,
    Cells,
    FileOptions,
    Parsed,
    Table,
)
from tallygram.runtime.errors import InputError

MAX_NESTING = 500

Keys: TypeAlias = tuple[str, ...]  # The way to a field, from the top of its record.

_MOST_DOTS = 10
_QUICK_LOOK_LINES = 100  # Enough, if they have the keys that the caller expects.
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')
_TOO_DEEP = f"it is nested more than {MAX_NESTING} levels deep, which is the limit."


class _Number(str):
    """A number as it was spelled, so that 1.1 and 1.10 stay distinct."""


_SPELLED = json.JSONDecoder(parse_int=_Number, parse_float=_Number, strict=False)
_TYPED = json.JSONDecoder(strict=False)


class JsonTable(Table):
    format = "jsonl"

    def __init__(
        self,
        path: PathLike,
        options: FileOptions,
        head: Block,
        rest: Iterator[Block],
        expected: Sequence[str],
        lone: bool,
    ) -> None:
        """With `lone`, a file that is one object may wrap the records."""
        blocks: Iterator[Block] = chain([head], rest)
        self._spread, self._unwrapped = _is_spread(head), list[Block]()
        if self._spread:
            self.unit, blocks = "record", _one_a_line(path, blocks)
        first = list(islice(blocks, 1 + lone))
        if lone and len(first) == 1 and (records := _wrapped_records(first[0], expected)):
            self._unwrapped = list(_in_blocks(json.dumps(record) for record in records))
            self.unit, first = "record", self._unwrapped
        head = first[0] if first else Block.of(b"", 1)
        super().__init__(path, options, chain(first, blocks))
        objects, faults = _objects(head.slice(0, _QUICK_LOOK_LINES), _SPELLED)
        if not (expected and all(any(name in row for row in objects) for name in expected)):
            objects, faults = _objects(head, _SPELLED)
        if faults and not (options.tolerant and any(objects)):
            raise faults[0].error(path, self.unit)
        self.names = list(dict.fromkeys(chain.from_iterable(objects))) or ["text"]
        self._first_objects = objects[:: len(objects) // SAMPLE_ROWS + 1]
        self._types: dict[str, pa.DataType | None] = {}
        self._paths = _nested_columns(self._first_objects, self.names, expected)
        self.names += self._paths

    def _cells(self, objects: list[dict[str, Any]], name: str) -> list[Any]:
        first, *inner = self._paths.get(name, [name])
        cells = [row.get(first) for row in objects]
        for key in inner:
            cells = [cell.get(key) if type(cell) is dict else None for cell in cells]
        return cells

    def _parse(self, chunk: Block, columns: Sequence[str]) -> Parsed:
        arrays, faults = self._by_arrow(chunk, columns), list(chunk.faults)
        if arrays is None:
            objects, faults = _objects(chunk, _SPELLED)
            cells = {name: self._cells(objects, name) for name in columns}
            arrays = [_column(cells[name]) for name in columns]
            faults += [
                Fault(line, _not_a_value(name, cell))
                for name in columns
                for line, cell in enumerate(cells[name], chunk.first_line)
                if _holds_objects(cell)
            ]
        batch = Batch(dict(zip(columns, arrays, strict=True)), chunk.line_numbers())
        return Parsed(batch, faults, chunk.lines())

    def _by_arrow(self, block: Block, columns: Sequence[str]) -> list[pa.Array] | None:
        from pyarrow import json as arrow_json

        for name in columns:
            if name not in self._types:
                self._types[name] = _arrow_type(self._cells(self._first_objects, name))
        fields = [(self._paths.get(name, (name,)), self._types[name]) for name in columns]
        if any(kind is None for _, kind in fields) or not _is_object_a_line(block):
            return None
        with suppress(pa.ArrowException):
            table = arrow_json.read_json(
                pa.BufferReader(block.data),
                arrow_json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
                arrow_json.ParseOptions(
                    pa.schema(_struct(fields)), unexpected_field_behavior="ignore"
                ),
            )
            table.validate(full=True)  # Half of a surrogate pair would become invalid UTF-8.
            if len(table) == block.line_count:
                arrays = [_field(table, path) for path, _ in fields]
                return [a.cast(pa.large_string()) if a.type == pa.int64() else a for a in arrays]
        return None

    def originals(self, chunk: Block) -> list[Cells]:
        objects, _ = _objects(chunk, _TYPED)
        for line, row in enumerate(objects, chunk.first_line):
            if late := row.keys() - set(self.names):
                reason = f"the key {late.pop()!r} is new. Write JSONL, or read from a file."
                raise Fault(line, reason).error(self.path, self.unit)
        return [self._cells(objects, name) for name in self.names]

    def types(self) -> list[pa.DataType] | None:
        """Read the file once beforehand, for every key and the type that holds all its values."""
        if not is_rereadable(self.path):
            return None
        blocks: Iterator[Block] = read_blocks(self.path, self.options.encoding, tolerant=True)
        kinds: dict[str, pa.DataType | None] = dict.fromkeys(self.names, pa.null())
        for block in self._unwrapped or (
            _one_a_line(self.path, blocks) if self._spread else blocks
        ):
            objects, _ = _objects(block, _TYPED)
            for name in dict.fromkeys(chain(*objects, self._paths)):
                kinds[name] = _widened(kinds.get(name, pa.null()), self._cells(objects, name))
        self.names = list(kinds)
        return [pa.large_string() if kind is None else kind for kind in kinds.values()]


def _nested_columns(
    objects: list[dict[str, Any]], names: Sequence[str], expected: Sequence[str]
) -> dict[str, Keys]:
    """The fields such as `data.text` that are asked for or, if no text is on top, well named."""
    wanted = {fold_name(name) for name in expected if "." in name}
    has_text = any(
        type(cell) is str and (" " in cell or key in expected or _is_text_name(key))
        for row in objects
        for key, cell in row.items()
    )
    if has_text and not wanted:
        return {}
    paths = {".".join(path): path for row in objects for path in _paths(row) if len(path) > 1}
    return {
        name: path
        for name, path in paths.items()
        if name not in names
        and (fold_name(name) in wanted or (not has_text and is_known_name(path[-1])))
    }


def _is_text_name(name: str) -> bool:
    return fold_name(name) in " ".join(TEXT_NAMES).split()


def _paths(row: dict[str, Any], above: Keys = ()) -> Iterator[Keys]:
    for key, cell in row.items():
        yield (*above, key)
        if type(cell) is dict and len(above) < _MOST_DOTS:
            yield from _paths(cell, (*above, key))


def _struct(fields: Sequence[tuple[Keys, pa.DataType]]) -> pa.StructType:
    members = {path[0]: kind for path, kind in fields if len(path) == 1}
    for key in {path[0] for path, _ in fields if len(path) > 1}:
        members[key] = _struct([(p[1:], kind) for p, kind in fields if p[0] == key and p[1:]])
    return pa.struct(members)


def _field(table: pa.Table, path: Keys) -> pa.Array:
    column = pa.concat_arrays(table[path[0]].chunks)
    for key in path[1:]:
        column = column.flatten()[column.type.get_field_index(key)]
    return column


def _not_a_value(name: str, cell: Any) -> str:
    if type(cell) is list:
        return f"its {name!r} is a list of objects. It should hold strings or numbers."
    inner = listed([f"{name}.{key}" for key in cell], 5)
    advice = f"Name a field inside it: {inner}." if cell else "It should be a string or a number."
    return f"its {name!r} is an object. {advice}"


def _holds_objects(cell: Any) -> bool:
    return type(cell) is dict or (type(cell) is list and dict in map(type, cell))


def _wrapped_records(block: Block, expected: Sequence[str]) -> list[Any]:
    """The records of `{"data": [...]}`, or of an object of columns as pandas writes it."""
    if block.data.strip().count(b"\n") or not (whole := _objects(block, _TYPED)[0][0]):
        return []
    text = match_name(list(whole), expected[0] if expected else "text")
    if text is not None and isinstance(whole[text], str):
        return []
    lists = [value for value in whole.values() if type(value) is list and _holds_objects(value)]
    if len(lists) == 1:
        return lists[0]
    if not all(isinstance(cells, list | dict) for cells in whole.values()):
        return []
    columns = {k: c if type(c) is dict else dict(enumerate(c)) for k, c in whole.items()}
    rows = next(iter(columns.values())).keys()
    if any(cells.keys() != rows for cells in columns.values()):
        return []
    return [{name: cells[row] for name, cells in columns.items()} for row in rows]


def _widened(kind: pa.DataType | None, cells: list[Any]) -> pa.DataType | None:
    """None where no one type will do."""
    if kind is not None:
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            schemas = [pa.schema([("", kind)]), pa.schema([("", pa.array(cells).type)])]
            wide = pa.unify_schemas(schemas, promote_options="permissive").types[0]
            return None if "struct<>" in str(wide) else wide  # Parquet has no empty objects.
    return None


def _objects(block: Block, decoder: json.JSONDecoder) -> tuple[list[dict[str, Any]], list[Fault]]:
    """An object for each line. A blank or bad line gives an empty one."""
    objects, faults = [], {fault.line: fault for fault in block.faults}
    for number, line in enumerate(block.data.decode().split("\n")[:-1], block.first_line):
        row = {}
        try:
            row = _object(line.strip("\ufeff \t\r"), decoder)
        except json.JSONDecodeError as error:
            problem = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
            reason = f"it is not valid JSON ({problem})."
            faults.setdefault(number, Fault(number, reason))
        except ValueError as error:
            faults.setdefault(number, Fault(number, str(error)))
        objects.append(row)
    return objects, sorted(faults.values())


def _object(line: str, decoder: json.JSONDecoder) -> dict[str, Any]:
    if line.count("[") + line.count("{") > MAX_NESTING and _nesting(line) > MAX_NESTING:
        raise InputError(_TOO_DEEP)
    value = decoder.decode(line) if line else {}
    if not isinstance(value, dict):
        raise InputError(f'{line[:40]!r} is not a JSON object, such as {{"text": "..."}}.')
    return value


def _nesting(line: str) -> int:
    depth = deepest = 0
    for token in _STRING_OR_BRACKET.finditer(line):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if (deepest := max(deepest, depth)) > MAX_NESTING:
            break
    return deepest


def _column(cells: list[Any]) -> pa.Array:
    if any(type(cell) is list for cell in cells):
        lists = [cell if type(cell) is list else [cell] for cell in cells]
        spelled = [[text for text in map(_string, items) if text is not None] for items in lists]
        return list_column(
            [s if s or c == [] else None for s, c in zip(spelled, cells, strict=True)]
        )
    return string_column([_string(cell) for cell in cells])


def _string(cell: Any) -> str | None:
    if cell is None or isinstance(cell, str):
        return cell
    return None if cell != cell else json.dumps(cell, ensure_ascii=False)


def _arrow_type(cells: list[Any]) -> pa.DataType | None:
    present = [cell for cell in cells if cell is not None]
    if all(type(cell) is str for cell in present):
        return pa.large_string()
    if all(type(cell) is _Number and cell.isdecimal() for cell in present):
        return pa.int64()
    return None


def _is_object_a_line(block: Block) -> bool:
    data = np.frombuffer(block.data, np.uint8)
    last = block.offsets[1:] - 2
    last -= data[last] == ord("\r")
    return bool((data[block.offsets[:-1]] == ord("{")).all() and (data[last] == ord("}")).all())


def _is_spread(head: Block) -> bool:
    """Whether records stand in an array, or each over several lines."""
    return re.match(rb'\s*(\[|\{\s*\n|\{[^\n]*,\s*\n\s*")', head.data) is not None


def _one_a_line(path: PathLike, blocks: Iterable[Block]) -> Iterator[Block]:
    """Blocks with a line for each record. JSON's strings hold no line breaks to lose."""
    values = (re.sub(r"[\r\n]\s*", " ", value) for value in _values(path, iter(blocks)))
    return _in_blocks(f'{{"text": {v}}}' if v.startswith('"') else v for v in values)


def _in_blocks(records: Iterable[str]) -> Iterator[Block]:
    lines: list[bytes] = []
    number, size = 1, 0
    for record in records:
        lines.append(record.encode() + b"\n")
        if (size := size + len(record)) >= BLOCK_BYTES:
            yield Block.of(b"".join(lines), number)
            lines, number, size = [], number + len(lines), 0
    if lines:
        yield Block.of(b"".join(lines), number)


def _values(path: PathLike, blocks: Iterator[Block]) -> Iterator[str]:
    """The spelling of each value of an array, or of each of a series of values."""
    text, at, line, inside, ended = "", 0, 1, False, False
    while True:
        at = _BETWEEN_VALUES.match(text, at).end()  # type: ignore[union-attr]
        if text[at : at + 1] == ("]" if inside else "["):
            at, inside = at + 1, not inside
            continue
        try:
            end = _SPELLED.raw_decode(text, at)[1]
        except RecursionError:
            raise Fault(line + text.count("\n", 0, at), _TOO_DEEP).error(path) from None
        except json.JSONDecodeError as error:
            if ended and at == len(text) and not inside:
                return
            if ended or text[error.pos :].strip() or len(text) - at > MAX_LINE_BYTES:
                reason = f"it is not valid JSON ({error.msg}), or the file is cut short."
                raise Fault(line + error.lineno - 1, reason).error(path) from None
            line, more = line + text.count("\n", 0, at), _at_least(len(text) - at, blocks, path)
            text, at, ended = text[at:] + more, 0, not more
        else:
            yield text[at:end]
            at = end


def _at_least(size: int, blocks: Iterator[Block], path: PathLike) -> str:
    """More text. Doubling what waits keeps the work on a large record linear."""
    parts = []
    for block in blocks:
        if block.faults:
            raise block.faults[0].error(path)
        parts.append(block.data)
        if (size := size - len(block.data)) < 0:
            break
    return b"".join(parts).decode()
