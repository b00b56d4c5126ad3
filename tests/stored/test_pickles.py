"""A pickle names only public classes, so it opens however the code inside has moved."""

import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest

import tallygram as tg
from tallygram.compat import fasttext, kenlm
from tests.classify.neural.samples import topics
from tests.stored.make import TEXTS, table
from tests.stored.make_pickles import answers, estimators, more_rows

FOLDER = Path(__file__).parent
KENLM = FOLDER.parent / "compat" / "kenlm_files"
PUBLIC = {("tallygram", name) for name in tg.__all__} | {
    ("tallygram.compat.fasttext.FastText", "_FastText"),  # As fastText names it.
    ("tallygram.compat.kenlm", "Model"),
}
FITTED = ["auto", "columns", "shrunk", "features", "pipeline", "drop-in", "neural-cnn"]
FITTED += ["lm-tokenised", "partial-bayes", "partial-bayes-multilabel", "partial-maxent"]


class OnlyPublic(pickle.Unpickler):
    def find_class(self, module, name):
        others = module.partition(".")[0] in ("numpy", "sklearn", "builtins")
        assert others or (module, name) in PUBLIC
        return super().find_class(module, name)


def copied(model):
    return OnlyPublic(io.BytesIO(pickle.dumps(model))).load()


@pytest.fixture(scope="module")
def makers(tmp_path_factory):
    pytest.importorskip("torch", reason="the extra `neural` is not installed")
    return estimators(tmp_path_factory.mktemp("models"))


@pytest.mark.parametrize("name", FITTED)
def test_a_fitted_estimator_comes_back_whole(makers, name, tmp_path):
    model, rows = makers[name](), table(TEXTS) if name == "columns" else TEXTS
    expected = answers(model, rows)
    joblib.dump(model, tmp_path / "m.joblib")
    copies = copied(model), joblib.load(tmp_path / "m.joblib", mmap_mode="r")
    for copy in copies:
        assert type(copy) is type(model)
        assert answers(copy, rows) == expected
        if isinstance(model, tg.Predictor):
            assert copy.get_params() == model.get_params()
            assert copy.summary_ == model.summary_
    if name.startswith("partial"):
        model.partial_fit(*more_rows(name))
        for copy in copies:
            assert answers(copy.partial_fit(*more_rows(name)), rows) == answers(model, rows)
            assert copy.strongest_features() == model.strongest_features()


@pytest.mark.parametrize(
    "path", [*sorted(FOLDER.glob("*.tgm")), KENLM / "probing.bin", KENLM / "trie-both.bin"]
)
def test_a_loaded_model_comes_back_whole(path):
    if path.name.startswith("neural"):
        pytest.importorskip("torch", reason="the extra `neural` is not installed")
    model, rows = tg.load(path), table(TEXTS) if path.stem == "columns" else TEXTS
    assert answers(copied(model), rows) == answers(model, rows)


def test_the_drop_ins_come_back_whole():
    model = kenlm.Model(str(KENLM / "probing.bin"))
    assert copied(model).score("a b") == model.score("a b")
    model = fasttext.load_model(str(FOLDER / "fasttext.tgm"))
    assert answers(copied(model), TEXTS) == answers(model, TEXTS)


@pytest.mark.parametrize(
    "name", ["Classifier", "NaiveBayes", "MaxEnt", "NBSVM", "MLP", "CNN", "Encoder", "Features"]
)
def test_an_unfitted_estimator_keeps_its_options(name):
    model = getattr(tg, name)(threads=3, text={"title": 2})
    assert copied(model).get_params() == model.get_params()


def test_a_pickled_model_shrinks_as_the_original_does():
    model = tg.NBSVM(char_ngrams=4).fit(*topics())
    small, same = tg.shrink(model, "9kB"), tg.shrink(copied(model), "9kB")
    assert small is not model
    np.testing.assert_array_equal(small.predict_proba(TEXTS), same.predict_proba(TEXTS))


def test_a_pickle_from_a_newer_release_is_refused():
    state = tg.load(FOLDER / "auto.tgm").__getstate__()
    state["_learned"]["format"] += 1
    with pytest.raises(tg.InputError, match="newer Tallygram"):
        tg.Predictor().__setstate__(state)
