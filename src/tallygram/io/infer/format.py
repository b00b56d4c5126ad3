"""Whether a text file is JSON, fastText's lines, a delimited table or a text a line."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from tallygram.io.infer.dialect import DELIMITERS, DialectGuess, guess_dialect
from tallygram.io.labels import LABEL_PREFIX
from tallygram.io.names import is_known_name, match_name
from tallygram.io.suffixes import DELIMITED, JSON, TABLES, format_suffix
from tallygram.io.tables.quoting import ONE_COLUMN, Dialect

# The share of lines that must have one width. Training needs a table, so most of them will do.
# Plain lines are as likely as a table when scoring, so there nearly all must.
_LIKELY_FIT, _CERTAIN_FIT = 0.6, 0.95
_MOST_HEADING_WORDS = 2  # In a lone first line, as on a pipe. More would be a sentence.
_BETWEEN_LABELS = re.compile(rf"({LABEL_PREFIX}[^\s,;|]+)[,;|](?={LABEL_PREFIX})")
_GLUED_LABEL = re.compile(rf"\S{LABEL_PREFIX}|{LABEL_PREFIX}[^\s,;|]*[,;|]\S")  # As in a table.
_HUGE_LINE = 1 << 22  # The sample ends here: trying each dialect takes many copies of a line.
_HEADER_SEARCH_ROWS = 30  # Title lines may stand above the header.


class TextFormat(NamedTuple):
    kind: Literal["json", "fasttext", "delimited", "lines"]
    dialect: Dialect = Dialect(ONE_COLUMN, width=1)
    named: bool = False  # Whether the first row holds a known column name.
    skipped: int = 0  # Lines that are no part of the table: Excel's `sep=;`.


def guess_format(
    lines: Sequence[str],
    suffix: str,
    expected: Sequence[str],
    *,
    delimiter: str | None,
    header: bool | None,
    scoring: bool,
    final: bool,
) -> TextFormat:
    """The format of a file with these first lines, which are all of it if `final`.

    `delimiter` and `header` are what the user said, if anything.
    """
    if delimiter is None:
        if suffix in JSON or (suffix not in DELIMITED and _is_json(lines)):
            return TextFormat("json")
        if not header and _is_fasttext(lines):
            return TextFormat("fasttext")
    if (huge := next((n for n, line in enumerate(lines) if len(line) > _HUGE_LINE), -1)) >= 0:
        lines, final = [*lines[:huge], lines[huge][:_HUGE_LINE]], False
    if declared := re.fullmatch(r'"?sep=(.)"?[,;\t]*\r?\n', lines[0], re.IGNORECASE):
        delimiter, lines = delimiter or declared[1], lines[1:]
    guess = guess_dialect(lines, delimiter or DELIMITERS, expected, final)
    if delimiter or _is_table(guess, lines, suffix, expected, scoring):
        return TextFormat("delimited", guess.dialect, guess.named, int(bool(declared)))
    return TextFormat("delimited" if suffix in DELIMITED or header else "lines", named=guess.named)


def _is_json(lines: Sequence[str]) -> bool:
    start = "".join(lines[:3]).lstrip()
    if re.match(r'\[\s*[{\[]\s*"|\{\s*\n\s*"|(\[\s*\{?|\{)\s*\Z', start):
        return True
    with suppress(ValueError, RecursionError):
        return start.startswith("{") and bool(json.loads(start.partition("\n")[0]))
    return False


def _is_fasttext(lines: Sequence[str]) -> bool:
    """Whether the first line or most lines have a label, and it is no table of prefixed labels."""
    lines = [line for line in lines if line.strip()]
    labelled = [line for line in lines if LABEL_PREFIX in line]
    glued = sum(bool(_GLUED_LABEL.search(_BETWEEN_LABELS.sub(r"\1 ", line))) for line in labelled)
    if glued >= _CERTAIN_FIT * len(labelled):
        return False
    header = lines[0] is not labelled[0] and any(map(is_known_name, re.split("[\t,;|]", lines[0])))
    return not header and (lines[0] is labelled[0] or 2 * len(labelled) >= len(lines))


def _is_table(
    guess: DialectGuess, lines: Sequence[str], suffix: str, expected: Sequence[str], scoring: bool
) -> bool:
    """Whether the delimiter separates cells, and is not the punctuation of plain texts."""
    dialect = guess.dialect
    if dialect.width < 2:
        return False
    rows = [line.strip("\r\n").split(dialect.delimiter) for line in lines if line.strip()]
    top = [cell.strip(' "') for cell in rows[0]]
    if scoring and suffix not in DELIMITED:
        return _is_plainly_a_table(guess, rows, top, expected)
    if guess.named:
        return True
    has_names = any(
        sum(is_known_name(cell.strip('"'), expected) for cell in row) > 1
        for row in rows[:_HEADER_SEARCH_ROWS]
    )
    if len(top) == 1 and is_known_name(top[0], expected):
        return has_names
    return has_names or (guess.fit >= _LIKELY_FIT and not (scoring and dialect.spaced))


def _is_plainly_a_table(
    guess: DialectGuess, rows: list[list[str]], top: list[str], expected: Sequence[str]
) -> bool:
    """For a file to score whose name does not promise a table."""
    dialect, fits = guess.dialect, guess.fit >= _CERTAIN_FIT
    if dialect.spaced:  # As commas are in a sentence.
        return len(rows) > 1 and fits and all(map(is_known_name, top))
    if any(match_name(top, name) for name in expected):
        return True
    if len(rows) < 2:
        return guess.named and all(len(cell.split()) <= _MOST_HEADING_WORDS for cell in top)
    if guess.named or not fits:
        return fits
    # With no header: tabs, between a column of single words and one of longer texts.
    words = [max(len(cell.split()) for cell in cells) for cells in zip(*rows, strict=False)]
    return dialect.delimiter == "\t" and len(rows) > 2 and min(words) == 1 < max(words)


def is_folder_per_class(folder: Path, files: Sequence[Path]) -> bool:
    """Whether documents in subfolders are most of the files, or fill more than one subfolder."""
    inside = [f for f in files if f.parent != folder and format_suffix(f) not in TABLES]
    return bool(inside) and (2 * len(inside) >= len(files) or len({f.parent for f in inside}) > 1)


def is_folder_of_tables(files: Sequence[Path]) -> bool:
    """Whether most of the files are tables, beside which a README or a licence is not data."""
    return 2 * sum(format_suffix(file) in TABLES for file in files) >= len(files)
