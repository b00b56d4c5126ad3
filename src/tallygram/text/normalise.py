"""From UTF-8 bytes to normalised, case-folded codes, with the start of each token marked.

Texts are decomposed (NFKD), which equates just what NFKC does and needs no table of pairs.
"""

import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tallygram.io.utf8 import Utf8
from tallygram.runtime.jit.kernel import inline, kernel
from tallygram.text.codes import (
    BEGINS,
    JOINER,
    KIND_SHIFT,
    LETTER,
    MARK,
    ORDER,
    ORDER_SHIFT,
    PAGES,
    POINT,
    PREFIX,
    PUNCTUATION,
    SEQUENCE,
    SINGLE,
    SPACE,
    SPACED,
)

_TABLE = np.frombuffer(
    zlib.decompress(Path(__file__).with_name("unicode_table.zlib").read_bytes()), np.uint32
)
_LONGEST_SEQUENCE = 18  # U+FDFA, from three bytes.
_MARKS_SORTED = 30  # Unicode's stream-safe limit, which keeps sorting linear.
_KINDS = 7 << KIND_SHIFT
_NO_ORIGINS = np.empty(0, np.int64)
_APOSTROPHE, _DOT_ABOVE, _SMALL_I = ord("'"), 0x307, ord("i")
U = np.uint64


class Normalised(NamedTuple):
    """Text `i` is `codes[offsets[i]:offsets[i + 1]]`. White space is gone, but for a flag."""

    codes: np.ndarray
    offsets: np.ndarray
    origins: np.ndarray  # If asked for: the byte at which each code's character starts.

    def characters(self) -> str:
        """One character for each code."""
        return (self.codes & POINT).tobytes().decode("utf-32-le", "replace")


def normalise(texts: Utf8, origins: bool = False) -> Normalised:
    """Decompose and case-fold the texts. With `origins`, note where each code came from."""
    room = texts.offsets.item(-1) - texts.offsets.item(0) + _LONGEST_SEQUENCE + 1
    offsets = np.empty(len(texts.offsets), np.int64)
    while True:
        codes = np.empty(room, np.uint32)
        starts = np.empty(room, np.int64) if origins else _NO_ORIGINS
        size = _normalise(texts.data, texts.offsets, _TABLE, codes, offsets, starts)
        if size >= 0:
            return Normalised(codes[:size], offsets, starts[:size])
        room *= 2


@inline
def _entry(data: np.ndarray, at: int, end: int, table: np.ndarray) -> tuple[int, int]:
    """The table's entry for the character at a byte, and where the next character starts."""
    point: Any = np.int64(data[at])
    size = 1 + (point >= 0xC0) + (point >= 0xE0) + (point >= 0xF0)
    size = size if at + size <= end else end - at
    if size > 1:
        point &= 0x7F >> size
        for follower in range(at + 1, at + size):
            point = point << 6 | data[U(follower)] & 0x3F
        point = point if point <= 0x10FFFF else 0xFFFD
    return table[U(table[U(PAGES + (point >> 7))] + (point & 127))] ^ point, at + size


@inline
def _placed(code: int, before: int) -> int:
    """A code that is not a mark, with the flags that follow from the kind of the one before it."""
    return code | before & SPACED | ((code | before) & _KINDS != 0) * BEGINS


@inline
def _normalise_ascii(
    data: np.ndarray,
    at: int,
    end: int,
    table: np.ndarray,
    codes: np.ndarray,
    size: int,
    previous: int,
) -> tuple[Any, Any, int]:
    """The fast path, up to the first byte that is not ASCII or is an apostrophe.

    Returns the new `at`, `size` and `previous`.
    """
    before: Any = np.uint32(previous << KIND_SHIFT)
    source, target, done, filled = data[at:end], codes[size:], U(0), U(0)
    while done < U(len(source)):
        byte = source[done]
        if byte > 127 or byte == _APOSTROPHE:
            break
        code = table[byte]
        target[filled] = _placed(code, before)
        done, filled, before = done + U(1), filled + U(code & SPACED == 0), code
    return at + np.int64(done), size + np.int64(filled), before >> KIND_SHIFT & 7


@inline
def _attach(codes: np.ndarray, at: int, code: int) -> None:
    """Add a mark in canonical order. Some code of the same text comes before it."""
    order, limit = code >> ORDER_SHIFT & ORDER, at - _MARKS_SORTED
    while order and at > limit and codes[at - 1] >> KIND_SHIFT & 3 == MARK:
        if codes[at - 1] >> ORDER_SHIFT & ORDER <= order:
            break
        codes[at] = codes[at - 1]
        at -= 1
    codes[at] = code & ~_KINDS | MARK << KIND_SHIFT


@inline
def _letter_at(data: np.ndarray, at: int, end: int, table: np.ndarray) -> bool:
    """Whether the character at this byte is a letter, or decomposes into one first."""
    if at == end:
        return False
    entry = _entry(data, at, end, table)[0]
    if entry >> KIND_SHIFT & 7 == SEQUENCE and entry >> ORDER_SHIFT & ORDER:
        entry = table[entry & POINT]
    return entry >> KIND_SHIFT & 7 == LETTER


@kernel
def _normalise(  # noqa: C901
    data: np.ndarray,
    bounds: np.ndarray,
    table: np.ndarray,
    codes: np.ndarray,
    offsets: np.ndarray,
    origins: np.ndarray,
) -> int:
    """Look each character up in the table, and write its codes with their token boundaries.

    `previous` is the kind of the last character. A symbol that would be written at `joins_at` joins
    the one before it: after a zero-width joiner, half of a flag or a leading Thai vowel.
    Returns the number of codes written, or -1 if there may be too little room.
    """
    size = offsets[0] = 0
    last_byte, traced = bounds[len(bounds) - 1], len(origins) > 0
    for row in range(len(bounds) - 1):
        at, end, previous, joins_at = bounds[row], bounds[row + 1], SPACE, -1
        while at < end:
            if not traced:
                at, size, previous = _normalise_ascii(data, at, end, table, codes, size, previous)
                if at == end:
                    break
            if size + _LONGEST_SEQUENCE + last_byte - at >= len(codes):
                return -1
            start = at
            entry, at = _entry(data, at, end, table)
            several = entry >> KIND_SHIFT & 7 == SEQUENCE
            for part in range(entry >> ORDER_SHIFT & ORDER if several else 1):
                code = table[(entry & POINT) + part] if several else entry
                kind = code >> KIND_SHIFT & 7
                if kind == JOINER and code & POINT == _APOSTROPHE:
                    inside = previous == LETTER and _letter_at(data, at, end, table)
                    kind = LETTER if inside else PUNCTUATION
                elif kind == JOINER:
                    if previous != SINGLE:
                        continue
                    kind, joins_at = MARK, size + 1
                elif (kind == SINGLE or kind == PREFIX) and joins_at == size and previous != SPACE:  # noqa: SIM109
                    kind = MARK
                elif kind == PREFIX:
                    kind, joins_at = SINGLE, size + 1
                elif kind == MARK and previous == SPACE:
                    kind = SINGLE
                if kind != MARK:
                    codes[size] = _placed(
                        code & ~_KINDS | kind << KIND_SHIFT, previous << KIND_SHIFT
                    )
                    previous = kind
                elif code & POINT == _DOT_ABOVE and codes[size - 1] & POINT == _SMALL_I:
                    continue  # Turkish İ folds to i.
                else:
                    _attach(codes, size, code)
                if traced:
                    origins[size] = start
                size += kind != SPACE
        offsets[row + 1] = size
    return size
