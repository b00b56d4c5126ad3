"""Tallygram's own tables of n-grams: exact and enumerable. `hashed_layout` describes them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tallygram.io.container import Stored, require
from tallygram.lm.options import MAX_ORDER
from tallygram.lm.tables.base import Entries, Listing, Matches
from tallygram.lm.tables.hashed_layout import (
    DAMAGED,
    EMPTY,
    FURTHEST,
    cells_per_slot,
    home_of,
    homes_for,
    listings,
    rank_of,
    read_only,
    region_sizes,
    slots_for,
)
from tallygram.lm.tables.shards import ROOT, SHARED, follow
from tallygram.runtime.errors import InputError
from tallygram.runtime.jit.intrinsics import choose, equal_among_16, lowest_bit
from tallygram.runtime.jit.kernel import inline, kernel, prefetch

START, HOMES, SLOTS, FIRST_REFERENCE = range(4)  # What the directory says of a region.
BLOCK = 256  # The tokens that are searched for together.

U64 = np.uint64
# A row of scratch is one search, which grows by an older word at each order: the position of its
# newest token, the reference of the n-gram so far, the older word to add, its place among the
# routes, its rank, the first cell of its home, and whether every step so far was found.
_TOKEN, _REFERENCE, _WORD, _PLACE, _RANK, _CELL, _FOUND = range(7)
_WINDOW = 16  # The cells that a search compares at once.


@inline
def _find_homes(
    routes: np.ndarray,
    regions: np.ndarray,
    cells: np.ndarray,
    width: int,
    scratch: np.ndarray,
    count: int,
) -> None:
    """Find and prefetch the home of each n-gram made of a _WORD and its suffix's _REFERENCE."""
    for j in range(count):
        s = scratch[j]
        word, place = s[_WORD], follow(routes, s[_PLACE], s[_WORD])
        region, rank = regions[U64(max(place, SHARED))], rank_of(s[_REFERENCE], word)
        home = home_of(rank, region[HOMES])
        at, reference = region[START] + home * width, region[FIRST_REFERENCE] + home
        s[_PLACE], s[_RANK], s[_CELL], s[_REFERENCE] = place, rank, at, reference
        prefetch(cells, at)
        prefetch(cells, at + _WINDOW - 1)
    for j in range(count):  # One search in eight goes on into a second window.
        at = scratch[j, _CELL]
        prefetch(cells, at + (2 * _WINDOW - 1) * (cells[U64(at + 12)] <= scratch[j, _RANK]))


@inline
def _search(cells: np.ndarray, home: int, width: int, rank: int, word: int) -> tuple[bool, int]:
    """Whether an n-gram is at or after the cell `home`, and by how many cells."""
    # `firsts` has a bit for the first cell of each whole slot in a window.
    firsts, step, past = (0x1111, 16, 0) if width == 4 else (0x1249, 15, 0)
    while True:
        at = home + past
        hits = equal_among_16(cells, at, rank) & (equal_among_16(cells, at, word) >> 1) & firsts
        if hits | (cells[U64(at + step - width)] > rank):
            return hits != 0, past + lowest_bit(hits | 1 << 16) % 16
        past += step
        if past > 4 * FURTHEST or home + past + _WINDOW > len(cells):
            return False, 0


@inline
def _slots_in(cells: int, width: int) -> int:
    """`cells // width`, for a width of 3 or 4, without a division."""
    return (cells * (0x4000 if width == 4 else 0x5556)) >> 16


