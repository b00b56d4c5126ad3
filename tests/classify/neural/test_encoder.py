import json
import shutil

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import tallygram as tg
from tallygram.classify.embedding.embedder import Embedder
from tallygram.classify.embedding.frozen import FrozenEncoder
from tallygram.classify.embedding.published import open_published
from tallygram.classify.embedding.regression import Regression
from tests.classify.neural.samples import accuracy, topics


def test_embeddings_are_the_transformers_mean_states(tiny_encoder):
    from transformers import AutoModel, AutoTokenizer

    texts = ["", *topics(60)[0]]
    inputs = AutoTokenizer.from_pretrained(tiny_encoder, pad_token="[PAD]")(
        texts, padding=True, return_tensors="pt"
    )
    states = AutoModel.from_pretrained(tiny_encoder)(**inputs, output_hidden_states=True)
    mask = inputs["attention_mask"][:, :, None]
    expected = (torch.cat(states.hidden_states[1:], 2) * mask).sum(1) / mask.sum(1)
    assert_allclose(open_published(tiny_encoder).embed_texts(texts), expected.detach(), atol=1e-5)


@pytest.mark.parametrize("multilabel", [False, True])
def test_the_head_is_logistic_regression(multilabel):
    random = np.random.default_rng(0)
    points = (random.normal(size=(200, 8)) @ random.normal(size=(8, 8)) + 5).astype(np.float32)
    noisy, weights = points[:, :3] + random.normal(size=(200, 3)), random.random(200) + 0.5
    labels = (noisy > 5).astype(int) if multilabel else noisy.argmax(1)
    head = Regression(points, tg.MLP().dataset([""] * 200, labels, weights=weights)).fit(0.5)
    standard, target = (points - head.centre) * head.scale, labels[:, 0] if multilabel else labels
    peer = LogisticRegression(C=2, tol=1e-8).fit(standard, target, sample_weight=weights)
    expected = peer.decision_function(standard)
    assert_allclose(head.scores(points)[:, 0 if multilabel else slice(3)], expected, atol=0.05)


def test_folds_share_one_pass_of_the_encoder(tiny_encoder, monkeypatch):
    learner, rows, embed = tg.Encoder(pretrained=tiny_encoder), [], Embedder.embed
    data = learner.dataset(*topics(90))
    FrozenEncoder.of(tiny_encoder, data, 1)
    monkeypatch.setattr(Embedder, "embed", lambda e, r, *a: rows.append(len(r)) or embed(e, r, *a))
    for fold in range(3):
        learner.fit(data.select(np.arange(90) % 3 != fold))
    assert sum(rows) == 90


def test_fine_tuning_learns_word_order_and_spares_the_shared_encoder(tiny_encoder):
    learner = tg.Encoder(pretrained=tiny_encoder, fine_tune=True, learning_rate=1e-3, epochs=3)
    texts, labels = ["crow saw swan", "swan saw crow"] * 20, [0, 1] * 20
    data = learner.dataset(texts, labels)
    shared = FrozenEncoder.of(tiny_encoder, data, 1).embedder
    before = shared.embed_texts(texts[:2])
    assert accuracy(learner.fit(data), texts, labels) == 1
    assert np.array_equal(shared.embed_texts(texts[:2]), before)
    assert not np.allclose(learner.scorer_.embedder.embed_texts(texts[:2]), before, atol=1e-3)


@pytest.mark.parametrize(
    "kind", ["roberta", "distilbert", "mpnet", "modernbert", "deberta-v2", "albert", "electra"]
)
def test_other_architectures_are_saved_and_take_long_texts(tiny_encoder, tmp_path, kind):
    from transformers import AutoConfig, AutoModel

    folder, like = (
        shutil.copytree(tiny_encoder, tmp_path / kind),
        AutoConfig.from_pretrained(tiny_encoder),
    )
    names = "vocab_size", "hidden_size", "num_hidden_layers", "num_attention_heads", "pad_token_id"
    sizes = {name: getattr(like, name) for name in names} | {"max_position_embeddings": 16}
    sizes |= dict.fromkeys(["intermediate_size", "hidden_dim"], 32) | {"conv_kernel_size": 3}
    AutoModel.from_config(AutoConfig.for_model(kind, **sizes)).save_pretrained(folder)
    model = tg.Encoder(pretrained=folder, threads=1).fit(*topics(30))
    model.save(tmp_path / "model.tgm")
    assert model.info()["architecture"] == kind
    texts = ["", "my plum", "the old saw " * 28]
    alone = [model.predict_proba([text])[0] for text in texts]
    assert_allclose(tg.load(tmp_path / "model.tgm", 1).predict_proba(texts), alone, atol=1e-3)


def test_fine_tuning_recovers_from_a_wild_learning_rate(tiny_encoder, caplog):
    learner = tg.Encoder(pretrained=tiny_encoder, fine_tune=True, learning_rate=1e6, threads=1)
    assert accuracy(learner.fit(*topics(90)), *topics(seed=1)) > 0.9 and "diverged" in caplog.text


def test_a_saved_model_needs_nothing_else(tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    tg.Encoder(pretrained=folder).fit(*topics()).save(tmp_path / "model.tgm")
    shutil.rmtree(folder)
    assert accuracy(tg.load(tmp_path / "model.tgm"), *topics(seed=1)) > 0.95


@pytest.mark.parametrize("model_type", ["bert", "homemade"])
def test_a_models_own_code_never_runs(tiny_encoder, tmp_path, model_type):
    folder, mark = shutil.copytree(tiny_encoder, tmp_path / "encoder"), tmp_path / "ran"
    (folder / "own.py").write_text(f"open({str(mark)!r}, 'w')")
    config = json.loads((folder / "config.json").read_text())
    config["auto_map"] = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    config |= {"model_type": model_type, "attn_implementation": "homemade"}
    (folder / "config.json").write_text(json.dumps(config))
    if model_type == "bert":
        model = tg.Encoder(pretrained=folder).fit(*topics(30))
        assert "own.Model" not in json.dumps(model.stored().settings)
    else:
        with pytest.raises(tg.InputError, match="cannot be used"):
            tg.Encoder(pretrained=folder).fit(*topics(30))
    assert not mark.exists()


def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(tg.InputError, match="cannot be used"):
        tg.Encoder(pretrained=tmp_path).fit(*topics(30))


@pytest.mark.parametrize("lost", ["tokeniser", "weights"])
def test_an_incomplete_folder_is_refused_not_filled_in(tiny_encoder, tmp_path, lost):
    folder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    if lost == "tokeniser":
        for path in folder.glob("tokenizer*"):
            path.unlink()
    else:
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))
    with pytest.raises(tg.InputError, match="cannot be used"):
        tg.Encoder(pretrained=folder).fit(*topics(30))


def test_a_real_encoder_knows_words_that_training_lacks():
    from huggingface_hub import hf_hub_download

    name = "intfloat/e5-small-v2"
    try:
        hf_hub_download(name, "config.json")
    except Exception as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
    model = tg.Encoder(pretrained="english").fit(*topics(60))
    assert (model.info()["bits"], model.info()["prompt"]) == (8, "query: ")
    texts = topics(20, seed=1)[0]
    assert_array_equal(model.predict_proba(texts), [model.predict_proba([t])[0] for t in texts])
    assert model.predict(["a ripe peach", "my screwdriver", "the sparrow"]).tolist() == [
        "fruit",
        "tool",
        "bird",
    ]
