"""Reading a sheet of a workbook."""

import datetime
import re
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, string_column
from tallygram.io.infer.header import (
    MAYBE_FOOTER,
    MOST_FOOTER_ROWS,
    filled,
    find_layout,
    known_names,
    possible_footer,
)
from tallygram.io.lines import source_name
from tallygram.io.names import find_name, listed, unique_names
from tallygram.io.tables.table import SAMPLE_ROWS, Cells, FileOptions, Parsed, Table
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note

MAX_SHEET_CELLS = 100_000_000
_SHEET_CHUNK_ROWS = 4096


class WorkbookTable(Table):
    format = "workbook"
    unit = "row"

    def __init__(
        self, path: PathLike, options: FileOptions, file: BinaryIO, expected: Sequence[str]
    ) -> None:
        self.sheet, self._grid, top = _read_sheet(file, source_name(path), options.sheet, expected)
        super().__init__(path, options, iter(()))
        rows = [[cell_text(cell) for cell in row] for row in self._grid[:SAMPLE_ROWS]]
        titles, headings, doubt = find_layout(rows, options.header, expected, self.name)
        if any(map(filled, rows[:titles])):
            where = top + titles + 1
            self.note_once("title", where, "the table starts here. The rows above are left out.")
        if doubt:
            self.note_once("header", top + titles + 1, doubt)
        last = [[cell_text(cell) for cell in row] for row in self._grid[-MOST_FOOTER_ROWS:]]
        if (at := possible_footer(rows[titles + 1 :], last)) is not None:
            self.note_once("footer", top + len(self._grid) - len(last) + at + 1, MAYBE_FOOTER)
        self.has_header = headings is not None
        self._headings = headings or [""] * len(rows[0] if rows else [""])
        self.names, self._top = unique_names(self._headings), top
        self._start = titles + self.has_header
        starts = range(self._start, len(self._grid), _SHEET_CHUNK_ROWS)
        self._chunks = iter(slice(start, start + _SHEET_CHUNK_ROWS) for start in starts)

    @property
    def headings(self) -> list[str]:
        return self._headings if self.has_header else self.names

    def _parse(self, chunk: slice, columns: Sequence[str]) -> Parsed:
        rows, indices = self._grid[chunk], {name: self.names.index(name) for name in columns}
        arrays = {n: string_column([cell_text(row[i]) for row in rows]) for n, i in indices.items()}
        return Parsed(Batch(arrays, np.arange(len(rows)) + self._top + chunk.start + 1))

    def originals(self, chunk: slice) -> list[Cells]:
        return [list(map(_typed, cells)) for cells in zip(*self._grid[chunk], strict=True)]

    def types(self) -> list[pa.DataType]:
        """The type that holds each column, or string where its cells differ."""
        kinds = []
        for cells in self.originals(slice(self._start, None)):
            mixed = len({type(cell) for cell in cells if cell is not None} - {int}) > 1
            try:
                kinds.append(pa.large_string() if mixed else pa.array(cells).type)
            except pa.ArrowException:
                kinds.append(pa.large_string())
        return kinds


def _read_sheet(
    file: BinaryIO, name: str, wanted: str | int | None, expected: Sequence[str]
) -> tuple[str, list[list[Any]], int]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    _check_extent(file, name)
    try:
        book = CalamineWorkbook.from_filelike(file)
        merges = not file.seek(0) and b"opendocument" not in file.read(
            100
        )  # It lacks them for ODS.
        open_sheet = partial(book.get_sheet_by_name, load_merged_cells=merges)
        if wanted is None:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            sheet = _data_sheet(list(map(open_sheet, shown)), name, expected)
        else:
            sheet = open_sheet(find_name(book.sheet_names, wanted, name, "sheet"))
        grid, (top, left) = sheet.to_python(), sheet.start or (0, 0)
        for (first, column), (last, _) in (merges and sheet.merged_cell_ranges) or ():
            rows = grid[first - top : last - top + 1]
            if first >= top and rows and 0 <= column - left < len(rows[0]):
                for row in rows:  # A cell that is merged down is shown beside each of its rows.
                    row[column - left] = rows[0][column - left]
        return sheet.name, grid, top
    except CalamineError as error:
        raise InputError(
            f"{name} cannot be read as a workbook ({error}). If it is a zip archive, unpack it."
        ) from None


def _check_extent(file: BinaryIO, name: str) -> None:
    """A sheet is held as a full grid, so one stray cell in its far corner would exhaust memory."""
    with suppress(zipfile.BadZipFile, zlib.error, RuntimeError), zipfile.ZipFile(file) as archive:
        for part in archive.namelist():
            with archive.open(part) as content:
                start = content.read(4096) if part.startswith("xl/worksheets/") else b""
            if extent := re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"', start):
                columns = reduce(lambda number, letter: 26 * number + letter - 64, extent[1], 0)
                if columns * int(extent[2]) > MAX_SHEET_CELLS:
                    raise InputError(
                        f"A sheet of {name} reaches {(extent[1] + extent[2]).decode()}, past the "
                        f"limit of {MAX_SHEET_CELLS:,} cells. Delete its unused rows and columns."
                    )
    file.seek(0)


def _data_sheet(sheets: list[Any], name: str, expected: Sequence[str]) -> Any:
    """The only sheet with rows or, beside notes and summaries, the only one with a known header."""
    sheets = [sheet for sheet in sheets if sheet.height > 1] or sheets[:1]
    if len(sheets) == 1:
        return sheets[0]
    wide = [sheet for sheet in sheets if sheet.width > 1]
    found = [
        sheet
        for sheet in sheets
        if any(
            known_names(list(map(cell_text, row)), expected) for row in sheet.to_python(nrows=10)
        )
    ] or wide
    if len(found) != 1 or any(sheet.height > found[0].height for sheet in wide):
        names = listed([sheet.name for sheet in sheets])
        raise InputError(f"{name} has data on the sheets {names}. Choose one with --sheet.")
    note(f"Reading the sheet {found[0].name!r} of {name}. --sheet chooses another.")
    return found[0]


def _typed(cell: Any) -> Any:
    """A workbook stores every number as a float."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell


def cell_text(cell: Any) -> str:
    """With ISO dates, and whole numbers without a point."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).lower()
    return cell.isoformat(" ") if isinstance(cell, datetime.datetime) else str(_typed(cell))
