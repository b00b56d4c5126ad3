"""Writing rows: the input's own columns, if they are kept, and then the added ones."""

import codecs
import json
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, count
from typing import Any, BinaryIO, NamedTuple, cast

import pyarrow as pa
import pyarrow.compute as pc

from tallygram.io.atomic import Approve, PathLike, atomic_output
from tallygram.io.batch import string_column
from tallygram.io.names import name_key
from tallygram.io.suffixes import compression_suffix, format_suffix
from tallygram.io.tables.cells import (
    as_bytes,
    as_csv,
    as_field,
    as_text,
    constant,
    joined,
    json_members,
    text_of,
    values,
)
from tallygram.io.tables.delimited import DelimitedTable
from tallygram.io.tables.hugging_face import METADATA_KEY
from tallygram.io.tables.table import Cells, Hidden, Table
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note

OUTPUT_FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}
MAX_SHEET_ROWS = 1_048_576
TOO_MANY_ROWS = (
    f"A sheet holds at most {MAX_SHEET_ROWS:,} rows, with its header. Write CSV or Parquet."
)

_FRACTION = re.compile(r"-?\d+([.,])(\d\d?|\d{4,})")  # Three digits may be thousands.
_ROW_GROUP_BYTES = 32 << 20
_DECIMALS = 6
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")


class Form(NamedTuple):
    """What makes a table one for a person to fill in."""

    column: str  # In a workbook it has a drop-down list, and takes other entries too.
    choices: Sequence[str]
    texts: Sequence[str]  # The columns to be read, which a workbook shows whole.


class Header(NamedTuple):
    own: Sequence[str] = ()
    headings: Sequence[str] = ()  # The own names as the input spells them.
    types: Sequence[pa.DataType] | None = None  # Of own columns that come cell by cell.
    added: Sequence[str] = ()
    preamble: bytes = b""
    mark: bytes = b""  # The byte-order mark of a delimited output.
    form: Form | None = None


class OutputRows(NamedTuple):
    own: list[Cells]
    added: list[Cells]
    records: pa.Array | None = None  # The input's own spelling of each row, in place of `own`.
    hidden: Hidden | None = None


class EncodedRows(NamedTuple):
    content: Any
    guarded: int = 0  # Cells that were kept from running as formulas.


class Writer(ABC):
    """`render` may run on any thread. `write` takes its pieces in order."""

    guarded_headings = 0

    def __init__(self, file: BinaryIO, header: Header) -> None:
        self.file, self.header = file, header

    @abstractmethod
    def render(self, rows: OutputRows) -> EncodedRows: ...

    def write(self, piece: EncodedRows) -> None:
        self.file.write(piece.content)

    def finish(self) -> None:  # noqa: B027
        """Complete the file."""

    def close(self) -> None:  # noqa: B027
        """Let go of what is held, finished or not."""


def free_names(wanted: Sequence[str], taken: Sequence[str]) -> list[str]:
    """Names for added columns that overwrite none of the input's, even in another case."""
    used, names = set(map(name_key, taken)), []
    for name in wanted:
        choices = chain([name, f"predicted_{name}"], (f"predicted{n}_{name}" for n in count(2)))
        names.append(next(choice for choice in choices if name_key(choice) not in used))
        used.add(name_key(names[-1]))
    return names


def _rounded(cells: Cells) -> Cells:
    is_float = not isinstance(cells, list) and cells.type == pa.float64()
    return pc.round(cells, _DECIMALS) if is_float else cells


def _with_decimal_comma(cells: Cells, name: str) -> Cells:
    if isinstance(cells, list):
        return cells
    if cells.type == pa.large_string() and name.endswith("probabilities"):  # Joined by commas.
        cells = pc.replace_substring(cells, ",", "; ")
    elif cells.type != pa.float64():
        return cells
    return pc.replace_substring(as_text(cells), ".", ",")


def _lines(columns: Sequence[pa.Array], delimiter: str) -> memoryview:
    parts = [part for column in columns for part in (column, delimiter)]
    return as_bytes(joined(*parts[:-1], "\n"))


class FieldsWriter(Writer):
    """Tab-separated results with no header: exactly one line a row."""

    def render(self, rows: OutputRows) -> EncodedRows:
        return EncodedRows(
            _lines([as_field(c) for c in [*rows.own, *map(_rounded, rows.added)]], "\t")
        )


