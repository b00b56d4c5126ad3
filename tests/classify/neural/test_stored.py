import os
import subprocess
import sys

import numpy as np
import pytest

import tallygram as tg
from tallygram.io.container import Stored, write_model
from tests.classify.neural.samples import SMALL, topics


def test_fuzzed_models_are_refused_or_work(tiny_encoder, tmp_path, pytestconfig):
    learners = [
        tg.MLP(hidden=(8, 4), activation="maxout", epochs=1, threads=1),
        tg.CNN(epochs=1, **SMALL),
        tg.CNN(epochs=1, layers=2, **SMALL),
        tg.Encoder(pretrained=tiny_encoder, threads=1),
    ]
    paths = [tmp_path / f"{number}.tgm" for number in range(len(learners))]
    for learner, path in zip(learners, paths, strict=True):
        learner.fit(*topics(30)).save(path)
    result = subprocess.run(
        [sys.executable, "-m", "tests.classify.fuzzing", "120", *paths],
        env=os.environ | {"NUMBA_BOUNDSCHECK": "1"},
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr


def test_weights_that_are_not_numbers_are_refused(make, tmp_path):
    model = make().fit(*topics(30)).stored()
    for name in (name for name, array in model.arrays.items() if array.dtype == np.float32):
        broken = {**model.arrays, name: model.arrays[name] * np.float32("nan")}
        write_model(tmp_path / "broken.tgm", Stored(model.kind, model.settings, broken))
        with pytest.raises(tg.InputError, match="damaged"):
            tg.load(tmp_path / "broken.tgm")
