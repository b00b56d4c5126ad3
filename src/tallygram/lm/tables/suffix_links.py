"""Hash tables read as a tree, each n-gram hanging from its suffix: the shape of KenLM's tables.

An n-gram is known by its *number*: its slot, counted through all the regions of its order. A
word's number is its id.
"""

from typing import NamedTuple, Protocol

import numpy as np

from tallygram.lm.tables.hashed_layout import DAMAGED, EMPTY, reference_of, slots_for
from tallygram.lm.tables.shards import SHARED
from tallygram.runtime.errors import InputError
from tallygram.runtime.jit.intrinsics import choose
from tallygram.runtime.jit.kernel import kernel

U64 = np.uint64


class Regions(Protocol):
    """Hash tables, whether in memory or still being estimated."""

    unigrams: np.ndarray
    entries_in: np.ndarray

    @property
    def order(self) -> int: ...

    @property
    def counts(self) -> list[int]: ...

    def region(self, shard: int, order: int) -> np.ndarray: ...


class SuffixLinks(NamedTuple):
    """The n-grams of one region, in the order of their slots."""

    numbers: np.ndarray  # uint32, as are the next two.
    suffixes: np.ndarray
    oldest: np.ndarray
    log_prob: np.ndarray  # float32
    backoff: np.ndarray  # float32; meaningless at the highest order.


def first_numbers(tables: Regions, order: int) -> np.ndarray:
    """The number of each shard's first slot, and then how many numbers there are."""
    firsts = np.append(0, slots_for(tables.entries_in[:, order - 2]).cumsum())
    if firsts[-1] >= EMPTY:
        raise InputError(f"This format takes at most 3 billion {order}-grams. Prune the model.")
    return firsts


@kernel
def _read(
    region: np.ndarray, first: int, shared: int, own_first: int, columns: np.ndarray
) -> tuple[int, int, int]:
    """Copy the used slots into the columns of SuffixLinks.

    References below `shared` are numbers already, and the others count from `own_first`. Returns
    the entries, and the greatest suffix and word among them.
    """
    count, greatest_suffix, greatest_word, last = 0, 0, 0, U64(region.shape[1] - 1)
    for slot in range(len(region)):
        entry, row = region[slot], U64(count)
        used, reference = entry[1] != EMPTY, reference_of(entry[0], entry[1])
        suffix = choose(reference < shared, reference, reference - shared + own_first)
        columns[0, row], columns[1, row], columns[2, row] = first + slot, suffix, entry[1]
        columns[3, row], columns[4, row] = entry[2], entry[last]
        greatest_suffix = max(greatest_suffix, suffix * used)
        greatest_word = max(greatest_word, np.int64(entry[1]) * used)
        count += used
    return count, greatest_suffix, greatest_word


def suffix_links(tables: Regions, order: int, shard: int) -> SuffixLinks:
    region, words = tables.region(shard, order), len(tables.unigrams)
    shared, own_first, suffixes = words, words, words
    if order > 2:
        below = first_numbers(tables, order - 1)
        shared, own_first, suffixes = below[SHARED + 1], below[shard], below[-1]
    columns, first = np.empty((5, len(region)), np.uint32), first_numbers(tables, order)[shard]
    count, suffix, word = _read(region, first, shared, own_first, columns)
    if count != tables.entries_in[shard, order - 2] or suffix >= suffixes or word >= words:
        raise InputError(DAMAGED)
    return SuffixLinks(*columns[:3, :count], *columns[3:, :count].view(np.float32))
