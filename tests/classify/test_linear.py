"""The linear learners against scikit-learn, and their kernels against plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array, random_array
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.svm import LinearSVC

import tallygram as tg
from tallygram.classify.linear import fit as linear
from tallygram.classify.linear.adagrad import Adagrad
from tallygram.classify.linear.fit import Examples, Strongest
from tallygram.classify.linear.naive_bayes import feature_sums
from tallygram.classify.linear.svm import Tile
from tallygram.classify.linear.weights import Linear
from tallygram.text.featuriser import CsrRows
from tests.classify.tickets import TEST, read_tickets

TEXTS, LABELS = read_tickets()
NEW = read_tickets(TEST)[0]
BINARY = [label == "billing" for label in LABELS]
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(TEXTS))


def random_examples(classes, seed, rows=30, features=25):
    random = np.random.default_rng(seed)
    matrix = random_array(
        (rows, features), density=0.2, dtype=np.float32, random_state=random
    ).tocsr()
    labels = csr_array(np.eye(classes, dtype=np.float32)[random.integers(classes, size=rows)])
    sparse = CsrRows(matrix.indices.astype(np.int32), matrix.data, matrix.indptr.astype(np.int64))
    return Examples(
        sparse, labels, random.uniform(0.5, 2, rows).astype(np.float32)
    ), matrix.toarray()


@pytest.mark.parametrize("labels", [LABELS, BINARY])
@pytest.mark.parametrize(
    ("variant", "peer", "weighting"),
    [
        ("multinomial", MultinomialNB, "counts"),
        ("binarised", MultinomialNB, "presence"),
        ("bernoulli", BernoulliNB, "presence"),
    ],
)
@pytest.mark.parametrize("alpha", [1, 0.01])
def test_naive_bayes_matches_scikit_learn(labels, variant, peer, weighting, alpha):
    features = tg.Features(weighting=weighting).fit(TEXTS)
    counts, new = features.transform(TEXTS).astype(float), features.transform(NEW).astype(float)
    theirs = peer(alpha=alpha).fit(counts, labels, sample_weight=WEIGHTS)
    for train, test in ((TEXTS, NEW), (counts, new)):
        ours = tg.NaiveBayes(variant=variant, alpha=alpha).fit(train, labels, WEIGHTS)
        np.testing.assert_allclose(ours.predict_proba(test), theirs.predict_proba(new), atol=1e-5)
        np.testing.assert_allclose(ours.likelihoods_, np.exp(theirs.feature_log_prob_), rtol=1e-5)


def test_priors_and_likelihoods_by_hand():
    texts, labels = ["good good fun", "good", "bad plot"], ["+", "+", "-"]
    model = tg.NaiveBayes(word_ngrams=1).fit(texts, labels)
    assert model.priors_ == pytest.approx({"+": 2 / 3, "-": 1 / 3})
    assert model.likelihood("Good") == pytest.approx({"+": 4 / 8, "-": 1 / 6})
    texts[2] += " twist twist"
    assert tg.NaiveBayes(word_ngrams=1, prior="tokens").fit(texts, labels).priors_["+"] == 0.5
    uniform = tg.NaiveBayes(prior="uniform").fit(texts, labels)
    np.testing.assert_allclose(uniform.predict_proba(["zebra"]), 0.5)
    assert uniform.likelihood("bad plot")["-"] > uniform.likelihood("bad plot")["+"]
    with pytest.raises(ValueError, match="not a feature"):
        model.likelihood("zebra")


@pytest.mark.parametrize("labels", [LABELS, BINARY])
def test_lbfgs_matches_logistic_regression(labels):
    features = tg.Features(word_ngrams=1).fit(TEXTS)
    theirs = LogisticRegression(C=4, tol=1e-10, max_iter=2000)
    theirs.fit(features.transform(TEXTS).astype(float), labels, sample_weight=WEIGHTS)
    ours = tg.MaxEnt(solver="lbfgs", l2=0.25, word_ngrams=1).fit(TEXTS, labels, WEIGHTS)
    np.testing.assert_allclose(
        ours.predict_proba(NEW), theirs.predict_proba(features.transform(NEW)), atol=1e-4
    )
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)


@pytest.mark.parametrize(("l1", "l2"), [(0, 0.5), (0.2, 0.1)])
def test_the_fast_solver_nears_the_exact_optimum(l1, l2):
    exact = tg.MaxEnt(solver="lbfgs", l1=l1, l2=l2, word_ngrams=1).fit(TEXTS, LABELS)
    fast = tg.MaxEnt(l1=l1, l2=l2, word_ngrams=1, epochs=500).fit(TEXTS, LABELS)
    np.testing.assert_allclose(fast.predict_proba(NEW), exact.predict_proba(NEW), atol=0.02)
    if l1:
        assert np.mean(exact.coef_ == 0) > 0.8 < np.mean(fast.coef_ == 0)


@pytest.mark.parametrize("solver", ["adagrad", "lbfgs"])
def test_early_stopping_keeps_the_best_epoch(solver):
    wrong = np.random.default_rng(0).permutation(read_tickets(TEST)[1])
    model = tg.MaxEnt(solver=solver, patience=1).fit(TEXTS, LABELS, dev=(NEW, wrong))
    losses = model.summary_["curves"]["dev_loss"]
    assert len(losses) < 12
    model.decision_ = replace(model.decision_, familiarity=None)
    assert tg.evaluate(model, NEW, wrong).log_loss == pytest.approx(min(losses), rel=1e-4)


@given(st.sampled_from([1, 2, 5, 16, 17, 40]), st.integers(0, 99))
def test_products_match_numpy(width, seed):
    examples, matrix = random_examples(2, seed)
    weights = np.random.default_rng(seed).normal(size=(25, width))
    found = Linear.of(weights, np.ones(width)).scores(examples.rows)
    np.testing.assert_allclose(found, matrix @ weights + 1, atol=1e-5)


@pytest.mark.parametrize(
    ("classes", "multilabel"), [(2, False), (5, False), (37, False), (19, True)]
)
def test_descent_matches_plain_adagrad(classes, multilabel):
    examples, matrix = random_examples(classes, 1)
    columns = 1 if classes == 2 else classes
    targets = examples.labels.toarray()[:, -columns:]
    descent = Adagrad(25, columns, multilabel)
    descent.visit(examples, np.arange(0), 0.7)
    weights, bias, squares = (
        np.zeros((25, columns)),
        descent.model.bias.astype(float),
        descent.squares.astype(float),
    )
    order = np.random.default_rng(0).permutation(30)
    for row in order:
        scores = matrix[row] @ weights + bias
        errors = (
            (expit if descent.sigmoid else softmax)(scores) - targets[row]
        ) * examples.weights[row]
        squares += np.append(matrix[row], 1) ** 2 * (errors @ errors)
        weights -= 0.7 * np.outer(matrix[row] / np.sqrt(squares[:-1]), errors)
        bias -= 0.07 * errors / np.sqrt(squares[-1])
    descent.visit(examples, order, 0.7)
    np.testing.assert_allclose(descent.model.matrix, weights, atol=2e-3)
    np.testing.assert_allclose(descent.model.bias, bias, atol=1e-3)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("scaled", [False, True])
def test_the_svm_matches_liblinear(classes, scaled, monkeypatch):
    monkeypatch.setattr("tallygram.classify.linear.svm._CLOSE_ENOUGH", 0)
    examples, matrix = random_examples(classes, 2, rows=60)
    columns = 1 if classes == 2 else classes
    tile = Tile(
        examples, feature_sums(examples.rows, examples.weights, 25), columns, slice(0, columns)
    )
    model = tile.solve(0.8, 200, 0, tile.ratios(0.5) if scaled else None)
    for column, inside in enumerate(examples.labels.toarray().T[-columns:] > 0):
        p, q = (0.5 + examples.weights[side] @ matrix[side] for side in (inside, ~inside))
        ratios = np.log((p / p.sum()) / (q / q.sum()))
        np.testing.assert_allclose(tile.ratios(0.5).matrix[:, column], ratios, atol=1e-5)
        scales = ratios if scaled else 1
        peer = LinearSVC(C=0.8, tol=1e-8).fit(
            matrix * scales, inside, sample_weight=examples.weights
        )
        np.testing.assert_allclose(model.matrix[:, column], peer.coef_[0] * scales, atol=5e-3)


def test_nbsvm_interpolates_as_wang_and_manning_do():
    features = tg.Features(weighting="presence").fit(TEXTS)
    counts, inside = features.transform(TEXTS).toarray(), np.array(BINARY)
    p, q = 1 + counts[inside].sum(axis=0), 1 + counts[~inside].sum(axis=0)
    ratios = np.log((p / p.sum()) / (q / q.sum()))
    svm = LinearSVC(C=1, tol=1e-6).fit(counts * ratios, inside).coef_[0]
    expected = (0.75 * np.abs(svm).mean() + 0.25 * svm) * ratios
    np.testing.assert_allclose(
        tg.NBSVM().fit(TEXTS, BINARY).scorer_.matrix[:, 0], expected, atol=0.01
    )


def test_strongest_features_are_the_largest_weights():
    matrix = np.random.default_rng(0).normal(size=(300, 3)).astype(np.float32)
    strongest = Strongest.of(Linear.of(matrix, np.zeros(3)), 3, np.ones(300))
    np.testing.assert_array_equal(strongest.features, np.argsort(-matrix, axis=0)[:50].T)
    named = tg.MaxEnt().fit(["love it", "hate it"], ["+", "-"]).strongest_features(1)
    assert (named["+"][0][0], named["-"][0][0]) == ("love", "hate")


def test_a_large_maxent_drops_only_lone_phrases(monkeypatch):
    monkeypatch.setattr("tallygram.classify.linear.maxent._CACHED_WEIGHTS", 1000)
    words = tg.Features(word_ngrams=1).fit(TEXTS).get_feature_names_out()
    repeated = tg.Features(min_count=2).fit(TEXTS).get_feature_names_out()
    assert tg.MaxEnt().fit(TEXTS, LABELS).info()["features"] == len({*words, *repeated})


def test_features_times_labels_is_bounded(monkeypatch):
    monkeypatch.setattr(linear, "MAX_WEIGHTS", 1000)
    model = tg.MaxEnt().fit(TEXTS, LABELS)
    assert 500 < model.coef_.size <= 1000
    assert model.score(*read_tickets(TEST)) > 0.6


@pytest.mark.parametrize("variant", ["multinomial", "bernoulli"])
def test_naive_bayes_in_parts_equals_naive_bayes_at_once(variant):
    options = {"variant": variant, "char_ngrams": 2}
    model, order = tg.NaiveBayes(**options), np.argsort(LABELS)
    for part in np.array_split(order, 7):
        model.partial_fit([TEXTS[i] for i in part], [LABELS[i] for i in part], classes=LABELS)
    whole = tg.NaiveBayes(**options).fit(TEXTS, LABELS)
    np.testing.assert_allclose(model.predict_proba(NEW), whole.predict_proba(NEW), atol=1e-5)
    assert model.summary_ == whole.summary_


def test_maxent_learns_in_parts():
    model = tg.MaxEnt()
    with pytest.raises(ValueError, match="classes="):
        model.partial_fit(TEXTS, LABELS)
    for part in np.array_split(
        np.random.default_rng(0).permutation(len(TEXTS) * 3) % len(TEXTS), 20
    ):
        model.partial_fit([TEXTS[i] for i in part], [LABELS[i] for i in part], classes=LABELS)
    assert model.score(*read_tickets(TEST)) > 0.75
    assert all(model.strongest_features().values())
    with pytest.raises(ValueError, match="'sales' is not among"):
        model.partial_fit(["hello"], ["sales"])
