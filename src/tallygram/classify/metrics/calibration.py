"""Making probabilities mean what they say, and measuring how far they do."""

import math
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.sparse import csr_array

from tallygram.classify.decision import Decision

BINS = 15

_ENOUGH_SCORES = 1 << 20  # One parameter needs no more.
_ENOUGH_ROWS = 2000
_PRIOR_VARIANCE = 2.0  # Of the temperature's logarithm, around 0.
_TEMPERATURE_LIMIT = 1e4
_SCORE_LIMIT = 1e5  # Unsmoothed Naive Bayes scores minus infinity.


class Reliability(NamedTuple):
    """For each confidence bin that holds any predictions."""

    counts: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray

    @property
    def error(self) -> float:
        """The expected calibration error (ECE)."""
        gaps = np.abs(self.confidence - self.accuracy)
        return float(gaps @ self.counts / max(self.counts.sum(), 1))


def reliability(confidence: np.ndarray, correct: np.ndarray) -> Reliability:
    """Mean confidence beside accuracy, in 15 bins of equal width."""
    bins = (np.ceil(confidence * BINS).astype(np.intp) - 1).clip(0, BINS - 1)
    counts = np.bincount(bins)
    used = counts > 0
    means = (np.bincount(bins, values)[used] / counts[used] for values in (confidence, correct))
    return Reliability(counts[used], *means)


def best_temperature(
    scores: np.ndarray, labels: csr_array, link: Literal["softmax", "sigmoid"] = "softmax"
) -> float:
    """The divisor of held-out scores that gives the least log loss.

    Platt's softened targets keep it finite on perfectly separated rows, and a weak prior keeps
    it near 1 on a handful.
    """
    if not len(scores):
        return 1.0
    wanted = max(_ENOUGH_ROWS, _ENOUGH_SCORES // scores.shape[1])
    if len(scores) > wanted:
        rows = np.linspace(0, len(scores) - 1, wanted).astype(np.intp)
        scores, labels = scores[rows], labels[rows]
    scores = scores.astype(np.float64).clip(-_SCORE_LIMIT, _SCORE_LIMIT)
    if link == "softmax":
        scores -= scores.max(axis=1, keepdims=True)
    owners = np.repeat(np.arange(len(scores)), np.diff(labels.indptr))
    true = scores[owners, labels.indices].sum()
    if link == "softmax":
        doubt, by_chance = 2 / (len(scores) + 2), scores.mean(axis=1).sum()
    else:
        doubt, by_chance = 2 / (scores.size + 2), scores.sum() / 2
    target = (1 - doubt) * true + doubt * by_chance

    def gradient(log_scale: float) -> float:
        """Of the log loss and the prior, by the logarithm of the inverse temperature."""
        scale = math.exp(log_scale)
        expected = np.einsum("ij,ij->", Decision(link, 1 / scale).probabilities(scores), scores)
        return float(expected - target) + log_scale / _PRIOR_VARIANCE / scale

    # Scores are usually near logits, so the bracket starts narrow.
    for bound in (0.5, 2.0, math.log(_TEMPERATURE_LIMIT)):
        with suppress(ValueError):  # The root lies outside it.
            return math.exp(-brentq(gradient, -bound, bound, xtol=1e-3))
    return _TEMPERATURE_LIMIT if gradient(0) > 0 else 1 / _TEMPERATURE_LIMIT
