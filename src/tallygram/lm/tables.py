"""Tallygram's own tables of n-grams: exact, enumerable, and made a region at a time.

Each shard (see `routing`) has a region for each order from 2. An n-gram is identified by its oldest
word and the *reference* of its suffix: a word's id, a slot's number in the trunk's region, or a
slot's number in a shard's region counted on from the trunk's last. A slot holds four 32-bit cells:

    rank, oldest word, log10 probability, log10 back-off (except at the highest order)

The rank is a reversible hash of the reference. Entries are sorted by rank, each at or after the
home that its rank points to, so a search ends as quickly for an absent n-gram as for a present one.
Every stored n-gram's prefix and suffix are stored too.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tallygram.io.container import DamageError, Stored, require
from tallygram.lm.backoff import Entries, Matches
from tallygram.lm.bits import choose, equal_among_16, lowest_bit
from tallygram.lm.options import MAX_ORDER
from tallygram.lm.routing import ROOT, TRUNK, follow
from tallygram.runtime.errors import InputError
from tallygram.runtime.kernel import inline, kernel, prefetch

EMPTY = 0xFFFFFFFF
START, HOMES, SLOTS, FIRST_REFERENCE = range(4)  # What the directory says of a region.
BLOCK = 256  # The tokens that are searched for together.

U64 = np.uint64
_LOW = U64(0xFFFFFFFF)
_WORD_MIX, _MIX_1, _MIX_2 = U64(0x9E3779B97F4A7C15), U64(0x85EBCA6B), U64(0xC2B2AE35)
_UNMIX_1, _UNMIX_2 = (U64(pow(int(mix), -1, 1 << 32)) for mix in (_MIX_1, _MIX_2))
_TOKEN, _REFERENCE, _WORD, _PLACE, _RANK, _CELL, _FOUND = range(7)  # A row of scratch.
_WINDOW = 16  # The cells that a search compares at once.
_SPARE = 5  # The empty slots at a region's end, into which a window may reach.
_FURTHEST = 1000  # The most slots between an entry and its home.


def homes_for(count: Any) -> Any:
    return count + count // 3 + 1


def slots_for(count: Any) -> Any:
    """Homes, room for the last entries to overflow, and spare slots."""
    return homes_for(count) + np.minimum(count, 128) + _SPARE


def cells_per_slot(order: Any, highest: int) -> Any:
    return 3 + (order < highest)


def region_sizes(counts: np.ndarray) -> np.ndarray:
    """The cells in each region, given its entries by shard and by order from 2."""
    highest = counts.shape[1] + 1
    return slots_for(counts) * cells_per_slot(np.arange(2, highest + 1), highest)


@inline
def rank_of(reference: int, word: int) -> np.uint64:
    rank = ((U64(reference) ^ ((U64(word) * _WORD_MIX) >> U64(32))) * _MIX_1) & _LOW
    return ((rank ^ (rank >> U64(16))) * _MIX_2) & _LOW


@inline
def _reference_of(rank: int, word: int) -> int:
    mixed = (U64(rank) * _UNMIX_2) & _LOW
    mixed = ((mixed ^ (mixed >> U64(16))) * _UNMIX_1) & _LOW
    return np.int64(mixed ^ ((U64(word) * _WORD_MIX) >> U64(32)))


@inline
def _home(rank: int, homes: int) -> int:
    return np.int64((U64(rank) * U64(homes)) >> U64(32))


@inline
def _aim(
    routes: np.ndarray, regions: np.ndarray, cells: np.ndarray, width: int, scratch: np.ndarray, count: int
) -> None:
    """Work out where each _WORD would be before the n-gram _REFERENCE, and start loading that."""
    for j in range(count):
        s = scratch[j]
        word, place = s[_WORD], follow(routes, s[_PLACE], s[_WORD])
        region, rank = regions[U64(max(place, TRUNK))], rank_of(s[_REFERENCE], word)
        home = _home(rank, region[HOMES])
        at, reference = region[START] + home * width, region[FIRST_REFERENCE] + home
        s[_PLACE], s[_RANK], s[_CELL], s[_REFERENCE] = place, rank, at, reference
        prefetch(cells, at)
        prefetch(cells, at + _WINDOW - 1)


@inline
def _search(cells: np.ndarray, home: int, width: int, rank: int, word: int) -> tuple[bool, int]:
    """Whether an n-gram is at or after the cell `home`, and by how many cells."""
    firsts, step, past = (0x1111, 16, 0) if width == 4 else (0x1249, 15, 0)
    while True:
        at = home + past
        hits = equal_among_16(cells, at, rank) & (equal_among_16(cells, at, word) >> 1) & firsts
        if hits | (cells[U64(at + step - width)] > rank):
            return hits != 0, past + lowest_bit(hits | 1 << 16) % 16
        past += step
        if past > 4 * _FURTHEST or home + past + _WINDOW > len(cells):
            return False, 0


@inline
def _slots_in(cells: int, width: int) -> int:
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
            _aim(routes, directory[k - 1], cells, width, scratch, count)
            for j in range(count):
                s = scratch[j]
                found, past = _search(cells, s[_CELL], width, s[_RANK], s[_WORD])
                i, at = U64(s[_TOKEN]), s[_CELL] + past
                bits = choose(found, cells[U64(at + 2)], np.float32(log_prob[i]).view(np.uint32))
                length[i], log_prob[i] = k + found, np.uint32(bits).view(np.float32)
                weights[i] = np.uint32(cells[U64(at + 3)] if width == 4 else 0).view(np.float32)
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
    for first in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - first)
        for j in range(count):
            s, row = scratch[j], rows[U64(first + j)]
            s[_REFERENCE], s[_WORD] = row[U64(stop - 1)], row[U64(max(stop - 2, 0))]
            s[_PLACE], s[_FOUND] = ROOT, True
        for k in range(1, stop - start):
            width = 3 + (k < len(directory))
            _aim(routes, directory[k - 1], cells, width, scratch, count)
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


@kernel
def rank_all(
    references: np.ndarray, suffixes: np.ndarray, words: np.ndarray, ranks: np.ndarray
) -> None:
    for i in range(len(words)):
        ranks[i] = rank_of(references[suffixes[i]], words[i])


@kernel
def _fill(
    sorted_keys: np.ndarray,
    words: np.ndarray,
    log_prob: np.ndarray,
    backoff: np.ndarray,
    homes: int,
    region: np.ndarray,
    slots: np.ndarray,
) -> bool:
    slot, last = -1, region.shape[1] - 1
    for key in sorted_keys:
        rank, i = key >> U64(32), key & _LOW
        slot = max(slot + 1, _home(rank, homes))
        if slot >= min(len(region) - _SPARE, _home(rank, homes) + _FURTHEST):
            return False
        entry = region[U64(slot)]
        entry[last] = backoff[i]
        entry[0], entry[1], entry[2], slots[i] = rank, words[i], log_prob[i], slot
    return True


def sort_keys(ranks: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The chosen rows in the order of their ranks, each as its rank and then its number."""
    keys = np.empty((len(rows), 2), np.uint32)
    keys[:, 0], keys[:, 1] = rows, ranks if len(rows) == len(ranks) else ranks[rows]
    joined = keys.view(U64).ravel()
    joined.sort()
    return joined


