"""Where to cut probabilities: to give a label, and to act on it without review."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tallygram.classify.decision import Decision
from tallygram.classify.metrics.calibration import best_temperature
from tallygram.classify.metrics.measures import has_label, likeliest, wilson_bound
from tallygram.classify.scorer import Scores

# Candidate thresholds, as logits.
_STEP = 0.1
_GRID = np.arange(-120, 81) * _STEP
_EVIDENCE = 2.0  # The log-likelihood that a whole point of F1 is worth, per positive row.
_SHARED_SPREAD, _CLASS_SPREAD = 3.0, 1.0  # Of the priors, in logits.
_BLOCK_SCORES = 1 << 20

_CAUTION = 1.28  # Standard errors: nine times in ten, new rows do at least as well.
_PROMISES = np.r_[np.arange(1, 180) / 200, np.arange(900, 1000) / 1000, 0.9995, 0.9999]


class Trade(NamedTuple):
    """What each threshold lets through, from the strictest to the laxest."""

    thresholds: np.ndarray
    accepted: np.ndarray  # Predictions at or above the threshold.
    correct: np.ndarray  # Those of them that are right.
    rows: np.ndarray  # Rows with such a prediction.

    @property
    def precision(self) -> np.ndarray:
        return self.correct / self.accepted

    @property
    def assured_precision(self) -> np.ndarray:
        """Wilson's lower bound, which a short run of lucky rows does not lift."""
        return wilson_bound(self.correct, self.accepted, -_CAUTION)


def fit_decision(
    scores: Scores, labels: csr_array, multilabel: bool, temperature: float | None = None
) -> Decision:
    """The whole decision rule, from held-out scores. The temperature is fitted unless given."""
    decision = Decision("sigmoid" if multilabel else "softmax")
    if temperature is None:
        temperature = best_temperature(scores.values, labels, decision.link)
    decision = replace(decision, temperature=temperature)
    probabilities = decision.probabilities(scores.values)
    trade = coverage_trade(*likeliest(probabilities, multilabel), scores.known, labels)
    thresholds = label_thresholds(probabilities, labels) if multilabel else ()
    return replace(decision, thresholds=thresholds, precision_curve=precision_curve(trade))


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
    return tuple((1 / (1 + np.exp(-logits))).tolist())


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


def coverage_trade(
    classes: np.ndarray, probabilities: np.ndarray, known: np.ndarray, labels: csr_array
) -> Trade:
    """The trade between acting on more of the `likeliest` classes and being right.

    Rows in which the model knows nothing are never acted on.
    """
    candidates = np.broadcast_to(known[:, None], classes.shape)
    # Beyond ten times the true labels, precision is below a tenth.
    if (cut := probabilities.size - 10 * max(labels.nnz, 1)) > 0:
        candidates = candidates & (probabilities >= np.partition(probabilities, cut, None)[cut])
    rows, confidence = np.nonzero(candidates)[0], probabilities[candidates]
    order = np.argsort(-confidence)
    confidence = confidence[order]
    ends = np.flatnonzero(np.diff(confidence, append=-1))  # Ties stand or fall together.
    correct = np.cumsum(has_label(labels, rows, classes[candidates])[order])[ends]
    covered = np.searchsorted(np.sort(-probabilities[known, 0]), -confidence[ends], side="right")
    return Trade(confidence[ends], ends + 1, correct, covered)


def precision_curve(trade: Trade) -> tuple[tuple[float, float], ...]:
    """Pairs of a precision that new rows can be expected to reach and the threshold for it."""
    if not len(trade.thresholds):
        return ()
    # Laxest first, the best that this threshold or a laxer one assures.
    reached = np.maximum.accumulate(trade.assured_precision[::-1])
    places = np.searchsorted(reached, np.append(_PROMISES[reached[-1] >= _PROMISES], reached[-1]))
    places = np.unique(places)
    return tuple(
        zip(reached[places].tolist(), trade.thresholds[::-1][places].tolist(), strict=True)
    )
