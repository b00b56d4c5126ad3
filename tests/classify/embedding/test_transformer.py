"""Each known architecture, on ONNX Runtime and in PyTorch, against Transformers."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from transformers import AutoModelForMaskedLM

import tallygram as tg
from tallygram.classify.embedding.embedder import Embedder
from tallygram.classify.embedding.published import open_published
from tallygram.classify.embedding.ragged import Ragged
from tallygram.classify.embedding.transformer import model as transformer_module
from tallygram.classify.embedding.transformer.families import FAMILIES
from tallygram.classify.embedding.transformer.graph import GraphOperators, multiplies_bytes_exactly
from tallygram.classify.embedding.transformer.quantise import float_rows, quantised
from tallygram.classify.neural.encoder.network import TorchTransformer
from tallygram.io.container import Stored
from tests.classify.embedding.models import VOCABULARY, save_random, their_states, write_json
from tests.classify.neural.samples import topics

RELATIVE = {"relative_attention": True, "pos_att_type": "p2c|c2p", "position_biased_input": False}
VARIETIES = [
    *((family, {}) for family in FAMILIES),
    ("bert", {"hidden_act": "relu"}),
    ("roberta", {"hidden_act": "silu", "pad_token_id": 1}),
    ("deberta", RELATIVE | {"max_relative_positions": 40}),
    ("deberta-v2", RELATIVE | {"conv_kernel_size": 3, "type_vocab_size": 2}),
    (
        "deberta-v2",
        RELATIVE | {"position_buckets": 32, "share_att_key": True, "norm_rel_ebd": "layer_norm"},
    ),
    ("modernbert", {"local_attention": 6, "norm_bias": True, "attention_bias": True}),
    ("modernbert", {"global_attn_every_n_layers": 2, "local_rope_theta": 50.0, "mlp_bias": True}),
]


@pytest.mark.parametrize(("family", "settings"), VARIETIES)
def test_states_are_those_of_transformers(tiny_encoder, tmp_path, family, settings):
    theirs = save_random(tiny_encoder, tmp_path, family, **settings)
    ours = open_published(tmp_path).transformer
    ids = np.random.default_rng(0).integers(VOCABULARY, size=(2, 290))
    for part in (ids, ids[:, :7].copy()):
        assert_allclose(ours.states(part), their_states(theirs, part, (3, 4)), atol=3e-4)
    # In PyTorch the shorter text is padded.
    both = Ragged(np.r_[ids[0], ids[1, :7]], np.array([0, 290, 297]))
    found = TorchTransformer(ours)(both)[1].detach()
    assert_allclose(found[0], ours.states(ids)[1][0], atol=3e-4)
    assert_allclose(found[1, :7], ours.states(ids[1:, :7])[1][0], atol=3e-4)


@pytest.mark.parametrize("form", ["task head", "bfloat16", "shards", "pickle"])
def test_weights_are_read_in_each_published_form(tiny_encoder, tmp_path, form):
    theirs = save_random(tiny_encoder, tmp_path, "bert", AutoModelForMaskedLM)
    if form != "task head":
        (tmp_path / "model.safetensors").unlink()
    if form == "bfloat16":
        theirs.bfloat16().save_pretrained(tmp_path)
    elif form == "shards":
        theirs.save_pretrained(tmp_path, max_shard_size="50KB")
    elif form == "pickle":
        older = {n.replace("Norm.weight", "Norm.gamma"): t for n, t in theirs.state_dict().items()}
        torch.save(older, tmp_path / "pytorch_model.bin")
    ids = np.arange(VOCABULARY)[None]
    expected = their_states(theirs.float(), ids, (3, 4))
    assert_allclose(open_published(tmp_path).transformer.states(ids), expected, atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"is_decoder": True},
        {"position_embedding_type": "relative_key"},
        {"hidden_act": "mish"},
        {"num_hidden_layers": 10**9},
        {"intermediate_size": 33},
    ],
)
def test_a_setting_that_is_not_implemented_is_refused(tiny_encoder, tmp_path, settings):
    save_random(tiny_encoder, tmp_path, "bert")
    write_json(tmp_path / "config.json", settings)
    with pytest.raises(tg.InputError, match="cannot be used"):
        open_published(tmp_path)


@pytest.mark.skipif(not multiplies_bytes_exactly(), reason="this processor uses floats")
def test_a_product_in_8_bits_rounds_each_token_by_itself():
    random = np.random.default_rng(0)
    matrix, values = (random.standard_normal(s, np.float32) for s in [(24, 64), (3, 5, 64)])
    values[..., 7] *= 30
    values[0, 0] = 0
    weights = quantised("layer", matrix, abs(values).max(axis=(0, 1)))
    ops = GraphOperators(weights, integers=True)
    run = ops.compiled([ops.product(ops.computed(lambda given: given, np.float32), "layer")])
    smoothed = values * weights["layer.input_scale"]
    steps = abs(smoothed).max(-1, keepdims=True) / 127 + 1e-30
    rounded = np.rint(smoothed / steps) * steps
    expected = rounded @ weights["layer.weight"].T * weights["layer.scale"]
    assert_allclose(run(values)[0], expected, atol=1e-3)
    assert_allclose(float_rows(weights, "layer"), matrix, atol=0.08)


@pytest.fixture(scope="module", params=["bert", "albert", "modernbert"])
def wide(request, tiny_encoder, tmp_path_factory):
    """Wide enough for 8 bits."""
    folder = tmp_path_factory.mktemp("wide")
    save_random(tiny_encoder, folder, request.param, hidden_size=128, num_hidden_layers=2)
    return open_published(folder)


def test_8_bits_stay_close_and_never_depend_on_other_texts(wide):
    small, texts = wide.compressed(), [*topics(40)[0], "", "the saw " * 400]
    exact, together = wide.embed_texts(texts), small.embed_texts(texts, threads=2)
    assert small.transformer.bits == 8
    assert 0 < (together - exact).std() < 0.1 * exact.std(axis=0).mean()
    assert_array_equal(together, [small.embed_texts([text])[0] for text in texts])


def test_8_bits_are_not_used_where_they_lose_accuracy(tiny_encoder, tmp_path):
    theirs = save_random(tiny_encoder, tmp_path, "bert", hidden_size=128, num_hidden_layers=2)
    # One dimension that dwarfs the rest leaves them a step or two each.
    theirs.embeddings.word_embeddings.weight.detach()[:, 0] = 30
    theirs.save_pretrained(tmp_path)
    assert open_published(tmp_path).compressed().transformer.bits == 32


def test_a_processor_without_exact_bytes_runs_the_same_file_in_floats(wide, monkeypatch):
    small, texts = wide.compressed(), topics(20)[0]
    stored, exact = Stored("encoder", *small.stored()), wide.embed_texts(texts)
    monkeypatch.setattr(transformer_module, "multiplies_bytes_exactly", lambda: False)
    in_floats = Embedder.restore(stored).embed_texts(texts)
    assert (in_floats - exact).std() <= (small.embed_texts(texts) - exact).std()
