"""Parsing the lines of one section of an ARPA file."""

import re
from typing import NamedTuple

import numpy as np

from tallygram.lm.kenlm.vocabulary import SEPARATORS_IN_WORDS, with_visible_separators
from tallygram.lm.tables.base import Entries
from tallygram.lm.vocabulary import (
    UNK,
    Vocabulary,
    is_separator,
    is_unknown_marker,
    scan_word,
    word_id,
)
from tallygram.runtime.jit.intrinsics import load_eight, lowest_byte
from tallygram.runtime.jit.kernel import inline, kernel

U64 = np.uint64
_ONES = U64(0x0101010101010101)
_TENS = 10.0 ** np.arange(9)
_MINUS, _PLUS, _POINT, _ZERO, _EXPONENT, _LINE_FEED = b"-+.0e\n"
_LOWER_CASE = 0x20  # The bit that makes an ASCII letter lower case.
_ROUNDING = 0.1  # Some tools leave a log probability slightly above zero.

_SOUND, _NO_PROBABILITY, _ABOVE_ONE, _FEW_WORDS, _UNLISTED, _NO_BACKOFF = range(6)
_FAULTS = {
    _NO_PROBABILITY: "expected a log probability; got {field}",
    _ABOVE_ONE: "the log probability {field} is above 0",
    _FEW_WORDS: "expected {order} words after the probability",
    _UNLISTED: "the word {field} is not among the 1-grams",
    _NO_BACKOFF: "expected {allowed} after the {order}-gram; got {field}",
}


class LineError(Exception):
    """Its arguments are a line's number and what is wrong there."""


class ParsedSection(NamedTuple):
    entries: Entries
    spelling: bytes  # The words of unigrams, which have no ids yet.


@inline
def _digits(data: np.ndarray, at: int, value: float) -> tuple[int, float, float]:
    """Read on into a whole number, eight digits at a time. Also returns 10 ** their number."""
    scale, count = 1.0, 8
    while count == 8:
        eight = load_eight(data, at) ^ (_ONES * U64(_ZERO))
        # Adding 118 sets the top bit of a byte above 9, so this counts the leading digits.
        count = lowest_byte(((eight + _ONES * U64(118)) | eight) & (_ONES << U64(7)))
        eight = (eight << U64(32 - 4 * count)) << U64(32 - 4 * count)
        eight = (eight * U64(10) + (eight >> U64(8))) & U64(0x00FF00FF00FF00FF)
        eight = (eight * U64(100) + (eight >> U64(16))) & U64(0x0000FFFF0000FFFF)
        eight = (eight * U64(10_000) + (eight >> U64(32))) & U64(0xFFFFFFFF)
        value = value * _TENS[U64(count)] + np.int64(eight)
        at, scale = at + count, scale * _TENS[U64(count)]
        count *= U64(data[U64(at)] - _ZERO) < U64(10)
    return at, value, scale


@inline
def _number(data: np.ndarray, at: int) -> tuple[int, np.float32]:
    """The number that starts here and where it stops, or NaN."""
    negative = data[U64(at)] == _MINUS
    at += negative | (data[U64(at)] == _PLUS)
    value, point = 0.0, at
    if data[U64(at + 1)] == _POINT and U64(data[U64(at)] - _ZERO) < U64(10):
        value, point = float(data[U64(at)] - _ZERO), at + 1
    else:
        point, value, _ = _digits(data, at, 0.0)
    stop, scale = point, 1.0
    if data[U64(point)] == _POINT:
        stop, value, scale = _digits(data, point + 1, value)
    value = value / scale if point > at or stop > point + 1 else np.nan
    if not is_separator(data[U64(stop)]):
        if data[stop] | _LOWER_CASE == _EXPONENT:
            first = stop + 1 + (data[stop + 1] == _MINUS or data[stop + 1] == _PLUS)
            after, power, _ = _digits(data, first, 0.0)
            value *= (
                10.0 ** (-power if data[stop + 1] == _MINUS else power) if after > first else np.nan
            )
            stop = after
        elif stop == at and (load_eight(data, at) & U64(0xDFDFDF)) == U64(0x464E49):  # inf
            whole = (load_eight(data, at) & (_ONES * U64(0xDF))) == U64(0x5954494E49464E49)
            stop, value = at + (8 if whole else 3), np.inf
        if not is_separator(data[stop]):
            value = np.nan
    return stop, np.float32(-value if negative else value)


