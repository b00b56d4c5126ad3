"""Counting the n-grams of a very long text a piece at a time, so that its grid is never whole."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise

import numpy as np

from tallygram.text.codes import BEGINS, KIND_SHIFT, MARK, SPACED
from tallygram.text.hash_index import HashIndex
from tallygram.text.ngrams import Counts, count_ngrams, key_grids
from tallygram.text.normalise import Normalised
from tallygram.text.tokeniser import CHARACTERS, GAP, Tokens, hash_tokens

Known = Callable[[np.ndarray], np.ndarray]  # Which of some keys a model has.

LONG = 1 << 17  # A text with more tokens or codes than this is long.
_PIECE = 1 << 15  # Tokens. At least twice the widest n-gram.
# Noise such as Base64 has a new key or two for every character. So, given `known`, a text keeps
# this many distinct keys (a few megabytes of prose have as many), and then only the known ones.
_MOST_KEYS = 1 << 19


def count_tokens(tokens: Tokens, longest: int, skip: int, known: Known | None = None) -> Counts:
    """`count_ngrams`, for texts of any length."""
    if len(tokens.hashes) <= LONG:
        return count_ngrams(tokens, longest, skip)
    parts = []
    for offsets, is_long in runs(tokens.offsets):
        hashes = tokens.hashes[offsets[0] : offsets[-1]]
        if is_long:
            pieces = (hashes[at : at + _PIECE] for at in range(0, len(hashes), _PIECE))
            parts.append(_count_pieces(pieces, longest, skip, known))
        else:
            parts.append(count_ngrams(Tokens(hashes, offsets - offsets[0]), longest, skip))
    return _joined(parts)


def count_characters(texts: Normalised, longest: int, known: Known | None = None) -> Counts:
    """Character n-grams. Even a long text's hashes would take eight bytes a character."""
    if len(texts.codes) <= LONG:
        return count_ngrams(hash_tokens(texts, CHARACTERS), longest, 0)
    parts = []
    for offsets, is_long in runs(texts.offsets):
        if is_long:
            codes = texts.codes[offsets[0] : offsets[-1]]
            parts.append(_count_pieces(_character_pieces(codes), longest, 0, known))
        else:
            parts.append(count_ngrams(hash_tokens(_part(texts, offsets), CHARACTERS), longest, 0))
    return _joined(parts)


def windows(texts: Normalised, unit: int) -> Iterator[Normalised]:
    """Short texts as they are, and long ones in overlapping parts that hold all their n-grams."""
    for offsets, is_long in runs(texts.offsets):
        if not is_long:
            yield _part(texts, offsets)
            continue
        cuts = offsets[0] + _cuts(texts.codes[offsets[0] : offsets[-1]], unit)
        for first in range(max(len(cuts) - 2, 1)):
            yield _part(texts, cuts[[first, min(first + 2, len(cuts) - 1)]])


def runs(offsets: np.ndarray) -> Iterator[tuple[np.ndarray, bool]]:
    """The offsets of each long text and of each run of other texts, and which it is."""
    long = np.flatnonzero(np.diff(offsets) > LONG)
    for first, stop in pairwise(np.unique([0, *long, *(long + 1), len(offsets) - 1])):
        yield offsets[first : stop + 1], bool(offsets[first + 1] - offsets[first] > LONG)


def _part(texts: Normalised, offsets: np.ndarray) -> Normalised:
    return Normalised(texts.codes[offsets[0] : offsets[-1]], offsets - offsets[0], texts.origins)


def _cuts(codes: np.ndarray, unit: int) -> np.ndarray:
    """Where every `_PIECE`th token of a text starts, and then its end."""
    cuts, passed = [], 0
    for at in range(0, len(codes), LONG):
        part = codes[at : at + LONG]
        starts = part >> KIND_SHIFT & 3 != MARK if unit == CHARACTERS else part & BEGINS > 0
        places = at + np.flatnonzero(starts)
        cuts += places[-passed % _PIECE :: _PIECE].tolist()
        passed += len(places)
    return np.array([*cuts, len(codes)])


def _character_pieces(codes: np.ndarray) -> Iterator[np.ndarray]:
    for start, stop in pairwise(_cuts(codes, CHARACTERS)):
        piece = Normalised(codes[start:stop], np.array([0, stop - start]), np.empty(0, np.int64))
        hashes = hash_tokens(piece, CHARACTERS).hashes
        yield np.append(GAP, hashes) if start and codes[start] & SPACED else hashes


def _count_pieces(
    pieces: Iterable[np.ndarray], longest: int, skip: int, known: Known | None
) -> Counts:
    index, counts = HashIndex(), np.zeros(0, np.int32)
    for keys in _piece_keys(pieces, longest, skip):
        if known and len(index) >= _MOST_KEYS:
            keys = keys[(index.find(keys) >= 0) | known(keys)]
        numbers = index.add(keys)
        if len(index) > len(counts):
            counts = np.append(counts, np.zeros(2 * len(index) - len(counts), np.int32))
        np.add.at(counts, numbers, np.int32(1))
    values = counts[: len(index)].astype(np.float32)
    return Counts(index.keys.copy(), values, np.array([0, len(index)]))


def _piece_keys(pieces: Iterable[np.ndarray], longest: int, skip: int) -> Iterator[np.ndarray]:
    """Each n-gram once. A piece's last tokens are carried on, to start n-grams in the next."""
    reach = max(longest - 1, skip + 1 if skip else 0)
    carried, first = np.empty(0, np.uint64), 0  # Only the text's own start has an edge before it.

    def grid(hashes: np.ndarray) -> np.ndarray:
        keys = key_grids(Tokens(hashes, np.array([0, len(hashes)])), longest, skip)
        return keys.reshape(longest + skip, -1)

    for piece in pieces:
        hashes = np.append(carried, piece)
        done = len(hashes) - reach
        keys = grid(hashes)[:, first : done + 1]
        yield keys[keys != 0]
        carried, first = hashes[done:], 1
    keys = grid(carried)[:, first:]
    yield keys[keys != 0]


def _joined(parts: list[Counts]) -> Counts:
    if len(parts) == 1:
        return parts[0]
    keys, values, offsets = zip(*parts, strict=True)
    lengths = np.concatenate([[0], *map(np.diff, offsets)])
    return Counts(np.concatenate(keys), np.concatenate(values), np.cumsum(lengths))
