"""KenLM's probing layout: for each order, a hash table with linear probing.

An entry is a 64-bit key (0 if the slot is empty), a log10 probability and, below the highest order,
a back-off. The probability's sign bit is cleared if some longer n-gram ends with this one.
"""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from tallygram.io.binary import Cursor
from tallygram.io.container import require
from tallygram.lm.kenlm.layout import (
    BLOCK,
    SIGN,
    U64,
    are_weights,
    as_float,
    check_entries,
    check_unigrams,
    eight_at,
    is_context,
)
from tallygram.lm.tables.base import Matches
from tallygram.runtime.jit.direct import on_stack
from tallygram.runtime.jit.intrinsics import choose
from tallygram.runtime.jit.kernel import inline, kernel, prefetch

_KEY_FACTOR, _WORD_FACTOR = U64(8978948897894561157), U64(17894857484156487943)
_WORD_SLOT = np.dtype([("hash", "<u8"), ("id", "<u4")])
_AHEAD = 16  # How many searches before its turn a slot is prefetched.


class Probing(NamedTuple):
    data: np.ndarray  # The whole file.
    words: np.ndarray  # uint32: probability, back-off and KenLM's id.
    levels: np.ndarray  # int64, from the bigrams up: first byte, slots, and bytes in a slot.


def slots_for_entries(count: int, multiplier: float) -> int:
    return max(count + 1, int(np.float32(multiplier) * np.float32(count)))


def longer_keys(suffix_keys: np.ndarray, oldest: np.ndarray) -> np.ndarray:
    """The key of each n-gram, from its suffix's and its oldest word. A word's key is its id."""
    return suffix_keys * _KEY_FACTOR ^ (oldest + U64(1)) * _WORD_FACTOR


def ngram_keys(rows: np.ndarray) -> np.ndarray:
    """The key of each row of ids."""
    return reduce(longer_keys, rows.T[-2::-1], rows[:, -1].astype(U64))


def read_probing(
    cursor: Cursor, counts: list[int], multiplier: float, has_rest: bool
) -> tuple[np.ndarray, Probing]:
    """The hash of each word but `<unk>`, and the tables with their words in KenLM's order."""
    require(1 <= multiplier < 1e6, "its tables have no room")
    slots = [slots_for_entries(count, multiplier) for count in counts]
    version, size = cursor.fields("2I")
    table = cursor.array(_WORD_SLOT, slots[0])
    used = table[table["hash"] != 0]
    used = used[np.argsort(used["id"])]
    numbered = len(used) == size - 1 and (used["id"] == np.arange(1, size)).all()
    require(version == 0 and size <= counts[0] + 1 and numbered, "its words are malformed")
    weights = cursor.array(np.uint32, counts[0] + 1, 2 + has_rest)[:size, :2]
    levels = []
    for order, room in enumerate(slots[1:], 2):
        width = 12 if order == len(counts) else 16 + 4 * has_rest
        levels.append((cursor.at, room, width))
        cursor.array(np.uint8, room, width)
    words = np.column_stack([weights, np.arange(size, dtype=np.uint32)])
    return used["hash"].copy(), Probing(cursor.data, words, np.array(levels, np.int64))


@inline
def _weights(data: np.ndarray, at: int, width: int) -> tuple[np.uint32, np.float32]:
    """The bits of an entry's probability, and its back-off."""
    if width == 12:
        return np.uint32(eight_at(data, at + 4) >> U64(32)), np.float32(0)
    both = eight_at(data, at + 8)
    return np.uint32(both), as_float(both >> U64(32))


@inline
def _probe(data: np.ndarray, start: int, end: int, width: int, at: int, key: np.uint64) -> int:
    """The first slot from `at` that holds this key or none. Four are tried without a branch."""
    if at + 4 * width < end:
        home, going = at, 1
        for step in range(4):
            held = eight_at(data, home + step * width)
            going &= (held != key) & (held != 0)
            at += going * width
    while (eight_at(data, at) != key) & (eight_at(data, at) != 0):
        at = at + width if at + width < end else start
    return at


