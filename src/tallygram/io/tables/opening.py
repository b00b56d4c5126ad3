"""Opening a table in any format."""

import io
import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from select import select
from typing import BinaryIO

from tallygram.io.atomic import PathLike
from tallygram.io.labels import LABEL_PREFIX
from tallygram.io.lines import (
    COMPRESSIONS,
    PARQUET_START,
    STDIN,
    WORKBOOK_STARTS,
    Block,
    decompressed,
    is_rereadable,
    is_stream,
    read_blocks,
)
from tallygram.io.names import is_known_name, listed, match_name
from tallygram.io.suffixes import DELIMITED, JSON, WORKBOOKS, format_suffix
from tallygram.io.tables.delimited import DelimitedTable, first_lines, text_lines
from tallygram.io.tables.dialect import DELIMITERS, ONE_COLUMN, Dialect, Guess, guess_dialect
from tallygram.io.tables.folders import files_under
from tallygram.io.tables.json_records import JsonTable
from tallygram.io.tables.parquet import ParquetTable
from tallygram.io.tables.plain import FastTextTable, FolderTable, LinesTable
from tallygram.io.tables.table import FileOptions, Table
from tallygram.io.tables.workbook import WorkbookTable
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note

_FULL_PIPE_BYTES = 1 << 15


@contextmanager
def open_table(
    path: PathLike,
    options: FileOptions = FileOptions(),  # noqa: B008
    expected: Sequence[str] = (),
    scoring: bool = False,
) -> Iterator[Table]:
    """Open a file, a folder per class, or standard input as `-`.

    `expected` names columns that the caller will look for. For `scoring`, text is one row a line
    unless it is plainly a table, and rows from a pipe are handed on as they arrive.
    """
    with ExitStack() as stack:
        if options.whole_files:
            if path == STDIN:
                raise InputError("--delimiter file needs files or a folder, not standard input.")
            files = files_under(path) if os.path.isdir(path) else [Path(path)]
            yield FolderTable(path, options, files, labelled=not scoring)
        elif path != STDIN and os.path.isdir(path):
            files = files_under(path)
            if loose := [file.name for file in files if file.parent == Path(path)]:
                note(f"Left out, since they are in no class's folder: {listed(loose, 5)}.")
            yield FolderTable(path, options, [f for f in files if f.parent != Path(path)])
        elif (table := _open_binary(path, options, expected, stack)) is not None:
            yield table
        else:
            live = scoring and is_stream(path)
            blocks = read_blocks(path, options.encoding, live=live, tolerant=options.tolerant)
            stack.enter_context(closing(blocks))
            pipe = _Pipe(path, blocks)
            table = _open_text(path, options, iter(pipe), expected, scoring, live)
            table.live, table.is_ready = live, pipe.is_ready
            yield table


class _Pipe:
    """Tells a writer that is running ahead from one that may be waiting for an answer."""

    def __init__(self, path: PathLike, blocks: Iterator[Block]) -> None:
        self._path, self._blocks, self._was_full = path, blocks, False

    def __iter__(self) -> Iterator[Block]:
        for block in self._blocks:
            self._was_full = len(block.data) >= _FULL_PIPE_BYTES
            yield block

    def is_ready(self) -> bool:
        with suppress(OSError):  # Windows cannot tell.
            return (
                self._was_full and self._path == STDIN and any(select([sys.stdin], [], [], 0.002))
            )
        return False


def _open_binary(
    path: PathLike, options: FileOptions, expected: Sequence[str], stack: ExitStack
) -> Table | None:
    if not is_rereadable(path):
        return None
    suffix = format_suffix(path)
    file: BinaryIO = stack.enter_context(open(path, "rb"))  # noqa: SIM115
    start = file.read(5)
    file.seek(0)
    parquet, workbook = start == PARQUET_START, start.startswith(WORKBOOK_STARTS)
    if not (parquet or workbook) and suffix in (".parquet", *WORKBOOKS):
        if Path(path).suffix.lower() in COMPRESSIONS:
            file = io.BytesIO(b"".join(decompressed(path)))
        # Some programs call tab-separated text .xls.
        parquet, workbook = suffix == ".parquet", suffix not in (".parquet", ".xls")
    if parquet:
        return ParquetTable(path, options, file)
    return WorkbookTable(path, options, file, expected) if workbook else None


