"""Where a grid of cells has its title lines, its header and its rows."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile, takewhile
from statistics import median, median_high
from typing import NamedTuple

from tallygram.io.names import is_known_name, listed
from tallygram.runtime.errors import InputError

Row = Sequence[str]

MOST_FOOTER_ROWS = 20
MAYBE_FOOTER = "from here on it looks like a footer, but is read as rows. If it is one, delete it."

_MOST_TITLE_ROWS = 30
_QUESTION_MARKS = ("?", "？")
_NUMBER_OR_DATE = re.compile(r"\W*\d[\d\WeTZ]*")


class Layout(NamedTuple):
    titles: int  # The rows above the table.
    headings: list[str] | None
    doubt: str | None = None  # What to tell the user about a guess that no other column confirms.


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
    start = _below_details(rows, first, header, expected) if usual > 1 else 0
    first = max(first, start)
    doubt = None
    if header is not False:
        # Export details may be as wide as the table, so a later row of known names wins.
        hits = {
            index: known
            for index, row in enumerate(rows[:_MOST_TITLE_ROWS])
            if index >= start
            and (known := known_names(row, expected))
            and (usual == 1 or counts[index] > 1 or not row[0].strip())
            and (index <= first or known > 1 or (usual > 1 and 2 * counts[index - 1] <= usual))
        }
        for index in [*sorted(hits, key=lambda index: -hits[index])[:1], first]:
            verdict = _is_header(rows[index], rows[index + 1 :], expected)
            if header is None and counts[index] == 1 and index not in hits:
                doubt = f"{''.join(rows[index])[:60]!r} is read as " + (
                    "the header. If it is a row, add --no-header."
                    if verdict
                    else "a row. If it is the header, add --header."
                )
            if verdict or (header and index == first):
                return Layout(index, list(rows[index]), doubt)
        if verdict is None:
            raise InputError(
                f"Cannot tell whether {listed(rows[first], 5)} is the header of {source} "
                "or its first row. Say which with --header or --no-header."
            )
    width = len(rows[first])
    titles = [index for index in range(first) if counts[index] and len(rows[index]) < width]
    if titles and not start:
        start = next(index for index in range(titles[-1] + 1, len(rows)) if counts[index])
    return Layout(start, None, doubt)


def possible_footer(first_rows: Sequence[Row], last_rows: Sequence[Row]) -> int | None:
    """Where the last rows, below a blank one, start to fill only their first cell."""
    loose = list(takewhile(lambda row: reach(row) < 2, reversed(last_rows)))[::-1]
    footer = list(dropwhile(lambda row: not filled(row), dropwhile(filled, loose)))
    if not footer or median_high([*filter(None, map(filled, first_rows))] or [0]) < 2:
        return None
    return len(last_rows) - len(footer)


def _below_details(
    rows: Sequence[Row], first: int, header: bool | None, expected: Sequence[str]
) -> int:
    """Where the table starts below rows such as `Exported on | 2024-03-01`, or else 0."""
    start, usual_reach = 0, median_high(filter(None, map(reach, rows[first : first + 100])))
    for index in range(first + 1, min(len(rows) - 1, _MOST_TITLE_ROWS)):
        above, row, below = rows[first:index], rows[index], rows[index + 1 :]
        wider = max(map(reach, above)) < min(reach(row), usual_reach)
        apart = not filled(above[-1])
        if filled(row) < 2 or not (wider or apart):
            continue
        foreign = not any(_belongs(other, below, expected) for other in above)
        named = header is not False and bool(_is_header(row, below, expected))
        if (wider and apart) + foreign + named >= 2:  # One sign alone would cost real rows.
            start = index
        if not foreign or (start and reach(rows[start]) >= usual_reach):
            break
    return start


def _belongs(row: Row, below: Sequence[Row], expected: Sequence[str]) -> bool:
    """Whether this could be a row of the table below, or a header with a familiar name."""
    if known_names(row, expected) and not any(map(_NUMBER_OR_DATE.fullmatch, row)):
        return True
    return any(_is_value(cell, column) for cell, column in _above_columns(row, below))


def _above_columns(row: Row, below: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Each filled cell, with the filled cells under it."""
    return [
        (cell.strip(), [r[i].strip() for r in below if i < len(r) and r[i].strip()])
        for i, cell in enumerate(row)
        if cell.strip()
    ]


def _is_header(row: Row, below: Sequence[Row], expected: Sequence[str]) -> bool | None:
    """None where the evidence is even."""
    if len(row) > 1 and [cell for cell in row if cell] == list(map(str, range(filled(row)))):
        return filled(row) > 1  # As pandas names the columns of an array.
    cells = _above_columns(row, [other for other in below if list(other) != list(row)])
    alone, has_value = len(cells) == 1, any(_is_value(cell, column) for cell, column in cells)
    votes = [_vote(cell, column, expected, alone, has_value) for cell, column in cells]
    if sum(votes) == 1:
        return True if len(row) > 1 and all(len(cell.split()) < 2 for cell in row) else None
    if sum(votes) == 0:
        return None if len(row) > 1 else False
    return sum(votes) > 0


def _are_numbers(column: list[str]) -> bool:
    return sum(bool(_NUMBER_OR_DATE.fullmatch(value)) for value in column) > 0.9 * len(column)


def _is_value(cell: str, column: list[str]) -> bool:
    if _NUMBER_OR_DATE.fullmatch(cell) and _are_numbers(column):
        return True
    return cell.casefold() in map(str.casefold, column)


def _vote(
    cell: str, column: list[str], expected: Sequence[str], alone: bool, beside_value: bool
) -> int:
    """Above zero if the cell looks like the column's name, below if like one of its values."""
    counts = Counter(value.casefold() for value in column)
    if cell.casefold() in counts:
        return -2
    if is_known_name(cell, expected):
        return 3
    numeric = _are_numbers(column)
    if _NUMBER_OR_DATE.fullmatch(cell):
        return -2 if numeric or not column else 0
    if numeric:
        return 2
    if len(cell) > 200:
        return -4
    words, asks = len(cell.split()), cell.endswith(_QUESTION_MARKS)
    lone = sum(count == 1 for count in counts.values())
    repeats = len(column) >= 4 and lone <= 0.05 * len(column)
    if len(column) > 2 and words > 3 and all(len(v.split()) < 3 and len(v) < 60 for v in column):
        # A survey's question above its answers, or only the longest of some short texts.
        if alone or beside_value:
            return 1 + repeats if asks else -2
        return 4 if asks or 2 * lone <= len(column) else 1
    if repeats:
        return 2
    if words > 3 or len(cell.encode()) > 30:
        questions = sum(value.endswith(_QUESTION_MARKS) for value in column)
        if asks and alone and 30 * (questions + 1) <= len(column):
            return 1
        return -1 if asks and questions < len(column) / 10 else -2
    is_sentence = cell[-1] in ".!。！" or (asks and not alone)
    return int(bool(column) and median(map(len, column)) > 2 * len(cell) and not is_sentence)
