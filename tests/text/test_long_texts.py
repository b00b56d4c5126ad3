"""A long text is counted in pieces. Here the pieces are tiny, so that every text is long."""

from collections import Counter
from itertools import groupby
from unittest.mock import patch

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.text import long_texts
from tests.text import reference
from tests.text.test_features import fitted_rows

tiny = patch.multiple(long_texts, LONG=12, _PIECE=10)
texts = st.lists(st.lists(reference.texts, max_size=8).map(" ".join), max_size=3)


@given(texts, st.integers(1, 4), st.integers(0, 3))
def test_word_ngrams_and_skip_grams_match_the_reference(texts, longest, skip):
    texts = [*texts, "a.b c, " * 9 + "end"]
    with tiny:
        rows = fitted_rows(texts, word_ngrams=longest, skip=skip, weighting="counts")
    assert rows == [reference.word_ngrams(text, longest, skip) for text in texts]


@given(texts, st.integers(1, 5))
def test_character_ngrams_match_the_reference(texts, longest):
    texts = ["é" * 30 + " unspaced" * 3, *texts]
    with tiny:
        rows = fitted_rows(texts, word_ngrams=0, char_ngrams=longest, weighting="counts")
    assert rows == [reference.character_ngrams(text, longest) for text in texts]


def test_noise_keeps_a_bounded_number_of_keys_but_every_known_one():
    noise = " ".join(f"w{n}" for n in range(300))
    model = tg.MaxEnt(char_ngrams=3).fit(["good film", "bad film"], [1, 0])
    expected = model.predict_proba([f"{noise} good good"])
    with tiny, patch.object(long_texts, "_MOST_KEYS", 20):
        assert tg.Features().fit_transform([noise]).shape[1] < 50
        np.testing.assert_allclose(model.predict_proba([f"{noise} good good"]), expected, 1e-6)


def band(amount):
    low = 1 << amount.bit_length() - 1 if amount else 0
    return str(amount) if amount < 4 else f"{low}-{2 * low - 1}"


@given(st.text("aAB !.", max_size=60))
def test_shapes_match_a_plain_reference(text):
    words = "".join(c if c.isalpha() else " " for c in text).split()
    marks, letters = Counter(c for c in text if c in "!."), "".join(words)
    capitals = sum(map(str.isupper, letters))
    expected = {
        f"length: {band(len(words) + marks.total())} tokens",
        f"length: {band(len(letters) + marks.total())} characters",
        f"capitalised words: {band(sum(word[0].isupper() for word in words))}",
        f"words in capitals: {band(sum(w.isupper() and len(w) > 1 for w in words))}",
        f"capitals: {band(100 * capitals // max(len(letters), 1))}% of letters",
        *(f"count of {mark}: {band(times)}" for mark, times in marks.items()),
    }
    runs = [(c, len(list(run))) for c, run in groupby(text) if c in "!."]
    expected |= {f"run of {mark}: {band(length)}" for mark, length in runs if length > 1}
    rows = fitted_rows(["!! A", text], word_ngrams=0, shape=True, weighting="presence")
    assert set(rows[1]) == {f"<{name}>" for name in expected}