def _open_text(
    path: PathLike,
    options: FileOptions,
    blocks: Iterator[Block],
    expected: Sequence[str],
    scoring: bool,
    live: bool,
) -> Table:
    taken = list(islice(blocks, 1 if live else 2))
    final = not live and len(taken) < 2
    if not taken:
        table = LinesTable(path, options, blocks)
        table.is_empty = True
        return table
    if options.delimiter == "none":
        return LinesTable(path, options, chain(taken, blocks))
    rest: Iterator[Block] = chain(taken[1:], blocks)
    head = taken[0]
    if head.line_count < 40 and not (
        live or final
    ):  # Long lines: one block is too little to judge.
        head, rest = _longer_head(head, rest)
    suffix = format_suffix(path)
    # On a pipe only the first line counts, or the reading would depend on timing.
    lines = text_lines(head.slice(0, 1) if live else first_lines(head))
    if options.delimiter is None:
        if suffix in JSON or (suffix not in DELIMITED and _is_json(lines)):
            lone = not live and suffix not in (".jsonl", ".ndjson")
            return JsonTable(path, options, head, rest, expected, lone)
        if _is_fasttext(lines):
            return FastTextTable(path, options, chain([head], rest))
    delimiter = _given_delimiter(options.delimiter)
    if declared := re.fullmatch(r'"?sep=(.)"?[,;\t]*\r?\n', lines[0], re.IGNORECASE):
        delimiter, head, lines = delimiter or declared[1], head.slice(1, head.line_count), lines[1:]
    whole = final and len(lines) == head.line_count
    guess = guess_dialect(lines, delimiter or DELIMITERS, expected, whole)
    if delimiter or _is_table(guess, lines, suffix, expected, scoring):
        dialect = guess.dialect
    elif suffix in DELIMITED or options.header:
        dialect = Dialect(ONE_COLUMN, width=1)
    else:
        if scoring and live and "\t" in lines[0].strip():
            note("Reading each line as one text. If this is a table, add --delimiter tab.")
        return LinesTable(path, options, chain([head], rest))
    if live and options.header is None:
        options = replace(options, header=guess.named)
    return DelimitedTable(path, options, head, rest, dialect, expected, final)


def _longer_head(head: Block, rest: Iterator[Block]) -> tuple[Block, Iterator[Block]]:
    blocks = [head]
    while sum(block.line_count for block in blocks) < 40 and len(blocks) < 8:
        if (block := next(rest, None)) is None:
            break
        blocks.append(block)
    return Block.join(blocks), rest


def _given_delimiter(given: str | None) -> str | None:
    delimiter = "\t" if given in ("tab", "\\t") else given
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"--delimiter takes one character, tab, none or file; got {given!r}.")
    return delimiter


def _is_json(lines: Sequence[str]) -> bool:
    start = "".join(lines[:3]).lstrip()
    if re.match(r'\[\s*\{\s*"|\{\s*\n\s*"|(\[\s*\{?|\{)\s*\Z', start):
        return True
    with suppress(ValueError, RecursionError):
        return start.startswith("{") and bool(json.loads(start.partition("\n")[0]))
    return False


def _is_fasttext(lines: Sequence[str]) -> bool:
    """Not a table whose label cells keep the prefix."""
    lines = [line for line in lines if line.strip()]
    labelled = [line for line in lines if LABEL_PREFIX in line]
    if not labelled or re.search(rf"\S{LABEL_PREFIX}|{LABEL_PREFIX}[^\s,;|]*[,;|]\S", labelled[0]):
        return False
    header = lines[0] is not labelled[0] and any(map(is_known_name, lines[0].split("\t")))
    return not header and (lines[0] is labelled[0] or 2 * len(labelled) >= len(lines))


def _is_table(
    guess: Guess, lines: Sequence[str], suffix: str, expected: Sequence[str], scoring: bool
) -> bool:
    """Whether the delimiter separates cells, and is not the punctuation of plain texts."""
    dialect = guess.dialect
    if dialect.width < 2:
        return False
    rows = [line.strip("\r\n").split(dialect.delimiter) for line in lines if line.strip()]
    top = [cell.strip(' "') for cell in rows[0]]
    if scoring and suffix not in DELIMITED:
        if not dialect.spaced and any(match_name(top, name) for name in expected):
            return True
        if dialect.spaced:
            return len(rows) > 1 and guess.fit >= 0.95 and all(map(is_known_name, top))
        if len(rows) < 2:
            return guess.named and all(len(cell.split()) < 3 for cell in top)
        if guess.fit < 0.95 or guess.named:
            return guess.fit >= 0.95
        words = [max(len(cell.split()) for cell in cells) for cells in zip(*rows, strict=False)]
        return dialect.delimiter == "\t" and len(rows) > 2 and min(words) == 1 < max(words)
    if guess.named:
        return True
    has_names = any(sum(is_known_name(c.strip('"'), expected) for c in r) > 1 for r in rows[:30])
    if len(top) == 1 and is_known_name(top[0], expected):
        return has_names
    return has_names or (guess.fit >= 0.6 and not (scoring and dialect.spaced))
