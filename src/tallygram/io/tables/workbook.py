"""Reading a sheet of a workbook."""

import datetime
import threading
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, string_column
from tallygram.io.infer.footer import MAYBE_FOOTER, MOST_FOOTER_ROWS, possible_footer
from tallygram.io.infer.header import Layout
from tallygram.io.infer.sheets import SHEET_SAMPLE_ROWS, SheetSample, guess_sheet
from tallygram.io.names import find_name, unique_names
from tallygram.io.tables.table import SAMPLE_ROWS, Cells, FileOptions, Hidden, Parsed, Table
from tallygram.io.tables.workbook_xml import check_extent, hidden_ranges
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note

_SHEET_CHUNK_ROWS = 4096


class Sheet(NamedTuple):
    name: str
    grid: list[list[Any]]  # The smallest rectangle around the filled cells.
    top: int  # The rows above it.
    left: int  # The columns before it.
    first_rows: list[list[str]]
    file: BinaryIO


class WorkbookTable(Table):
    format = "workbook"
    unit = "row"

    def __init__(self, path: PathLike, options: FileOptions, sheet: Sheet, layout: Layout) -> None:
        super().__init__(path, options, iter(()))
        self.sheet, self._grid, top, self._left, rows, self._file = sheet
        self._lock = threading.Lock()
        titles, headings = layout.titles, layout.headings
        self._note_layout(layout, rows, top + titles + 1)
        last = _spelled(self._grid[-MOST_FOOTER_ROWS:])
        if (at := possible_footer(rows[titles + 1 :], last)) is not None:
            self.note_once("footer", top + len(self._grid) - len(last) + at + 1, MAYBE_FOOTER)
        self.has_header = headings is not None
        self._headings = headings or [""] * len(rows[0] if rows else [""])
        self.names, self._top = unique_names(self._headings), top
        self._start = layout.first_data_row
        self.header_rows = rows[titles : self._start]
        starts = range(self._start, len(self._grid), _SHEET_CHUNK_ROWS)
        self._chunks = iter(slice(start, start + _SHEET_CHUNK_ROWS) for start in starts)

    @property
    def headings(self) -> list[str]:
        return self._headings if self.has_header else self.names

    def _parse(self, chunk: slice, columns: Sequence[str]) -> Parsed:
        rows, indices = self._grid[chunk], {name: self.names.index(name) for name in columns}
        arrays = {n: string_column([cell_text(row[i]) for row in rows]) for n, i in indices.items()}
        return Parsed(Batch(arrays, np.arange(len(rows)) + self._top + chunk.start + 1))

    def hidden(self, rows: np.ndarray) -> Hidden:
        with self._lock:
            return Hidden(self._hidden.rows[rows], self._hidden.columns)

    @cached_property
    def _hidden(self) -> Hidden:
        """With every row of the sheet, by its number."""
        if (ranges := hidden_ranges(self._file, self.sheet)) is None:
            note(
                f"If {self.name} hides rows or columns, the output shows them. "
                "To keep them hidden, save it as .xlsx first."
            )
        rows, columns = ranges or ([], [])
        is_hidden = np.zeros(self._top + len(self._grid) + 1, bool)
        for run in rows:
            is_hidden[run.start : run.stop] = True
        numbered = enumerate(self.names, self._left + 1)
        return Hidden(
            is_hidden, [name for at, name in numbered if any(at in run for run in columns)]
        )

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


def read_sheet(
    file: BinaryIO, name: str, wanted: str | int | None, expected: Sequence[str]
) -> Sheet:
    """The `wanted` sheet, or else the one that holds the data."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    check_extent(file, name)
    try:
        book = CalamineWorkbook.from_filelike(file)
        file.seek(0)
        merges = b"opendocument" not in file.read(100)  # Calamine lacks them for ODS.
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
        return Sheet(sheet.name, grid, top, left, _spelled(grid[:SAMPLE_ROWS]), file)
    except CalamineError as error:
        raise InputError(
            f"{name} cannot be read as a workbook ({error}). If it is a zip archive, unpack it."
        ) from None


def _data_sheet(sheets: list[Any], name: str, expected: Sequence[str]) -> Any:
    samples = [
        SheetSample(s.name, s.height, s.width, _spelled(s.to_python(nrows=SHEET_SAMPLE_ROWS)))
        for s in sheets
    ]
    chosen = guess_sheet(samples, expected, name)
    if sum(sheet.height > 1 for sheet in sheets) > 1:
        note(f"Reading the sheet {chosen!r} of {name}. --sheet chooses another.")
    return next(sheet for sheet in sheets if sheet.name == chosen)


def _spelled(rows: list[list[Any]]) -> list[list[str]]:
    return [[cell_text(cell) for cell in row] for row in rows]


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
