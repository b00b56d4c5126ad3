"""Writing a workbook, in which text is always a string cell."""

import datetime
import io
import math
import re
from contextlib import ExitStack
from decimal import Decimal
from typing import Any, BinaryIO

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from tallygram.io.tables.cells import text_of, values
from tallygram.io.tables.table import Table
from tallygram.io.tables.workbook import WorkbookTable
from tallygram.io.tables.write import (
    MAX_SHEET_ROWS,
    TOO_MANY_ROWS,
    EncodedRows,
    Form,
    Header,
    OutputRows,
    Writer,
)
from tallygram.io.temporary import scratch_folder
from tallygram.runtime.errors import InputError

_MOST_COLUMNS, _MOST_CHARACTERS = 16_384, 32_767
_WIDTH = 20  # Narrower columns show dates as ####.
_TEXT_WIDTH, _CHOICE_WIDTH = 80, 32
_CHOICES_SHEET = "choices"
_PLAIN_NUMBER = re.compile(r"0|-?[1-9]\d{0,10}|-?(0|[1-9]\d{0,10})\.\d{0,3}[1-9]", re.ASCII)
_TIME_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


def _holds_numbers(source: Table | None, name: str) -> bool:
    """Whether this is a column of a CSV file, whose cells would be spelled the same as numbers."""
    if source is None or source.format != "delimited":
        return False
    return all(map(_PLAIN_NUMBER.fullmatch, filter(None, source.sample[name])))


def _fits_number_cell(cell: Any) -> bool:
    """A spreadsheet keeps 15 digits, so a longer id stays text."""
    if isinstance(cell, float):
        return math.isfinite(cell)
    return isinstance(cell, int | Decimal) and len(str(cell).lstrip("-")) <= 15


def _put_text(sheet: Any, row: int, column: int, text: str) -> None:
    text = text.encode(errors="replace").decode()
    if text.startswith("<r>"):  # XlsxWriter would take it for its own XML.
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    else:
        sheet.write_string(row, column, text)


class WorkbookWriter(Writer):
    def __init__(self, file: BinaryIO, header: Header, source: Table | None) -> None:
        super().__init__(file, header)
        self._numbers = [_holds_numbers(source, name) for name in header.own]
        sheet = source.sheet if isinstance(source, WorkbookTable) else None
        self._cleanup = ExitStack()
        folder = self._cleanup.enter_context(scratch_folder())
        self._zipped = io.BytesIO()
        options = {"constant_memory": True, "remove_timezone": True, "tmpdir": str(folder)}
        self._book = xlsxwriter.Workbook(self._zipped, options)
        self._sheet = self._book.add_worksheet(sheet and re.sub(r"[\[\]:*?/\\']", " ", sheet)[:31])
        self._formats = {
            k: self._book.add_format({"num_format": f}) for k, f in _TIME_FORMATS.items()
        }
        self._row = 0
        names = [*header.headings, *header.added]
        if len(names) > _MOST_COLUMNS:
            raise InputError(f"A sheet holds at most {_MOST_COLUMNS:,} columns. Write CSV instead.")
        self._sheet.set_column(0, len(names) - 1, _WIDTH)
        self._sheet.set_row(0, None, self._book.add_format({"bold": True}))
        self._sheet.freeze_panes(1, 0)
        if header.form:
            self._lay_out(header.form, names)
        self.write(EncodedRows(([names], None)))

    def _lay_out(self, form: Form, names: list[str]) -> None:
        wrapped = self._book.add_format({"text_wrap": True})
        for column in map(names.index, form.texts):
            self._sheet.set_column(column, column, _TEXT_WIDTH, wrapped)
        # As text, or a spreadsheet would make a number of `007` and a date of `1-2`.
        column, as_text = names.index(form.column), self._book.add_format({"num_format": "@"})
        self._sheet.set_column(column, column, _CHOICE_WIDTH, as_text)
        if not form.choices:
            return
        # A list in the rule itself could have only 255 characters, and no comma in an item.
        choices = self._book.add_worksheet(_CHOICES_SHEET)
        choices.hide()
        for row, choice in enumerate(form.choices):
            _put_text(choices, row, 0, choice)
        source = f"={_CHOICES_SHEET}!$A$1:$A${len(form.choices)}"
        rule = {"validate": "list", "source": source, "show_error": False}
        self._sheet.data_validation(1, column, MAX_SHEET_ROWS - 1, column, rule)

    def render(self, rows: OutputRows) -> EncodedRows:
        own = [
            [float(c) if _PLAIN_NUMBER.fullmatch(c) else c for c in values(cells)]
            if is_number
            else values(cells)
            for cells, is_number in zip(rows.own, self._numbers, strict=True)
        ]
        return EncodedRows((list(zip(*own, *map(values, rows.added), strict=True)), rows.hidden))

    def write(self, piece: EncodedRows) -> None:
        rows, hidden = piece.content
        if self._row + len(rows) > MAX_SHEET_ROWS:
            raise InputError(TOO_MANY_ROWS)
        for column in map(self.header.own.index, hidden.columns if hidden else ()):
            self._sheet.set_column(column, column, _WIDTH, None, {"hidden": True})
        for position, cells in enumerate(rows):
            if hidden and hidden.rows[position]:
                self._sheet.set_row(self._row, None, None, {"hidden": True})
            for column, cell in enumerate(cells):
                if cell is not None:
                    self._put(column, cell)
            self._row += 1

    def _put(self, column: int, cell: Any) -> None:
        sheet, row = self._sheet, self._row
        if isinstance(cell, bool):
            sheet.write_boolean(row, column, cell)
        elif _fits_number_cell(cell):
            sheet.write_number(row, column, cell)
        elif isinstance(cell, tuple(_TIME_FORMATS)) and getattr(cell, "year", 1900) >= 1900:
            kind = next(kind for kind in _TIME_FORMATS if isinstance(cell, kind))
            sheet.write_datetime(row, column, cell, self._formats[kind])
        elif text := text_of(cell):
            if len(text) > _MOST_CHARACTERS:
                raise InputError(
                    f"Row {row + 1:,} of the output has a text of {len(text):,} characters, and a "
                    f"workbook's cell holds at most {_MOST_CHARACTERS:,}. Write CSV or Parquet."
                )
            _put_text(sheet, row, column, text)

    def finish(self) -> None:
        try:
            self._book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        self.file.write(self._zipped.getbuffer())

    def close(self) -> None:
        for sheet in self._book.worksheets():
            sheet.row_data_fh.close()
        self._cleanup.close()
