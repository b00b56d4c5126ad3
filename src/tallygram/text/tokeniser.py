"""The classifiers' tokeniser: words or characters as 64-bit hashes, and how they are spelled."""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np

from tallygram.io.utf8 import Utf8
from tallygram.runtime.jit.kernel import inline, kernel
from tallygram.text.codes import BEGINS, KIND_SHIFT, LETTER, MARK, POINT, PUNCTUATION, SPACED
from tallygram.text.normalise import Normalised, normalise

U = np.uint64
MULTIPLIER = U(0x9E3779B97F4A7C15)
# Stands for the edge of a text and, among characters, for white space.
GAP = U(0x2545F4914F6CDD1D)

# The ways to cut a normalised text. WORDS are TOKENS less the punctuation inside `a.b@c-d`, which
# would only keep the parts from forming n-grams. CHARACTERS have a `GAP` for white space.
TOKENS, WORDS, CHARACTERS = range(3)
_NO_SPANS = np.empty((0, 2), np.int64)


class Tokens(NamedTuple):
    """Text `i` has the tokens `hashes[offsets[i]:offsets[i + 1]]`."""

    hashes: np.ndarray
    offsets: np.ndarray


class Word(NamedTuple):
    """A token as it is normalised, and the characters of the original text that it came from."""

    spelling: str
    start: int
    end: int


def tokens(texts: Utf8) -> Tokens:
    """Each text's words, symbols and punctuation marks."""
    return hash_tokens(normalise(texts), TOKENS)


def hash_tokens(normalised: Normalised, unit: int, spans: np.ndarray = _NO_SPANS) -> Tokens:
    """A hash of each of the texts' `TOKENS`, `WORDS` or `CHARACTERS`."""
    hashes = np.empty((1 + (unit == CHARACTERS)) * len(normalised.codes) + 1, np.uint64)
    offsets = np.empty(len(normalised.offsets), np.int64)
    size = _hash_tokens(normalised.codes, normalised.offsets, unit, hashes, offsets, spans)
    return Tokens(hashes[:size], offsets)


def spanned_tokens(normalised: Normalised, unit: int) -> tuple[Tokens, np.ndarray]:
    """Also each token's first code and the one after its last. A `GAP` spans none."""
    spans = np.empty((2 * len(normalised.codes) + 1, 2), np.int64)
    found = hash_tokens(normalised, unit, spans)
    return found, spans[: len(found.hashes)]


def words(text: str) -> list[Word]:
    """The tokens of one text, in the order of `tokens`."""
    source = Utf8.of_text(text)
    normalised = normalise(source, origins=True)
    spelled = normalised.characters()
    place = (np.cumsum(source.data & 0xC0 != 0x80) - 1)[normalised.origins].tolist()
    return [
        Word(composed(spelled[start:end]), place[start], place[end - 1] + 1)
        for start, end in spanned_tokens(normalised, TOKENS)[1].tolist()
    ]


@cache
def punctuation_hashes() -> np.ndarray:
    """The hash of every punctuation mark, as a token."""
    points = np.r_[1:0xD800, 0xE000:0x20000].astype("<u4")  # The higher planes have none.
    codes = normalise(Utf8.of_text(points.tobytes().decode("utf-32-le"))).codes
    marks = codes[codes >> KIND_SHIFT & 3 == PUNCTUATION]
    normalised = normalise(Utf8.of_text((marks & POINT).tobytes().decode("utf-32-le")))
    return hash_tokens(normalised, TOKENS).hashes


def composed(spelling: str) -> str:
    return unicodedata.normalize("NFC", spelling)


def tokenised(texts: Utf8) -> Utf8:
    """Each text as its normalised tokens, with one space between them."""
    normalised = normalise(texts)
    points = np.empty(2 * len(normalised.codes) + len(normalised.offsets), np.uint32)
    size = _space_tokens(normalised.codes, normalised.offsets, points)
    lines = composed(points[:size].tobytes().decode("utf-32-le", "replace")).encode()
    ends = np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n"))
    return Utf8.of(lines.replace(b"\n", b""), np.append(0, ends - np.arange(len(ends))))


