"""Choosing a smoother's constants for the lowest perplexity on dev text."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from tallygram.lm.estimate.held_out import DevNgrams
from tallygram.lm.estimate.smoothers import Smoother

_MOST_TOKENS = 200_000
_BOUNDS = (1e-3, 1 - 1e-3)  # Every order keeps some mass, and passes some on.


def tune(smoother: Smoother, order: int, held_out: DevNgrams, evidence: np.ndarray) -> list[float]:
    """The smoother must interpolate, with one discount at most. `evidence` is `held_out`'s."""
    statistics, step = held_out.counts.statistics(order), len(held_out.tokens) // _MOST_TOKENS + 1
    evidence, reach = evidence[..., ::step].astype(np.float64), held_out.reach[::step]

    def loss(constants: np.ndarray) -> float:
        """The dev text's cross-entropy, by the formula in `smoothers`."""
        prob = np.full(len(reach), 1 / held_out.counts.words)
        for k, rule in enumerate(smoother.rules(statistics, list(constants))):
            count, total, types = evidence[k, int(rule.counts == "continuation")]
            applies = (total > 0) & (reach == k + 1 if rule.counts == "opening" else True)
            z = total + rule.per_type * types + rule.prior
            scale = applies * rule.weight / np.maximum(z, 1)
            own = scale * np.maximum(count - rule.discounts[0], 0)
            prob = own + (1 - scale * (total - types * rule.discounts[0])) * prob
        return -float(np.log(prob).mean())

    if smoother.constant and not smoother.constant.per_order:
        best = minimize_scalar(lambda x: loss(10.0 ** np.array([x])), bounds=(-9, 2))
        return [float(10.0**best.x)]
    start = np.array([rule.constant for rule in smoother.rules(statistics)])
    return minimize(loss, np.clip(start, *_BOUNDS), bounds=[_BOUNDS] * order).x.tolist()
