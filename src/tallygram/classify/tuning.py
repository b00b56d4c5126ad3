"""What a model learns from held-out rows: its decision rule, and an estimate of how it will do."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.dev_rows import OutOfScope
from tallygram.classify.decision import Decision
from tallygram.classify.familiarity.fit import TrainingWords, fit_familiarity
from tallygram.classify.metrics.measures import class_counts, exact_matches, one_hot
from tallygram.classify.metrics.precision import with_precision
from tallygram.classify.metrics.thresholds import calibrated
from tallygram.classify.predictor import Predictor
from tallygram.classify.scorer import Scorer, Scores

_RARELY = 0.5  # A label with a lower F1 is rarely right.


class HeldOut(NamedTuple):
    """Rows, and their scores from models that did not see them."""

    rows: Dataset
    scores: Scores

    @classmethod
    def of(cls, scorer: Scorer, rows: Dataset, threads: int | None) -> "HeldOut":
        return cls(
            rows, Predictor.of(scorer, rows.classes, Decision(), {}, threads).scores(rows.batch)
        )


def tuned_decision(
    scorer: Scorer,
    held_out: HeldOut,
    training: TrainingWords,
    out_of_scope: OutOfScope | None = None,
    temperature: float | None = None,
) -> Decision:
    """The whole decision rule for a scorer. The temperature is fitted unless it is given."""
    rows, scores = held_out
    decision = calibrated(scores.values, rows.labels, rows.multilabel, temperature)
    if rows.roles.text:
        link, keep_best = decision.familiarity_link, scorer.reads_unseen_words
        familiarity, scores = fit_familiarity(training, rows, scores, link, keep_best)
        decision = replace(decision, familiarity=familiarity)
    others = None
    if out_of_scope is not None:
        model = Predictor.of(scorer, rows.classes, decision, {}, training.threads)
        others = model.adjusted_scores(out_of_scope.batch), out_of_scope.share
    best = np.bincount(scores.values.argmax(axis=1)[scores.known], minlength=scorer.width)
    decision = replace(decision, label_mix=tuple((best / max(best.sum(), 1)).round(4).tolist()))
    return with_precision(decision, scores, rows.labels, others)


def estimate(
    decision: Decision, held_out: HeldOut, out_of_scope: OutOfScope | None = None
) -> dict[str, Any]:
    """For a model's summary. Rows that fit no label count as errors in the accuracy."""
    rows, (values, _) = held_out
    if rows.multilabel:
        chosen = csr_array(decision.chosen(decision.probabilities(values)), dtype=np.float32)
    else:
        chosen = one_hot(values.argmax(axis=1), len(rows.classes))
    counts, in_scope = class_counts(chosen, rows.labels), 1 - getattr(out_of_scope, "share", 0.0)
    figures = {
        "accuracy": float(exact_matches(chosen, rows.labels).mean()) * in_scope,
        "macro_f1": counts.macro_f1,
        "held_out_rows": len(rows),
    }
    weak = np.flatnonzero((counts.f1 < _RARELY) & (counts.support > 0))
    weak = weak[np.argsort(counts.f1[weak], kind="stable")]
    return {"estimate": figures, "rarely_right": rows.classes[weak].tolist()}


def measured(held_out: HeldOut) -> dict[str, float]:
    """The accuracy and macro-F1 of these scores, under the thresholds that suit them."""
    rows, scores = held_out
    return estimate(calibrated(scores.values, rows.labels, rows.multilabel), held_out)["estimate"]
