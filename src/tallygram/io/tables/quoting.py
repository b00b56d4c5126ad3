"""Splitting lines into records of cells in a known dialect, and repairing stray quotes."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from tallygram.io.lines import MAX_LINE_BYTES

ONE_COLUMN = "\x1f"  # The delimiter of a table that has none.

_FEW_LABELS = 20  # Up to this many, a line that lacks them all is unlikely to be a row.
_HIDDEN_RETURN = "\ud800"  # Valid UTF-8 never decodes to a surrogate.


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str | None = '"'
    spaced: bool = False  # Whether a space follows each delimiter.
    width: int = 0  # The usual number of cells, where it is known.
    labels: frozenset[tuple[int, str]] = frozenset()  # Short cells of sound rows, by position.


class Record(NamedTuple):
    start: int  # Its lines are lines[start:stop].
    stop: int
    cells: list[str] | None  # None where the quotes make no sense.
    repaired: bool = False  # Whether quotes that do not pair up were taken as text.


def split_records(lines: Sequence[str], dialect: Dialect, final: bool) -> Iterator[Record]:
    """Records from lines that end in line feeds. Unless `final`, it stops at an open quote."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    start = 0
    while start < len(lines):
        line = lines[start]
        if dialect.quote is None or dialect.quote not in line:
            cells = line.rstrip("\r\n").split(dialect.delimiter)
            record = Record(
                start, start + 1, [c.lstrip(" ") for c in cells] if dialect.spaced else cells
            )
        elif (quoted := _quoted_record(lines, start, dialect, final)) is None:
            return
        else:
            record = quoted
        yield record
        start = record.stop


def _quoted_record(
    lines: Sequence[str], start: int, dialect: Dialect, final: bool
) -> Record | None:
    ran_out = False

    def feed() -> Iterator[str]:
        nonlocal ran_out
        for index in range(start, len(lines)):
            line = lines[index]  # The csv module would end a row at a lone carriage return.
            body = line.rstrip("\r\n")
            yield body.replace("\r", _HIDDEN_RETURN) + line[len(body) :] if "\r" in body else line
        ran_out = True

    reader = csv.reader(
        feed(),
        delimiter=dialect.delimiter,
        quotechar=dialect.quote,
        skipinitialspace=dialect.spaced,
        strict=True,
    )
    try:
        cells = [cell.replace(_HIDDEN_RETURN, "\r") for cell in next(reader)]
    except csv.Error:
        if ran_out and not final:
            return None
    else:
        stop = start + reader.line_num
        if stop == start + 1 or not are_rows(lines[start:stop], dialect):
            return Record(start, stop, cells)
    return Record(start, start + 1, _repair(lines[start].rstrip("\r\n"), dialect), True)


def are_rows(lines: Iterable[str], dialect: Dialect) -> bool:
    """Whether these lines, which two quotes would make one record, are each a row of their own.

    They are if each has all its cells and a label that other rows have. Tabs are rare enough in
    a text to go by alone, unless just one line has one of only a few labels.
    """
    labelled = []
    for cells in (split_unquoted(line, dialect) for line in lines if line.strip()):
        if len(cells) != dialect.width:
            return False
        bare = (cell[1:-1] if cell[:1] == cell[-1:] == dialect.quote else cell for cell in cells)
        labelled.append(not dialect.labels.isdisjoint(enumerate(bare)))
    if dialect.delimiter == "\t":
        return sum(labelled) != 1 or len(dialect.labels) > _FEW_LABELS
    return all(labelled)


def _repair(line: str, dialect: Dialect) -> list[str] | None:
    """The cells of one line whose quotes break the rules, if a reading has the right number."""
    if line.count(f"{dialect.delimiter}{dialect.quote}") > dialect.width + 100:
        return None  # Each would start a search to the end of the line.
    for pattern, escaped in _loose_cells(dialect.delimiter, dialect.quote or '"'):
        cells = [
            bare or quoted.replace(escaped, dialect.quote or "")
            for quoted, bare in pattern.findall(line + dialect.delimiter)
        ]
        if len(cells) == dialect.width:
            return cells
    return None


@cache
def _loose_cells(delimiter: str, quote: str) -> list[tuple[re.Pattern[str], str]]:
    d, q = re.escape(delimiter), re.escape(quote)
    insides = {
        rf"(?:[^{q}\\]|\\.)*+": "\\" + quote,
        rf"(?:[^{q}]|{q}{q})*+": 2 * quote,
        ".*?": 2 * quote,  # Inner quotes that nobody escaped.
        ".*": 2 * quote,
    }
    return [
        (re.compile(rf"(?: ?{q}({inside}){q} *+|([^{d}]*+)){d}"), escaped)
        for inside, escaped in insides.items()
    ]


def split_unquoted(line: str, dialect: Dialect) -> list[str]:
    return line.rstrip("\r\n").split(dialect.delimiter)