def fill_region(
    cells: np.ndarray,
    keys: np.ndarray,
    words: np.ndarray,
    log_prob: np.ndarray,
    backoff: np.ndarray,
) -> np.ndarray:
    """Write the rows that `sort_keys` chose into a region. Returns the slot of each."""
    cells.fill(EMPTY)
    region, slots = cells.reshape(slots_for(len(keys)), -1), np.zeros(len(words), np.uint32)
    weights = log_prob.view(np.uint32), backoff.view(np.uint32)
    if not _fill(keys, words, *weights, homes_for(len(keys)), region, slots):
        raise InputError("These n-grams collide in the hash table far more than chance allows.")
    return slots


@kernel
def _step_down(
    trunk: np.ndarray, own: np.ndarray, references: np.ndarray, rows: np.ndarray, column: int
) -> bool:
    """Put each referenced n-gram's oldest word in a column, and move on to its suffix."""
    for i in range(len(references)):
        slot = references[i]
        if slot >= len(trunk) + len(own):
            return False
        entry = trunk[U64(slot)] if slot < len(trunk) else own[U64(slot - len(trunk))]
        rows[i, U64(column)], references[i] = entry[1], _reference_of(entry[0], entry[1])
        ahead = references[U64(min(i + 16, len(references) - 1))]
        prefetch(own, max(ahead - len(trunk), 0) * own.shape[1])
        prefetch(trunk, min(ahead, len(trunk)) * trunk.shape[1])
    return True