@kernel
def find_probing(
    tables: Probing,
    tokens: np.ndarray,
    boundary: int,
    length: np.ndarray,
    log_prob: np.ndarray,
    backoff: np.ndarray,
) -> None:
    """Fill in Matches, one order at a time over a block, so that their reads overlap."""
    data, words, levels = tables
    keys, places = on_stack(BLOCK, np.uint64), on_stack(BLOCK, np.int64)
    homes = on_stack(BLOCK, np.int64)
    for first in range(0, len(tokens), BLOCK):
        live = 0
        for i in range(first, min(first + BLOCK, len(tokens))):
            word = words[tokens[U64(i)]]
            length[U64(i)], log_prob[U64(i)] = 1, as_float(word[0] | SIGN)
            backoff[0, U64(i)] = as_float(word[1])
            keys[U64(live)], places[U64(live)] = word[2], i
            live += (i > 0) & (tokens[U64(i)] != boundary) & (word[0] < SIGN)
        for k in range(1, len(backoff)):
            start, slots, width = levels[k - 1, 0], levels[k - 1, 1], levels[k - 1, 2]
            wanted = 0
            for j in range(live):  # Only where the prefix was found too, and leads on.
                i = places[j]
                oldest = U64(words[tokens[U64(max(i - k, 0))], 2]) + U64(1)
                keys[U64(wanted)] = keys[j] * _KEY_FACTOR ^ oldest * _WORD_FACTOR
                places[U64(wanted)] = i
                wanted += (length[U64(i - 1)] >= k) & is_context(backoff[U64(k - 1), U64(i - 1)])
            live = 0
            for ahead in range(wanted + _AHEAD if wanted else 0):
                if ahead < wanted:
                    homes[ahead] = start + np.int64(keys[ahead] % U64(slots)) * width
                    prefetch(data, homes[ahead])
                    prefetch(data, homes[ahead] + 64)
                if ahead < _AHEAD:
                    continue
                due = U64(ahead - _AHEAD)
                key, i = keys[due], places[due]
                at = _probe(data, start, start + slots * width, width, homes[due], key)
                found = eight_at(data, at) == key
                bits, backoff[U64(k), U64(i)] = _weights(data, at, width)
                shorter = np.float32(log_prob[U64(i)]).view(np.uint32)
                log_prob[U64(i)] = as_float(choose(found, bits | SIGN, shorter))
                length[U64(i)] = k + found
                keys[U64(live)], places[U64(live)] = key, i
                live += found & (bits < SIGN)


@kernel
def _are_sound(tables: Probing, used: np.ndarray, level: int, start: int, stop: int) -> bool:
    """Whether these slots hold weights or nothing. Their number in use goes into `used`."""
    first, width, sound, count = tables.levels[level, 0], tables.levels[level, 2], True, 0
    for slot in range(start, stop):
        bits, backoff = _weights(tables.data, first + slot * width, width)
        empty = eight_at(tables.data, first + slot * width) == 0
        sound &= are_weights(as_float(bits | SIGN), backoff) & ((bits == 0) | (not empty))
        count += not empty
    used[0] = count
    return sound


class ProbingTables:
    """They hold only hashes, so they cannot list their n-grams."""

    def __init__(
        self, stored: Probing, kenlm_ids: np.ndarray, counts: list[int], threads: int | None
    ) -> None:
        self.arrays = stored._replace(words=stored.words[kenlm_ids])
        self.file, self.kenlm_ids = stored.data, kenlm_ids
        self.order, self.counts = len(counts), [len(kenlm_ids), *counts[1:]]
        check_unigrams((self.arrays.words[:, :2] | np.array([SIGN, 0], np.uint32)).view(np.float32))
        slots = stored.levels[:, 1].tolist()
        used: list[list[int]] = [[] for _ in slots]
        check_entries(partial(self._check, used), slots, threads)
        # A search needs an empty slot to stop at. KenLM adds entries for missing suffixes.
        for order, (parts, room) in enumerate(zip(used, slots, strict=True), 2):
            require(counts[order - 1] <= sum(parts) < room, f"its {order}-grams do not add up")

    def _check(self, used: list[list[int]], level: int, start: int, stop: int) -> bool:
        count = np.zeros(1, np.int64)
        sound = _are_sound(self.arrays, count, level, start, stop)
        used[level].append(int(count[0]))
        return sound

    def find(self, tokens: np.ndarray, order: int, boundary: int) -> Matches:
        matches = Matches.empty(len(tokens), min(order, self.order))
        find_probing(self.arrays, tokens, boundary, *matches)
        return matches
