"""What every linear classifier has to get right, and other tools have got wrong."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import tallygram as tg
from tests.classify.tickets import TEST, TRAIN, read_tickets, with_questions

TINY = ["love it", "great fun", "hate it", "awful bore"], ["+", "+", "-", "-"]
LEARNERS = {
    "auto": tg.Classifier(),
    "multinomial": tg.NaiveBayes(),
    "bernoulli": tg.NaiveBayes(variant="bernoulli", word_ngrams=1, alpha=0.1),
    "maxent": tg.MaxEnt(),
    "lbfgs": tg.MaxEnt(solver="lbfgs", l2=0.03, word_ngrams=1),
    "nbsvm": tg.NBSVM(),
}


@pytest.fixture(params=LEARNERS)
def learner(request):
    return clone(LEARNERS[request.param])


def assert_probabilities(probabilities):
    assert ((probabilities >= 0) & (probabilities <= 1)).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_it_learns_the_example(learner):
    assert learner.fit(*read_tickets()).score(*read_tickets(TEST)) > 0.7


def test_probabilities_of_extreme_texts(learner):
    learner.fit(["", "fine", *TINY[0]], ["+", "+", *TINY[1]])
    assert_probabilities(learner.predict_proba(["great " * 50_000, "", "fine", None]))


@pytest.mark.parametrize("variant", ["multinomial", "bernoulli", "binarised"])
def test_unsmoothed_naive_bayes_falls_back_on_the_prior(variant, tmp_path):
    model = tg.NaiveBayes(alpha=0, variant=variant, word_ngrams=1)
    model.fit(["good", "good", "good", "bad"], list("+++-")).save(tmp_path / "m.tgm")
    found = tg.load(tmp_path / "m.tgm").predict_proba(["good bad", "good zebra", "bad"])
    np.testing.assert_allclose(found, [[0.75, 0.25], [1, 0], [0, 1]], atol=1e-6)


def test_a_huge_learning_rate_is_refused_by_name():
    with pytest.raises(ValueError, match="learning_rate"):
        tg.MaxEnt(learning_rate=1e6).fit(*TINY)


def test_a_file_sorted_by_label_does_as_well_as_a_shuffled_one(learner):
    random = np.random.default_rng(0)
    labels = np.repeat(["ham", "spam"], 500)

    def texts():
        numbers = random.integers(0, 300, (1000, 8)) + 60 * (labels == "spam")[:, None]
        return np.array([" ".join(f"w{n}" for n in row) for row in numbers], object)

    train, test, order = texts(), texts(), random.permutation(1000)
    in_order = clone(learner).fit(train, labels).score(test, labels)
    assert in_order > 0.8
    assert in_order == pytest.approx(
        learner.fit(train[order], labels[order]).score(test, labels), abs=0.03
    )


def test_threads_change_nothing(learner):
    texts, labels = read_tickets()
    labels = [f"{label} {len(text) % 4}" for text, label in zip(texts, labels, strict=True)]
    one, four = (clone(learner).set_params(seed=3, threads=n).fit(texts, labels) for n in (1, 4))
    np.testing.assert_array_equal(one.predict_proba(texts * 20), four.predict_proba(texts * 20))


def test_four_rows_are_enough(learner):
    learner.fit(*TINY)
    assert learner.predict([*TINY[0], "great", "awful"]).tolist() == [*TINY[1], "+", "-"]


def test_capitals_do_not_change_the_language(learner):
    english = ["Where is my book", "I like THE NEW house", "We are at HOME", "This is my friend"]
    russian = ["Где моя книга", "Мне нравится новый дом", "Мы дома", "Это моя подруга"]
    learner.fit(english + russian, ["en"] * 4 + ["ru"] * 4)
    assert learner.predict(["ГДЕ МОЯ КНИГА", "где моя книга"]).tolist() == ["ru", "ru"]


def test_vowel_signs_tell_words_apart(learner):
    texts = ["दिन", "दान", "দিন", "দান", "కిల", "కాల", "ดิน", "ดัน"]
    assert learner.fit(texts, [0, 1] * 4).predict(texts).tolist() == [0, 1] * 4


def test_a_class_with_one_row(learner, caplog):
    texts = [f"{word} {n}" for word in ("apple", "bean") for n in range(20)] + ["corn"]
    learner.fit(texts, ["a"] * 20 + ["b"] * 20 + ["c"])
    assert "only one row" in caplog.text
    assert_probabilities(learner.predict_proba(texts))
    assert learner.predict(["apple", "bean"]).tolist() == ["a", "b"]


@pytest.mark.parametrize(
    "labels", [[7, 7, 3, 3], [True, True, False, False], [0.5, 0.5, 2.0, 2.0], list("bbaa")]
)
def test_labels_keep_their_type(learner, labels, tmp_path):
    learner.fit(TINY[0], labels).save(tmp_path / "m.tgm")
    for model in (learner, tg.load(tmp_path / "m.tgm")):
        predicted = model.predict(TINY[0]).tolist()
        assert predicted == labels
        assert type(predicted[0]) is type(labels[0])


def test_saving_pickling_and_lone_texts_keep_the_probabilities(learner, tmp_path):
    texts = read_tickets(TEST)[0]
    expected = learner.fit(*read_tickets()).predict_proba(texts)
    learner.save(tmp_path / "m.tgm")
    loaded = tg.load(tmp_path / "m.tgm")
    for copy in (loaded, pickle.loads(pickle.dumps(learner)), pickle.loads(pickle.dumps(loaded))):
        np.testing.assert_array_equal(copy.predict_proba(iter(texts)), expected)
        np.testing.assert_array_equal(copy.predict_proba(texts[:1]), expected[:1])
        assert copy.predict([]).shape == (0,)


def test_a_model_holds_no_training_row(learner, tmp_path):
    texts, labels = read_tickets()
    learner.fit(texts, labels).save(tmp_path / "m.tgm")
    saved = (tmp_path / "m.tgm").read_bytes().lower()
    assert not any(text.lower().encode()[:30] in saved for text in texts if len(text) > 30)
    assert str(tmp_path).lower().encode() not in saved


def test_grid_search_over_a_pipeline(learner):
    texts, labels = read_tickets()
    pipeline = make_pipeline(tg.Features(weighting="presence"), learner)
    search = GridSearchCV(pipeline, {"features__word_ngrams": [1, 2]}, cv=2, error_score="raise")
    assert search.fit(texts, labels).score(*read_tickets(TEST)) > 0.65


def test_columns_are_learned_and_remembered(learner, tmp_path):
    random = np.random.default_rng(0)
    sender, amount = random.choice(["north", "south"], 400), random.normal(5000, 1000, 400)
    frame = pd.DataFrame({"body": "an order", "sender": sender, "amount": amount})
    frame["body"] += [f" {n}" for n in random.integers(0, 200, 400)]
    labels = np.where(sender == "north", "a", np.where(amount > 5000, "b", "c"))
    learner.set_params(text="body", features=["sender", "amount"]).fit(frame[:300], labels[:300])
    learner.save(tmp_path / "m.tgm")
    predicted = tg.load(tmp_path / "m.tgm").predict(frame[300:][["amount", "sender", "body"]])
    assert np.mean(predicted == labels[300:]) > 0.75


def test_several_labels_for_a_row(learner):
    (texts, labels), (test, truth) = read_tickets(), read_tickets(TEST)
    learner.fit(texts, with_questions(texts, labels))
    assert tg.evaluate(learner, test, with_questions(test, truth)).micro_f1 > 0.6
    assert len(set(learner.decision_.thresholds)) > 1


def test_weights_decide_a_conflict(learner):
    texts, labels = ["same", "same", "x", "y"], list("abab")
    assert learner.fit(texts, labels, sample_weight=[9, 1, 1, 9]).predict(["same"])[0] == "a"
    assert learner.set_params(class_weight={"b": 9}).fit(texts, labels).predict(["same"])[0] == "b"


def test_shares_and_bias_add_up_to_the_score(learner):
    learner.fit(*read_tickets())
    text = "Charged TWICE for order A-12, please refund!"
    for index, label in enumerate(learner.classes_):
        explanation = learner.explain(text, label)
        assert explanation.score == pytest.approx(learner.scores([text]).values[0, index], abs=1e-4)
    shares = [share for share in learner.explain(text, "billing").shares if share.start is not None]
    assert max(shares, key=lambda share: share.share).name in ("Charged", "TWICE", "refund")
    assert all(text[share.start : share.end] == share.name for share in shares)


def test_text_with_no_known_feature_is_never_accepted(learner):
    unknown = ["", "qzx жжж", "Πού είναι το δέμα μου?", "Где моя посылка.", ". ?"]
    decisions = learner.fit(*read_tickets()).decide(
        [*unknown, "my invoice is wrong again."], threshold=0
    )
    assert decisions.accepted[:, 0].tolist() == [False] * len(unknown) + [True]


def test_dev_rows_that_were_trained_on_do_not_count(learner, caplog):
    train, test = read_tickets(), read_tickets(TEST)
    with pytest.raises(tg.InputError, match="Every dev text is in the training data"):
        learner.fit(*train, dev=train)
    honest = clone(learner).fit(*train, dev=test)
    learner.fit(*train, dev=([*map(str.upper, train[0]), *test[0]], [*train[1], *test[1]]))
    assert f"Left out {len(train[0])} of" in caplog.text
    np.testing.assert_equal(learner.decision_.stored(), honest.decision_.stored())
    assert learner.summary_ == honest.summary_


def test_partial_fit_takes_what_read_gives():
    texts, labels = read_tickets()
    model = tg.NaiveBayes().partial_fit(tg.read(TRAIN), classes=set(labels))
    expected = tg.NaiveBayes().fit(texts, labels).predict_proba(texts)
    np.testing.assert_allclose(model.predict_proba(texts), expected, atol=1e-5)


def test_a_category_is_the_same_with_a_decimal_point():
    rows = {"text": ["hello"] * 30, "plan": ["1", "2", "2.5"] * 10}
    model = tg.MaxEnt(text="text", features=["plan"]).fit(rows, list("abc") * 10)
    asked = {"text": ["hello"] * 3, "plan": ["1.0", " 2.00", "2.5"]}
    assert model.predict(asked).tolist() == list("abc")


@pytest.mark.parametrize(
    ("texts", "labels", "cause"),
    [
        (["a", "b"], ["x"], "2 rows but 1 labels"),
        (["a", "b"], ["x", "x"], "two labels"),
        (["", " "], ["x", "y"], "texts are empty"),
        ([], [], "no labelled rows"),
        ([f"t{n}" for n in range(60)], range(60), "looks like an id"),
    ],
)
def test_bad_training_data_is_refused(learner, texts, labels, cause):
    with pytest.raises(ValueError, match=cause):
        learner.fit(texts, labels)
    with pytest.raises(NotFittedError):
        learner.predict(["a"])
