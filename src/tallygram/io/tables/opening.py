"""Opening a table: take a sample, ask `infer` what it is, and start the reader for that."""

import codecs
import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from select import select
from typing import BinaryIO

import numpy as np

from tallygram.io.atomic import PathLike
from tallygram.io.infer.format import guess_format
from tallygram.io.infer.header import Layout, Row, find_layout
from tallygram.io.infer.signatures import ARROW_STARTS, PARQUET_START, WORKBOOK_STARTS, why_not_rows
from tallygram.io.lines import (
    STDIN,
    Block,
    decompressed,
    is_rereadable,
    is_stream,
    read_blocks,
    source_name,
)
from tallygram.io.names import listed
from tallygram.io.suffixes import TABLES, WORKBOOKS, compression_suffix, format_suffix
from tallygram.io.tables.delimited import DelimitedTable, FirstRecords
from tallygram.io.tables.folders import files_under
from tallygram.io.tables.json_records import JsonTable
from tallygram.io.tables.parquet import ArrowTable, ParquetTable
from tallygram.io.tables.plain import FastTextTable, FolderTable, LinesTable, UtteranceTable
from tallygram.io.tables.table import SAMPLE_ROWS, FileOptions, Table
from tallygram.io.tables.workbook import WorkbookTable, read_sheet
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note

_FULL_PIPE_BYTES = 1 << 15
# A sample has this many bytes, or more if its lines are so long that it would have too few.
_SAMPLE_BYTES, _LEAST_SAMPLE_LINES, _MOST_SAMPLE_BLOCKS = 1 << 17, 40, 8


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
    if options.ids and format_suffix(path) in set(TABLES) - {".tsv", ".tab"}:
        raise InputError(
            f"--ids is for lines of text, but {os.fspath(path)} is a table. Name its text with "
            "--text, and keep its ids in an output with --keep-columns."
        )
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
    start = file.read(8)
    file.seek(0)
    if start.startswith(ARROW_STARTS):
        return ArrowTable(path, options, file)
    parquet, workbook = start.startswith(PARQUET_START), start.startswith(WORKBOOK_STARTS)
    if not (parquet or workbook) and suffix in (".parquet", *WORKBOOKS):
        if compression_suffix(path):
            file = io.BytesIO(b"".join(decompressed(path)))
        # Some programs call HTML or tab-separated text a workbook.
        is_text = suffix == ".xls" or start.lstrip(codecs.BOM_UTF8 + b" \r\n").startswith(b"<")
        parquet, workbook = suffix == ".parquet", suffix != ".parquet" and not is_text
    if parquet:
        return ParquetTable(path, options, file)
    if not workbook:
        return None
    sheet = read_sheet(file, source_name(path), options.sheet, expected)
    layout = _layout(sheet.first_rows, path, options, expected)
    return WorkbookTable(path, options, sheet, layout)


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
    if options.ids:
        return UtteranceTable(path, options, taken[0], chain(taken[1:], blocks))
    if options.delimiter == "none":
        return LinesTable(path, options, chain(taken, blocks))
    head, rest = taken[0], chain(taken[1:], blocks)
    if not (live or final):
        head = _long_enough(head, rest)
    while live and head.line_count < (options.header_rows or 0) and (more := next(rest, None)):
        head = Block.join([head, more])
    if options.delimiter is None and (
        reason := why_not_rows(head.data[:_SAMPLE_BYTES].decode(errors="ignore"), source_name(path))
    ):
        raise InputError(reason)
    count = max(_LEAST_SAMPLE_LINES, int(np.searchsorted(head.offsets, _SAMPLE_BYTES)))
    count = min(count, SAMPLE_ROWS)
    # On a pipe only the first line counts, or the reading would depend on timing.
    lines, suffix = head.slice(0, 1 if live else count).text_lines(), format_suffix(path)
    final = final and count >= head.line_count
    delimiter = _given_delimiter(options.delimiter)
    found = guess_format(
        lines,
        suffix,
        expected,
        delimiter=delimiter,
        header=bool(options.header_rows) or options.header,
        scoring=scoring,
        final=final,
    )
    if found.kind == "json":
        lone = not live and suffix not in (".jsonl", ".ndjson")
        return JsonTable(path, options, head, rest, expected, lone)
    if found.kind == "fasttext":
        return FastTextTable(path, options, chain([head], rest))
    if found.kind == "lines":
        if scoring and live and "\t" in lines[0].strip():
            note("Reading each line as one text. If this is a table, add --delimiter tab.")
        return LinesTable(path, options, chain([head], rest))
    if live and options.header is None and not options.header_rows:
        options = replace(options, header=found.named)
    first = FirstRecords.of(head.slice(found.skipped, head.line_count), count, found.dialect, final)
    layout = _layout(first.rows, path, options, expected)
    return DelimitedTable(path, options, first, rest, found.dialect, layout)


def _layout(
    rows: Sequence[Row], path: PathLike, options: FileOptions, expected: Sequence[str]
) -> Layout:
    return find_layout(rows, options.header, expected, source_name(path), options.header_rows)


def _long_enough(head: Block, rest: Iterator[Block]) -> Block:
    """With further blocks, where lines are so long that one is too little to judge by."""
    blocks = [head]
    while sum(block.line_count for block in blocks) < _LEAST_SAMPLE_LINES:
        if len(blocks) == _MOST_SAMPLE_BLOCKS or (block := next(rest, None)) is None:
            break
        blocks.append(block)
    return Block.join(blocks)


def _given_delimiter(given: str | None) -> str | None:
    delimiter = "\t" if given in ("tab", "\\t") else given
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise InputError(f"--delimiter takes one character, tab, none or file; got {given!r}.")
    return delimiter
