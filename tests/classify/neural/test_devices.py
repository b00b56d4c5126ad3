"""Devices. The path that a GPU takes is run here on `cpu:0`, which PyTorch knows by that name."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from numpy.testing import assert_allclose

import tallygram as tg
from tallygram.classify.neural.backend import find_device, using_device
from tallygram.cli.main import run
from tests.classify.neural.samples import accuracy, topics

STORED = Path(__file__).parents[2] / "stored"
TEXTS = ["", *topics(9)[0], "the old saw " * 12]


def test_a_gpu_is_not_used_unasked(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert find_device(None).type == "cpu"


@pytest.mark.parametrize("name", ["mlp", "cnn", "stacked", "encoder", "blended", "cascade"])
def test_a_model_predicts_and_explains_alike_on_a_device(name, tmp_path):
    path = STORED / f"neural-{name}.tgm"
    usual, moved = tg.load(path), tg.load(path, device="cpu:0")
    assert_allclose(moved.predict_proba(TEXTS), usual.predict_proba(TEXTS), atol=1e-4)
    assert moved.explain(TEXTS[1]).score == pytest.approx(usual.explain(TEXTS[1]).score, abs=1e-3)
    moved.save(tmp_path / "m.tgm")
    assert_allclose(tg.load(tmp_path / "m.tgm").scores(TEXTS)[0], usual.scores(TEXTS)[0], atol=1e-5)
    with pytest.raises(tg.InputError, match="not available"):
        tg.load(path, device="cuda:99")


def test_a_frozen_encoder_trains_on_a_device(tiny_encoder):
    model = tg.Encoder(pretrained=tiny_encoder, device="cpu:0").fit(*topics(90))
    assert accuracy(model, *topics(seed=1)) > 0.95


@pytest.mark.parametrize("name", ["auto", "lm-words"])
def test_other_models_refuse_a_device(name):
    assert tg.load(STORED / f"{name}.tgm", device="cpu")
    with pytest.raises(tg.InputError, match="only on the CPU"):
        tg.load(STORED / f"{name}.tgm", device="cuda")


@pytest.mark.parametrize("command", ["predict", "serve"])
def test_commands_pass_the_device_on(command, capsys):
    assert run([command, str(STORED / "neural-encoder.tgm"), "--device", "cuda:99"]) == 2
    assert "not available" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("device", "error"),
    [
        ("cuda", torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")),
        ("mps", RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")),
    ],
)
def test_running_out_of_memory_is_a_plain_message(device, error):
    with (
        pytest.raises(tg.InputError, match="ran out of memory"),
        using_device(torch.device(device)),
    ):
        raise error


def test_threads_take_turns_on_mps():
    alone = threading.Lock()

    def work(_):
        with using_device(torch.device("mps")):
            if was_alone := alone.acquire(blocking=False):
                time.sleep(0.01)
                alone.release()
            return was_alone

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(8)))


def test_an_mlp_refuses_mps_where_pytorch_cannot_train_it(monkeypatch):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.9.1"))
    with pytest.raises(tg.InputError, match=r"from PyTorch 2\.10"):
        tg.MLP(device="mps").fit(*topics(30))
