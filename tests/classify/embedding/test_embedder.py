"""Texts to embeddings, as a published model declares; and the checks on stored encoders."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import tallygram as tg
from tallygram.classify.embedding.head import Head
from tallygram.classify.embedding.pooling import MODES
from tallygram.classify.embedding.published import open_published
from tallygram.classify.embedding.subwords import Subwords
from tallygram.classify.neural.encoder.network import EncoderNetwork
from tallygram.io.container import Stored, read_model, write_model
from tallygram.io.utf8 import Utf8
from tests.classify.embedding.models import save_random, write_json
from tests.classify.neural.samples import topics

STORED = Path(__file__).parents[2] / "stored"
TEXTS = ["plum", *topics(12)[0]]


def declaring(tiny_encoder, folder, pooling=None, prompts=None, **settings):
    """A folder as sentence-transformers lays it out."""
    save_random(tiny_encoder, folder, "bert", num_hidden_layers=2)
    kinds = [("", "Transformer"), ("1_Pooling", "Pooling")]
    modules = [
        {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for n, (path, kind) in enumerate(kinds)
    ]
    write_json(folder / "modules.json", modules)
    write_json(
        folder / "1_Pooling/config.json", {"word_embedding_dimension": 32, **(pooling or {})}
    )
    write_json(folder / "config_sentence_transformers.json", prompts or {})
    write_json(folder / "sentence_bert_config.json", settings)
    write_json(folder / "tokenizer_config.json", {"pad_token": "[PAD]", "sep_token": "[SEP]"})
    return folder


@pytest.mark.parametrize("include_prompt", [True, False])
def test_every_pooling_and_the_prompt_are_as_in_sentence_transformers(
    tiny_encoder, tmp_path, include_prompt
):
    peer = pytest.importorskip("sentence_transformers", reason="the peers are not installed")
    prompts = {"prompts": {"own": "my old "}, "default_prompt_name": "own"}
    pooling = {"pooling_mode": list(MODES), "include_prompt": include_prompt}
    folder = declaring(tiny_encoder, tmp_path, pooling, prompts)
    ours, theirs = open_published(folder), peer.SentenceTransformer(str(folder), device="cpu")
    assert_allclose(ours.embed_texts(TEXTS)[:, 32:], theirs.encode(TEXTS), atol=1e-4)


def test_pytorch_pools_as_the_graph_does(tiny_encoder, tmp_path):
    pooling, texts = {"pooling_mode": list(MODES)}, [*TEXTS, "", "the old saw " * 9]
    ours = open_published(declaring(tiny_encoder, tmp_path, pooling, max_seq_length=12))
    zeros = np.zeros(ours.size, np.float32)
    network = EncoderNetwork(ours, Head(zeros, zeros, zeros[:, None], zeros[:1]))
    with torch.no_grad():
        found = network.embed(ours.subwords.encode(Utf8.of_texts(texts)))
    assert_allclose(found, ours.embed_texts(texts), atol=1e-4)


def test_the_declared_length_and_an_older_switch_for_pooling_are_followed(tiny_encoder, tmp_path):
    folder = declaring(tiny_encoder, tmp_path, {"pooling_mode_cls_token": True}, max_seq_length=9)
    model = tg.Encoder(pretrained=folder).fit(*topics(30))
    assert (model.info()["window"], model.info()["pooling"]) == (9, ["cls"])
    assert model.explain(TEXTS[1]).score == pytest.approx(model.scores(TEXTS[1:2]).values.max())


@pytest.mark.parametrize(
    ("prompts", "card", "expected"),
    [
        ({"query": "q: ", "document": "d: ", "Classification": "c: "}, "", "c: "),
        ({"query": "q: ", "passage": "p: "}, "", "q: "),
        ({"query": "Search for this: ", "document": ""}, "", ""),
        ({}, '# Each input text should start with "query: " or "passage: ".', "query: "),
    ],
)
def test_the_prompt_is_the_one_meant_for_plain_texts(
    tiny_encoder, tmp_path, prompts, card, expected
):
    folder = declaring(tiny_encoder, tmp_path, prompts={"prompts": prompts})
    (folder / "README.md").write_text(card)
    assert open_published(folder).subwords.prompt == expected


def test_a_prompts_last_space_goes_with_the_next_word():
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokeniser = Tokenizer(models.WordLevel({"a": 0, "Ġa": 1, ":": 2}, unk_token="a"))
    tokeniser.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    subwords = Subwords(tokeniser, "a: ")
    ids, spans = subwords.with_spans("a a")
    assert [*subwords.before, *ids] == tokeniser.encode("a: a a").ids
    assert spans.tolist() == [[0, 1], [1, 3]]


def test_a_long_text_is_the_mean_of_its_windows(tiny_encoder):
    first, last = "the " * 10, "my " * 9 + "swan"
    whole, *windows = open_published(tiny_encoder).embed_texts([first + last, first, last])
    assert_allclose(whole, sum(windows) / 2, atol=1e-5)


def test_a_marker_in_a_text_is_ordinary_text(tiny_encoder):
    assert_allclose(*open_published(tiny_encoder).embed_texts(["[SEP]", "[ sep ]"]), atol=1e-6)


def test_an_older_tokeniser_is_converted(tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "older")
    vocabulary = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    for path in folder.glob("tokenizer*"):
        path.unlink()
    (folder / "vocab.txt").write_text("\n".join(vocabulary))
    write_json(folder / "tokenizer_config.json", {"mask_token": "[PAD]"})
    expected = open_published(tiny_encoder).embed_texts(TEXTS)
    assert_allclose(open_published(folder).embed_texts(TEXTS), expected)


def test_a_frozen_encoder_needs_no_pytorch_and_sends_no_usage_reports(tiny_encoder, tmp_path):
    script = (
        "import os, sys, tallygram as tg\n"
        f"learner = tg.Classifier(pretrained={tiny_encoder!r})\n"
        f"learner.fit(*{topics(9)!r}).save({str(tmp_path / 'm.tgm')!r})\n"
        f"for path in {str(tmp_path / 'm.tgm')!r}, {str(STORED / 'neural-blended.tgm')!r}:\n"
        "    print(tg.load(path).info()['encoder']['architecture'])\n"
        "print(os.environ['ORT_DISABLE_TELEMETRY'])\n"
        "print(*{'torch', 'transformers', 'onnx'} & set(sys.modules))"
    )
    env = {name: value for name, value in os.environ.items() if not name.startswith("ORT")}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=env)
    assert done.stdout.split() == ["bert", "bert", "1"], done.stderr


def test_without_the_extra_one_message_gives_the_install_command():
    script = (
        "import sys, tallygram as tg\n"
        "sys.modules.update({'onnxruntime': None, 'tokenizers': None, 'google.protobuf': None})\n"
        "for use in (\n"
        "    lambda: tg.Classifier(pretrained='english').fit(['a', 'b'], [0, 1]),\n"
        "    lambda: tg.Encoder(pretrained='english').fit(['a', 'b'], [0, 1]),\n"
        f"    lambda: tg.load({str(STORED / 'neural-encoder.tgm')!r}),\n"
        "):\n"
        "    try: use()\n"
        "    except ImportError as error: print(error)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.count("pip install '.[encoder]'") == 3, done.stderr


def reloaded(stored, tmp_path):
    write_model(tmp_path / "changed.tgm", stored)
    return tg.load(tmp_path / "changed.tgm")


@pytest.mark.parametrize("change", ["tokeniser", "activation"])
def test_an_encoder_that_no_longer_embeds_its_probes_alike_is_refused(
    tiny_encoder, tmp_path, change
):
    save_random(tiny_encoder, tmp_path, "bert")
    stored = tg.Encoder(pretrained=tmp_path).fit(*topics(15)).stored()
    assert reloaded(stored, tmp_path).predict(["plum"])
    if change == "activation":
        stored.settings["architecture"]["activation"] = "relu"
    else:
        cased = (
            stored.arrays["tokeniser"].tobytes().replace(b'"lowercase":true', b'"lowercase":false')
        )
        stored.arrays["tokeniser"] = np.frombuffer(cased, np.uint8)
    with pytest.raises(tg.InputError, match=r"saved with onnxruntime \d"):
        reloaded(stored, tmp_path)


@pytest.mark.parametrize(
    ("settings", "version"),
    [
        ({"transformers_version": "6.0.0"}, "6.0.0"),
        ({"model_type": "yoso"}, "5.0.0"),
        ({"model_type": "modernvbert", "text_config": {"backbone": "a/b"}}, "5.0.0"),
        ({"rope_scaling": {"rope_type": "linear", "factor": 2.0}}, "5.0.0"),
    ],
)
def test_a_file_of_0_1_that_cannot_be_read_right_names_its_version(tmp_path, settings, version):
    old = read_model(STORED / "neural-modernbert-transformers-5.0.tgm")
    changed = old.settings | {"transformer": old.settings["transformer"] | settings}
    with pytest.raises(tg.InputError, match=f"Transformers {version}"):
        reloaded(Stored(old.kind, changed, old.arrays), tmp_path)


def test_a_file_of_0_1_is_saved_again_in_the_new_form_with_the_same_results(tmp_path):
    old = tg.load(STORED / "neural-modernbert-transformers-4.57.tgm")
    assert "transformer" not in old.stored().settings
    assert_allclose(reloaded(old.stored(), tmp_path).predict_proba(TEXTS), old.predict_proba(TEXTS))
