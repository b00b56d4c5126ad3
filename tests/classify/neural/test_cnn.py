import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import tallygram as tg
from tallygram.classify.neural.network import Network
from tests.classify.neural.samples import FILLER, SMALL, TOPICS, accuracy, topics, write_vectors

UNSEEN = {"quince": "fruit", "chisel": "tool", "heron": "bird"}


@pytest.fixture
def vectors(tmp_path):
    """A direction for each topic. The words that training lacks come first."""
    random = np.random.default_rng(0)
    near = {topic: random.normal(size=12) for topic in TOPICS}
    table = {word.title(): near[topic] for word, topic in UNSEEN.items()}
    table |= {"heron": near["tool"], "crow-bar": near["tool"]}  # A later spelling; two words.
    table |= {word: random.normal(size=12) / 3 for word in FILLER[1:]}
    table |= {w: near[t] + random.normal(size=12) / 9 for t, words in TOPICS.items() for w in words}
    return write_vectors(tmp_path / "vectors.txt", table)


@pytest.mark.parametrize("variant", ["static", "non-static", "multichannel"])
def test_words_known_only_from_their_vectors_count(vectors, variant, tmp_path):
    settings = SMALL | {"vectors": vectors, "variant": variant, "epochs": 5}
    tg.CNN(**settings).fit(*topics()).save(tmp_path / "model.tgm")
    model = tg.load(tmp_path / "model.tgm")
    assert accuracy(model, [f"my old {word}" for word in UNSEEN], UNSEEN.values()) == 1
    assert str(vectors.name).encode() not in (tmp_path / "model.tgm").read_bytes()

    module, crow = model.scorer_.module, model.scorer_.inputs(["crow"]).ids[0]
    published = torch.tensor([float(n) for n in vectors.read_text().splitlines()[-2].split()[1:]])
    unchanged = [torch.cosine_similarity(c[crow], published, 0) > 0.99999 for c in module.channels]
    assert unchanged == {"static": [1], "non-static": [0], "multichannel": [0, 1]}[variant]


def test_only_so_many_frequent_words_are_kept(vectors):
    model = tg.CNN(vectors=vectors, frequent_words=2, epochs=1).fit(*topics())
    assert model.scores(list(UNSEEN)).known.tolist() == [True, True, False]
    assert model.info()["variant"] == "non-static" and model.info()["dimensions"] == 12


def test_folds_read_the_file_once_and_learn_no_held_out_word(vectors):
    learner = tg.CNN(vectors=vectors, frequent_words=0, epochs=1, threads=1)
    data = learner.dataset(["my plum", "a saw", "quince", "chisel"], [0, 1, 0, 1])
    learner.fit(data.select(np.array([0, 1])))
    assert learner.scores(["plum", "quince"]).known.tolist() == [True, False]
    vectors.unlink()
    learner.fit(data.select(np.array([2, 3])))
    assert learner.scores(["plum", "quince"]).known.tolist() == [False, True]


def test_vectors_of_other_words_are_refused(tmp_path):
    path = write_vectors(tmp_path / "other.vec", {"слово": [1, 2]})
    with pytest.raises(tg.InputError, match="none of the words"):
        tg.CNN(vectors=path).fit(*topics(30))


def test_word_order_matters():
    texts, labels = ["dog bites man", "man bites dog"] * 20, ["dull", "news"] * 20
    assert accuracy(tg.CNN(**SMALL).fit(texts, labels), texts, labels) == 1


@pytest.mark.parametrize("layers", [1, 2])
def test_a_text_of_100_000_words_trains_predicts_and_is_explained(layers):
    (texts, labels), long = topics(90), "the old " * 50_000 + "swan"
    settings = SMALL | {"layers": layers, "epochs": 4, "batch_size": 10, "dropout": 0}
    model = tg.CNN(**settings).fit([*texts, long], [*labels, "bird"])
    explanation = model.explain(long)
    assert explanation.label == "bird" and len(explanation.shares) == 100_001
    assert max(explanation.shares, key=lambda share: share.share).name == "swan"


def test_shares_from_winning_windows_equal_gradient_times_input(monkeypatch):
    model = tg.CNN(epochs=3, **SMALL).fit(*topics())
    fast = model.explain("my plum is a new unheard saw", "tool")
    monkeypatch.setattr(Network, "fused", False)
    slow = model.explain("my plum is a new unheard saw", "tool")
    assert_allclose([s.share for s in fast.shares], [s.share for s in slow.shares], atol=1e-4)


def test_prediction_follows_an_edit_of_the_public_module():
    model = tg.CNN(epochs=3, **SMALL).fit(*topics())
    assert model.predict(["plum", "saw"]).tolist() == ["fruit", "tool"]
    with torch.no_grad():
        model.scorer_.module.filters.zero_()
    assert_allclose(*model.predict_proba(["plum", "saw"]))


def test_the_table_of_products_grows_as_words_are_met(monkeypatch):
    monkeypatch.setattr("tallygram.classify.neural.cnn.scorer._FIRST_TABLE_SIZE", 1)
    model, texts = tg.CNN(epochs=3, **SMALL).fit(*topics()), ["plum", *topics(9)[0]]
    expected = model.scorer_.module(model.scorer_.inputs(texts)).detach()
    assert_allclose([model.scores([text]).values[0] for text in texts], expected, atol=1e-4)


@pytest.mark.parametrize("kind", [tg.CNN, tg.MLP])
def test_another_models_inputs_are_refused(kind):
    small, large = (kind(epochs=1, threads=1).fit(*topics(rows)) for rows in (2, 60))
    with pytest.raises(IndexError):
        small.scorer_.module(large.scorer_.inputs(topics(60)[0]))


def test_feature_columns_are_refused_not_ignored():
    with pytest.raises(tg.InputError, match="only text, not age"):
        tg.CNN(text="text", features=["age"]).fit({"text": ["a", "b"], "age": [1, 2]}, [0, 1])


def test_command_line(cli, vectors, tmp_path):
    rows = "".join(f"{text},{label}\n" for text, label in zip(*topics(), strict=True))
    data, model = tmp_path / "data.csv", tmp_path / "model.tgm"
    data.write_text("text,label\n" + rows)
    flags = "--widths", "2,3", "--filters", 8, "--vectors", vectors, "--variant", "static"
    trained = cli("train", data, "-o", model, "--model", "cnn", "--epochs", 2, *flags)
    assert "Epoch 2" in trained.err and tg.load(model).info()["widths"] == [3, 2]
    cli("train", data, "-o", model, "--model", "mlp", "--hidden", "", "--optimiser", "adagrad")
    assert tg.load(model).info()["hidden"] == []
    assert "--widths" in cli("train", data, "-o", model, "--model", "mlp", *flags[:2], status=2).err
