"""Kernels that split a block of CSV, provided that it follows RFC 4180 and fits its table.

They look at 16 bytes at a time, and stop only at quotes, delimiters and line feeds.
"""

from typing import NamedTuple

import numpy as np

from tallygram.io.lines import Block
from tallygram.io.tables.quoting import Dialect
from tallygram.io.utf8 import Utf8
from tallygram.runtime.jit.intrinsics import equal_among_16, load_eight, lowest_bit, store_eight
from tallygram.runtime.jit.kernel import inline, kernel

_FEED, _RETURN = ord("\n"), ord("\r")
_NO_QUOTE = 0xFF  # UTF-8 has no such byte.
_MOST_CELLS_A_BYTE = 4  # Only blank lines in a wide table exceed it, and would waste memory.


class CellIndex(NamedTuple):
    starts: np.ndarray  # The line at which each whole record starts, and that after the last.
    ends: np.ndarray  # Columns by records: the delimiter or line feed that follows each cell.
    quote: int

    def column(self, block: Block, index: int, count: int) -> Utf8:
        """One column of the first `count` records, without its quoting."""
        ends = self.ends[index, :count]
        before = self.ends[index - 1, :count] if index else block.offsets[self.starts[:count]] - 1
        room = int(ends.sum(dtype=np.int64) - before.sum(dtype=np.int64))
        cells, offsets = np.empty(room + 16, np.uint8), np.zeros(count + 1, np.int64)
        data = np.frombuffer(block.data, np.uint8)
        _copy_cells(data, before.astype(np.int32, copy=False), ends, self.quote, cells, offsets)
        return Utf8.of(cells.data, offsets)


def index_cells(block: Block, dialect: Dialect, least_width: int) -> CellIndex | None:
    """None if a quote is out of place, or a row has too many cells or too few."""
    if dialect.spaced or not dialect.delimiter.isascii():
        return None
    if dialect.width * block.line_count > _MOST_CELLS_A_BYTE * len(block.data):
        return None
    quote = ord(dialect.quote) if dialect.quote else _NO_QUOTE
    starts = np.zeros(block.line_count + 1, np.int64)
    ends = np.empty((dialect.width, block.line_count), np.int32)
    data = np.frombuffer(block.data, np.uint8)
    count = _find_cells(data, ord(dialect.delimiter), quote, least_width, starts, ends)
    return None if count < 0 else CellIndex(starts[: count + 1], ends, quote)


@inline
def _matches(data: np.ndarray, at: int, byte: int) -> int:
    """A bit for each of the 16 bytes from `at`, or as many as there are, that is this byte."""
    if at + 16 <= len(data):
        return equal_among_16(data, at, byte)
    bits = 0
    for place in range(at, len(data)):
        if data[place] == byte:
            bits |= 1 << (place - at)
    return bits


@inline
def _without_returns(data: np.ndarray, start: int, end: int) -> int:
    """The end of a cell, before any carriage returns that end its line."""
    if data[end] == _FEED:
        while end > start and data[end - 1] == _RETURN:
            end -= 1
    return end


@kernel
def _find_cells(
    data: np.ndarray,
    delimiter: int,
    quote: int,
    least_width: int,
    starts: np.ndarray,
    ends: np.ndarray,
) -> int:
    """Fill a `CellIndex`. Returns the number of whole records, or -1 where the rules are broken.

    `data` ends in a line feed, so the bytes after a quote or a carriage return can be read.
    """
    width = ends.shape[0]
    record = column = line = cell_start = 0
    is_quoted = False
    for base in range(0, len(data), 16):
        marks = _matches(data, base, quote) | _matches(data, base, _FEED)
        if marks or not is_quoted:
            marks |= _matches(data, base, delimiter)
        while marks:
            at = base + lowest_bit(marks)
            marks &= marks - 1
            if data[at] == quote:
                if is_quoted:  # It closes the cell, or is the first of a pair.
                    after = data[at + 1]
                    ends_line = after == _FEED or (after == _RETURN and data[at + 2] == _FEED)
                    if not (ends_line or after == delimiter or after == quote):  # noqa: SIM109
                        return -1
                elif at != cell_start and data[at - 1] != quote:
                    return -1
                is_quoted = not is_quoted
            elif is_quoted:
                line += data[at] == _FEED
            else:
                if column < width:
                    ends[column, record] = at
                elif _without_returns(data, cell_start, at) > cell_start:
                    return -1
                column += 1
                if data[at] == _FEED:
                    if column < least_width and (
                        column > 1 or _without_returns(data, cell_start, at) > cell_start
                    ):
                        return -1
                    for absent in range(column, width):
                        ends[absent, record] = at
                    record, line, column = record + 1, line + 1, 0
                    starts[record] = line
                cell_start = at + 1
    return record


@inline
def _copy_16(data: np.ndarray, at: int, cells: np.ndarray, to: int) -> None:
    store_eight(cells, to, load_eight(data, at))
    store_eight(cells, to + 8, load_eight(data, at + 8))


@kernel
def _copy_cells(
    data: np.ndarray,
    before: np.ndarray,
    ends: np.ndarray,
    quote: int,
    cells: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Join the cells that lie between `before` and `ends`, with each doubled quote made one."""
    size = 0
    for record in range(len(ends)):
        at = before[record] + 1
        end = _without_returns(data, at, np.int64(ends[record]))
        if at < end and data[at] == quote:
            at, end = at + 1, end - 1
        while at < end:
            # Steps of a fixed size let the processor run ahead. Most of a text is copied here.
            while at + 16 <= end and not equal_among_16(data, at, quote):
                _copy_16(data, at, cells, size)
                at, size = at + 16, size + 16
            count, quotes = min(16, end - at), _matches(data, at, quote)
            if at + 16 <= len(data):  # What is copied past the cell's end is overwritten.
                _copy_16(data, at, cells, size)
            else:
                for place in range(count):
                    cells[size + place] = data[at + place]
            if quotes & ((1 << count) - 1):
                count = lowest_bit(quotes) + 1
                at += 1
            at, size = at + count, size + count
        offsets[record + 1] = size
