"""Choosing a writer by an output's name, and writing a small table whole."""

from collections.abc import Mapping
from contextlib import closing
from typing import BinaryIO

from tallygram.io.atomic import PathLike
from tallygram.io.tables import writing
from tallygram.io.tables.base import Cells, Table
from tallygram.io.tables.opening import format_suffix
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
        return writing.DelimitedWriter(file, header, "," if format == "csv" else "\t", guard)
    if format == "xlsx":
        from tallygram.io.tables.workbook_writing import WorkbookWriter

        return WorkbookWriter(file, header, source)
    return _WRITERS[format](file, header)


def check_table_name(path: PathLike) -> None:
    if format_suffix(path) not in OUTPUT_FORMATS:
        raise InputError(f"End the name {path} with one of: {', '.join(OUTPUT_FORMATS)}.")


def save_table(path: PathLike, columns: Mapping[str, Cells]) -> None:
    check_table_name(path)
    header, format = writing.Header(added=list(columns)), OUTPUT_FORMATS[format_suffix(path)]
    with writing.open_output(path) as file, closing(new_writer(format, file, header)) as writer:
        piece = writer.render(writing.Rows([], list(columns.values())))
        writer.write(piece)
        writer.finish()
    if piece.guarded:
        note(f"Cells that would run as formulas got a leading apostrophe: {piece.guarded:,}.")
