"""Noticing that a model's input is unlike what its training led it to expect."""

from collections import Counter

import numpy as np

from tallygram.classify.predictor import Predictor

# A change is reported once it is this large, and this many standard errors.
_MORE_UNFAMILIAR, _MOVED_ROWS, _STANDARD_ERRORS = 0.05, 0.2, 3.0
_FEWEST_ROWS = 20
_LABELS_SHOWN = 3

UNFAMILIAR = "unfamiliar"


def count_answers(best: np.ndarray, familiar: np.ndarray) -> Counter[str]:
    """The familiar rows by the number of their likeliest label, and the rest as `UNFAMILIAR`."""
    counts = np.bincount(best[familiar])
    answers = Counter({str(label): int(counts[label]) for label in np.flatnonzero(counts)})
    return answers + Counter({UNFAMILIAR: int((~familiar).sum())})


def describe_drift(model: Predictor, answers: Counter[str]) -> str | None:
    """One line on how these `count_answers` differ from the model's held-out rows, if they do."""
    counts = np.array([answers[str(label)] for label in range(len(model.classes_))])
    rows = int(counts.sum()) + answers[UNFAMILIAR]
    changes = [_unfamiliar(model, answers[UNFAMILIAR], rows), _mix(model, counts)]
    found = "; ".join(filter(None, changes))
    return f"The input has drifted: {found}." if found else None


def _unfamiliar(model: Predictor, unfamiliar: int, rows: int) -> str | None:
    if (familiarity := model.decision_.familiarity) is None or rows < _FEWEST_ROWS:
        return None
    expected = familiarity.limits.unfamiliar_share
    noise = (max(expected, 0.02) / rows) ** 0.5
    if unfamiliar / rows - expected < max(_MORE_UNFAMILIAR, _STANDARD_ERRORS * noise):
        return None
    return f"{unfamiliar / rows:.0%} of the rows are unfamiliar, against {expected:.0%} in training"


def _mix(model: Predictor, counts: np.ndarray) -> str | None:
    """By total variation distance: the share of the rows that would have to change label."""
    expected, rows = _expected_mix(model), int(counts.sum())
    if expected is None or rows < _FEWEST_ROWS:
        return None
    gaps = counts / rows - expected
    chance = np.sqrt(2 / np.pi * expected * (1 - expected) / rows).sum() / 2
    noise = 0.4 / rows**0.5  # The distance's standard deviation is no more, for any mix.
    if np.abs(gaps).sum() / 2 - chance < max(_MOVED_ROWS, _STANDARD_ERRORS * noise):
        return None
    order = np.argsort(-np.abs(gaps), kind="stable")[:_LABELS_SHOWN]
    shares = (
        f"{model.classes_[at]} {counts[at] / rows:.0%} against {expected[at]:.0%}" for at in order
    )
    return f"the labels' shares differ from those in training ({', '.join(shares)})"


def _expected_mix(model: Predictor) -> np.ndarray | None:
    """What it gave held-out rows or, if it held none out, what the training rows had."""
    if any(model.decision_.label_mix):
        return np.array(model.decision_.label_mix)
    counts = np.array(list(model.summary_.get("labels", {}).values()), float)
    if model.decision_.multilabel or counts.shape != model.classes_.shape or not counts.sum():
        return None
    return counts / counts.sum()