def list_region(
    region: Callable[[int, int], np.ndarray], shard: int, order: int, words: int
) -> Iterator[Entries]:
    """A region's n-grams, in pieces. `region(shard, order)` gives the slots of any region."""
    lower = [(region(TRUNK, k), region(shard, k)) for k in range(order, 1, -1)]
    trunk, slots = lower[0]
    for first in range(0, len(slots), 1 << 16):
        used = first + np.flatnonzero(slots[first : first + (1 << 16), 1] != EMPTY)
        references, rows = used + len(trunk), np.empty((len(used), order), np.uint32)
        sound = all(_step_down(*pair, references, rows, k) for k, pair in enumerate(lower))
        rows[:, -1] = references
        if not sound or rows.max(initial=0) >= words:
            raise InputError("The model is damaged: an n-gram refers to nothing. Train it again.")
        weights = slots.take(used, axis=0).view(np.float32)
        backoff = weights[:, 3].copy() if slots.shape[1] == 4 else np.zeros(len(used), np.float32)
        yield Entries(rows, weights[:, 2].copy(), backoff)


def read_only(array: np.ndarray) -> np.ndarray:
    """Kernels are compiled anew for arrays that differ in this, and mapped files are read-only."""
    view = array.view()
    view.flags.writeable = False
    return view


def list_unigrams(unigrams: np.ndarray) -> Entries:
    ids = np.arange(len(unigrams), dtype=np.uint32)[:, None]
    return Entries(ids, unigrams[:, 0].copy(), unigrams[:, 1].copy())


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
        first_reference = slots[TRUNK] * (np.arange(len(slots)) != TRUNK)[:, None]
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

    def positions(self, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
        """The place in `entries(stop - start)` of each `row[start:stop]`, which must be stored."""
        references, places = self.locate(rows, start, stop)
        if stop - start == 1:
            return references
        shards, regions = np.maximum(places, TRUNK), self.directory[stop - start - 2]
        used = [self.region(shard, stop - start)[:, 1] != EMPTY for shard in range(len(regions))]
        offsets = np.cumsum(regions[:, SLOTS]) - regions[:, SLOTS] - regions[:, FIRST_REFERENCE]
        if references.min(initial=0) < 0:
            raise InputError("The model is damaged: an n-gram lacks its prefix. Train it again.")
        return np.cumsum(np.concatenate(used))[offsets[shards] + references] - 1

    def region(self, shard: int, order: int) -> np.ndarray:
        start, _, slots, _ = self.directory[order - 2, shard]
        return self.cells[start : start + slots * cells_per_slot(order, self.order)].reshape(
            slots, -1
        )

    def entries(self, order: int) -> Iterator[Entries]:
        if order == 1:
            yield list_unigrams(self.unigrams)
            return
        for shard in range(len(self.entries_in)):
            yield from list_region(self.region, shard, order, len(self.unigrams))

    @classmethod
    def restore(cls, stored: Stored, words: int) -> "HashTables":
        """Whatever the cells hold, a search is short and stays among them, so only the rest is checked."""
        routes = stored.array("routes", np.int32, None, None)
        entries_in = stored.array("region_entries", np.int64, None, None)
        starts = stored.array("region_starts", np.int64, *entries_in.shape)
        cells = stored.array("cells", np.uint32, None)
        require(routes.size and routes.shape[1].bit_count() == 1, "its routes have the wrong shape")
        require(-len(routes) < routes.min(), "a route leads nowhere")
        require(max(routes.max(), TRUNK) < len(entries_in) < 1 << 24, "a route leads nowhere")
        require(entries_in.shape[1] < MAX_ORDER, "its order is too high")
        for numbers in (entries_in, starts):
            require(((numbers >= 0) & (numbers <= len(cells))).all(), "a region is out of range")
        sizes = region_sizes(entries_in)
        if (starts + sizes > len(cells)).any() or sizes.sum() != len(cells):
            raise DamageError("a region is out of range")
        return cls(
            stored.array("unigrams", np.float32, words, 2), routes, entries_in, starts, cells
        )
