"""Which sheet of a workbook holds the data."""

from collections.abc import Sequence
from typing import NamedTuple

from tallygram.io.infer.header import Row
from tallygram.io.names import known_names, listed
from tallygram.runtime.errors import InputError

SHEET_SAMPLE_ROWS = 10  # Enough to reach a header below a title.
_MOST_NOTE_ROWS = 5  # A single column that is longer may be the texts.
_MOST_DESCRIPTION_ROWS = 30


class SheetSample(NamedTuple):
    name: str
    height: int
    width: int
    rows: Sequence[Row]


def guess_sheet(sheets: Sequence[SheetSample], expected: Sequence[str], source: str) -> str:
    """The only sheet with rows or, beside notes and summaries, the only one with a known header."""
    sheets = [sheet for sheet in sheets if sheet.height > 1] or sheets[:1]
    if len(sheets) == 1:
        return sheets[0].name
    sheets_of_rows = [sheet for sheet in sheets if not _describes(sheet)] or sheets
    named = [s for s in sheets_of_rows if any(known_names(row, expected) for row in s.rows)]
    found = named or [s for s in sheets_of_rows if s.width > 1] or sheets_of_rows
    rivals = [s for s in sheets_of_rows if s.width > 1 or s.height > _MOST_NOTE_ROWS or not named]
    rivals += [sheet for sheet in sheets if sheet not in sheets_of_rows and not named]
    if len(found) != 1 or any(sheet.height > found[0].height for sheet in rivals):
        names = listed([sheet.name for sheet in sheets])
        raise InputError(f"{source} has data on the sheets {names}. Choose one with --sheet.")
    return found[0].name


def _describes(sheet: SheetSample) -> bool:
    """Whether known names run down the first column, as in a list of facts or of the columns."""
    names = {cell for row in sheet.rows for cell in row[:1] if known_names([cell], ())}
    is_short = sheet.height <= _MOST_DESCRIPTION_ROWS
    return is_short and len(names) > 1 and 2 * len(names) > min(sheet.height, SHEET_SAMPLE_ROWS) - 1
