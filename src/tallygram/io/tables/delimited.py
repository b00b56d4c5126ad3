"""CSV, TSV and their kin.

Kernels split a block that follows RFC 4180 and fits the table. Any other goes through the csv
module, a record at a time, where stray quotes are repaired and bad rows are reported.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, dropwhile, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, string_column
from tallygram.io.infer.footer import (
    MAYBE_FOOTER,
    MOST_FOOTER_BYTES,
    MOST_FOOTER_ROWS,
    certain_footer,
    possible_footer,
)
from tallygram.io.infer.header import Layout, filled, has_row_names, least_width, used_width
from tallygram.io.infer.spills import SpillJudge
from tallygram.io.lines import MAX_LINE_BYTES, Block, Fault
from tallygram.io.names import listed, unique_names
from tallygram.io.tables.quoting import Dialect, Record, are_rows, split_records
from tallygram.io.tables.table import FileOptions, Parsed, Table
from tallygram.io.utf8 import Utf8

if TYPE_CHECKING:
    from tallygram.io.tables.strict_csv import CellIndex

_LEAST_KERNEL_BYTES = 1 << 15  # The csv module splits less in the time that kernels take to load.


class _RawBlock(NamedTuple):
    block: Block
    starts: np.ndarray  # The line of the block at which each record starts, then the line count.
    split: "list[Record] | CellIndex"
    first_row: int  # Counted in records, where the block counts lines.

    def without_last(self, count: int) -> "_RawBlock":
        if not count:
            return self
        starts = self.starts[:-count]
        return _RawBlock(self.block.slice(0, starts[-1]), starts, self.split, self.first_row)


class FirstRecords(NamedTuple):
    """The start of a file, split in its dialect."""

    block: Block
    records: list[Record]
    rows: list[list[str]]  # Each record's cells or, where its quotes make no sense, its line.

    @classmethod
    def of(cls, block: Block, count: int, dialect: Dialect, final: bool) -> "FirstRecords":
        """From the first `count` lines. `final` says that they are the whole file."""
        lines = block.slice(0, count).text_lines()
        records = list(split_records(lines, dialect, final))
        return cls(block, records, [record.cells or [lines[record.start]] for record in records])


class DelimitedTable(Table):
    format = "delimited"

    def __init__(
        self,
        path: PathLike,
        options: FileOptions,
        first: FirstRecords,
        rest: Iterator[Block],
        dialect: Dialect,
        layout: Layout,
    ) -> None:
        super().__init__(path, options, iter(()))
        head, records, rows = first
        titles, headings, above = layout.titles, layout.headings, layout.first_data_row
        if records:
            self._note_layout(layout, rows, head.first_line + records[titles].start)
        body = [row for row in rows[above:] if filled(row)]
        if headings is not None and has_row_names(headings, body):
            headings = ["", *headings]
        self.has_header = headings is not None
        self._headings = headings or [""] * dialect.width
        self.names = unique_names(self._headings)
        self.dialect = replace(dialect, width=len(self.names))
        self.spelling = (dialect.delimiter, dialect.quote == "'", self.names)
        self._least_width = least_width(body, len(self.names))
        self._first_rows = body[:100]
        self.header_rows = rows[titles:above]
        self._named_width = used_width(self._headings) or len(self.names)
        if self._named_width < len(self.names):
            self._spills = SpillJudge(body, self._named_width, dialect.delimiter)
        skipped = records[above - 1].stop if above else 0
        if headings is not None:
            self.preamble = head.slice(records[titles].start, skipped).data
        if faults := head.slice(0, skipped).faults:
            raise faults[0].error(path)
        self._chunks = self._cut(chain([head.slice(skipped, head.line_count)], rest), above + 1)

    @property
    def headings(self) -> list[str]:
        return self._headings if self.has_header else self.names

    def shown_rows(self, chunk: _RawBlock, rows: np.ndarray) -> np.ndarray:
        if len(rows) == len(chunk.starts) - 1:
            return np.arange(chunk.first_row, chunk.first_row + len(rows))
        return chunk.first_row + np.searchsorted(chunk.starts, rows - chunk.block.first_line)

    def _cut(self, blocks: Iterator[Block], row: int) -> Iterator[_RawBlock]:
        """Chunks that end where a record does."""
        waiting: list[Block] = []
        size = retry_at = 0
        for block in blocks:
            waiting.append(block)
            size += len(block.data)
            if size < retry_at and not self.live:  # Waiting twice as long keeps the work linear.
                continue
            whole = Block.join(waiting)
            chunk = self._records(whole, row, final=size > MAX_LINE_BYTES)
            chunk = chunk.without_last(len(self._loose_end(chunk)))  # Until more rows follow.
            row += len(chunk.starts) - 1
            if chunk.block.line_count:
                yield chunk
            left = whole.slice(chunk.block.line_count, whole.line_count)
            waiting, size = [left] if left.line_count else [], len(left.data)
            retry_at = min(2 * size, MAX_LINE_BYTES)
        if waiting:
            chunk = self._without_footer(self._records(Block.join(waiting), row, final=True))
            if chunk.block.line_count:
                yield chunk

    def _loose_end(self, chunk: _RawBlock) -> list[list[str]]:
        """The last few rows, from a blank one on, if none of them fills the table's columns."""
        rows: list[list[str]] = []
        block, starts = chunk.block, chunk.starts[-MOST_FOOTER_ROWS - 1 :]
        for stop, start in pairwise(starts[::-1]):
            if self.live or len(block.data) - block.offsets[start] > MOST_FOOTER_BYTES:
                break
            lines = block.slice(start, stop).text_lines()
            cells = next(split_records(lines, self.dialect, final=True)).cells
            if cells is None or used_width(cells) >= self._least_width:
                break
            rows.insert(0, cells)
        return list(dropwhile(filled, rows))

    def _without_footer(self, chunk: _RawBlock) -> _RawBlock:
        rows = self._loose_end(chunk)
        lines = chunk.block.first_line + chunk.starts[-len(rows) - 1 :]
        if (footer := certain_footer(rows)) is None:
            if (at := possible_footer(self._first_rows, rows)) is not None:
                self.note_once("footer", lines[at], MAYBE_FOOTER)
            return chunk
        shown = listed([" ".join(row).strip() for row in rows[footer.start :] if filled(row)], 3)
        message = f"the footer that starts here is left out: {shown}."
        self.note_once("footer", lines[footer.start], message)
        return chunk.without_last(len(rows) - footer.data_end)

    def _records(self, block: Block, row: int, final: bool) -> _RawBlock:
        split: list[Record] | CellIndex
        if index := None if final else _strict_index(block, self.dialect, self._least_width):
            split, starts = index, index.starts
        else:
            split = list(split_records(block.text_lines(), self.dialect, final))
            starts = np.array([0, *(record.stop for record in split)])
        whole = starts[-1] == block.line_count
        return _RawBlock(block if whole else block.slice(0, starts[-1]), starts, split, row)

    def _parse(self, chunk: _RawBlock, columns: Sequence[str]) -> Parsed:
        unnamed = self.names[self._named_width :]
        if not unnamed or not set(unnamed).isdisjoint(columns):
            return self._split(chunk, columns)
        batch, faults, records = self._split(chunk, self.names)
        arrays, faults = dict(batch.columns), list(faults)
        sizes = sum(np.diff(batch.text(name).offsets) for name in unnamed)
        if len(spilled := np.flatnonzero(sizes)):
            arrays[self.names[self._named_width - 1]] = self._mend_spills(batch, spilled, faults)
        return Parsed(Batch({name: arrays[name] for name in columns}, batch.rows), faults, records)

    def _mend_spills(self, batch: Batch, spilled: np.ndarray, faults: list[Fault]) -> pa.Array:
        """The last named column, with its cut texts made whole. Slipped rows join `faults`."""
        start, delimiter = self._named_width - 1, self.dialect.delimiter
        last = batch.columns[self.names[start]].to_pylist()
        for position, row in zip(spilled, batch.take(spilled).tuples(), strict=True):
            line = int(batch.rows[position])
            if used_width(row) <= self._named_width:
                continue
            if (verdict := self._spills.judge(row)) == "slipped":
                what = f"its {self._spills.last_column} has slipped to the right, under no heading."
                faults.append(
                    Fault(line, f"{what} Put quotes around a text that holds {delimiter!r}.")
                )
            elif verdict == "text":
                last[position] = delimiter.join(row[start : used_width(row)])
                message = (
                    "here and perhaps below, cells under no heading are read as the rest of the "
                    "text before them. If they are not, give their column a heading."
                )
                self.note_once("spill", line, message)
            else:
                self.note_once(
                    "remark", line, "here and perhaps below, cells under no heading are not read."
                )
        return string_column(last)

    def _split(self, chunk: _RawBlock, columns: Sequence[str]) -> Parsed:
        block, starts, split, _ = chunk
        rows = block.first_line + starts[:-1]
        owners = np.searchsorted(rows, [fault.line for fault in block.faults], "right") - 1
        faults = {
            int(rows[owner]): fault.reason
            for owner, fault in zip(owners, block.faults, strict=True)
        }
        indices = [self.names.index(name) for name in columns]
        if isinstance(split, list):
            grid = [self._cells(record, block.first_line, faults) for record in split[: len(rows)]]
            arrays = [string_column([cells[index] for cells in grid]) for index in indices]
        else:
            arrays = [split.column(block, index, len(rows)).column() for index in indices]
        return Parsed(
            Batch(dict(zip(columns, arrays, strict=True)), rows),
            [Fault(*fault) for fault in faults.items()],
            Utf8.of(block.data, block.offsets[starts]),
        )

    def _cells(self, record: Record, first_line: int, faults: dict[int, str]) -> list[str]:
        """A record as exactly one cell a column."""
        cells, line, width = record.cells, first_line + record.start, len(self.names)
        if record.repaired and cells:
            self.note_once("quotes", line, "quotes that do not pair up are read as text.")
        if cells is None:
            reason = "a quote is not closed, or one inside a quoted cell is not doubled."
        elif len(cells) == width:
            return cells
        elif used_width(cells) > width:
            reason = (
                f"it has {used_width(cells)} cells, but the table has {width} columns. "
                f"Put quotes around a text that holds {self.dialect.delimiter!r}."
            )
        elif len(cells) < self._least_width and filled(cells):
            reason = (
                f"{self.dialect.delimiter.join(cells)[:60]!r} fills {len(cells)} of the {width} "
                "columns. If it is a footer or a remark, delete it. If it is a row, add the "
                "missing cells, or put quotes around a text with a line break."
            )
        else:
            return (cells + [""] * width)[:width]
        faults.setdefault(line, reason)
        return [""] * width


def _strict_index(block: Block, dialect: Dialect, least_width: int) -> "CellIndex | None":
    if len(block.data) < _LEAST_KERNEL_BYTES:
        return None
    from tallygram.io.tables.strict_csv import index_cells

    index = index_cells(block, dialect, least_width)
    return None if index is None or _swallows_rows(block, index.starts, dialect) else index


def _swallows_rows(block: Block, starts: np.ndarray, dialect: Dialect) -> bool:
    """Whether some record of several lines is really rows between two stray quotes."""
    spanning = np.flatnonzero(np.diff(starts) > 1)
    if len(spanning) > 50:  # Few have a first line with every cell, and NumPy finds them faster.
        marks = np.flatnonzero(np.frombuffer(block.data, np.uint8) == ord(dialect.delimiter))
        before, after = (
            np.searchsorted(marks, block.offsets[starts[spanning] + i]) for i in (0, 1)
        )
        spanning = spanning[after - before == dialect.width - 1]
    for record in spanning:
        bounds = pairwise(block.offsets[starts[record] : starts[record + 1] + 1].tolist())
        if are_rows((block.data[start:stop].decode() for start, stop in bounds), dialect):
            return True
    return False
