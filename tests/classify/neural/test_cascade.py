import copy
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tallygram as tg
from tallygram.classify.embedding.published import open_published
from tallygram.classify.ensemble import policy
from tallygram.classify.ensemble.pretrained import choose_gate
from tallygram.classify.familiarity.fit import TrainingWords
from tallygram.classify.scorer import Scores
from tallygram.io.conforming import conform
from tallygram.io.frames import to_batch
from tests.classify.embedding.models import save_place_encoder
from tests.classify.neural.samples import WORDS, in_order


@pytest.mark.parametrize("classes", [2, 3])
def test_an_encoder_joins_the_blend(tiny_encoder, tmp_path, classes):
    """Marks between letters are no word features, but the encoder reads them."""
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=300)
    texts = [
        f"{random.choice(WORDS)}{' []'[n]}{random.choice(WORDS)} {random.integers(999)}"
        for n in labels
    ]
    model = tg.Classifier(pretrained=tiny_encoder).fit(texts, labels)
    assert model.summary_["blend"]["pretrained encoder"] > 0
    assert model.score(texts, labels) > 0.9
    model.save(tmp_path / "m.tgm")
    loaded = tg.load(tmp_path / "m.tgm")
    np.testing.assert_allclose(loaded.predict_proba(texts), model.predict_proba(texts), atol=1e-5)
    score = loaded.scores(texts[:1]).values[0, 1]
    assert loaded.explain(texts[0], 1).score == pytest.approx(score, abs=1e-3)


@pytest.fixture(scope="module")
def encoder(tiny_encoder, tmp_path_factory):
    return save_place_encoder(tiny_encoder, tmp_path_factory.mktemp("places"))


@pytest.fixture(scope="module", params=["two", "three", "multilabel"])
def trained(request, encoder):
    """The cascade, the default without an encoder, and new rows."""
    kind = {"classes": 2 + (request.param == "three"), "multilabel": request.param == "multilabel"}
    rows = in_order(900, **kind)
    cascade, plain = tg.Classifier(pretrained=encoder).fit(*rows), tg.Classifier().fit(*rows)
    return cascade, plain, in_order(400, seed=1, **kind)


def test_unsure_rows_go_on_and_the_rest_keep_the_linear_scores(trained):
    cascade, plain, (texts, labels) = trained
    sent = cascade.stages(texts) == "encoder"
    assert sent[["swan" in text for text in texts]].mean() > 0.8 and sent.mean() < 0.7
    assert sent.mean() == pytest.approx(cascade.summary_["encoder_share"], abs=0.1)
    own, linear = cascade.scorer_.scores(batch(cascade, texts), 1), plain.scorer_
    assert_array_equal(own.values[~sent], linear.scores(batch(plain, texts), 1).values[~sent])
    assert cascade.score(texts, labels) > plain.score(texts, labels) + 0.1


def test_a_text_of_new_words_goes_on_however_sure_the_linear_model_is(trained):
    texts = ["my hammer is here", "mein alter hammer ist hier"]
    assert trained[0].stages(texts).tolist() == ["linear", "encoder"]


def batch(model, texts):
    return conform(to_batch(texts), model.scorer_.roles)


def test_the_cut_off_keeps_accuracy_and_the_estimate_is_the_cascades(trained):
    cascade, _, (texts, labels) = trained
    everything = copy.copy(cascade)
    gate = replace(cascade.scorer_.gate, cutoff=1e9)
    everything.scorer_ = replace(cascade.scorer_, gate=gate)
    found = cascade.score(texts, labels)
    assert found >= everything.score(texts, labels) - 0.01
    assert found == pytest.approx(cascade.summary_["estimate"]["accuracy"], abs=0.05)


def test_a_row_scores_and_is_explained_as_its_stage_scores_it(trained, tmp_path):
    cascade, _, (texts, _) = trained
    cascade.save(tmp_path / "m.tgm")
    loaded, texts = tg.load(tmp_path / "m.tgm"), texts[:12]
    assert set(loaded.stages(texts)) == {"linear", "encoder"}
    together = cascade.scores(texts).values
    assert_allclose([loaded.scores([text]).values[0] for text in texts], together, atol=1e-5)
    explained = [loaded.explain(text, loaded.classes_[1]).score for text in texts]
    assert_allclose(explained, together[:, 1], atol=1e-3)


def test_mixed_classes_are_explained(trained):
    scorer, text = trained[0].scorer_, "the old swan is here"
    mixing = np.random.default_rng(0).random((scorer.width,) * 2, np.float32)
    mixed = replace(scorer, gate=replace(scorer.gate, cutoff=1e9), linear_weight=0.7, mixing=mixing)
    row = batch(trained[0], [text])
    expected = (
        0.7 * scorer.linear.scores(row, 1).values @ mixing + scorer.encoder.scores(row, 1).values
    )
    assert_allclose(mixed.scores(row, 1).values, expected, atol=1e-4)
    bias, shares = mixed.contributions(row, 1)
    assert bias + sum(share.share for share in shares) == pytest.approx(expected[0, 1], abs=1e-3)


def test_the_cut_off_is_the_least_that_loses_what_is_allowed():
    random = np.random.default_rng(0)
    first = random.normal(0, 3, 20_000)
    second = first + random.normal(0, 2, len(first))
    labels = (random.random(len(first)) < 1 / (1 + np.exp(-second))).astype(int)
    linear, full = (np.c_[-scores, scores] / 2 for scores in (first, second))
    rows, known = tg.Classifier().dataset([""] * len(first), labels), np.ones(len(first), bool)
    gate, _ = choose_gate(Scores(linear, known), full, rows, TrainingWords(rows, 1))

    def expected_loss(cutoff):
        stays_wrong = (abs(first) >= cutoff) & ((first > 0) != (second > 0))
        return (stays_wrong * np.tanh(abs(second) / 2)).mean()

    assert expected_loss(gate.cutoff) == pytest.approx(policy.CASCADE_LOSS, rel=0.1)


def test_fine_tuning_works_in_the_blend(encoder):
    rows, new = in_order(400), in_order(200, seed=1)
    model = tg.Classifier(pretrained=encoder, fine_tune=True, threads=1).fit(*rows)
    assert model.summary_["curves"]["dev_accuracy"] and model.info()["kind"] == "cascade"
    assert model.score(*new) > tg.Classifier().fit(*rows).score(*new) + 0.05
    frozen = open_published(encoder).embed_texts(new[0])
    assert not np.allclose(model.scorer_.encoder.embedder.embed_texts(new[0]), frozen, atol=1e-4)


def test_dev_rows_other_columns_and_macro_f1_suit_the_cascade(encoder):
    (texts, labels), (dev_texts, dev_labels) = in_order(600), in_order(200, seed=1)
    table, dev = ({"body": own, "size": list(range(len(own)))} for own in (texts, dev_texts))
    learner = tg.Classifier(pretrained=encoder, text="body", features=["size"], optimise="macro-f1")
    model = learner.fit(table, labels, dev=(dev, dev_labels))
    assert model.score(dev, dev_labels) == pytest.approx(
        model.summary_["estimate"]["accuracy"], abs=0.03
    )
    assert (model.stages(dev) == "encoder").mean() == pytest.approx(
        model.summary_["encoder_share"], abs=0.02
    )


@pytest.mark.parametrize("options", [{"fine_tune": True}, {"device": "cuda"}])
def test_an_encoders_options_need_one(options):
    with pytest.raises(tg.InputError, match="--pretrained english"):
        tg.Classifier(**options).fit(*in_order(20))
