"""The layout of Tallygram's tables, and the filling and listing of one region of them.

Each shard (see `shards`) has a region for each order from 2. An n-gram is identified by its oldest
word and the *reference* of its suffix: a word's id, a slot's number in the shared region, or its
number in a shard's region counted on from the last shared one. A slot is four 32-bit cells:

    rank, oldest word, log10 probability, log10 back-off (except at the highest order)

The rank is a reversible hash of the reference. Entries are sorted by rank, each at or after the
home that its rank points to, so a search ends as quickly for an absent n-gram as for a present one.
Every stored n-gram's prefix and suffix are stored too.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from tallygram.lm.tables.base import Entries, Listing
from tallygram.lm.tables.shards import SHARED
from tallygram.runtime.errors import InputError
from tallygram.runtime.jit.kernel import inline, kernel, prefetch

EMPTY = 0xFFFFFFFF
U64 = np.uint64
_LISTED = 1 << 15  # The slots in one listing.
DAMAGED = "The model is damaged: its n-grams do not fit together. Train it again."
_LOW = U64(0xFFFFFFFF)
_WORD_MIX, _MIX_1, _MIX_2 = U64(0x9E3779B97F4A7C15), U64(0x85EBCA6B), U64(0xC2B2AE35)
_UNMIX_1, _UNMIX_2 = (U64(pow(int(mix), -1, 1 << 32)) for mix in (_MIX_1, _MIX_2))
_SPARE = 5  # The empty slots at a region's end, into which a window may reach.
FURTHEST = 1000  # The most slots between an entry and its home.


def homes_for(count: Any) -> Any:
    """The slots that ranks point to, for so many entries: three quarters of them get filled."""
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
    """A 32-bit hash of an n-gram's oldest word and the reference of its suffix."""
    rank = ((U64(reference) ^ ((U64(word) * _WORD_MIX) >> U64(32))) * _MIX_1) & _LOW
    return ((rank ^ (rank >> U64(16))) * _MIX_2) & _LOW


@inline
def reference_of(rank: int, word: int) -> np.int64:
    """The inverse of `rank_of`."""
    mixed = (U64(rank) * _UNMIX_2) & _LOW
    mixed = ((mixed ^ (mixed >> U64(16))) * _UNMIX_1) & _LOW
    return np.int64(mixed ^ ((U64(word) * _WORD_MIX) >> U64(32)))


@inline
def home_of(rank: int, homes: int) -> np.int64:
    """The slot that a rank points to. It rises with the rank."""
    return np.int64((U64(rank) * U64(homes)) >> U64(32))


@kernel
def rank_all(
    references: np.ndarray, suffixes: np.ndarray, words: np.ndarray, ranks: np.ndarray
) -> None:
    """The rank of each n-gram. `suffixes` gives its suffix's place in `references`."""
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
    """Put each entry in the first free slot from its home. False if one lands too far off."""
    slot, last = -1, region.shape[1] - 1
    for key in sorted_keys:
        rank, i = key >> U64(32), key & _LOW
        slot = max(slot + 1, home_of(rank, homes))
        if slot >= min(len(region) - _SPARE, home_of(rank, homes) + FURTHEST):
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
    shared: np.ndarray, own: np.ndarray, references: np.ndarray, rows: np.ndarray, column: int
) -> bool:
    """Put each referenced n-gram's oldest word in a column, and move on to its suffix."""
    for i in range(len(references)):
        slot = references[i]
        if slot >= len(shared) + len(own):
            return False
        entry = shared[U64(slot)] if slot < len(shared) else own[U64(slot - len(shared))]
        rows[i, U64(column)], references[i] = entry[1], reference_of(entry[0], entry[1])
        ahead = references[U64(min(i + 16, len(references) - 1))]
        prefetch(own, max(ahead - len(shared), 0) * own.shape[1])
        prefetch(shared, min(ahead, len(shared)) * shared.shape[1])
    return True


def _spell_out(
    lower: list[tuple[np.ndarray, np.ndarray]], words: int, slots: np.ndarray
) -> np.ndarray:
    """The n-grams in these slots of `lower[0]`.

    `lower` has the shared region and one shard's, for each order from theirs down to 2.
    """
    references, rows = slots + len(lower[0][0]), np.empty((len(slots), len(lower) + 1), np.uint32)
    sound = all(_step_down(*pair, references, rows, k) for k, pair in enumerate(lower))
    rows[:, -1] = references
    if not sound or rows.max(initial=0) >= words:
        raise InputError(DAMAGED)
    return rows


def words_in_slots(
    region: Callable[[int, int], np.ndarray], words: int, order: int, shard: int, slots: np.ndarray
) -> np.ndarray:
    """A row of ids for the n-gram in each of these slots of a region."""
    lower = [(region(SHARED, k), region(shard, k)) for k in range(order, 1, -1)]
    return _spell_out(lower, words, slots)


def _list_slots(lower: list[tuple[np.ndarray, np.ndarray]], words: int, first: int) -> Entries:
    slots = lower[0][1]
    used = first + np.flatnonzero(slots[first : first + _LISTED, 1] != EMPTY)
    weights = slots.take(used, axis=0).view(np.float32)
    backoff = weights[:, 3].copy() if slots.shape[1] == 4 else np.zeros(len(used), np.float32)
    return Entries(_spell_out(lower, words, used), weights[:, 2].copy(), backoff)


def listings(
    unigrams: np.ndarray, region: Callable[[int, int], np.ndarray], shards: int, order: int
) -> Iterator[Listing]:
    """The n-grams of one order. `region(shard, order)` gives the slots of any region."""
    if order == 1:
        yield partial(list_unigrams, unigrams)
        return
    shared = [region(SHARED, k) for k in range(order, 1, -1)]
    for shard in range(shards):
        lower = [(shared[i], region(shard, order - i)) for i in range(order - 1)]
        for first in range(0, len(lower[0][1]), _LISTED):
            yield partial(_list_slots, lower, len(unigrams), first)


def read_only(array: np.ndarray) -> np.ndarray:
    """Kernels are compiled anew for arrays that differ in this, and mapped files are read-only."""
    view = array.view()
    view.flags.writeable = False
    return view


def list_unigrams(unigrams: np.ndarray) -> Entries:
    ids = np.arange(len(unigrams), dtype=np.uint32)[:, None]
    return Entries(ids, unigrams[:, 0].copy(), unigrams[:, 1].copy())
