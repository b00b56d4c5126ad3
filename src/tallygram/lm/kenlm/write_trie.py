"""Writing KenLM's trie, an order at a time. `trie` describes the layout.

An n-gram's *position* is its place among the records of its order. Records are sorted by the
position of their suffix and then by their oldest word, so each order is a counting sort by the
positions of the one below. The running counts are that lower order's pointers.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tallygram.lm.formats import FileFormat
from tallygram.lm.kenlm.layout import SIGN, U64
from tallygram.lm.kenlm.quantise import Codebook, nearest, train_codebook
from tallygram.lm.kenlm.source import NgramSource
from tallygram.lm.kenlm.trie import (
    EXACT_BITS,
    POINTER_VERSION,
    QUANTISER_VERSION,
    low_pointer_bits,
    packed_size,
)
from tallygram.lm.tables.suffix_links import SuffixLinks
from tallygram.runtime.jit.kernel import kernel, prefetch
from tallygram.runtime.parallel import ordered_map

_CHUNK = 1 << 17  # The records packed in one task. A multiple of 64, so that they share no cell.
_SHORT_SPAN = 48  # Beyond this, NumPy sorts a suffix's records faster than insertion does.
_AHEAD = 24  # How many steps before its use a cell is prefetched.


class RecordShape(NamedTuple):
    """The widths in bits of one order's fields."""

    records: int
    word: int
    weights: int
    pointer: int
    high_values: int  # The entries in its table of the pointers' high bits, or 0 for no table.

    @property
    def width(self) -> int:
        return self.word + self.weights + self.pointer

    @property
    def table_bytes(self) -> int:
        """With eight bytes of settings, and seven to let it start on a multiple of eight."""
        return 8 * self.high_values + 15 if self.high_values else 0


def _shapes(counts: list[int], form: FileFormat) -> list[RecordShape]:
    quantised = form.probability_bits, form.backoff_bits
    probability, backoff = quantised if form.probability_bits else EXACT_BITS
    shapes, word = [], counts[0].bit_length()
    for records, longer in pairwise(counts[1:]):
        low = low_pointer_bits(records, longer, form.pointer_bits or 0)
        high_values = 0 if form.pointer_bits is None else (longer >> low) + 1
        shapes.append(RecordShape(records, word, probability + backoff, low, high_values))
    return [*shapes, RecordShape(counts[-1], word, probability, 0, 0)]


def _bytes_before_bigrams(counts: list[int], form: FileFormat) -> int:
    """The words' hashes, any codebooks, and the unigrams."""
    centres = ((len(counts) - 1) << form.probability_bits) + (
        (len(counts) - 2) << form.backoff_bits
    )
    codebooks = 8 + 4 * centres if form.probability_bits else 0
    return 8 * (counts[0] + 1) + codebooks + 16 * (counts[0] + 2)


def trie_size(counts: list[int], form: FileFormat) -> int:
    levels = (s.table_bytes + packed_size(s.records, s.width) for s in _shapes(counts, form))
    return _bytes_before_bigrams(counts, form) + sum(levels)


@kernel
def _look_up(table: np.ndarray, indexes: np.ndarray) -> None:
    """Replace each index by its entry in the table."""
    for i in range(len(indexes)):
        prefetch(table, indexes[U64(min(i + _AHEAD, len(indexes) - 1))])
        indexes[i] = table[indexes[i]]


@kernel
def _count(suffixes: np.ndarray, counts: np.ndarray) -> None:
    """Add one to the count of each of these positions."""
    for i in range(len(suffixes)):
        prefetch(counts, suffixes[U64(min(i + _AHEAD, len(suffixes) - 1))])
        counts[suffixes[i]] += 1


@kernel
def _scatter(suffixes: np.ndarray, keys: np.ndarray, cursors: np.ndarray, out: np.ndarray) -> None:
    """Put each key where its suffix's cursor points, and move that on. Uses up `suffixes`."""
    for i in range(len(keys)):
        prefetch(cursors, suffixes[U64(min(i + _AHEAD, len(keys) - 1))])
        suffix = suffixes[i]
        suffixes[i] = cursors[suffix]
        cursors[suffix] += 1
    for i in range(len(keys)):
        prefetch(out, suffixes[U64(min(i + _AHEAD, len(keys) - 1))])
        out[suffixes[i]] = keys[i]