@kernel
def find_ngrams(
    unigrams: np.ndarray,
    routes: np.ndarray,
    directory: np.ndarray,
    cells: np.ndarray,
    tokens: np.ndarray,
    boundary: int,
    length: np.ndarray,
    log_prob: np.ndarray,
    backoff: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Fill in Matches, one order at a time over a block, so that many reads are under way at once.

    An n-gram is looked for only if both its suffix and its prefix were found.
    """
    for first in range(0, len(tokens), BLOCK):
        wanted = 0
        for i in range(first, min(first + BLOCK, len(tokens))):
            word, s = tokens[U64(i)], scratch[U64(wanted)]
            length[U64(i)], log_prob[U64(i)] = 1, unigrams[word, 0]
            backoff[0, U64(i)] = unigrams[word, 1]
            s[_TOKEN], s[_REFERENCE], s[_PLACE] = i, word, ROOT
            s[_WORD] = tokens[U64(max(i - 1, 0))]
            wanted += (i > 0) & (word != boundary)
        for k in range(1, len(backoff)):
            width, weights, count, wanted = 3 + (k < len(directory)), backoff[k], wanted, 0
            _find_homes(routes, directory[k - 1], cells, width, scratch, count)
            for j in range(count):
                s = scratch[j]
                found, past = _search(cells, s[_CELL], width, s[_RANK], s[_WORD])
                token, at = U64(s[_TOKEN]), s[_CELL] + past
                bits = choose(
                    found, cells[U64(at + 2)], np.float32(log_prob[token]).view(np.uint32)
                )
                length[token], log_prob[token] = k + found, np.uint32(bits).view(np.float32)
                weights[token] = np.uint32(cells[U64(at + 3)] if width == 4 else 0).view(np.float32)
                s[_REFERENCE] += _slots_in(past, width)
            for j in range(count if k + 1 < len(backoff) else 0):
                s, to = scratch[j], scratch[U64(wanted)]
                i = s[_TOKEN]
                to[_TOKEN], to[_REFERENCE], to[_PLACE] = i, s[_REFERENCE], s[_PLACE]
                to[_WORD] = tokens[U64(max(i - k - 1, 0))]
                wanted += min(length[U64(i)], length[U64(i - 1)]) > k


@kernel
def _locate(
    routes: np.ndarray,
    directory: np.ndarray,
    cells: np.ndarray,
    rows: np.ndarray,
    start: int,
    stop: int,
    references: np.ndarray,
    places: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """For each n-gram `row[start:stop]`: its reference or -1, and its place among the routes."""
    for first in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - first)
        for j in range(count):
            s, row = scratch[j], rows[U64(first + j)]
            s[_REFERENCE], s[_WORD] = row[U64(stop - 1)], row[U64(max(stop - 2, 0))]
            s[_PLACE], s[_FOUND] = ROOT, True
        for k in range(1, stop - start):
            width = 3 + (k < len(directory))
            _find_homes(routes, directory[k - 1], cells, width, scratch, count)
            for j in range(count):
                s = scratch[j]
                found, past = _search(cells, s[_CELL], width, s[_RANK], s[_WORD])
                s[_REFERENCE] += _slots_in(past, width)
                s[_FOUND] &= found
                s[_WORD] = rows[U64(first + j), U64(max(stop - 2 - k, 0))]
        for j in range(count):
            s = scratch[j]
            references[U64(first + j)] = choose(s[_FOUND] != 0, s[_REFERENCE], -1)
            places[U64(first + j)] = s[_PLACE]


class HashTables:
    """`entries_in` and `starts` describe each region, by shard and by order from 2."""

    def __init__(
        self,
        unigrams: np.ndarray,
        routes: np.ndarray,
        entries_in: np.ndarray,
        starts: np.ndarray,
        cells: np.ndarray,
    ) -> None:
        self.unigrams, self.routes, self.cells = map(read_only, (unigrams, routes, cells))
        self.entries_in, self.starts = entries_in, starts
        self.order = entries_in.shape[1] + 1
        self.counts = [len(unigrams), *entries_in.sum(axis=0).tolist()]
        slots = slots_for(entries_in)
        first_reference = slots[SHARED] * (np.arange(len(slots)) != SHARED)[:, None]
        columns = [starts, homes_for(entries_in), slots, first_reference]
        self.directory = np.ascontiguousarray(np.array(columns, np.int64).T)
        self.arrays = (self.unigrams, self.routes, self.directory, self.cells)

    def __reduce__(self) -> tuple[Any, ...]:
        return HashTables, (self.unigrams, self.routes, self.entries_in, self.starts, self.cells)

    @staticmethod
    def scratch(tokens: int = BLOCK) -> np.ndarray:
        """Working space for `find_ngrams`."""
        return np.empty((min(tokens, BLOCK), 8), np.int64)

    def find(self, tokens: np.ndarray, order: int, boundary: int) -> Matches:
        matches = Matches.empty(len(tokens), min(order, self.order))
        find_ngrams(*self.arrays, tokens, boundary, *matches, self.scratch(len(tokens)))
        return matches

    def locate(self, rows: np.ndarray, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """The reference of each n-gram `row[start:stop]` or -1, and its place among the routes."""
        references, places = np.empty((2, len(rows)), np.int64)
        _locate(*self.arrays[1:], rows, start, stop, references, places, self.scratch())
        return references, places

    def region(self, shard: int, order: int) -> np.ndarray:
        """A row of cells for each slot."""
        start, _, slots, _ = self.directory[order - 2, shard]
        return self.cells[start : start + slots * cells_per_slot(order, self.order)].reshape(
            slots, -1
        )

    def listings(self, order: int) -> Iterator[Listing]:
        for shard, count in enumerate(self.entries_in[:, order - 2] if order > 1 else ()):
            if np.count_nonzero(self.region(shard, order)[:, 1] != EMPTY) != count:
                raise InputError(DAMAGED)
        return listings(self.unigrams, self.region, len(self.entries_in), order)

    def entries(self, order: int) -> Iterator[Entries]:
        return (listing() for listing in self.listings(order))

    @classmethod
    def restore(cls, stored: Stored, words: int) -> "HashTables":
        """The cells go unchecked: whatever they hold, a search is short and stays among them."""
        routes = stored.array("routes", np.int32, None, None)
        entries_in = stored.array("region_entries", np.int64, None, None)
        starts = stored.array("region_starts", np.int64, *entries_in.shape)
        cells = stored.array("cells", np.uint32, None)
        require(routes.size and routes.shape[1].bit_count() == 1, "its routes have the wrong shape")
        require(-len(routes) < routes.min(), "a route leads nowhere")
        require(
            max(routes.max(), SHARED) < len(entries_in) <= routes.size + 1, "a route leads nowhere"
        )
        require(entries_in.shape[1] < MAX_ORDER, "its order is too high")
        for numbers in (entries_in, starts):
            require(((numbers >= 0) & (numbers <= len(cells))).all(), "a region is out of range")
        sizes = region_sizes(entries_in)
        inside = (starts + sizes <= len(cells)).all() and sizes.sum() == len(cells)
        require(inside, "a region is out of range")
        return cls(
            stored.array("unigrams", np.float32, words, 2), routes, entries_in, starts, cells
        )
