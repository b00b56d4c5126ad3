"""Where a grid of cells has its title lines, its header and its rows."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median, median_high
from typing import NamedTuple

from tallygram.io.names import is_known_name, listed
from tallygram.runtime.errors import InputError

Row = Sequence[str]

_MOST_TITLE_ROWS = 30
_NUMBER_OR_DATE = re.compile(r"\W*\d[\d\WeTZ]*")


class Layout(NamedTuple):
    titles: int  # The rows above the table.
    headings: list[str] | None


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def reach(row: Row) -> int:
    """The length without trailing empty cells."""
    return next((index + 1 for index in reversed(range(len(row))) if row[index].strip()), 0)


def known_names(row: Row, expected: Sequence[str]) -> int:
    return sum(is_known_name(cell, expected) for cell in row)


def find_layout(
    rows: Sequence[Row], header: bool | None, expected: Sequence[str], source: str
) -> Layout:
    """Judge from the first rows. `expected` holds names that the user or a model brings."""
    counts = [filled(row) for row in rows]
    if not any(counts):
        return Layout(0, None)
    usual = median_high(count for count in counts if count)
    first = next(index for index, count in enumerate(counts) if 2 * count > usual)
    if header is not False:
        # Export details may be as wide as the table, so a later row of known names wins.
        hits = {
            index: known
            for index, row in enumerate(rows[:_MOST_TITLE_ROWS])
            if (known := known_names(row, expected))
            and (usual == 1 or counts[index] > 1 or not row[0].strip())
            and (index <= first or known > 1 or (usual > 1 and 2 * counts[index - 1] <= usual))
        }
        for index in [*sorted(hits, key=lambda index: -hits[index])[:1], first]:
            verdict = _is_header(rows[index], rows[index + 1 :], expected)
            if verdict or (header and index == first):
                return Layout(index, list(rows[index]))
        if verdict is None:
            raise InputError(
                f"Cannot tell whether {listed(rows[first], 5)} is the header of {source} "
                "or its first row. Say which with --header or --no-header."
            )
    width = len(rows[first])
    titles = [index for index in range(first) if counts[index] and len(rows[index]) < width]
    if not titles:
        return Layout(0, None)
    return Layout(next(index for index in range(titles[-1] + 1, len(rows)) if counts[index]), None)


def _is_header(row: Row, below: Sequence[Row], expected: Sequence[str]) -> bool | None:
    """None where the evidence is even."""
    if len(row) > 1 and [cell for cell in row if cell] == list(map(str, range(filled(row)))):
        return filled(row) > 1  # As pandas names the columns of an array.
    below = [other for other in below if list(other) != list(row)]
    votes = [
        _vote(cell.strip(), [r[i].strip() for r in below if i < len(r) and r[i].strip()], expected)
        for i, cell in enumerate(row)
        if cell.strip()
    ]
    if sum(votes) == 1:
        return True if len(row) > 1 and all(len(cell.split()) < 2 for cell in row) else None
    if sum(votes) == 0:
        return None if len(row) > 1 else False
    return sum(votes) > 0


def _vote(cell: str, column: list[str], expected: Sequence[str]) -> int:
    """Above zero if the cell looks like the column's name, below if like one of its values."""
    counts = Counter(value.casefold() for value in column)
    if cell.casefold() in counts:
        return -2
    if is_known_name(cell, expected):
        return 3
    numeric = sum(bool(_NUMBER_OR_DATE.fullmatch(value)) for value in column) > 0.9 * len(column)
    if _NUMBER_OR_DATE.fullmatch(cell):
        return -2 if numeric or not column else 0
    if numeric:
        return 2
    words = len(cell.split())
    if len(cell) > 200:
        return -4
    if len(column) > 2 and words > 3 and all(len(v.split()) < 3 and len(v) < 60 for v in column):
        return 4  # A survey's question, above its answers.
    lone = sum(count == 1 for count in counts.values())
    if len(column) >= 4 and lone <= 0.05 * len(column):
        return 2
    if words > 3 or len(cell.encode()) > 30:
        asks = (
            cell.endswith("?") and sum(value.endswith("?") for value in column) < len(column) / 10
        )
        return -1 if asks else -2
    if column and median(map(len, column)) > 2 * len(cell) and cell[-1] not in ".!?。！？":
        return 1
    return 0
