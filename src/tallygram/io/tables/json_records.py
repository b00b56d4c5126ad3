"""JSON objects, one a line or in an array.

Arrow parses a block whose fields keep one type. The json module takes every other, line by line.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, list_column, string_column
from tallygram.io.infer.records import (
    Keys,
    choose_split,
    holds_objects,
    is_spread,
    nested_columns,
    wrapped_parts,
)
from tallygram.io.infer.tools import LABEL_STUDIO_TASKS, guess_tool
from tallygram.io.lines import Block, Fault, is_rereadable, read_blocks, source_name
from tallygram.io.names import listed
from tallygram.io.tables import label_studio
from tallygram.io.tables.json_syntax import (
    SPELLED,
    TYPED,
    SpelledNumber,
    in_blocks,
    one_record_a_line,
    parse_objects,
)
from tallygram.io.tables.table import (
    SAMPLE_ROWS,
    Cells,
    FileOptions,
    Parsed,
    Table,
)
from tallygram.runtime.errors import InputError

_QUICK_LOOK_LINES = 100  # Enough, if they have the keys that the caller expects.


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
        self._spread, self._unwrapped = is_spread(head.data), list[Block]()
        if self._spread:
            self.unit, blocks = "record", one_record_a_line(path, blocks)
        first = list(islice(blocks, 1 + lone))
        is_one = lone and len(first) == 1 and not first[0].data.strip().count(b"\n")
        if is_one and (parts := wrapped_parts(parse_objects(first[0], TYPED)[0][0], expected)):
            records = parts[_part(list(parts), options, source_name(path))]
            self._unwrapped = list(in_blocks(json.dumps(record) for record in records))
            self.unit, first = "record", self._unwrapped
        head = first[0] if first else Block.of(b"", 1)
        super().__init__(path, options, chain(first, blocks))
        objects, faults = parse_objects(head.slice(0, _QUICK_LOOK_LINES), SPELLED)
        if not (expected and all(any(name in row for row in objects) for name in expected)):
            objects, faults = parse_objects(head, SPELLED)
        if faults and not (options.tolerant and any(objects)):
            raise faults[0].error(path, self.unit)
        self.names = list(dict.fromkeys(chain.from_iterable(objects))) or ["text"]
        self._first_objects = objects[:: len(objects) // SAMPLE_ROWS + 1]
        self._types: dict[str, pa.DataType | None] = {}
        self._controls: dict[str, str] = {}
        self._paths = nested_columns(self._first_objects, self.names, expected)
        self.names += self._paths
        if guess_tool(self.names) is LABEL_STUDIO_TASKS:
            controls = label_studio.controls(objects)
            self._controls = {f"annotations.{c}" if c in self.names else c: c for c in controls}
            self.label_columns = list(self._controls)
            self.names += self._controls

    def _cells(self, objects: list[dict[str, Any]], name: str) -> list[Any]:
        if name in self._controls:
            return [label_studio.task_labels(row, self._controls[name]) for row in objects]
        first, *inner = self._paths.get(name, [name])
        cells = [row.get(first) for row in objects]
        for key in inner:
            cells = [cell.get(key) if type(cell) is dict else None for cell in cells]
        return cells

    def _parse(self, chunk: Block, columns: Sequence[str]) -> Parsed:
        arrays, faults = self._by_arrow(chunk, columns), list(chunk.faults)
        if arrays is None:
            objects, faults = parse_objects(chunk, SPELLED)
            cells = {name: self._cells(objects, name) for name in columns}
            arrays = [_column(cells[name]) for name in columns]
            faults += [
                Fault(line, _not_a_value(name, cell))
                for name in columns
                if name not in self.object_columns
                for line, cell in enumerate(cells[name], chunk.first_line)
                if holds_objects(cell)
            ]
        batch = Batch(dict(zip(columns, arrays, strict=True)), chunk.line_numbers())
        return Parsed(batch, faults, chunk.lines())

    def _by_arrow(self, block: Block, columns: Sequence[str]) -> list[pa.Array] | None:
        from pyarrow import json as arrow_json

        if not self._controls.keys().isdisjoint(columns):
            return None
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
        objects, _ = parse_objects(chunk, TYPED)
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
            one_record_a_line(self.path, blocks) if self._spread else blocks
        ):
            objects, _ = parse_objects(block, TYPED)
            for name in dict.fromkeys(chain(*objects, self._paths, self._controls)):
                kinds[name] = _widened(kinds.get(name, pa.null()), self._cells(objects, name))
        self.names = list(kinds)
        return [pa.large_string() if kind is None else kind for kind in kinds.values()]


def _part(names: list[str], options: FileOptions, source: str) -> str:
    if len(names) == 1:
        return names[0]
    if chosen := choose_split(names, options.split, options.usual_splits, source, options.quiet):
        return chosen
    raise InputError(f"{source} has the parts {listed(names)}. Choose one with --split.")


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


def _widened(kind: pa.DataType | None, cells: list[Any]) -> pa.DataType | None:
    """None where no one type will do."""
    if kind is not None:
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            schemas = [pa.schema([("", kind)]), pa.schema([("", pa.array(cells).type)])]
            wide = pa.unify_schemas(schemas, promote_options="permissive").types[0]
            return None if "struct<>" in str(wide) else wide  # Parquet has no empty objects.
    return None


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
    if all(type(cell) is SpelledNumber and cell.isdecimal() for cell in present):
        return pa.int64()
    return None


def _is_object_a_line(block: Block) -> bool:
    data = np.frombuffer(block.data, np.uint8)
    last = block.offsets[1:] - 2
    last -= data[last] == ord("\r")
    return bool((data[block.offsets[:-1]] == ord("{")).all() and (data[last] == ord("}")).all())
