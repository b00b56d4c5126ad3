"""A text's shape: its length, punctuation and capitals, each in bands that double in size."""

import numpy as np

from tallygram.runtime.jit.kernel import inline, kernel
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
_POINTS = 0x20000  # The higher planes have no punctuation.
_MOST_MARKS = 1 << 11  # Unicode has fewer than half as many.
_SAME_MARK = POINT | 3 << KIND_SHIFT | SPACED  # The bits in which a run's next code is alike.
_MARK, _TIMES, _RUN_BANDS = range(3)  # The scratch columns of each mark.


def count_shapes(normalised: Normalised) -> Counts:
    """Each text's shape keys. While they are sorted, the row's number is in their top bits."""
    rows = len(normalised.offsets) - 1
    room = _COUNT * rows + min(2 * len(normalised.codes), 64 * _MOST_MARKS * rows)
    keys, marks = np.empty(room, np.int64), np.empty((_MOST_MARKS, 3), np.int64)
    size = _shape_keys(*normalised[:2], np.zeros(_POINTS, np.uint16), marks, keys)
    keys = np.sort(keys[:size])
    offsets = np.searchsorted(keys >> 30, np.arange(rows + 1))
    return Counts((keys & (1 << 30) - 1).astype(np.uint64), np.ones(size, np.float32), offsets)


@inline
def _band(amount: int) -> int:
    """0 to 3 are bands of their own; then come 4-7, 8-15 and so on."""
    band = 0
    while amount > 3:
        amount, band = amount >> 1, band + 1
    return band + 3 if band else amount


@inline
def _measure_words(codes: np.ndarray, row: int, keys: np.ndarray) -> None:
    """Write the keys of the first five of `_NAMES`."""
    tokens = capitalised = in_capitals = letters = capitals = word_letters = word_capitals = 0
    for at in range(len(codes)):
        begins, capital = codes[at] & BEGINS != 0, codes[at] & CAPITAL != 0
        letter = codes[at] >> KIND_SHIFT & 3 == LETTER
        in_capitals += begins & (word_letters == word_capitals) & (word_capitals > 1)
        word_letters = word_letters * (not begins) + letter
        word_capitals = word_capitals * (not begins) + capital
        tokens, capitalised = tokens + begins, capitalised + (begins & capital)
        letters, capitals = letters + letter, capitals + capital
    in_capitals += (word_letters == word_capitals) & (word_capitals > 1)
    share = 100 * capitals // (letters if letters else 1)
    for name, amount in enumerate((tokens, len(codes), capitalised, in_capitals, share)):
        keys[name] = row << 30 | name << 6 | _band(amount)


@kernel
def _shape_keys(
    codes: np.ndarray, bounds: np.ndarray, places: np.ndarray, marks: np.ndarray, keys: np.ndarray
) -> int:
    """Write each text's distinct keys, and return how many there are in all.

    Scratch: from its second line on, `marks` has each of a text's distinct punctuation marks, how
    often it occurs, and a bit for each band in which it has a run. `places` has each one's line.
    """
    size = 0
    for row in range(len(bounds) - 1):
        text = codes[bounds[row] : bounds[row + 1]]
        _measure_words(text, row, keys[size:])
        size, distinct, run = size + _COUNT, 0, 0
        for at in range(len(text)):
            if text[at] >> KIND_SHIFT & 3 != PUNCTUATION:
                continue
            mark, run = text[at] & (_POINTS - 1), run + 1
            if not places[mark]:
                places[mark] = distinct = distinct + 1
                marks[distinct, _MARK] = mark
                marks[distinct, _TIMES] = marks[distinct, _RUN_BANDS] = 0
            own = marks[places[mark]]
            own[_TIMES] += 1
            if at + 1 == len(text) or (text[at + 1] ^ (text[at] & ~SPACED)) & _SAME_MARK:
                bit = (run > 1) << _band(run)
                if bit & ~own[_RUN_BANDS]:
                    keys[size], size = row << 30 | mark << 9 | _RUN << 6 | _band(run), size + 1
                own[_RUN_BANDS] |= bit
                run = 0
        for own in marks[1 : distinct + 1]:
            keys[size] = row << 30 | own[_MARK] << 9 | _COUNT << 6 | _band(own[_TIMES])
            size, places[own[_MARK]] = size + 1, 0
    return size


def shape_name(key: int) -> str:
    band = key & 63
    amount = str(band) if band < 4 else f"{1 << band - 2}-{(1 << band - 1) - 1}"
    return _NAMES[key >> 6 & 7].format(mark=chr(key >> 9), band=amount)
