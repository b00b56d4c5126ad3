import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

import tallygram as tg
from tests.classify.tickets import TEST, read_tickets
from tests.text import reference


def named_rows(features, matrix):
    names = features.get_feature_names_out()
    assert len(set(names)) == len(names) == matrix.shape[1]
    return [dict(zip(names[row.indices], row.data.tolist(), strict=True)) for row in matrix]


def fitted_rows(X, **options):
    features = tg.Features(**options)
    rows = named_rows(features, features.fit_transform(X))
    assert named_rows(features, features.transform(X)) == rows
    return rows


@given(st.lists(reference.texts, max_size=5), st.integers(1, 4), st.integers(0, 3))
def test_word_ngrams_and_skip_grams_match_the_reference(texts, longest, skip):
    texts = [*texts, "a"]
    rows = fitted_rows(texts, word_ngrams=longest, skip=skip, weighting="counts")
    assert rows == [reference.word_ngrams(text, longest, skip) for text in texts]


@given(st.lists(reference.texts, max_size=5), st.integers(1, 6))
def test_character_ngrams_match_the_reference(texts, longest):
    texts = [*texts, "a"]
    rows = fitted_rows(texts, word_ngrams=0, char_ngrams=longest, weighting="counts")
    assert rows == [reference.character_ngrams(text, longest) for text in texts]


def test_tfidf_of_words_matches_scikit_learn():
    train, test = read_tickets()[0], [*read_tickets(TEST)[0], "card " * 300 + "refund"]
    ours = tg.Features(word_ngrams=1).fit(train)
    names = ours.get_feature_names_out()
    theirs = TfidfVectorizer(analyzer=reference.words, sublinear_tf=True, vocabulary=names).fit(
        train
    )
    assert abs(ours.transform(test) - theirs.transform(test)).max() < 1e-3


def test_a_phrase_counts_half_in_tfidf():
    (row,) = fitted_rows(["red fish"])
    assert row["red fish"] == pytest.approx(row["red"] / 2)
    assert sum(value**2 for value in row.values()) == pytest.approx(1)


def test_presence_and_minimum_count():
    rows = fitted_rows(["a a b", "a c"], word_ngrams=1, weighting="presence", min_count=2)
    assert rows == [{"a": 1}, {"a": 1}]
    with pytest.raises(ValueError, match="min_count=3"):
        tg.Features(min_count=3).fit(["a", "a"])


def test_shape_features():
    texts = ["Help!!! MY card, ! broke", ""]
    rows = fitted_rows(texts, word_ngrams=0, shape=True, weighting="presence")
    assert set(rows[0]) == {
        "<length: 8-15 tokens>",
        "<length: 16-31 characters>",
        "<capitalised words: 2>",
        "<words in capitals: 1>",
        "<capitals: 16-31% of letters>",
        "<count of !: 4-7>",
        "<count of ,: 1>",
        "<run of !: 3>",
    }
    assert "<length: 0 tokens>" in rows[1]


FRAME = pd.DataFrame(
    {
        "title": ["Late", "Broken"],
        "body": ["late parcel", None],
        "sender": ["Shop A", "shop  a"],
        "phrases": [["late parcel", "box"], None],
        "amount": [10.0, 30.0],
        "sent": [datetime.datetime(2024, 1, 1), datetime.datetime(2024, 3, 1)],
    }
)
OPTIONS = {
    "text": {"title": 2, "body": 1},
    "features": ["sender", "phrases", "amount", "sent"],
    "word_ngrams": 1,
    "weighting": "counts",
}


def test_every_kind_of_column():
    first, second = fitted_rows(FRAME, **OPTIONS)
    assert first == {
        "title: late": 2,
        "body: late": 1,
        "body: parcel": 1,
        "sender=Shop A": 1,
        "phrases=late parcel": 1,
        "phrases=box": 1,
        "amount": -1,
        "sent": -1,
    }
    assert second == {"title: broken": 2, "sender=Shop A": 1, "amount": 1, "sent": 1}


def test_numbers_are_clipped_to_the_training_range():
    features = pickle.loads(pickle.dumps(tg.Features(**OPTIONS).fit(FRAME)))
    later = FRAME.assign(amount=[1e12, np.nan], sent=datetime.datetime(2099, 1, 1))
    first, second = named_rows(features, features.transform(later))
    assert (first["amount"], first["sent"]) == (1, 1)
    assert "amount" not in second


def test_conjunctions():
    crosses = [("sender", "body"), ("phrases", "amount")]
    first, second = fitted_rows(FRAME, **OPTIONS, cross=crosses)
    assert {name for name in first if "&" in name} == {
        "body=late & sender=Shop A",
        "body=parcel & sender=Shop A",
        "phrases=late parcel & amount=10",
        "phrases=box & amount=10",
    }
    assert not any("&" in name for name in second)


def test_blocks_and_threads_change_nothing():
    texts = read_tickets()[0] * 30
    one, four = (tg.Features(char_ngrams=3, threads=n).fit_transform(texts) for n in (1, 4))
    assert (one != four).nnz == 0
    assert (one[:233] != one[-233:]).nnz == 0


def test_a_lone_string_is_refused():
    with pytest.raises(ValueError, match="list of texts"):
        tg.Features().fit("one text")
