"""The training texts' words and word pairs as a Bloom filter, and a text's count of new ones.

A key sets three bits of one 64-bit block, so that a look-up is one load. Keys are those of
`text.ngrams`, and stored filters depend on the exact placing of their bits.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from tallygram.io.container import Stored, require
from tallygram.runtime.jit.kernel import inline, kernel
from tallygram.text.ngrams import SEVERAL
from tallygram.text.tokeniser import GAP, Tokens, extend, punctuation_hashes

U = np.uint64

BITS_PER_KEY = 8  # At least. Fewer than one new key in twenty then passes for a known one.
_MARK_SLOTS = 1 << 12
_SAMPLED_TOKENS = 200  # A longer text's counts are estimated from so many at most, evenly spread.


class Novelty(NamedTuple):
    """For each row. Punctuation marks are not words."""

    words: np.ndarray
    new_words: np.ndarray
    new_pairs: np.ndarray  # Words that training did not see after the token before them.


def word_filter(keys: np.ndarray) -> np.ndarray:
    """A filter of these keys. Its length is a power of two, so that it can be `halved`."""
    blocks = np.zeros(1 << (len(keys) * BITS_PER_KEY // 64).bit_length(), np.uint64)
    _insert(keys, blocks)
    blocks.flags.writeable = False  # As when read from a file: kernels compile once.
    return blocks


def stored_filter(stored: Stored, name: str) -> np.ndarray:
    blocks = stored.array(name, np.uint64, None)
    require(len(blocks).bit_count() == 1, "its filter of words has the wrong size")
    return blocks


def halved(blocks: np.ndarray) -> np.ndarray:
    """The same keys in half the room, where more new keys pass for known ones."""
    half = np.bitwise_or(*np.split(blocks, 2))
    half.flags.writeable = False
    return half


def count_novelty(blocks: np.ndarray, columns: Iterable[Tokens], rows: int) -> Novelty:
    """Summed over the text columns, each given as its word tokens."""
    counts = np.zeros((3, rows), np.int64)
    for hashes, offsets in columns:
        _count_new(hashes, offsets, _punctuation(), blocks, counts)
    return Novelty(counts[0], counts[1], counts[2])


@cache
def _punctuation() -> np.ndarray:
    """A table that tells punctuation from words with one load and no branch.

    The low bits of a mark's hash choose a slot, which holds the hash's high half. Where two marks
    collide, the lower code point keeps the slot and the other counts as a word.
    """
    table, hashes = np.zeros(_MARK_SLOTS, np.uint32), punctuation_hashes()[::-1]
    table[hashes % U(_MARK_SLOTS)] = hashes >> U(32)
    return table


@inline
def _block(blocks: np.ndarray, key: np.uint64) -> np.uint64:
    """The number of the block that holds a key's bits."""
    return key >> U(32) & U(len(blocks) - 1)


@inline
def _bits(key: np.uint64) -> np.uint64:
    """A key's three bits within its block."""
    first, second, third = key >> U(1) & U(63), key >> U(7) & U(63), key >> U(13) & U(63)
    return U(1) << first | U(1) << second | U(1) << third


@inline
def _is_new(blocks: np.ndarray, key: np.uint64) -> bool:
    """Whether any of a key's bits is unset, so that it was surely never inserted."""
    return ~blocks[_block(blocks, key)] & _bits(key) != U(0)


@kernel
def _insert(keys: np.ndarray, blocks: np.ndarray) -> None:
    """Set each key's bits."""
    for key in keys:
        blocks[_block(blocks, key)] |= _bits(key)


@kernel
def _count_new(
    hashes: np.ndarray,
    offsets: np.ndarray,
    marks: np.ndarray,
    blocks: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add each row's words, new words and new pairs to the three lines of `counts`.

    `marks` is the table of `_punctuation`.
    """
    for row in range(len(offsets) - 1):
        start, stop, words, new_words, new_pairs = offsets[row], offsets[row + 1], 0, 0, 0
        stride = 1 + (stop - start) // _SAMPLED_TOKENS
        for at in range(start, stop, stride):
            token, before = hashes[U(at)], hashes[U(at - 1)] if at > start else GAP
            is_word = marks[token & U(_MARK_SLOTS - 1)] != token >> U(32)
            words += is_word
            new_words += is_word & _is_new(blocks, token & ~SEVERAL)
            new_pairs += is_word & _is_new(blocks, extend(before, token) | SEVERAL)
        counts[0, row] += words * stride
        counts[1, row] += new_words * stride
        counts[2, row] += new_pairs * stride
