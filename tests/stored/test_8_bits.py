"""A stored encoder in 8 bits. Its last digits vary with the processor, so it has its own test."""

import json
from pathlib import Path

import numpy as np
import pytest

import tallygram as tg

FOLDER = Path(__file__).parent / "8-bit"


@pytest.mark.parametrize("in_integers", [True, False])
def test_it_gives_the_scores_it_gave(in_integers, monkeypatch):
    pytest.importorskip("onnxruntime", reason="the extra `encoder` is not installed")
    from tallygram.classify.embedding.transformer import model as transformer

    if not in_integers:
        monkeypatch.setattr(transformer, "multiplies_bytes_exactly", lambda: False)
    model, expected = (
        tg.load(FOLDER / "encoder.tgm"),
        json.loads((FOLDER / "encoder.json").read_text()),
    )
    assert model.info()["bits"] == 8 and np.std(expected["scores"]) > 0.5
    np.testing.assert_allclose(model.scores(expected["rows"]).values, expected["scores"], atol=0.03)
