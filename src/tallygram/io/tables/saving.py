"""Writing a small table whole, in the format that its name asks for."""

from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import Any

from tallygram.io.atomic import PathLike
from tallygram.io.tables import writing
from tallygram.io.tables.base import Cells
from tallygram.io.tables.opening import format_suffix
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note


def _workbook(file: Any, header: writing.Header) -> writing.Writer:
    from tallygram.io.tables.workbook_writing import WorkbookWriter

    return WorkbookWriter(file, header, None, set())


_WRITERS: dict[str, Any] = {
    ".csv": partial(writing.DelimitedWriter, delimiter=",", guard=True),
    ".tsv": partial(writing.DelimitedWriter, delimiter="\t", guard=True),
    ".jsonl": writing.JsonLinesWriter,
    ".json": writing.JsonArrayWriter,
    ".parquet": writing.ParquetWriter,
    ".xlsx": _workbook,
}


def check_table_name(path: PathLike) -> None:
    if format_suffix(path) not in _WRITERS:
        raise InputError(f"End the name {path} with one of: {', '.join(_WRITERS)}.")


def save_table(path: PathLike, columns: Mapping[str, Cells]) -> None:
    check_table_name(path)
    header, make = writing.Header(added=list(columns)), _WRITERS[format_suffix(path)]
    with writing.open_output(path) as file, closing(make(file, header)) as writer:
        piece = writer.render(writing.Rows([], list(columns.values())))
        writer.write(piece)
        writer.finish()
    if piece.guarded:
        note(f"Cells that would run as formulas got a leading apostrophe: {piece.guarded:,}.")
