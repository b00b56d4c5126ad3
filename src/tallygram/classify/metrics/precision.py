"""Thresholds at which new rows can be expected to reach a precision. It counts whole rows."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import bdtrc

from tallygram.classify.decision import LABEL_LEVELS, NEVER, Decision
from tallygram.classify.metrics.measures import exact_matches, has_label, wilson_bound
from tallygram.classify.scorer import Scores

# A fifth of the traffic is taken to fit no label, unless dev rows show how much. Imitated rows are
# less sure than real ones, since the model has learned their label: a quarter makes up for that.
IMITATED_SHARE = 0.25

_FEW_LABELS, _LEAST_KEPT = 5, 0.4
_CAUTION = 1.28  # Standard errors: nine times in ten, new rows do at least as well.
_CURVE_PRECISIONS = np.r_[np.arange(1, 180) / 200, np.arange(900, 1000) / 1000, 0.9995, 0.9999]
# A label gets a threshold of its own once chance would give it so many errors this seldom.
_BY_CHANCE, _FEWEST_ERRORS = 0.2, 2
_ROWS_OF_PRIOR = 2  # Added to those above such a threshold, so that a few right ones prove nothing.


class Guesses(NamedTuple):
    """What acting on each of some rows would do."""

    labels: np.ndarray  # The likeliest.
    confidence: np.ndarray
    correct: np.ndarray
    weights: np.ndarray  # How many rows of traffic each stands for; 0 if it is never acted on.


class CoverageCurve(NamedTuple):
    """What each threshold lets through, from the strictest to the laxest."""

    thresholds: np.ndarray
    rows: np.ndarray  # Those at or above the threshold.
    correct: np.ndarray  # Those of them that are right.

    @property
    def precision(self) -> np.ndarray:
        return self.correct / self.rows

    @property
    def assured_precision(self) -> np.ndarray:
        """Wilson's lower bound, which a short run of lucky rows does not lift."""
        return wilson_bound(self.correct, self.rows, -_CAUTION)


def coverage_curve(
    confidence: np.ndarray, correct: np.ndarray, weights: np.ndarray
) -> CoverageCurve:
    """Coverage and precision at every threshold. Rows of weight 0 never pass."""
    order = np.flatnonzero(weights)
    order = order[np.argsort(-confidence[order])]
    ends = np.flatnonzero(np.diff(confidence[order], append=-1))  # Ties stand or fall together.
    rows, right = (np.cumsum(counts[order])[ends] for counts in (weights, weights * correct))
    return CoverageCurve(confidence[order][ends], rows, right)


def label_set_curve(
    classes: np.ndarray, probabilities: np.ndarray, known: np.ndarray, labels: csr_array
) -> CoverageCurve:
    """The same where a row gets every label that reaches the threshold, and needs exactly its own.

    `classes` and `probabilities` are the `likeliest`. A row is right at the thresholds that lie
    between its least likely true label and its likeliest false one.
    """
    rows, ranks = np.arange(len(classes)), classes.shape[1]
    true = has_label(labels, rows.repeat(ranks), classes.ravel()).reshape(classes.shape)
    counts = np.diff(labels.indptr)
    in_order = known & (counts > 0) & (true.cumprod(axis=1).sum(axis=1) == counts)
    padded = np.c_[probabilities, np.full(len(rows), -1.0)][in_order]
    upper, lower = (padded[np.arange(len(padded)), counts[in_order] - back] for back in (1, 0))
    thresholds = np.unique(np.r_[probabilities[known, 0], upper])[::-1]

    def reaching(values: np.ndarray) -> np.ndarray:
        return np.searchsorted(np.sort(-values), -thresholds, side="right")

    return CoverageCurve(
        thresholds, reaching(probabilities[known, 0]), reaching(upper) - reaching(lower)
    )


def with_precision(
    decision: Decision,
    scores: Scores,
    labels: csr_array,
    out_of_scope: tuple[Scores, float] | None = None,
) -> Decision:
    """The rule with its thresholds for each precision, from held-out scores.

    `out_of_scope` is the scores of rows that fit no label, and their share of the traffic.
    Without any, such rows are imitated.
    """
    guesses = _guesses(decision, scores, labels)
    if out_of_scope is not None:
        other_scores, share = out_of_scope
        guesses = _with_share(guesses, _guesses(decision, other_scores, None), share)
    coverage = coverage_curve(*guesses[1:])
    decision = replace(
        decision, precision_curve=_precision_curve(coverage), whole_rows=decision.multilabel
    )
    if out_of_scope is None and labels.shape[1] > 2 and not decision.multilabel:
        imitated = _with_share(guesses, _struck_out(decision, scores, labels), IMITATED_SHARE)
        strict = replace(decision, precision_curve=_precision_curve(coverage_curve(*imitated[1:])))
        decision = (
            strict
            if labels.shape[1] > _FEW_LABELS
            else _eased_for_few_labels(strict, decision, coverage)
        )
    decision = replace(decision, label_floors=_label_floors(decision, guesses))
    return decision if out_of_scope is None else _eased_by_floors(decision, guesses)


