"""Texts unlike the training rows need review, and their probabilities fall towards the prior."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.classify.familiarity.rule import novelty_angle
from tallygram.classify.familiarity.word_filter import count_novelty, halved, word_filter
from tallygram.io.utf8 import Utf8
from tallygram.text.ngrams import count_ngrams
from tallygram.text.normalise import normalise
from tallygram.text.tokeniser import WORDS, hash_tokens
from tests.classify.test_auto import noisy_rows
from tests.classify.tickets import TEST, TRAIN, read_tickets

NEWS = (
    "The minister told reporters on Tuesday that talks about wheat exports would resume in March, "
    "although opposition parties and several farming unions doubted any agreement was near. "
    "Shares in mining companies fell sharply after the central bank raised its benchmark rate. "
)
ODD = [
    "",
    "hi",
    "hello",
    "?!",
    "Die Regierung hat am Montag ein neues Gesetz in Berlin vorgestellt",
    "Il a plu toute la nuit et le chat est resté à la maison",
    NEWS * 30,
    "I was charged twice. " + NEWS * 3,
]


@pytest.fixture(scope="module")
def model():
    return tg.Classifier().fit(*read_tickets())


def unaware(model):
    decision = replace(model.decision_, familiarity=None)
    return tg.Predictor.of(model.scorer_, model.classes_, decision, {})


def tokens(texts):
    return hash_tokens(normalise(Utf8.of_texts(texts)), WORDS)


sentences = st.lists(st.lists(st.sampled_from([*"abcdefg", ",", "!"]), max_size=6), max_size=5)


@given(sentences, sentences)
def test_the_filter_counts_as_sets_do(training, new):
    def pairs(words):
        return list(zip(["<s>", *words], words, strict=False))

    known = {item for words in training for item in [*words, *pairs(words)]}
    keys = count_ngrams(tokens([" ".join(words) for words in training] or [""]), 2, 0).keys
    roomy = word_filter(np.tile(np.append(keys, keys[:0]), 200))  # So that none passes by chance.
    found = count_novelty(roomy, [tokens([" ".join(words) for words in new])], len(new))
    for words, *counts in zip(new, *found, strict=True):
        own = [pair for pair in pairs(words) if pair[1].isalpha()]
        assert counts == [
            len(own),
            sum(w not in known for _, w in own),
            sum(p not in known for p in own),
        ]


def test_few_new_words_pass_for_known_ones_and_halving_forgets_none():
    known, new = (tokens([f"{start}{n}" for n in range(4000)]) for start in "ab")
    blocks = word_filter(count_ngrams(known, 1, 0).keys)
    assert count_novelty(blocks, [new], 4000).new_words.mean() > 0.95
    assert not count_novelty(halved(blocks), [known], 4000).new_words.any()
    long = tokens([" ".join(f"{'ab'[n > 3000]}{n}" for n in range(4000))])
    words, new_words, _ = count_novelty(blocks, [long], 1)
    assert (words[0], new_words[0]) == pytest.approx((4000, 1000), rel=0.1)


def test_a_text_is_too_new_where_the_formula_says(model):
    rule, texts = model.decision_.familiarity, read_tickets(TEST)[0]
    texts = [
        " ".join(t.split()[: n % 9] + ODD[4].split()[: 9 - n % 9]) for n, t in enumerate(texts)
    ]
    novelty, limits = count_novelty(rule.words, [tokens(texts)], len(texts)), rule.limits
    usual = (novelty.words >= limits.brief) & (novelty.words <= limits.longest)
    values, known = unaware(model).scores(texts)
    deviation = np.sqrt(limits.between + limits.within / novelty.words)
    bound = rule.mean_angles[values.argmax(axis=1)] + limits.deviations * deviation
    expected = known & (novelty_angle(novelty) <= bound)
    assert 5 < expected[usual].sum() < usual.sum() - 5
    assert model.decide(texts).familiar[usual].tolist() == expected[usual].tolist()


@pytest.mark.parametrize(
    "fit",
    [
        lambda *rows: tg.Classifier().fit(*rows),
        lambda *rows: tg.Classifier(max_size="30kB").fit(*rows),
        lambda *rows: tg.shrink(tg.Classifier().fit(*rows), "30kB"),
        lambda *rows: tg.NBSVM().fit(*rows),
        lambda *rows: tg.MaxEnt().fit(*rows, dev=read_tickets(TEST)),
        lambda *rows: tg.NaiveBayes().fit(rows[0], [[label] for label in rows[1]]),
        lambda *rows: tg.fit_streamed(tg.Classifier(), tg.LabelledFiles(TRAIN), "64G"),
        lambda *rows: pytest.importorskip("torch") and tg.MLP(threads=1).fit(*rows),
    ],
    ids=["auto", "small", "shrunk", "nbsvm", "maxent", "multilabel", "streamed", "mlp"],
)
def test_every_model_that_calibrates_refuses_odd_texts(fit, tmp_path):
    fit(*read_tickets()).save(tmp_path / "m.tgm")
    loaded = tg.load(tmp_path / "m.tgm")
    odd, ordinary = (loaded.decide(texts, threshold=0) for texts in (ODD, read_tickets(TEST)[0]))
    assert not odd.accepted.any() and not odd.familiar.any()
    assert ordinary.familiar.mean() > 0.93


def test_probabilities_fall_to_the_prior_by_every_route(model):
    counts = np.array(list(model.summary_["labels"].values()))
    together = model.predict_proba(ODD)
    np.testing.assert_allclose(together[[0, 3, 4, 6]], [counts / counts.sum()] * 4, atol=0.02)
    np.testing.assert_allclose(
        [model.predict_proba([text])[0] for text in ODD], together, atol=1e-6
    )
    assert model.predict(ODD).tolist() == model.classes_[together.argmax(axis=1)].tolist()
    explained = model.explain(ODD[6])
    assert not explained.familiar and explained.probability == pytest.approx(together[6].max())


def test_ordinary_texts_keep_their_probabilities(model):
    texts = read_tickets(TEST)[0]
    changed = ~np.isclose(model.predict_proba(texts), unaware(model).predict_proba(texts)).all(
        axis=1
    )
    assert changed.mean() < 0.06


def test_a_name_a_number_or_letter_case_is_not_unfamiliar(model):
    texts = ["I WAS CHARGED TWICE FOR MY ORDER", "I was charged twice for my order #48213, Ines"]
    assert model.decide(texts, precision=0.9).accepted.all()


def test_length_alone_buys_no_confidence():
    texts, labels = noisy_rows(1500, 0, signal=0.6)
    model, neutral = tg.Classifier().fit(texts, labels), noisy_rows(200, 1, signal=0)[0]
    joined = [" ".join(neutral[at : at + 40]) for at in range(0, 200, 40)]
    assert model.predict_proba(joined).max() < model.predict_proba(neutral).max(axis=1).mean()
    assert not model.decide(joined, threshold=0).accepted.any()
    # A long text of one label is still that label's.
    long = " ".join(text for text, label in zip(texts[:60], labels, strict=False) if label == 1)
    decided = model.decide([long], threshold=0.9)
    assert decided.accepted.all() and decided.labels.item() == 1


def test_a_scorer_that_reads_unseen_words_keeps_its_best_guess(model, monkeypatch):
    texts = [text for text in ODD if len(text) > 20]
    best = unaware(model).predict(texts).tolist()
    assert model.predict(texts).tolist() != best
    monkeypatch.setattr(model.scorer_, "reads_unseen_words", True)
    assert model.predict(texts).tolist() == best and model.predict_proba(texts).max() < 0.5


def test_a_new_word_is_familiar_where_most_rows_are_one():
    endings = np.random.default_rng(0).choice(["ing", "ung"], 300)
    model = tg.Classifier().fit([f"{n}{ending}" for n, ending in enumerate(endings)], endings)
    assert model.decide(["999ing", "", "?"], threshold=0.9).accepted[:, 0].tolist() == [1, 0, 0]


def test_filter_drops_and_counts_unfamiliar_records(model, cli, tmp_path):
    model.save(tmp_path / "m.tgm")
    lines = [text for text in ODD if text] * 3 + read_tickets(TEST)[0]
    (tmp_path / "in.txt").write_text("\n".join(lines), "utf-8")
    keep, files = (
        f"{tmp_path / 'm.tgm'}:billing<0.9",
        [tmp_path / "in.txt", "-o", tmp_path / "out.txt"],
    )
    done = cli("filter", *files, "--keep", keep, "--json")
    assert not set(ODD) & set((tmp_path / "out.txt").read_text("utf-8").splitlines())
    assert 21 <= json.loads(done.out)["unfamiliar"][keep] <= 23
    assert "The input has drifted" in done.err and "unfamiliar, against" in done.err
    assert " as unfamiliar" in cli("filter", *files, "--keep", keep).err


def test_predict_ends_with_a_line_only_when_the_input_has_drifted(model, cli, tmp_path):
    model.save(tmp_path / "m.tgm")
    texts, labels = read_tickets(TEST)

    def last_line(lines):
        (tmp_path / "in.txt").write_text("\n".join(lines), "utf-8")
        return ["", *cli("predict", tmp_path / "m.tgm", tmp_path / "in.txt").err.splitlines()][-1]

    assert "drifted" not in last_line(texts)
    assert "of the rows are unfamiliar, against" in last_line(texts + ODD[4:] * 5)
    billing = [text for text, label in zip(texts, labels, strict=True) if label == "billing"]
    assert "shares differ from those in training (billing " in last_line(texts + billing * 6)


def test_no_words_are_familiar_where_many_rows_have_none(tmp_path):
    texts, labels = read_tickets()
    comments = [text if row % 2 else "" for row, text in enumerate(texts)]
    rows = {"comment": comments, "form": labels}
    tg.Classifier(text="comment", features=["form"]).fit(rows, labels).save(tmp_path / "m.tgm")
    new = {"comment": ["", "hi", ODD[4]], "form": ["billing", None, "billing"]}
    decided = tg.load(tmp_path / "m.tgm").decide(new, precision=0.9)
    assert decided.accepted[:, 0].tolist() == decided.familiar.tolist() == [True, False, False]
    assert decided.labels[0, 0] == "billing"


def test_blank_training_rows_do_not_make_short_texts_ordinary(model):
    texts, labels = read_tickets()
    with_blanks = tg.Classifier().fit([*texts, *[""] * 30], [*labels, *labels[:30]])
    shortest = (m.decision_.familiarity.limits.shortest for m in (model, with_blanks))
    assert next(shortest) == pytest.approx(next(shortest), abs=1)
    assert not with_blanks.decide(ODD, threshold=0).accepted.any()


def test_explain_says_when_a_text_is_unfamiliar(model, cli, tmp_path):
    model.save(tmp_path / "m.tgm")
    for text, is_odd in ((ODD[4], True), ("I was charged twice for my order", False)):
        assert ("needs review" in cli("explain", tmp_path / "m.tgm", text).out) == is_odd
