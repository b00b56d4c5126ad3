"""The choice of a CSV's delimiter and quoting: whichever reads most lines as rows of one width."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tallygram.io.names import known_names
from tallygram.io.tables.quoting import Dialect, Record, split_records, split_unquoted

DELIMITERS = "\t;|,"  # The rarer in ordinary text, the earlier, since the earlier wins a tie.

# A familiar heading outweighs title lines and stray rows, up to this share of the sample.
_KNOWN_HEADING_BONUS = 0.3
# A line whose quotes needed repair counts for less, so that a dialect that needs none wins.
_REPAIRED_LINE_WEIGHT = 0.9
_SPACING_LINES = 50  # Enough to see whether a space follows every delimiter.
# A cell within both limits may be a label, by which later rows are told from a text's lines.
_MOST_LABEL_WORDS, _MOST_LABEL_CHARACTERS = 3, 99


class DialectGuess(NamedTuple):
    dialect: Dialect
    fit: float  # The share of lines that it reads as rows of one width.
    named: bool  # Whether its first row holds a known column name.


def guess_dialect(
    lines: Sequence[str], delimiters: str, expected: Sequence[str], final: bool
) -> DialectGuess:
    """The likeliest dialect with one of these delimiters.

    `expected` holds column names that the caller will look for. `final` says that `lines` are the
    whole file, so that a quote which is still open at their end is never closed.
    """

    def merit(guess: DialectGuess) -> tuple[float, bool, int]:
        fit = guess.fit + _KNOWN_HEADING_BONUS * guess.named
        return fit, guess.dialect.delimiter == "\t", guess.dialect.width

    return max((_best_quoting(lines, mark, expected, final) for mark in delimiters), key=merit)


def _best_quoting(
    lines: Sequence[str], delimiter: str, expected: Sequence[str], final: bool
) -> DialectGuess:
    """Double quotes, unless single quotes or none at all read the lines better."""
    holders = [line for line in lines if delimiter in line]
    if not holders:
        return DialectGuess(Dialect(delimiter, width=1), 0.0, False)
    outside = [re.sub(r'"[^"]*"', '"', line) for line in holders[:_SPACING_LINES]]
    spaced = delimiter != "\t" and f"{delimiter} " in outside[0]
    spaced &= not any(re.search(f'{re.escape(delimiter)}[^ "\r\n]', line) for line in outside)
    double, unquoted, single = (
        _measure(lines, Dialect(delimiter, quote, spaced), expected, final)
        for quote in ('"', None, "'")
    )
    wrapped = holders[0].startswith("'") and holders[0].rstrip().endswith("'")
    if single.fit > max(double.fit, unquoted.fit) or (wrapped and single.fit >= double.fit):
        return single
    if (
        delimiter == "\t"
        and unquoted.fit >= double.fit
        and _has_stray_quotes(lines, double.dialect)
    ):
        return unquoted
    return double


def _measure(
    lines: Sequence[str], dialect: Dialect, expected: Sequence[str], final: bool
) -> DialectGuess:
    """How well a dialect fits. The usual width and labels that it finds are filled in."""

    def records() -> list[Record]:
        return [r for r in split_records(lines, dialect, final) if lines[r.start].strip()]

    found = records()
    widths = Counter(len(r.cells) for r in found if r.cells)
    if not widths or max(widths) < 2:
        return DialectGuess(replace(dialect, width=1), 0.0, False)
    width = max((w for w in widths if w > 1), key=widths.__getitem__)
    single = (r.cells or () for r in found if r.stop == r.start + 1)
    labels = {cell for cells in single for cell in enumerate(cells) if _is_label_like(cell[1])}
    dialect = replace(dialect, width=width, labels=frozenset(labels))
    if any(r.repaired or r.stop > r.start + 1 for r in found):
        found = records()  # These depend on the width and labels.
    fitting = sum(
        (r.stop - r.start) * (_REPAIRED_LINE_WEIGHT if r.repaired else 1)
        for r in found
        if len(r.cells or ()) == width
    )
    top = found[0].cells or []
    named = len(top) > 1 and known_names(top, expected) > 0
    return DialectGuess(dialect, fitting / sum(r.stop - r.start for r in found), named)


def _is_label_like(cell: str) -> bool:
    return len(cell) <= _MOST_LABEL_CHARACTERS and 0 < len(cell.split()) <= _MOST_LABEL_WORDS


def _has_stray_quotes(lines: Sequence[str], quoted: Dialect) -> bool:
    """A writer that quotes would have quoted every cell with a quote in it, and closed each."""
    records = list(split_records(lines, quoted, final=True))
    # The lines inside a cell that spans several hold quotes anywhere.
    whole = (lines[record.start] for record in records if record.stop == record.start + 1)
    cells = (cell for line in whole if '"' in line for cell in split_unquoted(line, quoted))
    strays = ('"' in cell and not cell.startswith('"') for cell in cells)
    return any(strays) or any(record.repaired for record in records)