def _eased_by_floors(decision: Decision, guesses: Guesses) -> Decision:
    """Rows that fit no label gather under a few. Once those are guarded, the rest need less."""
    floors, curve = np.zeros(guesses.labels.max() + 1), list[tuple[float, float]]()
    for below, level in pairwise((0.0, *LABEL_LEVELS, 1.0)):
        for since, label, floor in decision.label_floors:
            floors[label] = floor if since == level else floors[label]
        weights = guesses.weights * (guesses.confidence >= floors[guesses.labels])
        for reached, threshold in _precision_curve(coverage_curve(*guesses[1:3], weights)):
            if reached > below and (not curve or curve[-1][0] < level):
                curve.append((min(reached, level), max(threshold, curve[-1][1] if curve else 0)))
        if not curve or curve[-1][0] < level:
            break
    return replace(decision, precision_curve=tuple(curve))


def _eased_for_few_labels(strict: Decision, plain: Decision, coverage: CoverageCurve) -> Decision:
    """The strict thresholds, eased where they would keep too few of the plain ones' rows.

    A few labels, such as grades, usually cover every case, and their models cannot tell a row
    of a missing one from its neighbours'. The full allowance would leave nothing to automate.
    """
    curve, eased = list[tuple[float, float]](), []
    for precision in sorted({p for p, _ in strict.precision_curve + plain.precision_curve}):
        if (laxest := plain.shared_threshold(precision)) is None:
            break
        rows = coverage.rows[np.searchsorted(-coverage.thresholds, -laxest)]
        limit = float(coverage.thresholds[np.searchsorted(coverage.rows, _LEAST_KEPT * rows)])
        wanted = strict.shared_threshold(precision)
        if wanted is None or wanted > limit:
            eased.append(curve[-1][0] if curve else 0.0)
        curve.append((precision, limit if wanted is None else min(wanted, limit)))
    return replace(
        plain, precision_curve=tuple(curve), full_allowance_up_to=min(eased, default=1.0)
    )


def _guesses(decision: Decision, scores: Scores, labels: csr_array | None) -> Guesses:
    probabilities = decision.probabilities(scores.values)
    best, confidence = probabilities.argmax(axis=1), decision.confidence(probabilities)
    if labels is None:
        correct = np.zeros(len(best), bool)
    elif decision.multilabel:
        correct = exact_matches(csr_array(decision.chosen(probabilities), dtype=np.float32), labels)
    else:
        correct = best == labels.indices
    return Guesses(best, confidence, correct, (scores.known & (confidence > 0)).astype(float))


def _struck_out(decision: Decision, scores: Scores, labels: csr_array) -> Guesses:
    """The rows as if their own label had never been learned: the others share its probability."""
    values = scores.values.copy()
    values[np.arange(len(values)), labels.indices] = -1e30
    return _guesses(decision, Scores(values, scores.known), None)


def _with_share(guesses: Guesses, others: Guesses, share: float) -> Guesses:
    """Both, weighted so that the others are this share of the whole."""
    weight = share / (1 - share) * len(guesses.labels) / len(others.labels)
    return Guesses(*map(np.append, guesses, others._replace(weights=others.weights * weight)))


def _precision_curve(coverage: CoverageCurve) -> tuple[tuple[float, float], ...]:
    """Pairs of a precision that new rows can be expected to reach and the threshold for it."""
    if not len(coverage.thresholds):
        return ()
    # Laxest first, the best that this threshold or a laxer one assures.
    reached = np.maximum.accumulate(coverage.assured_precision[::-1])
    places = np.searchsorted(
        reached, np.append(_CURVE_PRECISIONS[reached[-1] >= _CURVE_PRECISIONS], reached[-1])
    )
    places = np.unique(places)
    return tuple(
        zip(reached[places].tolist(), coverage.thresholds[::-1][places].tolist(), strict=True)
    )


def _label_floors(decision: Decision, guesses: Guesses) -> tuple[tuple[float, int, float], ...]:
    """For each level of precision, stricter thresholds for the labels that fall short of it."""
    order = np.lexsort((-guesses.confidence, guesses.labels))
    labels, confidence, correct, weights = (column[order] for column in guesses)
    starts = np.searchsorted(labels, np.arange(labels.max(initial=0) + 2))
    floors, found = np.zeros(len(starts)), []
    for level in LABEL_LEVELS:
        if (shared := decision.shared_threshold(level)) is None:
            break
        passing = weights * (confidence >= shared)
        rows, errors = (np.bincount(labels, w).round() for w in (passing, passing * ~correct))
        by_chance = bdtrc(errors - 1, rows.astype(np.int64), 1 - level)
        for label in np.flatnonzero((errors >= _FEWEST_ERRORS) & (by_chance < _BY_CHANCE)).tolist():
            own = slice(starts[label], starts[label + 1])
            floor = _floor(coverage_curve(confidence[own], correct[own], passing[own]), level)
            if floor > floors[label]:
                floors[label] = floor
                found.append((level, label, floor))
    return tuple(found)


def _floor(coverage: CoverageCurve, level: float) -> float:
    """The laxest threshold that gives one label this precision."""
    smoothed = (coverage.correct + _ROWS_OF_PRIOR * coverage.precision[-1]) / (
        coverage.rows + _ROWS_OF_PRIOR
    )
    enough = np.flatnonzero(smoothed >= level)
    return float(coverage.thresholds[enough[-1]]) if len(enough) else NEVER
