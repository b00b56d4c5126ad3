"""The pickles of every release still open: those of 0.1 after `python -m tallygram.upgrade`."""

import bz2
import gzip
import json
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest

import tallygram as tg
from tallygram.upgrade import main, upgrade
from tests.classify.neural.samples import topics
from tests.stored.make_pickles import answers
from tests.stored.test_pickles import OnlyPublic

FOLDER = Path(__file__).parent / "pickles"
FILES = sorted([*FOLDER.glob("*.pkl"), *FOLDER.glob("*.joblib")])

# The pipelines hold scikit-learn's own estimators too, of the version that made the files.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def opened(path):
    if path.suffix == ".joblib":
        return joblib.load(path)
    with path.open("rb") as file:
        return OnlyPublic(file).load()


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_a_stored_pickle_predicts_the_same_and_goes_on_learning(path, tmp_path):
    if "neural" in path.name:
        pytest.importorskip("torch", reason="the extra `neural` is not installed")
    expected = json.loads(path.with_suffix(".json").read_text("utf-8"))
    if path.name.startswith("0.1-"):
        upgrade(path, tmp_path / path.name)
        path = tmp_path / path.name
    model, rows = opened(path), expected["rows"]
    np.testing.assert_allclose(answers(model, rows), expected["answers"], atol=1e-5)
    if "more_rows" in expected:
        model.partial_fit(*expected["more_rows"])
        np.testing.assert_allclose(answers(model, rows), expected["answers_after"], atol=1e-5)


def test_estimators_are_found_wherever_they_lie(tmp_path):
    upgrade(FOLDER / "0.1-nested.pkl", tmp_path / "new.pkl")
    content = opened(tmp_path / "new.pkl")
    assert content["search"].best_estimator_ is content["best"]
    assert (type(content["unfitted"]), content["unfitted"].alpha) == (tg.NBSVM, 0.5)
    texts, labels = topics(60)
    assert content["unfitted"].fit(texts, labels).score(texts, labels) > 0.9
    assert content["search"].fit(texts, labels).best_score_ > 0.8
    assert content["language"].fit(texts).order == 2


@pytest.mark.parametrize("compressor", [gzip, bz2])
def test_several_pickles_in_a_compressed_file_stay_so(compressor, tmp_path):
    both = b"".join((FOLDER / f"0.1-{name}.pkl").read_bytes() for name in ("maxent", "features"))
    (tmp_path / "old").write_bytes(compressor.compress(both))
    upgrade(tmp_path / "old", tmp_path / "new")
    upgrade(tmp_path / "new", tmp_path / "again")
    with compressor.open(tmp_path / "again") as file:
        assert [type(pickle.load(file)) for _ in range(2)] == [tg.MaxEnt, tg.Features]


@pytest.mark.parametrize("name", ["auto", "features", "lm-words", "loaded-lm", "drop-in"])
def test_opening_an_old_pickle_names_the_step(name):
    with pytest.raises(ImportError, match=r"python -m tallygram\.upgrade OLD NEW"):
        pickle.loads((FOLDER / f"0.1-{name}.pkl").read_bytes())


def test_the_command_runs(tmp_path):
    old, new = FOLDER / "0.1-auto.joblib", tmp_path / "new.joblib"
    subprocess.run([sys.executable, "-m", "tallygram.upgrade", old, new], check=True)
    assert joblib.load(new).predict(["my old plum"]).tolist() == ["fruit"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a pickle"),
        ((FOLDER / "0.1-auto.pkl").read_bytes()[:5000], "damaged"),
        ((FOLDER / "0.1-auto.joblib").read_bytes()[:5000], "damaged"),
        (
            b"ctallygram.classify.analyse.evaluation\nEvaluation\n)R.",
            "holds an object of type Evaluation",
        ),
        (b"cmy_program\nclean\n.", "needs clean from my_program"),
    ],
    ids=["empty", "cut", "cut joblib", "result", "missing function"],
)
def test_what_cannot_be_upgraded_is_refused(content, message, tmp_path, capsys):
    (tmp_path / "old").write_bytes(content)
    with pytest.raises(SystemExit, match="2"):
        main([str(tmp_path / "old"), str(tmp_path / "new")])
    assert message in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def test_the_old_file_is_never_overwritten(tmp_path):
    (tmp_path / "old").write_bytes(content := (FOLDER / "0.1-maxent.pkl").read_bytes())
    with pytest.raises(tg.InputError):
        upgrade(tmp_path / "old", tmp_path / "old")
    assert (tmp_path / "old").read_bytes() == content
