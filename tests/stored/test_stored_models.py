"""Models that earlier releases saved. Every later release must pass this unchanged."""

import json
from pathlib import Path

import numpy as np
import pytest

import tallygram as tg
from tallygram.classify.scorer import _SCORERS
from tallygram.io.container import read_model

FILES = sorted(Path(__file__).parent.glob("*.tgm"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_stored_model_gives_the_results_it_gave(path):
    if path.stem.startswith("neural"):
        pytest.importorskip("torch", reason="the extra `neural` is not installed")
    if path.stem == "lm-pieces":
        pytest.importorskip("sentencepiece", reason="the extra `sentencepiece` is not installed")
    model, expected = tg.load(path), json.loads(path.with_suffix(".json").read_text("utf-8"))
    method = "score" if "score" in expected else "predict_proba"
    np.testing.assert_allclose(
        getattr(model, method)(expected["rows"]), expected[method], atol=1e-4
    )
    if "classes" in expected:
        assert model.classes_.tolist() == expected["classes"]


def test_every_kind_has_a_stored_model():
    assert {read_model(path).kind for path in FILES} == {*_SCORERS, "ngram", "kenlm"}
