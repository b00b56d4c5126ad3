"""scikit-learn's own checks on every estimator, and loaded models in its tools."""

from importlib.util import find_spec

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import accuracy_score, get_scorer, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer
from sklearn.utils.estimator_checks import check_estimator

import tallygram as tg
from tallygram.io.frames import to_batch
from tests.classify.neural.samples import WORDS, save_tiny_encoder, tagged, topics
from tests.classify.tickets import TEST, read_tickets

FRAME = {
    "check_classifier_data_not_an_array": "A data frame is a table of texts, categories and "
    "numbers, each read by its type. The check expects it to be taken for a bare matrix."
}
REPEATS = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")],
    "Repeating a text changes the order of the steps and the rows held out; a weight does not. "
    "scikit-learn skips this for its own SGDClassifier and LinearSVC.",
)
NEGATIVE = dict.fromkeys(
    ["check_class_weight_classifiers", "check_decision_proba_consistency"],
    "These give negative numbers, whatever the tags say, and a word's count is never negative. "
    "The Bernoulli variant passes them.",
)
WIDTH = dict.fromkeys(
    ["check_n_features_in", "check_n_features_in_after_fitting", "check_classifiers_train"],
    "These expect a refusal of a matrix of another width, but a text may have any length.",
)
PADDING = dict.fromkeys(
    ["check_methods_subset_invariance", "check_methods_sample_order_invariance"],
    "Texts are padded to the longest in their batch, which changes the rounding in single "
    "precision. These allow 1e-7.",
)


class Spelled:
    """The checks bring matrices. For a model that reads only text, each number becomes a word."""

    def dataset(self, X, y=None, **per_row):
        return super().dataset(spelled(X), y, **per_row)

    def _batch(self, rows):
        return super()._batch(spelled(rows))

    def score(self, X, y):
        return super().score(spelled(X), y)


class SpelledCNN(Spelled, tg.CNN):
    pass


class SpelledEncoder(Spelled, tg.Encoder):
    pass


def spelled(X):
    batch = to_batch(X.to_numpy() if hasattr(X, "to_numpy") else X)
    if "matrix" not in batch.columns:
        return batch
    rows = batch.columns["matrix"].to_pylist()
    numbers = [[int(cell["value"] // 2) + 7 * cell["index"] for cell in row] for row in rows]
    return [" ".join(["the", *(WORDS[n % len(WORDS)] for n in row)]) for row in numbers]


NEURAL = {"device": "cpu", "learning_rate": 0.05}
ESTIMATORS = {
    "features": (tg.Features, {}, {}),
    "auto": (tg.Classifier, {}, FRAME | REPEATS),
    "multinomial": (tg.NaiveBayes, {}, FRAME | NEGATIVE),
    "bernoulli": (tg.NaiveBayes, {"variant": "bernoulli"}, FRAME),
    "maxent": (tg.MaxEnt, {}, FRAME | REPEATS),
    "nbsvm": (tg.NBSVM, {}, FRAME | REPEATS),
    "mlp": (tg.MLP, NEURAL | {"hidden": (8,), "epochs": 4, "dropout": 0}, FRAME | REPEATS),
    "cnn": (
        SpelledCNN,
        NEURAL | {"dimensions": 16, "filters": 16, "widths": (1,), "epochs": 4, "dropout": 0},
        FRAME | REPEATS | WIDTH,
    ),
    "encoder": (SpelledEncoder, {"device": "cpu"}, FRAME | REPEATS | WIDTH | PADDING),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_scikit_learn_s_checks_pass(name, tmp_path):
    kind, options, skipped = ESTIMATORS[name]
    if name in ("mlp", "cnn", "encoder") and not find_spec("torch"):
        pytest.skip("the extra `neural` is not installed")
    if name == "encoder":
        options = options | {"pretrained": save_tiny_encoder(tmp_path)}
    estimator = kind(**options, threads=1)
    results = check_estimator(estimator, expected_failed_checks=skipped, on_fail=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.fixture(scope="module")
def fitted():
    return tg.NBSVM().fit(*read_tickets())


@pytest.fixture
def loaded(fitted, tmp_path):
    fitted.save(tmp_path / "m.tgm")
    return tg.load(tmp_path / "m.tgm")


@pytest.mark.parametrize("name", ["accuracy", "f1_macro", "neg_log_loss", "top_k_accuracy"])
def test_a_loaded_model_works_in_scorers(fitted, loaded, name):
    assert get_scorer(name)(loaded, *read_tickets(TEST)) == get_scorer(name)(
        fitted, *read_tickets(TEST)
    )


def test_a_loaded_model_works_in_a_pipeline_and_frozen(loaded):
    texts, labels = read_tickets(TEST)
    expected = accuracy_score(labels, loaded.predict(texts))
    pipeline = make_pipeline(FunctionTransformer(), loaded)
    assert pipeline.score(texts, labels) == expected
    assert "Predictor" in repr(pipeline)
    frozen = make_pipeline(FunctionTransformer(), FrozenEstimator(loaded))
    assert cross_val_score(frozen, texts, labels, cv=2).mean() == pytest.approx(expected, abs=0.01)
    calibrated = CalibratedClassifierCV(FrozenEstimator(loaded)).fit(texts, labels)
    assert calibrated.score(texts, labels) > expected - 0.1
    with pytest.raises(tg.InputError, match="FrozenEstimator"):
        cross_val_score(pipeline, texts, labels, cv=2, error_score="raise")


def test_decision_function_agrees_with_the_predictions():
    texts, labels = topics(90)
    binary = [label == "tool" for label in labels]
    model = tg.NaiveBayes().fit(texts, binary)
    margins = model.decision_function(texts)
    np.testing.assert_allclose(1 / (1 + np.exp(-margins)), model.predict_proba(texts)[:, 1])
    assert get_scorer("roc_auc")(model, texts, binary) == roc_auc_score(binary, margins)
    texts, labels = tagged()
    model = tg.NBSVM().fit(texts, labels)
    chosen = [model.classes_[row >= 0].tolist() for row in model.decision_function(texts)]
    assert chosen == model.predict(texts)


def test_score_takes_the_labels_that_fit_takes():
    texts, labels = tagged(100)
    model = tg.NaiveBayes().fit(texts, labels)
    texts, labels = tagged(100, seed=1)
    right = [set(a) == set(b) for a, b in zip(model.predict(texts), labels, strict=True)]
    assert 0 < np.mean(right) < 1
    matrix = MultiLabelBinarizer().fit_transform(labels)
    for form in (labels, list(map(set, labels)), matrix, matrix.tolist(), csr_array(matrix)):
        assert model.score(texts, form) == np.mean(right)
    assert model.score(texts, labels, sample_weight=right) == 1
    assert model.score(texts, [[*own, "other"] for own in labels]) == 0


def test_score_refuses_labels_of_another_type(fitted):
    with pytest.raises(tg.InputError, match="the model's labels are like"):
        fitted.score(["a", "b"], [0, 1])


def test_the_number_of_columns_read(loaded):
    table = {"title": ["good", "bad"], "stars": [5, 1], "unused": [0, 0]}
    assert tg.MaxEnt(text="title", features=["stars"]).fit(table, [1, 0]).n_features_in_ == 2
    assert loaded.n_features_in_ == 1
