"""KenLM's trie layout, with or without quantised weights and compressed pointers.

The trie reads n-grams from their newest word back. Each order from 2 is an array of packed records:
a word, weights and, below the highest order, a pointer to the first record that extends it. Those
that extend one n-gram are sorted by word. A compressed pointer keeps only its low bits there, and a
table gives the first record with each value of the high bits.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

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
from tallygram.lm.tables.base import Entries, Matches
from tallygram.lm.tables.hashed_layout import list_unigrams
from tallygram.runtime.jit.direct import on_stack
from tallygram.runtime.jit.intrinsics import choose, less_among_16, lowest_bit
from tallygram.runtime.jit.kernel import inline, kernel, prefetch

EXACT_BITS = 31, 32  # Of a log probability, whose sign is left out, and of a back-off.
QUANTISER_VERSION, POINTER_VERSION = 2, 0

_GUIDE_BITS = 5  # The guide gives the high bits of every 32nd pointer, to search on from.
_LISTED = 1 << 16
_WEIGHTS, _KENLM_ID, _FIRST_BIGRAM, _END_BIGRAM = range(4)  # The columns of `Trie.words`.
# A search is for the n-gram that ends at _TOKEN. Its oldest word is _TARGET, which may be in the
# records from _START to _STOP. They have _DENSITY records for each id. _RECORD is the suffix's, and
# then the next guess. A hit has only the first two columns.
_TOKEN, _RECORD, _TARGET, _START, _STOP, _DENSITY = range(6)
_FRACTION = 32  # The bits of _DENSITY that come after the point.
_SEARCH_ROOM, _HIT_ROOM = 8 * BLOCK, 2 * BLOCK


class TrieLevel(NamedTuple):
    """One order's records. Widths are in bits."""

    first_bit: int
    records: int
    width: int
    word_bits: int
    probability_bits: int
    backoff_bits: int  # 0 at the highest order.
    pointer_bits: int
    centres: int  # The first of its probabilities in `Trie.centres`, or -1. Back-offs follow.
    steps: int  # Where its table of high bits starts in `Trie.pointers`, or -1.
    guide: int  # Where its guide starts there.


class Trie(NamedTuple):
    data: np.ndarray  # The whole file.
    words: np.ndarray  # int64: the bits of both weights, KenLM's id, and the span of its bigrams.
    levels: np.ndarray  # int64, a TrieLevel for each order from 2.
    centres: np.ndarray  # float32
    pointers: np.ndarray  # Unsigned: each order's steps and guide.
    id_count: int  # KenLM's ids are below this.


def packed_size(records: int, width: int) -> int:
    """The bytes of an order's records, with one more for a last pointer, and eight to spare."""
    return ((records + 1) * width + 7) // 8 + 8


def low_pointer_bits(records: int, longer: int, most_removed: int) -> int:
    """The bits that stay in each pointer. The file does not state it, so this is KenLM's rule."""
    needed = longer.bit_length()
    choices = range(min(needed, most_removed) + 1)
    return needed - min(choices, key=lambda n: 64 * (longer >> (needed - n)) - (records + 1) * n)


def read_trie(
    cursor: Cursor, counts: list[int], quantised: bool, compressed: bool
) -> tuple[np.ndarray, Trie]:
    """The hash of each word but `<unk>`, and the trie with its words in KenLM's order."""
    require(cursor.fields("Q") == (counts[0] - 1,), "its words are malformed")
    hashes = cursor.array(np.uint64, counts[0])[:-1]
    (probability_bits, backoff_bits), centres, stride = EXACT_BITS, cursor.array(np.float32, 0), 0
    if quantised:
        version, probability_bits, backoff_bits = cursor.fields("3B5x")
        fits = 0 < probability_bits <= 25 and 0 < backoff_bits <= 25
        require(version == QUANTISER_VERSION and fits, "its quantisation is malformed")
        stride = (1 << probability_bits) + (1 << backoff_bits)
        centres = cursor.array(np.float32, (len(counts) - 2) * stride + (1 << probability_bits))
    weights, starts = cursor.array(np.int64, counts[0] + 2, 2)[:-1].T
    rising = starts[0] == 0 and starts[-1] == counts[1] and (starts[:-1] <= starts[1:]).all()
    require(rising, "its words do not lead to its 2-grams")
    words = np.column_stack([weights[:-1], np.arange(counts[0]), starts[:-1], starts[1:]])

    levels, pointers = [], [np.zeros(0, np.int64)]
    for level, (records, longer) in enumerate(zip(counts[1:], [*counts[2:], 0], strict=True)):
        highest = level == len(counts) - 2
        pointer_bits, steps, guide = longer.bit_length(), -1, -1
        if compressed and not highest:
            pointer_bits, tables = _read_high_bits(cursor, records, longer)
            steps = sum(map(len, pointers))
            guide = steps + len(tables[0])
            pointers += tables
        widths = (
            counts[0].bit_length(),
            probability_bits,
            backoff_bits * (not highest),
            pointer_bits,
        )
        positions = level * stride if quantised else -1, steps, guide
        levels.append(TrieLevel(8 * cursor.at, records, sum(widths), *widths, *positions))
        cursor.array(np.uint8, packed_size(records, sum(widths)))
    table, narrowest = np.array(levels, np.int64), np.uint32 if max(counts) < 2**32 - 2 else U64
    high_bits = np.concatenate(pointers, dtype=narrowest, casting="unsafe")
    return hashes, Trie(cursor.data, words, table, centres.copy(), high_bits, counts[0])