class DelimitedWriter(Writer):
    def __init__(
        self, file: BinaryIO, header: Header, delimiter: str, guard: bool, decimal_comma: bool
    ) -> None:
        super().__init__(file, header)
        self._delimiter, self._guard, self._decimal_comma = delimiter, guard, decimal_comma
        file.write(header.mark)
        first = self.render(OutputRows([[name] for name in [*header.headings, *header.added]], []))
        self.guarded_headings = first.guarded
        self.write(first)

    def render(self, rows: OutputRows) -> EncodedRows:
        added = map(_rounded, rows.added)
        if self._decimal_comma:
            added = map(_with_decimal_comma, added, self.header.added)
        cells, counts = zip(
            *(as_csv(c, self._delimiter, self._guard) for c in [*rows.own, *added]), strict=True
        )
        return EncodedRows(_lines(cells, self._delimiter), sum(counts))


class RecordsWriter(Writer):
    """Rows byte for byte."""

    def __init__(self, file: BinaryIO, header: Header) -> None:
        super().__init__(file, header)
        file.write(header.mark + header.preamble)

    def render(self, rows: OutputRows) -> EncodedRows:
        return EncodedRows(as_bytes(rows.records))


class JsonLinesWriter(Writer):
    def render(self, rows: OutputRows) -> EncodedRows:
        return EncodedRows(as_bytes(joined(self._objects(rows), "\n")))

    def _objects(self, rows: OutputRows) -> pa.Array:
        added = self.header.added
        if rows.records is None:
            return joined("{", json_members([*self.header.own, *added], rows.own + rows.added), "}")
        # The record is not spelled anew, so nothing in it can change.
        records = pc.utf8_trim(rows.records, "\ufeff \t\r\n")
        records = pc.if_else(pc.binary_length(records).cast(pa.bool_()), records, constant("{}"))
        if not added:
            return records
        members, data = json_members(added, rows.added), bytes(as_bytes(records))
        if any(json.dumps(name).encode() in data for name in added):  # A key that came late.
            spelled = members.to_pylist()
            for row, record in enumerate(records.to_pylist()):
                if any(json.dumps(name) in record for name in added):
                    names = free_names(added, list(json.loads(record, strict=False)))
                    spelled[row] = json_members(names, [c[row : row + 1] for c in rows.added])[
                        0
                    ].as_py()
            members = string_column(spelled)
        opened = pc.utf8_rtrim(
            pc.binary_slice(records.view(pa.large_binary()), 0, -1).view(records.type), " \t\r"
        )
        comma = pc.if_else(pc.equal(opened, constant("{")), constant(""), constant(", "))
        return joined(opened, comma, members, "}")


class JsonArrayWriter(JsonLinesWriter):
    _started = False

    def render(self, rows: OutputRows) -> EncodedRows:
        return EncodedRows(as_bytes(joined(",\n", self._objects(rows))))

    def write(self, piece: EncodedRows) -> None:
        if len(piece.content):
            self.file.write(piece.content if self._started else b"[" + piece.content[1:])
            self._started = True

    def finish(self) -> None:
        self.file.write(b"\n]\n" if self._started else b"[]\n")


class ParquetWriter(Writer):
    def __init__(self, file: BinaryIO, header: Header, source: Table | None) -> None:
        super().__init__(file, header)
        # Without this entry, the numbers in a column of labels would lose their names.
        entry = header.own and source and (source.metadata or {}).get(METADATA_KEY)
        self._metadata = {METADATA_KEY: entry} if entry else None
        self._names = [*header.own, *header.added]
        self._writer: Any = None
        self._waiting: list[pa.Table] = []
        self._size = 0

    def render(self, rows: OutputRows) -> EncodedRows:
        types = self.header.types or [pa.large_string()] * len(rows.own)
        own = [_typed(cells, kind) for cells, kind in zip(rows.own, types, strict=True)]
        added = [_decoded(pa.array(c) if isinstance(c, list) else c) for c in rows.added]
        return EncodedRows(pa.Table.from_arrays(own + added, self._names, metadata=self._metadata))

    def write(self, piece: EncodedRows) -> None:
        self._waiting.append(piece.content)
        self._size += piece.content.nbytes
        if self._size >= _ROW_GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        from pyarrow import parquet

        self._writer = self._writer or parquet.ParquetWriter(self.file, self._waiting[0].schema)
        self._writer.write_table(
            pa.concat_tables(t.cast(self._writer.schema) for t in self._waiting)
        )
        self._waiting, self._size = [], 0

    def finish(self) -> None:
        if self._writer is None and not self._waiting:
            types = [*(self.header.types or ()), *[pa.null()] * len(self._names)]
            self._waiting = [pa.schema(zip(self._names, types, strict=False)).empty_table()]
        if self._waiting:
            self._flush()
        self._writer.close()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.is_open = False  # Or it would write to a closed file when collected.


