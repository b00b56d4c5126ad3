"""Closing remarks below a table: a blank row, and then short rows to the end."""

from collections.abc import Sequence
from itertools import dropwhile, takewhile
from statistics import median_high
from typing import NamedTuple

from tallygram.io.infer.header import Row, filled, used_width

# A longer run of short rows is a fault in the data, and is not left out.
MOST_FOOTER_ROWS, MOST_FOOTER_BYTES = 20, 4096
MAYBE_FOOTER = "from here on it looks like a footer, but is read as rows. If it is one, delete it."


class Footer(NamedTuple):
    data_end: int  # The rows from here on are left out.
    start: int  # The first of them that is not blank.


def certain_footer(last_rows: Sequence[Row]) -> Footer | None:
    """A footer with a line of one cell, which could not be a row. `last_rows` start blank."""
    lone = next((at for at, row in enumerate(last_rows) if len(row) == filled(row) == 1), None)
    if lone is None:
        return None
    start = max(at for at in range(lone) if not filled(last_rows[at])) + 1
    return Footer(max((at + 1 for at in range(start) if filled(last_rows[at])), default=0), start)


def possible_footer(first_rows: Sequence[Row], last_rows: Sequence[Row]) -> int | None:
    """Where the last rows, below a blank one, start to fill only their first cell."""
    loose = list(takewhile(lambda row: used_width(row) < 2, reversed(last_rows)))[::-1]
    footer = list(dropwhile(lambda row: not filled(row), dropwhile(filled, loose)))
    if not footer or median_high([*filter(None, map(filled, first_rows))] or [0]) < 2:
        return None
    return len(last_rows) - len(footer)
