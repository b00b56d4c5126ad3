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
from tallygram.lm.bits import choose
from tallygram.lm.options import MAX_ORDER
from tallygram.lm.routing import ROOT, TRUNK, follow
from tallygram.runtime.errors import InputError
from tallygram.runtime.kernel import inline, kernel, prefetch

EMPTY = 0xFFFFFFFF
START, HOMES, SLOTS, FIRST_REFERENCE = range(4)  # What the directory says of a region.
BLOCK = 512  # The tokens that are searched for together.

U64 = np.uint64
_LOW = U64(0xFFFFFFFF)
_WORD_MIX, _MIX_1, _MIX_2 = U64(0x9E3779B97F4A7C15), U64(0x85EBCA6B), U64(0xC2B2AE35)
_UNMIX_1, _UNMIX_2 = (U64(pow(int(mix), -1, 1 << 32)) for mix in (_MIX_1, _MIX_2))
_AHEAD = 24


def homes_for(count: Any) -> Any:
    return count + count // 3 + 1


def slots_for(count: Any) -> Any:
    """Homes, room for the last entries to overflow, and the four slots that a search reads."""
    return homes_for(count) + np.minimum(count, 128) + 4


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
def _search(cells: np.ndarray, at: int, width: int, room: int, rank: int, word: int) -> int:
    """How many slots past its home, at cell `at`, an n-gram would be. `room` slots follow home."""
    steps = np.int64(cells[U64(at)] < rank) + np.int64(cells[U64(at + width)] < rank)
    steps += np.int64(cells[U64(at + 2 * width)] < rank) + np.int64(
        cells[U64(at + 3 * width)] < rank
    )
    at += steps * width
    while (cells[U64(at)] < rank + np.int64(cells[U64(at + 1)] != word)) & (steps < room):
        at, steps = at + width, steps + 1
    return steps


@inline
def _aim(
    directory: np.ndarray,
    k: int,
    width: int,
    place: int,
    reference: int,
    word: int,
    aim: np.ndarray,
) -> None:
    """Work out where to search for `word` before the k-gram `reference`, and for what."""
    shard, rank = U64(max(place, TRUNK)), rank_of(reference, word)
    home = _home(rank, directory[U64(k - 1), shard, HOMES])
    aim[0] = directory[U64(k - 1), shard, START] + home * width
    aim[1] = directory[U64(k - 1), shard, SLOTS] - 1 - home
    aim[2], aim[3] = rank, word
    aim[4] = directory[U64(k - 1), shard, FIRST_REFERENCE] + home


@inline
def _fetch(cells: np.ndarray, at: int, width: int) -> None:
    prefetch(cells, at)
    prefetch(cells, at + 4 * width)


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

    A row of `scratch` is a search: what `_aim` fills, then the token's position and its place.
    """
    for first in range(0, len(tokens), BLOCK):
        live = 0
        for i in range(first, min(first + BLOCK, len(tokens))):
            word = tokens[U64(i)]
            length[U64(i)], log_prob[U64(i)] = 1, unigrams[word, 0]
            backoff[0, U64(i)] = unigrams[word, 1]
            search = scratch[U64(live)]
            search[4], search[5], search[6] = word, i, ROOT
            live += (i > 0) & (word != boundary)
        for k in range(1, len(backoff)):
            width, wanted = 3 + (k < len(directory)), 0
            for j in range(live):  # Only where the prefix was found too.
                reference, i, place = scratch[U64(j), 4], scratch[U64(j), 5], scratch[U64(j), 6]
                word, search = tokens[U64(max(i - k, 0))], scratch[U64(wanted)]
                search[5], search[6] = i, follow(routes, place, word)
                _aim(directory, k, width, search[6], reference, word, search)
                wanted += length[U64(i - 1)] >= k
            for j in range(min(_AHEAD, wanted)):
                _fetch(cells, scratch[j, 0], width)
            live = 0
            for j in range(wanted):
                _fetch(cells, scratch[U64(min(j + _AHEAD, wanted - 1)), 0], width)
                search = scratch[U64(j)]
                rank, word, i, place = search[2], search[3], search[5], search[6]
                steps = _search(cells, search[0], width, search[1], rank, word)
                at, reference = U64(search[0] + steps * width), search[4] + steps
                found = (cells[at] == rank) & (cells[at + U64(1)] == word)
                shorter = np.float32(log_prob[U64(i)]).view(np.uint32)
                log_prob[U64(i)] = np.uint32(choose(found, cells[at + U64(2)], shorter)).view(
                    np.float32
                )
                weight = cells[at + U64(width - 1)] * (width == 4)
                backoff[U64(k), U64(i)] = np.uint32(weight).view(np.float32)
                length[U64(i)] = k + found
                search = scratch[U64(live)]
                search[4], search[5], search[6] = reference, i, place
                live += found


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
        size = min(BLOCK, len(rows) - first)
        for i in range(first, first + size):
            references[i], places[i] = rows[i, stop - 1], ROOT
        for k in range(1, stop - start):
            width = 3 + (k < len(directory))
            for j in range(size):
                i = U64(first + j)
                word = rows[i, U64(stop - 1 - k)]
                places[i] = follow(routes, places[i], word)
                _aim(directory, k, width, places[i], references[i], word, scratch[U64(j)])
            for j in range(size):
                _fetch(cells, scratch[U64(min(j + _AHEAD, size - 1)), 0], width)
                i, search = U64(first + j), scratch[U64(j)]
                steps = _search(cells, search[0], width, search[1], search[2], search[3])
                at = U64(search[0] + steps * width)
                found = (cells[at] == search[2]) & (cells[at + U64(1)] == search[3])
                references[i] = choose(found & (references[i] >= 0), search[4] + steps, -1)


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
        if slot >= len(region):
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
        """Whatever the cells hold, a search stays inside a region, so only the rest is checked."""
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
