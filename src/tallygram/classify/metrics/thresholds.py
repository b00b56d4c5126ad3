"""The probability at which a multi-label model gives each label."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from tallygram.classify.decision import Decision
from tallygram.classify.losses import sigmoid
from tallygram.classify.metrics.calibration import best_temperature

# Candidate thresholds, as logits.
_STEP = 0.1
_GRID = np.arange(-120, 81) * _STEP
_EVIDENCE = 2.0  # The log-likelihood that a whole point of F1 is worth, per positive row.
_SHARED_SPREAD, _CLASS_SPREAD = 3.0, 1.0  # Of the priors, in logits.
_BLOCK_SCORES = 1 << 20


def calibrated(
    scores: np.ndarray, labels: csr_array, multilabel: bool, temperature: float | None = None
) -> Decision:
    """A rule with a temperature, unless given, and any labels' thresholds, from held-out scores."""
    decision = Decision("sigmoid" if multilabel else "softmax")
    if temperature is None:
        temperature = best_temperature(scores, labels, decision.link)
    decision = replace(decision, temperature=temperature)
    if not multilabel:
        return decision
    return replace(decision, thresholds=label_thresholds(decision.probabilities(scores), labels))


def label_thresholds(probabilities: np.ndarray, labels: csr_array) -> tuple[float, ...]:
    """A threshold for each label's F1. The rarer a label, the nearer it stays to a shared one."""
    rows, classes = probabilities.shape
    owners = np.repeat(np.arange(rows), np.diff(labels.indptr))
    right = _above_grid(probabilities[owners, labels.indices], labels.indices, classes)
    given, step = np.zeros_like(right), max(len(_GRID), _BLOCK_SCORES // classes)
    for start in range(0, rows, step):
        given += _above_grid(probabilities[start : start + step], np.arange(classes), classes)
    positives = np.bincount(labels.indices, minlength=classes)[:, None]
    shared = _likely_logit(right.sum(0), given.sum(0), positives.sum(0), 0.0, _SHARED_SPREAD)
    logits = _likely_logit(right, given, positives, float(shared), _CLASS_SPREAD)
    return tuple(sigmoid(logits).tolist())


def _above_grid(probabilities: np.ndarray, owners: np.ndarray, classes: int) -> np.ndarray:
    """Classes by candidate thresholds: how many probabilities reach each."""
    with np.errstate(divide="ignore"):
        logits = np.log(probabilities / (1 - probabilities))
    width = len(_GRID) + 1
    bins = ((logits - _GRID[0]) / _STEP + 1).clip(0, width - 1).astype(np.intp)
    counts = np.bincount((bins + owners.astype(np.intp) * width).ravel(), minlength=classes * width)
    return counts.reshape(classes, width)[:, :0:-1].cumsum(axis=1)[:, ::-1]


def _likely_logit(
    right: np.ndarray, given: np.ndarray, positives: np.ndarray, centre: float, spread: float
) -> np.ndarray:
    """The mean of the candidates, weighted by their F1 and a normal prior.

    Unlike the single best candidate, it does not jump to wherever one row happens to lie.
    """
    f1 = 2 * right / np.maximum(given + positives, 1)
    belief = _EVIDENCE * positives * f1 - ((_GRID - centre) / spread) ** 2 / 2
    weights = np.exp(belief - belief.max(axis=-1, keepdims=True))
    return (weights * _GRID).sum(axis=-1) / weights.sum(axis=-1)
