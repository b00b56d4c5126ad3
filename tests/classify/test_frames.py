"""Decisions and explanations as data frames, and in a notebook."""

import pickle

import polars
import pytest

import tallygram as tg
from tests.classify.neural.samples import tagged, topics


@pytest.fixture(scope="module")
def model():
    return tg.NaiveBayes().fit(*topics())


def test_decisions_give_labels_and_still_unpack(model):
    texts = ["my pear", "a crow", "qzx"]
    decisions = model.decide(texts, top_k=2)
    indices, probabilities, accepted = pickle.loads(pickle.dumps(decisions))
    assert decisions.to_frame().to_dict("list") == {
        "label": model.predict(texts).tolist(),
        "probability": probabilities[:, 0].tolist(),
        "label_2": model.classes_[indices[:, 1]].tolist(),
        "probability_2": probabilities[:, 1].tolist(),
        "accepted": accepted[:, 0].tolist(),
        "familiar": [True, True, False],
    }
    assert polars.DataFrame(decisions)["label"].to_list()[:2] == ["fruit", "bird"]
    assert model.decide([]).to_frame().shape == (0, 4)


def test_multi_label_decisions_list_the_accepted_labels():
    texts, labels = tagged()
    model = tg.MaxEnt().fit(texts, labels)
    frame = model.decide(texts).to_frame()
    assert list(map(sorted, frame["labels"])) == model.predict(texts)
    assert list(map(len, frame["probabilities"])) == list(map(len, frame["labels"]))


def test_an_explanation_s_frame_adds_up_to_its_score(model):
    explanation = model.explain("my old pear")
    frame = explanation.to_frame()
    assert frame["name"].tolist() == ["my", "old", "pear"]
    assert frame["share"].sum() + explanation.bias == pytest.approx(explanation.score)
    assert explanation.familiar and not model.explain("qzx").familiar


def test_a_notebook_shows_a_few_rows_and_text_stays_text():
    model = tg.NaiveBayes().fit(["good <", "bad"], ["<b>yes</b>", "no"])
    page = model.decide(["good"] * 500)._repr_html_()
    assert page.count("&lt;b&gt;yes") == 20 and "<b>" not in page and "500 rows" in page
    page = model.explain("good <")._repr_html_()
    assert "<b>" not in page and "<td>&lt;</td>" in page
