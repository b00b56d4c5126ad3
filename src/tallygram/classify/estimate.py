"""How a model did on held-out rows, for its summary."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.decision import Decision
from tallygram.classify.metrics.measures import class_counts, exact_matches, one_hot
from tallygram.classify.metrics.thresholds import fit_decision
from tallygram.classify.scorer import Scores

_RARELY = 0.5  # A label with a lower F1 is rarely right.


def fit_and_evaluate_decision(scores: Scores, held_out: Dataset) -> tuple[Decision, dict[str, Any]]:
    """The decision rule that suits these scores, and how well it does."""
    decision = fit_decision(scores, held_out.labels, held_out.multilabel)
    if held_out.multilabel:
        chosen = csr_array(decision.chosen(decision.probabilities(scores.values)), dtype=np.float32)
    else:
        chosen = one_hot(scores.values.argmax(axis=1), len(held_out.classes))
    counts = class_counts(chosen, held_out.labels)
    estimate = {
        "accuracy": float(exact_matches(chosen, held_out.labels).mean()),
        "macro_f1": counts.macro_f1,
        "held_out_rows": len(held_out),
    }
    weak = np.flatnonzero((counts.f1 < _RARELY) & (counts.support > 0))
    weak = weak[np.argsort(counts.f1[weak], kind="stable")]
    return decision, {"estimate": estimate, "rarely_right": held_out.classes[weak].tolist()}