def _typed(cells: Cells, kind: pa.DataType) -> pa.Array:
    if not isinstance(cells, list):
        return cells
    if pa.types.is_large_string(kind) or pa.types.is_string(kind):
        return string_column([text_of(cell) for cell in values(cells)]).cast(kind)
    return pa.array(cells, kind)


def _decoded(column: pa.Array) -> pa.Array:
    if pa.types.is_large_list(column.type):
        return pa.LargeListArray.from_arrays(column.offsets, _decoded(column.values))
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


class _Terminal:
    """Spells out control characters, in a way that is valid inside JSON too."""

    def write(self, data: bytes) -> None:
        text = bytes(data).decode(errors="replace")
        sys.stdout.write(_CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text))

    def flush(self) -> None:
        sys.stdout.flush()


@contextmanager
def open_output(path: PathLike | None, approve: Approve | None = None) -> Iterator[BinaryIO]:
    """Standard output, or a file that appears only when whole and is compressed as named."""
    if path is None:
        sys.stdout.flush()
        is_text = sys.stdout.isatty() or not hasattr(sys.stdout, "buffer")
        yield cast(BinaryIO, _Terminal()) if is_text else sys.stdout.buffer
        return
    with ExitStack() as stack:
        file = stack.enter_context(atomic_output(path, approve))
        if suffix := compression_suffix(path):
            from xopen import xopen

            file = stack.enter_context(xopen(file, "wb", threads=0, format=suffix[1:]))
        yield file


_WRITERS: dict[str, type[Writer]] = {
    "fields": FieldsWriter,
    "records": RecordsWriter,
    "jsonl": JsonLinesWriter,
    "json": JsonArrayWriter,
}


def new_writer(
    format: str,
    file: BinaryIO,
    header: Header,
    source: Table | None = None,
    guard: bool = True,
) -> Writer:
    """`source` is the table whose columns are kept. `guard` keeps CSV cells from running."""
    if format in ("csv", "tsv"):
        delimiter, decimal_comma = "," if format == "csv" else "\t", False
        kept = format == "csv" and header.own
        if kept and isinstance(source, DelimitedTable) and source.dialect.delimiter in ";|":
            delimiter = source.dialect.delimiter
            decimal_comma = delimiter == ";" and _has_decimal_comma(source)
        return DelimitedWriter(file, header, delimiter, guard, decimal_comma)
    if format == "parquet":
        return ParquetWriter(file, header, source)
    if format == "xlsx":
        from tallygram.io.tables.write_workbook import WorkbookWriter

        return WorkbookWriter(file, header, source)
    return _WRITERS[format](file, header)


def _has_decimal_comma(source: Table) -> bool:
    """A spreadsheet that separates with semicolons has, unless its own numbers show a point."""
    if source.options.decimal:
        return source.options.decimal == ","
    cells = (cell for column in source.sample.values() for cell in column)
    return {match[1] for cell in cells if (match := _FRACTION.fullmatch(cell))} != {"."}


def check_table_name(path: PathLike) -> None:
    if format_suffix(path) not in OUTPUT_FORMATS:
        raise InputError(f"End the name {path} with one of: {', '.join(OUTPUT_FORMATS)}.")


def save_table(path: PathLike, columns: Mapping[str, Cells], form: Form | None = None) -> None:
    check_table_name(path)
    format = OUTPUT_FORMATS[format_suffix(path)]
    # The mark makes Excel read a CSV file as UTF-8, and save it so.
    header = Header(added=list(columns), mark=codecs.BOM_UTF8 if form else b"", form=form)
    with open_output(path) as file, closing(new_writer(format, file, header)) as writer:
        piece = writer.render(OutputRows([], list(columns.values())))
        writer.write(piece)
        writer.finish()
    if piece.guarded:
        note(f"Cells that would run as formulas got a leading apostrophe: {piece.guarded:,}.")
