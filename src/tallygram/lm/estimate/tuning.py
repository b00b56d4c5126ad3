"""Choosing a smoother's constants for the lowest perplexity on dev text."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from tallygram.lm.estimate.held_out import HeldOut
from tallygram.lm.estimate.smoothers import CONSTANT_OF, make_rules

_MOST_TOKENS = 200_000
_BOUNDS = (1e-3, 1 - 1e-3)  # Every order keeps some mass, and passes some on.


def tune(smoothing: str, order: int, held_out: HeldOut, evidence: np.ndarray) -> list[float]:
    """`evidence` is that of `held_out`. The formula in `smoothing` needs no more for these."""
    statistics, step = held_out.counts.statistics, len(held_out.tokens) // _MOST_TOKENS + 1
    evidence, reach = evidence[..., ::step].astype(np.float64), held_out.reach[::step]

    def loss(constants: np.ndarray) -> float:
        prob = np.full(len(reach), 1 / statistics.words)
        for k, rule in enumerate(make_rules(smoothing, order, statistics, list(constants))):
            count, total, types = evidence[k, int(rule.counts == "adjusted")]
            applies = (total > 0) & (reach == k + 1 if rule.counts == "opening" else True)
            scale = applies * rule.weight / np.maximum(total + rule.prior, 1)
            own = scale * np.maximum(count - rule.discounts[0], 0)
            prob = own + (1 - scale * (total - types * rule.discounts[0])) * prob
        return -float(np.log(prob).mean())

    if CONSTANT_OF[smoothing] == "k":
        best = minimize_scalar(lambda x: loss(10.0 ** np.array([x])), bounds=(-9, 2))
        return [float(10.0**best.x)]
    rules = make_rules(smoothing, order, statistics, quiet=True)
    start = [r.weight if CONSTANT_OF[smoothing] == "weights" else r.discounts[0] for r in rules]
    return minimize(loss, np.clip(start, *_BOUNDS), bounds=[_BOUNDS] * order).x.tolist()
