"""Learning, from held-out scores, how much to trust each member of a blend."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from tallygram.classify.train.dataset import Dataset
from tallygram.classify.train.linear import cross_entropy, row_weights, targets_of

_PRIOR = 1.0  # The pull towards the usual weights and no bias, beside the rows' summed loss.


class Blend(NamedTuple):
    """Non-negative weights for the members, and a bias for each column."""

    weights: np.ndarray
    bias: np.ndarray
    loss: float = 0.0

    def scores(self, members: np.ndarray) -> np.ndarray:
        return np.einsum("m,mrc->rc", self.weights.astype(np.float32), members) + self.bias.astype(
            np.float32
        )


def spreads(members: np.ndarray) -> np.ndarray:
    """How far each member's scores vary, which makes their weights comparable."""
    centred = (s - s.mean(axis=1, keepdims=True) if s.shape[1] > 1 else s for s in members)
    return np.array([scores.std() for scores in centred], float).clip(1e-3)


def fit_blend(members: np.ndarray, held_out: Dataset, usual: np.ndarray, bounds: Bounds) -> Blend:
    """The blend with the least log loss. `members` is members by rows by columns."""
    count, _, columns = members.shape
    spread = spreads(members)
    wanted, weights = targets_of(held_out.labels, columns).toarray(), row_weights(held_out)
    weights /= weights.mean() or 1
    # Biases move in steps that suit their classes' sizes, which takes fewer iterations.
    curvature = (
        np.r_[np.full(count, len(weights) / 10), np.einsum("r,rc->c", weights, wanted) / 2] + _PRIOR
    )
    unit = np.r_[spread, np.ones(columns)]
    stretch, centre = curvature**-0.5 / unit, np.r_[usual, np.zeros(columns)]

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        point = point * stretch
        scores = Blend(point[:count], point[count:]).scores(members)
        losses, errors = cross_entropy(scores, wanted, held_out.multilabel)
        errors *= weights[:, None]
        slopes = np.r_[np.einsum("mrc,rc->m", members, errors), errors.sum(axis=0)]
        strayed = (point - centre) * unit
        loss = (losses * weights).sum(dtype=float) + _PRIOR / 2 * (strayed**2).sum()
        return loss, (slopes + _PRIOR * strayed * unit) * stretch

    free = np.full(columns, np.inf)
    limits = Bounds(np.r_[bounds.lb, -free] / stretch, np.r_[bounds.ub, free] / stretch)
    options = {"maxiter": 60, "ftol": 1e-5}
    found = minimize(
        objective, centre / stretch, jac=True, method="L-BFGS-B", bounds=limits, options=options
    )
    point = found.x * stretch
    return Blend(point[:count], point[count:], float(found.fun))
