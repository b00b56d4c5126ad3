import sys
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallygram.io.utf8 import Utf8
from tallygram.text.hash_index import HashIndex
from tallygram.text.tokeniser import fingerprints, tokenised, tokens, words
from tests.text import reference


def spellings(text):
    return [word.spelling for word in words(text)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don’t STOP, I'm ok!!", ["don't", "stop", ",", "i'm", "ok", "!", "!"]),
        ("'quoted' a I", ["'", "quoted", "'", "a", "i"]),
        ("Straße ﬁne ＡＢ İstanbul", ["strasse", "fine", "ab", "istanbul"]),
        ("किताब दिन दान", ["किताब", "दिन", "दान"]),
        ("বই দিন పుస్తకం", ["বই", "দিন", "పుస్తకం"]),
        ("ดิน ดัน ไปมา", ["ดิ", "น", "ดั", "น", "ไป", "มา"]),
        ("你好abc がぎ", ["你", "好", "abc", "が", "ぎ"]),
        ("한국어 шрифт", ["한국어", "шрифт"]),
        ("a👍🏽👨‍👩‍👧🇫🇷🇩🇪❤️", ["a", "👍🏽", "👨‍👩‍👧", "🇫🇷", "🇩🇪", "❤"]),
        ("soft\u00adhyphen zero\u200bwidth\x00nul", ["softhyphen", "zero", "width", "nul"]),
        ("ok </s>", ["ok", "<", "/", "s", ">"]),
        ("", []),
    ],
)
def test_tokens_in_many_scripts(text, expected):
    assert spellings(text) == expected


@given(reference.texts)
def test_tokens_match_the_reference(text):
    assert spellings(text) == reference.tokens(text)


@given(st.lists(reference.texts, max_size=6))
def test_hashes_are_equal_just_where_spellings_are(texts):
    hashes, offsets = tokens(Utf8.of_texts(texts))
    spelled = [reference.tokens(text) for text in texts]
    assert np.diff(offsets).tolist() == list(map(len, spelled))
    flat = [token for row in spelled for token in row]
    assert len(set(zip(hashes.tolist(), flat, strict=True))) == len(set(flat)) == len(set(hashes))
    assert tokenised(Utf8.of_texts(texts)).column().to_pylist() == list(map(" ".join, spelled))


def test_every_character_folds_like_its_other_forms():
    every = map(chr, range(sys.maxunicode + 1))
    texts = [f"x{c}x" for c in every if unicodedata.decomposition(c) or c.casefold() != c]
    # Later versions of Unicode have characters that the shipped table leaves as they are.
    texts = [t for t in texts if unicodedata.ucd_3_2_0.category(t[1]) != "Cn"]
    plain = fingerprints(Utf8.of_texts(texts))
    for form in (
        lambda t: unicodedata.normalize("NFKC", t),
        lambda t: unicodedata.normalize("NFD", t),
        str.casefold,
    ):
        differing = np.flatnonzero(plain != fingerprints(Utf8.of_texts(list(map(form, texts)))))
        assert [texts[i] for i in differing] == []


def test_marks_in_either_order_are_one_word():
    assert spellings("e\u0301\u0323") == spellings("e\u0323\u0301") == spellings("\u1eb9\u0301")


@given(st.text(max_size=30))
def test_spans_rise_and_stay_inside_any_text(text):
    spans = [(word.start, word.end) for word in words(text)]
    assert spans == sorted(spans)
    assert all(0 <= start < end <= len(text) for start, end in spans)


def test_spans_point_at_the_original():
    text = "É  ﬁne, Straße"
    assert [text[word.start : word.end] for word in words(text)] == ["É", "ﬁne", ",", "Straße"]


def test_text_that_grows_when_folded():
    assert len(tokens(Utf8.of_texts(["ﷺ " * 1000, "tail"])).hashes) == 4001


@given(st.lists(st.lists(st.integers(0, 300), max_size=200), max_size=6))
def test_vocabulary_numbers_keys_as_a_dict_does(batches):
    spread = np.random.default_rng(0).integers(0, 2**64, 302, np.uint64)
    vocabulary, numbers = HashIndex(), {}
    for batch in batches:
        expected = [numbers.setdefault(key, len(numbers)) for key in batch]
        assert vocabulary.add(spread[batch]).tolist() == expected
    assert vocabulary.keys.tolist() == spread[list(numbers)].tolist()
    expected = [numbers.get(key, -1) for key in range(302)]
    assert HashIndex(vocabulary.keys).find(spread).tolist() == expected
