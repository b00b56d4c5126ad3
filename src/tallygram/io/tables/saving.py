"""Choosing a writer by an output's name, and writing a small table whole."""

import re
from collections.abc import Mapping
from contextlib import closing
from typing import BinaryIO

from tallygram.io.atomic import PathLike
from tallygram.io.tables import write as writing
from tallygram.io.tables.delimited import DelimitedTable
from tallygram.io.tables.open import format_suffix
from tallygram.io.tables.table import Cells, Table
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
_FRACTION = re.compile(r"-?\d+([.,])(\d\d?|\d{4,})")  # Three digits may be thousands.
_WRITERS: dict[str, type[writing.Writer]] = {
    "fields": writing.FieldsWriter,
    "records": writing.RecordsWriter,
    "jsonl": writing.JsonLinesWriter,
    "json": writing.JsonArrayWriter,
    "parquet": writing.ParquetWriter,
}


def new_writer(
    format: str,
    file: BinaryIO,
    header: writing.Header,
    source: Table | None = None,
    guard: bool = True,
) -> writing.Writer:
    """`source` is the table whose columns are kept. `guard` keeps CSV cells from running."""
    if format in ("csv", "tsv"):
        delimiter, decimal_comma = "," if format == "csv" else "\t", False
        kept = format == "csv" and header.own
        if kept and isinstance(source, DelimitedTable) and source.dialect.delimiter in ";|":
            delimiter = source.dialect.delimiter
            decimal_comma = delimiter == ";" and _has_decimal_comma(source)
        return writing.DelimitedWriter(file, header, delimiter, guard, decimal_comma)
    if format == "xlsx":
        from tallygram.io.tables.workbook_writing import WorkbookWriter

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


def save_table(path: PathLike, columns: Mapping[str, Cells]) -> None:
    check_table_name(path)
    header, format = writing.Header(added=list(columns)), OUTPUT_FORMATS[format_suffix(path)]
    with writing.open_output(path) as file, closing(new_writer(format, file, header)) as writer:
        piece = writer.render(writing.OutputRows([], list(columns.values())))
        writer.write(piece)
        writer.finish()
    if piece.guarded:
        note(f"Cells that would run as formulas got a leading apostrophe: {piece.guarded:,}.")
