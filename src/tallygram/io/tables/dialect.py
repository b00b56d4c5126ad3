"""How a delimited file separates and quotes its cells, and a careful way to split its lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from tallygram.io.infer.header import known_names
from tallygram.io.lines import MAX_LINE_BYTES

DELIMITERS = "\t;|,"
ONE_COLUMN = "\x1f"  # The delimiter of a table that has none.

_FEW_LABELS = 20
_HIDDEN_RETURN = "\ud800"  # Valid UTF-8 never decodes to a surrogate.


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str | None = '"'
    spaced: bool = False  # Whether a space follows each delimiter.
    width: int = 0  # The usual number of cells, where it is known.
    usual: frozenset[tuple[int, str]] = frozenset()  # Short cells of sound rows, by position.


class Record(NamedTuple):
    start: int  # Its lines are lines[start:stop].
    stop: int
    cells: list[str] | None  # None where the quotes make no sense.
    rescued: bool = False  # Whether quotes that do not pair up were taken as text.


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
    return Record(start, start + 1, _rescue(lines[start].rstrip("\r\n"), dialect), True)


def are_rows(lines: Iterable[str], dialect: Dialect) -> bool:
    """Whether these lines, which two quotes would make one record, are each a row of their own.

    They are if each has all its cells and a label that other rows have. Tabs are rare enough in
    a text to go by alone, unless just one line has one of only a few labels.
    """
    labelled = []
    for cells in (_split(line, dialect) for line in lines if line.strip()):
        if len(cells) != dialect.width:
            return False
        bare = (cell[1:-1] if cell[:1] == cell[-1:] == dialect.quote else cell for cell in cells)
        labelled.append(not dialect.usual.isdisjoint(enumerate(bare)))
    if dialect.delimiter == "\t":
        return sum(labelled) != 1 or len(dialect.usual) > _FEW_LABELS
    return all(labelled)


def _rescue(line: str, dialect: Dialect) -> list[str] | None:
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


class Guess(NamedTuple):
    dialect: Dialect
    fit: float  # The share of lines that it reads as rows of one width.
    named: bool  # Whether its first row holds a known column name.


def guess_dialect(
    lines: Sequence[str], delimiters: str, expected: Sequence[str], final: bool
) -> Guess:
    """The likeliest dialect with one of these delimiters. Earlier ones win ties."""
    guesses = [_best_quoting(lines, delimiter, expected, final) for delimiter in delimiters]
    return max(
        guesses,
        key=lambda g: (g.fit + 0.3 * g.named, g.dialect.delimiter == "\t", g.dialect.width),
    )


def _best_quoting(
    lines: Sequence[str], delimiter: str, expected: Sequence[str], final: bool
) -> Guess:
    holders = [line for line in lines if delimiter in line]
    if not holders:
        return Guess(Dialect(delimiter, width=1), 0.0, False)
    outside = [re.sub(r'"[^"]*"', '"', line) for line in holders[:50]]
    spaced = delimiter != "\t" and f"{delimiter} " in outside[0]
    spaced &= not any(re.search(f'{re.escape(delimiter)}[^ "\r\n]', line) for line in outside)
    quoted, plain, single = (
        _try(lines, Dialect(delimiter, quote, spaced), expected, final)
        for quote in ('"', None, "'")
    )
    wrapped = holders[0].startswith("'") and holders[0].rstrip().endswith("'")
    if single.fit > max(quoted.fit, plain.fit) or (wrapped and single.fit >= quoted.fit):
        return single
    if delimiter == "\t" and plain.fit >= quoted.fit and _tabs_are_unquoted(lines, quoted.dialect):
        return plain
    return quoted


def _try(lines: Sequence[str], dialect: Dialect, expected: Sequence[str], final: bool) -> Guess:
    def records() -> list[Record]:
        return [r for r in split_records(lines, dialect, final) if lines[r.start].strip()]

    found = records()
    widths = Counter(len(r.cells) for r in found if r.cells)
    if not widths or max(widths) < 2:
        return Guess(replace(dialect, width=1), 0.0, False)
    width = max((w for w in widths if w > 1), key=widths.__getitem__)
    single = (r.cells or () for r in found if r.stop == r.start + 1)
    usual = {cell for cells in single for cell in enumerate(cells) if _is_label_like(cell[1])}
    dialect = replace(dialect, width=width, usual=frozenset(usual))
    if any(r.rescued or r.stop > r.start + 1 for r in found):
        found = records()
    good = sum(
        (r.stop - r.start) * (0.9 if r.rescued else 1) for r in found if len(r.cells or ()) == width
    )
    top = found[0].cells or []
    named = len(top) > 1 and known_names(top, expected) > 0
    return Guess(dialect, good / sum(r.stop - r.start for r in found), named)


def _is_label_like(cell: str) -> bool:
    return len(cell) < 100 and 0 < len(cell.split()) < 4


def _tabs_are_unquoted(lines: Sequence[str], quoted: Dialect) -> bool:
    """A writer that quotes would have quoted every cell with a quote in it, and closed each."""
    records = list(split_records(lines, quoted, final=True))
    # The lines inside a cell that spans several hold quotes anywhere.
    whole = (lines[record.start] for record in records if record.stop == record.start + 1)
    cells = (cell for line in whole if '"' in line for cell in _split(line, quoted))
    strays = ('"' in cell and not cell.startswith('"') for cell in cells)
    return any(strays) or any(record.rescued for record in records)


def _split(line: str, dialect: Dialect) -> list[str]:
    return line.rstrip("\r\n").split(dialect.delimiter)
