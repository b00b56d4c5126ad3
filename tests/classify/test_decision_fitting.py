import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array
from scipy.special import expit, softmax
from scipy.stats import binomtest
from sklearn.metrics import f1_score, log_loss

from tallygram.classify.metrics.calibration import best_temperature, reliability
from tallygram.classify.metrics.measures import likeliest, wilson_bound
from tallygram.classify.metrics.thresholds import (
    coverage_trade,
    fit_decision,
    label_thresholds,
)
from tallygram.classify.scorer import Scores
from tallygram.runtime.errors import InputError


def drawn(rows, seed, spread=3.0):
    """Logits, and labels drawn from their probabilities."""
    random = np.random.default_rng(seed)
    logits = random.normal(0, spread, (rows, 4))
    y = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return logits, csr_array(np.eye(4)[y])


def all_known(values):
    return Scores(values, np.ones(len(values), bool))


@pytest.mark.parametrize("scale", [0.05, 1, 200])
def test_the_temperature_is_the_one_scipy_finds(scale):
    logits, labels = drawn(3000, 0)
    best = minimize_scalar(
        lambda t: log_loss(labels.indices, softmax(logits / t, axis=1)), bounds=(0.5, 2)
    )
    assert best_temperature(logits * scale, labels) == pytest.approx(best.x * scale, rel=0.02)


def test_the_sigmoid_temperature_is_recovered():
    random = np.random.default_rng(0)
    logits = random.normal(-2, 2, (3000, 6))
    labels = csr_array(random.random(logits.shape) < expit(logits))
    assert best_temperature(logits * 3, labels, "sigmoid") == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize("margin", [1, 0, -1, 1e4, np.inf])
def test_four_rows_give_a_modest_rule(margin):
    truth = np.eye(2)[[0, 0, 1, 1]]
    scores = all_known(np.where(truth, 0.0, -margin))
    decision = fit_decision(scores, csr_array(truth), False)
    assert 0.1 < decision.temperature <= 1e4
    if abs(margin) == 1:
        assert decision.probabilities(scores.values).max() < 0.9
    with pytest.raises(InputError, match="cannot be reached"):
        decision.threshold_for(0.9)


def test_calibration_error_by_hand():
    confidence, correct = np.array([1, 0.95, 0.5, 0.5]), np.array([True, False, True, True])
    assert reliability(confidence, correct).error == pytest.approx((0.475 + 0.5) / 2)


def test_wilson_bounds_agree_with_scipy():
    bounds = [wilson_bound(np.array(17), np.array(20), z) for z in (-1.959964, 1.959964)]
    assert bounds == pytest.approx(binomtest(17, 20).proportion_ci(method="wilson"))


@pytest.mark.parametrize("multilabel", [False, True])
def test_the_trade_equals_trying_every_threshold(multilabel):
    logits, labels = drawn(200, 1)
    probabilities, known = softmax(logits, axis=1).round(1), np.arange(200) % 9 > 0
    candidates = known[:, None] & (multilabel | np.eye(4, dtype=bool)[probabilities.argmax(axis=1)])
    trade = coverage_trade(*likeliest(probabilities, multilabel), known, labels)
    assert trade.thresholds.tolist() == sorted(set(probabilities[candidates]), reverse=True)
    for threshold, *counts in zip(*trade, strict=True):
        taken = candidates & (probabilities >= threshold)
        assert counts == [taken.sum(), labels.toarray()[taken].sum(), taken.any(axis=1).sum()]


def test_a_promised_precision_holds_on_new_rows():
    new_logits, new_labels = drawn(50_000, 99)
    right, reached = new_logits.argmax(axis=1) == new_labels.indices, []
    for seed in range(30):
        logits, labels = drawn(1000, seed)
        decision = fit_decision(all_known(logits), labels, False)
        taken = decision.decide(all_known(new_logits), 1, decision.threshold_for(0.95)).accepted
        reached.append(right[taken[:, 0]].mean())
    assert 0.95 < np.mean(reached) < 0.97 and min(reached) > 0.93


def test_a_lucky_prefix_promises_nothing():
    margins = np.linspace(5, 0.1, 200)
    y = np.r_[np.zeros(12, int), np.arange(188) % 2]
    decision = fit_decision(all_known(np.c_[margins, 0 * margins]), csr_array(np.eye(2)[y]), False)
    with pytest.raises(InputError, match="cannot be reached"):
        decision.threshold_for(0.95)


def test_label_thresholds_follow_common_labels_and_not_single_rows():
    random = np.random.default_rng(0)
    logits = random.normal(-2, 2, (8000, 5))
    truth = random.random(logits.shape) < expit(logits)
    logits[:, 1] -= 2  # The model underrates this label.
    truth[:4000, 3:] = False
    truth[logits[:4000, 3].argmax(), 3] = True  # One row of this label, and none of the last.
    thresholds = np.array(label_thresholds(expit(logits[:4000]), csr_array(truth[:4000])))
    assert thresholds[1] < thresholds[0] / 2
    assert abs(thresholds[3] - thresholds[4]) < 0.1

    def f1(cut):
        return f1_score(truth[4000:, 1], expit(logits[4000:, 1]) >= cut)

    assert f1(thresholds[1]) > max(map(f1, np.arange(1, 30) / 100)) - 0.01