@kernel
def _sort_short_spans(pointers: np.ndarray, keys: np.ndarray) -> None:
    """Sort by insertion the keys between each pointer and the next, unless they are many."""
    for suffix in range(len(pointers) - 1):
        start, stop = np.int64(pointers[suffix]), np.int64(pointers[suffix + 1])
        for i in range(start + 1, stop if stop - start <= _SHORT_SPAN else 0):
            key, to = keys[U64(i)], i
            while to > start and keys[U64(to - 1)] > key:
                keys[U64(to)] = keys[U64(to - 1)]
                to -= 1
            keys[U64(to)] = key


def _sort_spans(pointers: np.ndarray, keys: np.ndarray, first: int) -> None:
    pointers = pointers[first : first + _CHUNK + 1]
    _sort_short_spans(pointers, keys)
    long = np.flatnonzero(np.diff(pointers) > _SHORT_SPAN)
    for start, stop in zip(pointers[long].tolist(), pointers[long + 1].tolist(), strict=True):
        keys[start:stop].sort()


@kernel
def _exchange(numbers: np.ndarray, first: int, by_number: np.ndarray, weights: np.ndarray) -> None:
    """Take these n-grams' weights out of `by_number`, and leave their positions, from `first`."""
    for i in range(len(numbers)):
        prefetch(by_number, numbers[U64(min(i + _AHEAD, len(numbers) - 1))])
        weights[i], by_number[numbers[i]] = by_number[numbers[i]], first + i


@kernel
def _put_field(packed: np.ndarray, first_bit: int, width: int, values: np.ndarray) -> None:
    """Set the bits of one field in each record, `width` bits apart, in 64-bit cells."""
    for i in range(len(values)):
        bit = first_bit + i * width
        cell, shift = U64(bit >> 6), U64(bit & 63)
        packed[cell] |= U64(values[i]) << shift
        rest = U64(values[i]) >> U64(1) >> (U64(63) - shift)
        packed[cell + U64(rest != 0)] |= rest  # The next cell may be another thread's.


def _weight_fields(links: SuffixLinks, codebook: Codebook | None, is_highest: bool) -> np.ndarray:
    """The bits of each n-gram's weights, as they lie in its record."""
    if codebook is None:
        fields = links.log_prob.view(np.uint32) & ~SIGN
        backoff = links.backoff.view(np.uint32)
        return fields if is_highest else fields | backoff.astype(U64) << U64(EXACT_BITS[0])
    fields = nearest(codebook.log_probs, links.log_prob)
    if is_highest:
        return fields
    return fields * U64(len(codebook.backoffs)) | codebook.backoff_codes(links.backoff)


