"""Counting the n-grams and skip-grams of each text, as hashes.

A text's keys form a grid: a line for each length of n-gram and then each size of skip, and a
column for each starting place, counting a `GAP` at either end. Where there is none, it holds 0.
"""

from typing import NamedTuple

import numpy as np

from tallygram.runtime.jit.kernel import inline, kernel
from tallygram.text.tokeniser import GAP, Tokens, extend

U = np.uint64
SEVERAL = U(1)  # This bit of a key says that it stands for more than one token.
_SKIPPED = U(0x6A09E667F3BCC909)


class Counts(NamedTuple):
    """Row `i` has the distinct `keys[offsets[i]:offsets[i + 1]]`, each with its value."""

    keys: np.ndarray
    values: np.ndarray
    offsets: np.ndarray


def count_ngrams(tokens: Tokens, longest: int, skip: int) -> Counts:
    """Each text's n-grams of up to `longest` tokens, and pairs with up to `skip` between."""
    rows, lines = len(tokens.offsets) - 1, longest + skip
    width = 2 + (len(tokens.hashes) if rows < 2 else int(np.diff(tokens.offsets).max()))
    room = (len(tokens.hashes) + 2 * rows) * lines + 1
    counts = Counts(
        np.empty(room, np.uint64), np.empty(room, np.float32), np.empty(rows + 1, np.int64)
    )
    grid, seen = np.empty(width * lines, np.uint64), np.empty(_slots_for(width * lines), np.int32)
    size = _count_ngrams(*tokens, longest, skip, grid, seen, *counts)
    return Counts(counts.keys[:size], counts.values[:size], counts.offsets)


def key_grids(tokens: Tokens, longest: int, skip: int) -> np.ndarray:
    """Every text's grid, flattened, one after another."""
    grids = np.empty(
        (len(tokens.hashes) + 2 * len(tokens.offsets) - 2) * (longest + skip), np.uint64
    )
    _fill_grids(*tokens, longest, skip, grids)
    return grids


def grid_places(
    offsets: np.ndarray, cells: np.ndarray, longest: int, skip: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For cells of `key_grids`: the text, the first and last token, and whether it is a skip-gram.

    Tokens count through all the texts. A text's edges are one place outside its own tokens.
    """
    starts = (offsets + 2 * np.arange(len(offsets))) * (longest + skip)
    rows = np.searchsorted(starts, cells, side="right") - 1
    lines, columns = np.divmod(cells - starts[rows], np.diff(offsets)[rows] + 2)
    first, skips = offsets[rows] + columns - 1, lines >= longest
    return rows, first, first + np.where(skips, lines - longest + 2, lines), skips


def _slots_for(keys: int) -> int:
    """The size of a table for this many keys: roomy, where that costs little memory."""
    return (16 if keys < 1 << 16 else 2) * keys + (1 << 20) * (keys >= 1 << 16)


@inline
def _fill_grid(hashes: np.ndarray, longest: int, skip: int, grid: np.ndarray) -> None:
    """One text's grid. Each line of n-grams extends the line above it by a token."""
    size = len(hashes)
    width = size + 2
    grid[0] = grid[size + 1] = GAP
    for at in range(size):
        grid[at + 1] = hashes[at]
    for line in range(1, longest + skip):
        keys, skips = grid[line * width :], line >= longest
        reach = line - longest + 2 if skips else line
        filled = width - reach if size and width > reach else 0
        before, last = grid[0 if skips else (line - 1) * width :], grid[reach:]
        salt = _SKIPPED if skips else U(0)
        for at in range(filled):
            keys[at] = extend(before[at] ^ salt, last[at]) | SEVERAL
        for at in range(filled, width):
            keys[at] = 0
        if skips and filled:
            keys[0] = keys[filled - 1] = 0
    for at in range(width):
        grid[at] = U(0) if grid[at] == GAP else grid[at] & ~SEVERAL


@kernel
def _fill_grids(
    hashes: np.ndarray, offsets: np.ndarray, longest: int, skip: int, grids: np.ndarray
) -> None:
    """Each text's grid, one after another."""
    for row in range(len(offsets) - 1):
        grid = grids[(offsets[row] + 2 * row) * (longest + skip) :]
        _fill_grid(hashes[offsets[row] : offsets[row + 1]], longest, skip, grid)


@kernel
def _count_ngrams(
    hashes: np.ndarray,
    bounds: np.ndarray,
    longest: int,
    skip: int,
    grid: np.ndarray,
    seen: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
) -> int:
    """Write each text's distinct keys and their counts. Returns how many there are in all.

    `grid` and `seen` are scratch: one text's keys, and a hash table of places in `keys`.
    """
    size = offsets[0] = 0
    for row in range(len(bounds) - 1):
        _fill_grid(hashes[bounds[row] : bounds[row + 1]], longest, skip, grid)
        cells = (bounds[row + 1] - bounds[row] + 2) * (longest + skip)
        slots = U(16 * cells if 16 * cells < len(seen) else len(seen))
        for slot in range(slots):
            seen[slot] = -1
        for cell in range(cells):
            key = grid[cell]
            if key == U(0):
                continue
            place = (key >> U(32)) * slots >> U(32)
            while True:
                # A key that is new is written at the end, where an empty slot then points.
                held = seen[place]
                keys[U(size)], values[U(size)] = key, 0
                number = U(size) if held < 0 else U(held)
                if keys[number] == key:
                    break
                place = place + U(1) if place + U(1) < slots else U(0)
            seen[place] = number
            values[number] += np.float32(1)
            size += held < 0
        offsets[row + 1] = size
    return size