def _read_high_bits(cursor: Cursor, records: int, longer: int) -> tuple[int, list[np.ndarray]]:
    """The bits left in each pointer; and the steps and the guide."""
    start = cursor.at
    version, most = cursor.fields("2B")
    low = low_pointer_bits(records, longer, most)
    cursor.array(np.uint8, -start % 8 + 6)
    steps = cursor.array(np.int64, (longer >> low) + 1)
    cursor.array(np.uint8, 7 - -start % 8)
    rising = steps[0] == 0 and steps[-1] <= records and (steps[:-1] <= steps[1:]).all()
    require(version == POINTER_VERSION and rising, "its pointers are malformed")
    require(records < 8 * len(cursor.data), "it is cut short")
    marks = np.minimum(np.arange((records >> _GUIDE_BITS) + 2) << _GUIDE_BITS, records)
    guide = np.searchsorted(steps, marks, "right") - 1
    return low, [np.append(steps, [records + 1] * 16), guide]  # A search reads 16 steps at once.


@inline
def _level(trie: Trie, number: int) -> TrieLevel:
    at = trie.levels[U64(number)]
    return TrieLevel(at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7], at[8], at[9])


@inline
def _bits(data: np.ndarray, at: int, count: int) -> Any:
    """`count` bits from the bit `at`, as a number."""
    return np.int64(eight_at(data, at >> 3) >> U64(at & 7)) & ((1 << count) - 1)


@inline
def _word(trie: Trie, level: TrieLevel, record: int) -> int:
    """The id of the word in a record of this level."""
    return _bits(trie.data, level.first_bit + record * level.width, level.word_bits)


@inline
def _weights(trie: Trie, level: TrieLevel, record: int) -> tuple[np.float32, np.float32]:
    """A record's log probability and back-off."""
    at = level.first_bit + record * level.width + level.word_bits
    if level.centres < 0:
        log_prob = as_float(_bits(trie.data, at, 31) | SIGN)
        return log_prob, as_float(_bits(trie.data, at + 31, level.backoff_bits))
    probability = _bits(trie.data, at + level.backoff_bits, level.probability_bits)
    log_prob = trie.centres[U64(level.centres + probability)]
    if not level.backoff_bits:
        return log_prob, np.float32(0)
    backoff = (1 << level.probability_bits) + _bits(trie.data, at, level.backoff_bits)
    return log_prob, trie.centres[U64(level.centres + backoff)]


@inline
def _high_bits(trie: Trie, level: TrieLevel, record: int, least: int) -> int:
    """Of a record's pointer: the last step at or before the record, which is `least` or later."""
    while True:
        reached = less_among_16(trie.pointers, level.steps + least + 1, record + 1)
        least += lowest_bit(~reached)
        if reached != 0xFFFF:
            return least


@inline
def _span(trie: Trie, level: TrieLevel, record: int) -> tuple[int, int]:
    """The records of the next order that extend this one."""
    at = level.first_bit + (record + 1) * level.width - level.pointer_bits
    start = _bits(trie.data, at, level.pointer_bits)
    stop = _bits(trie.data, at + level.width, level.pointer_bits)
    if level.steps < 0:
        return start, stop
    guided = np.int64(trie.pointers[U64(level.guide + (record >> _GUIDE_BITS))])
    high = _high_bits(trie, level, record, guided)
    next_high = _high_bits(trie, level, record + 1, high)
    return high << level.pointer_bits | start, next_high << level.pointer_bits | stop