class _LevelToWrite:
    """One order on its way to being packed. The methods are called in the order they stand."""

    def __init__(self, source: NgramSource, order: int, shape: RecordShape) -> None:
        self.source, self.order, self.shape = source, order, shape
        self.is_highest = order == source.order

    def _in_chunks(self, function: Callable[[int], None], length: int) -> None:
        list(ordered_map(function, range(0, length, _CHUNK), self.source.threads))

    def count(self, suffix_positions: np.ndarray) -> np.ndarray:
        """The pointers to these n-grams from the order below. They last until `sort`."""

        def positions(links: SuffixLinks) -> np.ndarray:
            _look_up(suffix_positions, links.suffixes)
            return links.suffixes

        # `sort` moves each pointer on to the next, and the zero before them then starts the row.
        self._pointers = np.zeros(self.source.counts[self.order - 2] + 2, np.uint32)
        for suffixes in self.source.map_links(self.order, positions):
            _count(suffixes, self._pointers[2:])
        self._pointers.cumsum(dtype=np.uint32, out=self._pointers)
        return self._pointers[1:]

    def sort(
        self, suffix_positions: np.ndarray, kenlm_ids: np.ndarray, codebook: Codebook | None
    ) -> None:
        """Put in order a key for each n-gram.

        That is its oldest word, above its number or, at the highest order, its weight.
        """
        source, order, pointers = self.source, self.order, self._pointers
        del self._pointers
        self._keys = np.empty(self.shape.records, U64)
        cell = np.uint32 if self.shape.weights <= 32 else U64
        self._by_number = np.zeros(0 if self.is_highest else source.numbers(order), cell)

        def describe(links: SuffixLinks) -> tuple[np.ndarray, np.ndarray]:
            halves = np.empty((len(links.numbers), 2), np.uint32)
            weights = _weight_fields(links, codebook, self.is_highest)
            if not self.is_highest:
                self._by_number[links.numbers] = weights
            halves[:, 0] = weights if self.is_highest else links.numbers
            _look_up(kenlm_ids, links.oldest)
            _look_up(suffix_positions, links.suffixes)
            halves[:, 1] = links.oldest
            return links.suffixes, halves.view(U64).ravel()

        for suffixes, keys in source.map_weighted(order, describe):
            _scatter(suffixes, keys, pointers[1:], self._keys)
        self._in_chunks(partial(_sort_spans, pointers[:-1], self._keys), len(pointers))

    def pack(self) -> np.ndarray:
        """Pack all but the pointers. Returns the position of each n-gram, by its number."""
        shape, by_number = self.shape, self._by_number

        self._packed = np.zeros(packed_size(shape.records, shape.width) // 8 + 1, U64)

        def pack_chunk(first: int) -> None:
            halves = self._keys[first : first + _CHUNK].view(np.uint32).reshape(-1, 2)
            lower, words = halves.T.copy()
            weights = lower if self.is_highest else np.empty(len(words), by_number.dtype)
            if not self.is_highest:
                _exchange(lower, first, by_number, weights)
            _put_field(self._packed, first * shape.width, shape.width, words)
            _put_field(self._packed, first * shape.width + shape.word, shape.width, weights)

        self._in_chunks(pack_chunk, shape.records)
        del self._keys, self._by_number
        return by_number.astype(np.uint32, copy=False)

    def add_pointers(self, pointers: np.ndarray) -> None:
        shape = self.shape

        def put(first: int) -> None:
            low = pointers[first : first + _CHUNK] & np.uint32((1 << shape.pointer) - 1)
            _put_field(self._packed, (first + 1) * shape.width - shape.pointer, shape.width, low)

        self._in_chunks(put, len(pointers) if shape.pointer else 0)

    def take_bytes(self) -> np.ndarray:
        packed = self._packed.view(np.uint8)[: packed_size(self.shape.records, self.shape.width)]
        del self._packed
        return packed


def _high_bits_table(pointers: np.ndarray, shape: RecordShape, most: int, at: int) -> np.ndarray:
    """The first record whose pointer has each value of the high bits. `at` is the table's place."""
    table, start = np.zeros(shape.table_bytes, np.uint8), -at % 8 + 8
    table[:2] = POINTER_VERSION, most
    least = (np.arange(shape.high_values) << shape.pointer).astype(np.uint32)
    firsts = np.searchsorted(pointers, least).astype(np.int64)
    table[start : start + firsts.nbytes] = firsts.view(np.uint8)
    return table


def _unigram_records(weights: np.ndarray, pointers: np.ndarray) -> np.ndarray:
    records = np.zeros((len(weights) + 2, 2), np.int64)
    records[: len(weights), :1], records[: len(pointers), 1] = weights.view(np.int64), pointers
    return records


def trie_parts(
    source: NgramSource, hashes: np.ndarray, by_id: np.ndarray, form: FileFormat
) -> Iterator[np.ndarray]:
    """The file between its header and its spelling. `by_id` has our id for each of KenLM's."""
    yield np.concatenate([[len(hashes) - 1], hashes[by_id[1:]], [0]], dtype=U64, casting="unsafe")
    codebooks: dict[int, Codebook] = {}
    if form.probability_bits:
        bits = form.probability_bits, form.backoff_bits
        yield np.array([QUANTISER_VERSION, *bits, 0, 0, 0, 0, 0], np.uint8)
        for order in range(2, source.order + 1):
            codebooks[order] = train_codebook(source, order, *bits)
            yield from codebooks[order]

    positions = kenlm_ids = np.argsort(by_id).astype(np.uint32)
    below: _LevelToWrite | None = None
    at = _bytes_before_bigrams(source.counts, form)  # The header is a multiple of eight long.
    for order, shape in enumerate(_shapes(source.counts, form), 2):
        level = _LevelToWrite(source, order, shape)
        pointers = level.count(positions)
        if below is None:
            yield _unigram_records(source.unigrams()[by_id], pointers)
        else:
            if form.pointer_bits is not None:
                yield _high_bits_table(pointers, below.shape, form.pointer_bits, at)
            below.add_pointers(pointers)
            yield below.take_bytes()
            at += below.shape.table_bytes + packed_size(below.shape.records, below.shape.width)
        level.sort(positions, kenlm_ids, codebooks.get(order))
        pointers = positions = np.empty(0, np.uint32)  # Frees their memory for the next step.
        positions, below = level.pack(), level
    yield level.take_bytes()