def fingerprints(texts: Utf8) -> np.ndarray:
    """A hash of each text's tokens; 0 where it has none."""
    found = np.empty(len(texts.offsets) - 1, np.uint64)
    for first, block in text_blocks(texts):
        _hash_rows(*tokens(block), found[first:])
    return found


def text_blocks(texts: Utf8, size: int = 1 << 17) -> list[tuple[int, Utf8]]:
    """Runs of whole texts of about `size` bytes, each with the number of its first text."""
    cost = texts.offsets + 16 * np.arange(len(texts.offsets))
    firsts = np.unique(np.searchsorted(cost, np.arange(cost[0], cost[-1] + 1, size))).tolist()
    ends = [*firsts[1:], len(cost) - 1]
    return [
        (a, Utf8(texts.data, texts.offsets[a : b + 1])) for a, b in zip(firsts, ends, strict=True)
    ]


@inline
def mix(value: np.uint64) -> np.uint64:
    """Spread every bit over the whole word. Stored models depend on this exact function."""
    value = (value ^ value >> U(32)) * U(0xD6E8FEB86659FD93)
    return value ^ value >> U(32)


@inline
def extend(key: np.uint64, token: np.uint64) -> np.uint64:
    """The hash of a sequence, from that of all but its last token."""
    return mix(key * MULTIPLIER + token)


@inline
def _is_inner(codes: np.ndarray, at: int) -> bool:
    """Whether a punctuation mark has a letter hard against either side. Texts start SPACED."""
    if at + 1 == len(codes) or (codes[at] | codes[at + 1]) & SPACED:
        return False
    before = codes[at - 1] >> KIND_SHIFT & 3
    return (before == LETTER or before == MARK) and codes[at + 1] >> KIND_SHIFT & 3 == LETTER  # noqa: SIM109


@kernel
def _hash_tokens(
    codes: np.ndarray,
    bounds: np.ndarray,
    unit: int,
    hashes: np.ndarray,
    offsets: np.ndarray,
    spans: np.ndarray,
) -> int:
    """Write a polynomial hash of each token's code points. Returns the number of tokens.

    Unless `spans` is empty, each token's first code and the one after its last go there.
    """
    size = offsets[0] = 0
    value, traced = U(0), len(spans) > 0
    for row in range(len(bounds) - 1):
        first = bounds[row]
        for at in range(first, bounds[row + 1]):
            code = codes[U(at)]
            begins = code & BEGINS != 0
            if unit == CHARACTERS:
                hashes[U(size)] = 0
                if traced:
                    spans[size, 0] = spans[size, 1] = at
                size += (code & SPACED != 0) & (at > first)
                begins = code >> KIND_SHIFT & 3 != MARK
            elif unit == WORDS and code >> KIND_SHIFT & 3 == PUNCTUATION and _is_inner(codes, at):
                continue
            # No branch: word boundaries cannot be predicted.
            size += begins
            value = value * (MULTIPLIER & (U(begins) - U(1))) + U(code & POINT)
            hashes[U(size - 1)] = value
            if traced:
                spans[size - 1, 0], spans[size - 1, 1] = (
                    at if begins else spans[size - 1, 0],
                    at + 1,
                )
        offsets[row + 1] = size
    for at in range(size):
        hashes[at] = mix(hashes[at] * MULTIPLIER) if hashes[at] else GAP
    return size


@kernel
def _hash_rows(hashes: np.ndarray, offsets: np.ndarray, found: np.ndarray) -> None:
    """Hash each text's tokens into one number."""
    for row in range(len(offsets) - 1):
        key = U(0)
        for at in range(offsets[row], offsets[row + 1]):
            key = extend(key, hashes[at])
        found[row] = key


@kernel
def _space_tokens(codes: np.ndarray, bounds: np.ndarray, points: np.ndarray) -> int:
    """Write code points, with a space between tokens and a line feed after each text."""
    size = 0
    for row in range(len(bounds) - 1):
        for at in range(bounds[row], bounds[row + 1]):
            points[size] = 32
            size += (codes[at] & BEGINS != 0) & (at > bounds[row])
            points[size] = codes[at] & POINT
            size += 1
        points[size] = 10
        size += 1
    return size