@inline
def _prefetch_record(trie: Trie, level: TrieLevel, record: int) -> None:
    """And the 64 bytes around it, where the next guess and the next pointer mostly lie."""
    at = (level.first_bit + record * level.width) >> 3
    prefetch(trie.data, at - 24)
    prefetch(trie.data, at + 39)


@inline
def _follow_pointers(trie: Trie, level: TrieLevel, searches: np.ndarray, count: int) -> None:
    """Give each search the span of the records that extend its _RECORD.

    The guide was prefetched with each hit. The steps that it leads to are prefetched here.
    """
    for j in range(count if level.steps >= 0 else 0):
        high = trie.pointers[U64(level.guide + (searches[j, _RECORD] >> _GUIDE_BITS))]
        prefetch(trie.pointers, level.steps + np.int64(high) + 1)
        prefetch(trie.pointers, level.steps + np.int64(high) + 16)
    for j in range(count):
        search = searches[j]
        search[_START], search[_STOP] = _span(trie, level, search[_RECORD])


@inline
def _run_searches(
    trie: Trie, level: TrieLevel, searches: np.ndarray, count: int, hits: np.ndarray
) -> int:
    """Take a step of each search in turn, until all have ended. Returns the number of `hits`.

    Ids follow the order of the words' hashes, so a span's words are spread evenly. The gap between
    the target and the word at a guess therefore says about how far off that guess is.
    """
    found = 0
    while count:
        going = 0
        for j in range(count):
            old, search, hit = searches[j], searches[U64(going)], hits[U64(found)]
            guess, target, token = old[_RECORD], old[_TARGET], old[_TOKEN]
            held = _word(trie, level, guess)
            hit[_TOKEN], hit[_RECORD] = token, guess
            found += held == target
            start = choose(held < target, guess + 1, old[_START])
            stop, density = choose(held < target, old[_STOP], guess), old[_DENSITY]
            guess += ((target - held) * density + (1 << _FRACTION - 1)) >> _FRACTION
            guess = min(max(guess, start), stop - 1)
            _prefetch_record(trie, level, guess)
            search[_TOKEN], search[_RECORD], search[_TARGET] = token, guess, target
            search[_START], search[_STOP], search[_DENSITY] = start, stop, density
            going += (held != target) & (start < stop)
        count = going
    return found


@kernel
def find_in_trie(
    trie: Trie,
    tokens: np.ndarray,
    boundary: int,
    length: np.ndarray,
    log_prob: np.ndarray,
    backoff: np.ndarray,
) -> None:
    """Fill in Matches, one order at a time over a block, so that many reads are under way at once.

    An n-gram is looked for only if its suffix was found, and its prefix was and is a context.
    """
    searches = on_stack(_SEARCH_ROOM, np.int64).reshape(BLOCK, 8)
    hits = on_stack(_HIT_ROOM, np.int64).reshape(BLOCK, 2)
    per_id = (1 << _FRACTION) // (trie.id_count + 1)
    for first in range(0, len(tokens), BLOCK):
        found = 0
        for i in range(first, min(first + BLOCK, len(tokens))):
            word = trie.words[tokens[U64(i)]]
            length[U64(i)], log_prob[U64(i)] = 1, as_float(word[_WEIGHTS])
            backoff[0, U64(i)] = as_float(word[_WEIGHTS] >> 32)
            hits[U64(found), _TOKEN], hits[U64(found), _RECORD] = i, tokens[U64(i)]
            found += (i > 0) & (tokens[U64(i)] != boundary)
        for k in range(1, len(backoff)):
            level, wanted, count = _level(trie, k - 1), 0, 0
            for j in range(found):
                i, search = hits[j, _TOKEN], searches[U64(wanted)]
                search[_TOKEN], search[_RECORD] = i, hits[j, _RECORD]
                wanted += (length[U64(i - 1)] >= k) & is_context(backoff[U64(k - 1), U64(i - 1)])
            if k > 1:
                _follow_pointers(trie, _level(trie, k - 2), searches, wanted)
            for j in range(wanted if k == 1 else 0):
                word = trie.words[U64(searches[j, _RECORD])]
                searches[j, _START], searches[j, _STOP] = word[_FIRST_BIGRAM], word[_END_BIGRAM]
            for j in range(wanted):
                old, search = searches[j], searches[U64(count)]
                token, start, stop = old[_TOKEN], old[_START], old[_STOP]
                target = trie.words[tokens[U64(token - k)], _KENLM_ID]
                density = min(stop - start, trie.id_count) * per_id
                guess = start + (target * density >> _FRACTION)
                _prefetch_record(trie, level, guess)
                search[_TOKEN], search[_RECORD], search[_TARGET] = token, guess, target
                search[_START], search[_STOP], search[_DENSITY] = start, stop, density
                count += start < stop
            found = _run_searches(trie, level, searches, count, hits)
            for j in range(found):
                token, record = U64(hits[j, _TOKEN]), hits[j, _RECORD]
                log_prob[token], backoff[U64(k), token] = _weights(trie, level, record)
                length[token] = k + 1
                prefetch(trie.pointers, level.guide + (record >> _GUIDE_BITS))


