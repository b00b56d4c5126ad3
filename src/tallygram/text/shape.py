"""A text's shape: its length, punctuation and capitals, each in bands that double in size."""

import numpy as np

from tallygram.text.codes import BEGINS, CAPITAL, KIND_SHIFT, LETTER, POINT, PUNCTUATION, SPACED
from tallygram.text.ngrams import Counts
from tallygram.text.normalise import Normalised

# A key's bits, from the top: a punctuation mark's code point (21), a place in this (3), a band (6).
_NAMES = (
    "length: {band} tokens",
    "length: {band} characters",
    "capitalised words: {band}",
    "words in capitals: {band}",
    "capitals: {band}% of letters",
    "count of {mark}: {band}",
    "run of {mark}: {band}",
)
_COUNT, _RUN = 5, 6


def count_shapes(normalised: Normalised) -> Counts:
    """Each text's shape keys. While they are sorted, the row's number is in their top bits."""
    codes, size = normalised.codes.astype(np.int64), len(normalised.offsets) - 1
    rows = np.repeat(np.arange(size), np.diff(normalised.offsets))
    kinds, begins, capital = codes >> KIND_SHIFT & 3, codes & BEGINS > 0, codes & CAPITAL > 0

    def per_row(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(rows[chosen], minlength=size)

    word = np.cumsum(begins) - 1
    letters, capitals = np.bincount(word, kinds == LETTER), np.bincount(word, capital)
    shouted = begins & ((letters == capitals) & (capitals > 1))[word]
    measures = (
        per_row(begins),
        np.diff(normalised.offsets),
        per_row(begins & capital),
        per_row(shouted),
        100 * per_row(capital) // np.maximum(per_row(kinds == LETTER), 1),
    )
    found = [_keys(np.arange(size) << 21, name, amounts) for name, amounts in enumerate(measures)]

    places = np.flatnonzero(kinds == PUNCTUATION)
    marks = rows[places] << 21 | codes[places] & POINT
    distinct, times = np.unique(marks, return_counts=True)
    found.append(_keys(distinct, _COUNT, times))
    repeats = (np.diff(places, prepend=-2) == 1) & (np.diff(marks, prepend=-1) == 0)
    firsts = np.flatnonzero(~repeats | (codes[places] & SPACED > 0))
    lengths = np.diff(firsts, append=len(places))
    found.append(_keys(marks[firsts][lengths > 1], _RUN, lengths[lengths > 1]))

    keys = np.unique(np.concatenate(found))
    offsets = np.searchsorted(keys >> 30, np.arange(size + 1))
    return Counts((keys & (1 << 30) - 1).astype(np.uint64), np.ones(len(keys), np.float32), offsets)


def _keys(rows_and_marks: np.ndarray, name: int, amounts: np.ndarray) -> np.ndarray:
    """0 to 3 are bands of their own; then come 4-7, 8-15 and so on."""
    return (
        rows_and_marks << 9 | name << 6 | np.where(amounts < 4, amounts, np.frexp(amounts)[1] + 1)
    )


def shape_name(key: int) -> str:
    band = key & 63
    amount = str(band) if band < 4 else f"{1 << band - 2}-{(1 << band - 1) - 1}"
    return _NAMES[key >> 6 & 7].format(mark=chr(key >> 9), band=amount)
