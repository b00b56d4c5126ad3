"""Encoders of other architectures, as ONNX graphs: published, exported, and checked when stored."""

import io
import shutil
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import tallygram as tg
from tallygram.classify.embedding.published import open_published
from tallygram.classify.embedding.transformer import onnx_format
from tallygram.classify.embedding.transformer.graph import graph_memory
from tallygram.io.container import Stored, write_model
from tests.classify.embedding.models import VOCABULARY, save_random, their_states, write_json
from tests.classify.neural.samples import accuracy, topics

IDS = np.arange(2 * VOCABULARY).reshape(2, -1) % VOCABULARY
pytestmark = pytest.mark.filterwarnings("ignore")  # The exporter's.


class LastStates(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask):
        return self.model(input_ids=ids, attention_mask=mask).last_hidden_state


@pytest.fixture(scope="module")
def published(tiny_encoder, tmp_path_factory):
    """A folder whose only weights are an ONNX file, and the model in Transformers."""
    folder, file = tmp_path_factory.mktemp("published"), io.BytesIO()
    sizes = {"hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2}
    theirs = save_random(tiny_encoder, folder, "bert", **sizes)
    theirs.set_attn_implementation("eager")
    inputs, ids = ["input_ids", "attention_mask"], torch.from_numpy(IDS)
    torch.onnx.export(
        LastStates(theirs).eval(),
        (ids, torch.ones_like(ids)),
        file,
        input_names=inputs,
        output_names=["last_hidden_state"],
        dynamic_axes={name: {0: "texts", 1: "places"} for name in inputs},
        opset_version=14,
        dynamo=False,
    )
    (folder / "model.safetensors").unlink()
    (folder / "onnx").mkdir()
    (folder / "onnx" / "model.onnx").write_bytes(file.getvalue())
    return folder, theirs


@pytest.fixture(scope="module")
def unknown(published, tmp_path_factory):
    """The same, under the name of an architecture that nobody knows."""
    folder = shutil.copytree(published[0], tmp_path_factory.mktemp("unknown") / "model")
    write_json(folder / "config.json", {"model_type": "homemade"})
    return folder


def test_a_known_architecture_takes_its_weights_from_an_onnx_file(published):
    folder, theirs = published
    ours = open_published(folder).transformer
    assert not ours.is_foreign
    assert_allclose(ours.states(IDS), their_states(theirs, IDS, (1, 2)), atol=1e-4)


def test_an_unknown_one_runs_its_own_graph_without_pytorch(
    published, unknown, tmp_path, monkeypatch
):
    expected = their_states(published[1], IDS, [2])
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert_allclose(open_published(unknown).transformer.states(IDS), expected, atol=1e-4)
    model, (texts, labels) = tg.Encoder(pretrained=unknown).fit(*topics()), topics(30, seed=1)
    assert model.info()["bits"] == 8 and accuracy(model, texts, labels) > 0.9
    model.save(tmp_path / "m.tgm")
    alone = [model.predict_proba([text])[0] for text in texts]
    assert_array_equal(tg.load(tmp_path / "m.tgm").predict_proba(texts), alone)
    with pytest.raises(tg.InputError, match="only frozen"):
        tg.Encoder(pretrained=unknown, fine_tune=True).fit(texts, labels)


def test_one_without_an_onnx_file_is_exported_and_can_be_fine_tuned(tiny_encoder, tmp_path):
    theirs = save_random(tiny_encoder, tmp_path, "roformer", num_hidden_layers=2)
    ours = open_published(tmp_path).transformer
    assert_allclose(ours.states(IDS), their_states(theirs, IDS, (1, 2)), atol=1e-4)
    tuned = tg.Encoder(pretrained=tmp_path, fine_tune=True, epochs=1, learning_rate=1e-3, threads=1)
    tuned.fit(*topics(60)).save(tmp_path / "m.tgm")
    loaded = tg.load(tmp_path / "m.tgm")
    assert accuracy(loaded, *topics(30, seed=1)) > 0.8
    assert (
        abs(loaded.scorer_.embedder.transformer.states(IDS)[1] - ours.states(IDS)[1]).max() > 0.01
    )


@pytest.mark.parametrize("settings", [{"model_type": "yoso"}, {"text_config": {"model_type": "x"}}])
def test_what_could_fetch_code_or_weights_is_not_exported(tiny_encoder, tmp_path, settings):
    save_random(tiny_encoder, tmp_path, "roformer", num_hidden_layers=1)
    write_json(tmp_path / "config.json", settings)
    with pytest.raises(tg.InputError, match="not an encoder"):
        open_published(tmp_path)


def add_loop(graph):
    graph.node.add(op_type="Loop")


def add_foreign_operator(graph):
    graph.node[0].domain = "com.microsoft"


def refer_to_a_file(graph):
    graph.initializer[0].data_location = 1


def take_much_memory(graph):
    """Its output is right, but on the way it fills an array that is just over the limit."""
    onnx_format.add_constant(graph, "shape", np.array([graph_memory() // 4 + 1024]))
    onnx_format.add_node(graph, "ConstantOfShape", ["shape"], "zeros", {})
    onnx_format.add_node(graph, "ReduceMax", ["zeros"], "zero", {})
    onnx_format.add_node(graph, "Add", [graph.output[0].name, "zero"], "sum", {})
    graph.output[0].name = "sum"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (add_loop, "'Loop', which is not allowed"),
        (add_foreign_operator, "not allowed"),
        (refer_to_a_file, "another file"),
        (take_much_memory, "does not run"),
    ],
)
def test_a_stored_graph_is_checked_and_bounded(unknown, tmp_path, change, message):
    stored = tg.Encoder(pretrained=unknown).fit(*topics(15)).stored()
    model = onnx_format.Model.FromString(stored.arrays["graph"].tobytes())
    change(model.graph)
    arrays = stored.arrays | {"graph": np.frombuffer(model.SerializeToString(), np.uint8)}
    write_model(tmp_path / "m.tgm", Stored(stored.kind, stored.settings, arrays))
    with pytest.raises(tg.InputError, match=message):
        tg.load(tmp_path / "m.tgm")