@kernel
def _are_sound(trie: Trie, words: int, number: int, start: int, stop: int) -> bool:
    """Whether these records hold words and weights, and their pointers rise to the right end."""
    level, sound = _level(trie, number), True
    for record in range(start, stop):
        log_prob, backoff = _weights(trie, level, record)
        sound &= are_weights(log_prob, backoff) & (_word(trie, level, record) < words)
    for record in range(start, stop if level.backoff_bits else 0):
        first, end = _span(trie, level, record)
        sound &= (first <= end) & ((record > 0) | (first == 0))
        sound &= record + 1 < level.records or end == _level(trie, number + 1).records
    return sound


@kernel
def _list(
    trie: Trie,
    starts: np.ndarray,
    path: np.ndarray,
    rows: np.ndarray,
    log_prob: np.ndarray,
    backoff: np.ndarray,
) -> None:
    """The next records of an order. `path` leads to the first, or lags behind in lower orders."""
    last = len(path) - 1
    for row in range(len(rows)):
        log_prob[row], backoff[row] = _weights(trie, _level(trie, last - 1), path[last])
        for k in range(last, 0, -1):
            rows[row, last - k] = _word(trie, _level(trie, k - 1), path[k])
            while k > 1 and _span(trie, _level(trie, k - 2), path[k - 1])[1] <= path[k]:
                path[k - 1] += 1
        while starts[path[0] + 1] <= path[1]:
            path[0] += 1
        rows[row, last] = path[0]
        path[last] += 1


class TrieTables:
    def __init__(
        self, stored: Trie, kenlm_ids: np.ndarray, counts: list[int], threads: int | None
    ) -> None:
        self.arrays = stored._replace(words=stored.words[kenlm_ids])
        self.file, self.kenlm_ids = stored.data, kenlm_ids
        self.order, self.counts = len(counts), [len(kenlm_ids), *counts[1:]]
        self._starts = np.append(stored.words[:, _FIRST_BIGRAM], counts[1])
        self._our_ids = np.zeros(counts[0], np.uint32)
        self._our_ids[kenlm_ids] = np.arange(len(kenlm_ids))
        self._our_ids[0] = 0
        check_unigrams(self._unigrams())
        sizes = counts[1:]
        require(sizes == sorted(sizes, key=lambda size: not size), "it skips an order")
        check_entries(partial(_are_sound, self.arrays, counts[0]), sizes, threads)

    @property
    def quantisation(self) -> tuple[int, int]:
        """The bits in a probability and in a back-off, or zeros if they are exact."""
        first = TrieLevel(*self.arrays.levels[0].tolist())
        if first.centres < 0:
            return 0, 0
        return first.probability_bits, first.backoff_bits or first.probability_bits

    def _unigrams(self) -> np.ndarray:
        return self.arrays.words[:, :1].copy().view(np.float32)

    def find(self, tokens: np.ndarray, order: int, boundary: int) -> Matches:
        matches = Matches.empty(len(tokens), min(order, self.order))
        find_in_trie(self.arrays, tokens, boundary, *matches)
        return matches

    def entries(self, order: int) -> Iterator[Entries]:
        """Adding zero turns KenLM's minus zeros into plain ones."""
        if order == 1:
            yield list_unigrams(self._unigrams() + np.float32(0))
            return
        path, count = np.zeros(order, np.int64), self.counts[order - 1]
        for start in range(0, count, _LISTED):
            rows = np.empty((min(_LISTED, count - start), order), np.uint32)
            log_prob, backoff = np.empty((2, len(rows)), np.float32)
            _list(self.arrays, self._starts, path, rows, log_prob, backoff)
            yield Entries(self._our_ids[rows], log_prob, backoff + np.float32(0))
