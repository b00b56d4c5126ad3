"""Which sheet of a workbook holds the data."""

from collections.abc import Sequence
from typing import NamedTuple

from tallygram.io.infer.header import Row
from tallygram.io.names import known_names, listed
from tallygram.runtime.errors import InputError

SHEET_SAMPLE_ROWS = 10  # Enough to reach a header below a title.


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
    wide = [sheet for sheet in sheets if sheet.width > 1]
    found = [s for s in sheets if any(known_names(row, expected) for row in s.rows)] or wide
    if len(found) != 1 or any(sheet.height > found[0].height for sheet in wide):
        names = listed([sheet.name for sheet in sheets])
        raise InputError(f"{source} has data on the sheets {names}. Choose one with --sheet.")
    return found[0].name