@inline
def _next_field(data: np.ndarray, at: int) -> int:
    """Skip whitespace, but not the end of the line."""
    while data[U64(at)] != _LINE_FEED and is_separator(data[U64(at)]):
        at += 1
    return at


@kernel
def _parse(
    slots: np.ndarray,
    spelling: np.ndarray,
    offsets: np.ndarray,
    data: np.ndarray,
    end: int,
    highest: bool,
    words: np.ndarray,
    weights: np.ndarray,
    spelled: np.ndarray,
) -> tuple[int, int, int, int]:
    """Read a line's probability, words and back-off into each row of the outputs.

    Unigrams have no ids yet, so their words are copied to `spelled`. Returns the entries read, the
    bytes spelled, and any fault with its position.
    """
    n, at, used, order = 0, 0, 0, words.shape[1]
    while at < end:
        at = _next_field(data, at)
        if data[U64(at)] != _LINE_FEED:
            stop, log_prob = _number(data, at)
            if not log_prob <= _ROUNDING:
                return n, used, _ABOVE_ONE if log_prob > 0 else _NO_PROBABILITY, at
            for k in range(order):
                at = _next_field(data, stop)
                if data[U64(at)] == _LINE_FEED:
                    return n, used, _FEW_WORDS, at
                stop, key = scan_word(data, at, len(data))
                if order == 1:
                    for i in range(at, stop + 1):
                        spelled[used + i - at] = data[i]
                    used += stop + 1 - at
                else:
                    word = words[U64(n), k] = word_id(slots, spelling, offsets, data, at, stop, key)
                    if word == UNK and not is_unknown_marker(key):
                        return n, used, _UNLISTED, at
            at, backoff = _next_field(data, stop), np.float32(0)
            if data[U64(at)] != _LINE_FEED:
                stop, backoff = _number(data, at)
                stop = _next_field(data, stop)
                if not backoff < 1e6 or data[U64(stop)] != _LINE_FEED or (highest and backoff != 0):
                    return n, used, _NO_BACKOFF, at
                at = stop
            weights[0, U64(n)], weights[1, U64(n)] = min(log_prob, np.float32(0)), backoff
            n += 1
        at += 1
    return n, used, _SOUND, at


_PAGE_BREAK = re.compile(rb"\n[ \t\r]*[\v\f][ \t\r\v\f]*")
PADDING = bytes(16)  # After the last line feed, since the parser reads eight bytes at a time.


def _with_whole_words(padded: bytes) -> bytes:
    """To KenLM, a NUL, vertical tab or form feed after a line's first number is part of a word."""
    end = len(padded) - len(PADDING)
    if all(padded.find(byte, 0, end) < 0 for byte in SEPARATORS_IN_WORDS):
        return padded
    return with_visible_separators(_PAGE_BREAK.sub(b"\n", b"\n" + padded[:end])[1:]) + PADDING


def parse_lines(
    vocabulary: Vocabulary, order: int, highest: bool, padded: bytes, first_line: int
) -> ParsedSection:
    """Whole lines, followed by PADDING. Fields may be separated by any whitespace."""
    padded = _with_whole_words(padded)
    end = len(padded) - len(PADDING)
    room = end // (2 * order + 2) + 1
    words, weights = np.empty((room, order), np.uint32), np.empty((2, room), np.float32)
    spelled = np.empty(end * (order == 1), np.uint8)
    source = np.frombuffer(padded, np.uint8), end, highest
    n, used, fault, at = _parse(*vocabulary.arrays, *source, words, weights, spelled)
    if fault:
        rest = padded[at : at + 60].partition(b"\n")[0].decode(errors="replace").strip()
        field = rest if fault == _NO_BACKOFF or not rest else rest.split()[0]
        allowed = "nothing" if highest else "at most a back-off"
        reason = _FAULTS[fault].format(field=repr(field), order=order, allowed=allowed)
        raise LineError(first_line + padded.count(b"\n", 0, at), reason)
    return ParsedSection(Entries(words[:n], *weights[:, :n]), spelled[:used].tobytes())
