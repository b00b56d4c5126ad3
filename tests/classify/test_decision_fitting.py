import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array
from scipy.special import expit, softmax
from scipy.stats import binomtest
from sklearn.metrics import f1_score, log_loss

from tallygram.classify.metrics.calibration import best_temperature, reliability
from tallygram.classify.metrics.measures import likeliest, wilson_bound
from tallygram.classify.metrics.precision import coverage_curve, label_set_curve, with_precision
from tallygram.classify.metrics.thresholds import calibrated, label_thresholds
from tallygram.classify.scorer import Scores
from tallygram.runtime.errors import InputError


def drawn(rows, seed, spread=3.0, classes=4):
    """Logits, and labels drawn from their probabilities."""
    random = np.random.default_rng(seed)
    logits = random.normal(0, spread, (rows, classes))
    y = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return logits, csr_array(np.eye(classes)[y])


def fit_decision(scores, labels, multilabel, out_of_scope=None):
    decision = calibrated(scores.values, labels, multilabel)
    return with_precision(decision, scores, labels, out_of_scope)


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


def test_the_trade_equals_trying_every_threshold():
    logits, labels = drawn(200, 1)
    probabilities, known = softmax(logits, axis=1).round(1), np.arange(200) % 9 > 0
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels.indices
    trade = coverage_curve(confidence, right, known * 1)
    assert trade.thresholds.tolist() == sorted(set(confidence[known]), reverse=True)
    for threshold, *counts in zip(*trade, strict=True):
        taken = known & (confidence >= threshold)
        assert counts == [taken.sum(), right[taken].sum()]


def test_the_trade_of_label_sets_counts_whole_rows():
    random = np.random.default_rng(0)
    probabilities, known = random.random((300, 4)).round(1), np.arange(300) % 9 > 0
    truth = random.random(probabilities.shape) < probabilities**2
    trade = label_set_curve(*likeliest(probabilities, True), known, csr_array(truth))
    assert set(trade.thresholds) >= set(probabilities.max(axis=1)[known])
    for threshold, *counts in zip(*trade, strict=True):
        given = known[:, None] & (probabilities >= threshold)
        taken = given.any(axis=1)
        assert counts == [taken.sum(), (given == truth).all(axis=1)[taken].sum()]


def test_a_promised_precision_holds_on_new_rows():
    """Two labels, so that no row can be imitated as fitting neither."""
    new_logits, new_labels = drawn(50_000, 99, classes=2)
    right, reached = new_logits.argmax(axis=1) == new_labels.indices, []
    for seed in range(30):
        logits, labels = drawn(1000, seed, classes=2)
        decision = fit_decision(all_known(logits), labels, False)
        taken = decision.decide(all_known(new_logits), 1, decision.threshold_for(0.95)).accepted
        reached.append(right[taken[:, 0]].mean())
    assert 0.95 < np.mean(reached) < 0.97 and min(reached) > 0.93


def with_missing_labels(rows, seed, share):
    """Scores for eight classes, of rows that have one of them or, as 8, none."""
    random = np.random.default_rng(seed)
    y = np.where(random.random(rows) < share, 8, random.integers(8, size=rows))
    return all_known(4 * (random.normal(size=(rows, 9)) + 4 * np.eye(9)[y])[:, :8]), y


@pytest.mark.parametrize("share, sampled", [(0.2, False), (0.05, True), (0.5, True)])
def test_precision_allows_for_rows_that_fit_no_label(share, sampled):
    (held, y), (new, truth) = with_missing_labels(4000, 0, 0), with_missing_labels(40_000, 1, share)
    others = (with_missing_labels(2000, 2, 1)[0], share) if sampled else None
    decision = fit_decision(held, csr_array(np.eye(8)[y]), False, others)
    taken = decision.decide(new, 1, decision.threshold_for(0.97)).accepted[:, 0]
    assert 0.96 < (new.values.argmax(axis=1) == truth)[taken].mean() < 0.985


def test_precision_holds_for_a_label_that_is_too_sure():
    def rows(count, seed):
        random = np.random.default_rng(seed)
        logits = random.normal(-5, 2.5, count)
        return all_known(np.c_[0 * logits, logits + 4]), random.random(count) < expit(logits)

    (held, y), (new, truth) = rows(20_000, 0), rows(200_000, 1)
    decision = fit_decision(held, csr_array(np.eye(2)[y * 1]), False)
    for precision in (0.7, 0.83):
        given, _, taken = decision.decide(new, 1, decision.threshold_for(precision))
        rare = (taken & (given == 1))[:, 0]
        assert rare.sum() > 100 and truth[rare].mean() > precision - 0.06
        assert taken[given == 0].mean() > 0.5


def test_precision_of_several_labels_is_that_of_whole_rows():
    def rows(count, seed):
        random = np.random.default_rng(seed)
        logits = random.normal(-3, 5, (count, 6))
        return all_known(logits), random.random(logits.shape) < expit(logits)

    (held, y), (new, truth) = rows(4000, 0), rows(40_000, 1)
    decision = fit_decision(held, csr_array(y, dtype=np.float32), True)
    order, _, taken = decision.decide(new, 6, decision.threshold_for(0.9))
    right = (taken == np.take_along_axis(truth, order, 1)).all(axis=1)[taken.any(axis=1)]
    assert len(right) > 2000 and 0.89 < right.mean() < 0.94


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
