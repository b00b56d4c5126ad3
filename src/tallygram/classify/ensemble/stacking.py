"""Learning, from held-out scores, how much to trust each model of a blend."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.linear.fit import row_weights, targets_of
from tallygram.classify.losses import cross_entropy

# Beside the rows' summed loss: the pull towards the prior weights, and towards no mixing.
_PRIOR, _MIXING_PRIOR = 1.0, 20.0


class Blend(NamedTuple):
    """Scores are `(weights @ models) @ mixing + bias`, with weights that are never negative.

    Mixing lets one class's score count for another, as "good" does for "very good".
    """

    weights: np.ndarray
    bias: np.ndarray
    mixing: np.ndarray | None = None
    loss: float = 0.0

    def mixed(self, columns: np.ndarray) -> np.ndarray:
        return columns if self.mixing is None else columns @ self.mixing

    def scores(self, models: np.ndarray) -> np.ndarray:
        total = np.einsum("m,mrc->rc", self.weights.astype(np.float32), models)
        return self.mixed(total) + self.bias.astype(np.float32)


class Loss:
    """The held-out rows' summed log loss."""

    def __init__(self, held_out: Dataset, columns: int) -> None:
        self.wanted = targets_of(held_out.labels, columns).toarray()
        self.weights, self.multilabel = row_weights(held_out), held_out.multilabel
        self.weights /= self.weights.mean() or 1

    def __call__(self, scores: np.ndarray) -> tuple[float, np.ndarray]:
        """Also its derivative by each score."""
        losses, errors = cross_entropy(scores, self.wanted, self.multilabel)
        errors *= self.weights[:, None]
        return float((losses * self.weights).sum(dtype=float)), errors


def spreads(models: np.ndarray) -> np.ndarray:
    """How far each model's scores vary, which makes their weights comparable."""
    centred = (s - s.mean(axis=1, keepdims=True) if s.shape[1] > 1 else s for s in models)
    return np.array([scores.std() for scores in centred], float).clip(1e-3)


def fit_blend(
    models: np.ndarray, held_out: Dataset, prior_weights: np.ndarray, bounds: Bounds
) -> Blend:
    """The blend with the least log loss. `models` is models by rows by columns.

    Multi-label data shares one bias: a bias of their own ranks its many rare labels worse.
    """
    count, rows, columns = models.shape
    loss, means = Loss(held_out, columns), models.mean(axis=(1, 2), dtype=float)
    positives = loss.wanted.sum(axis=None if loss.multilabel else 0, dtype=float).reshape(-1)
    unit = np.r_[spreads(models), np.ones(len(positives))]
    centre = np.r_[prior_weights, np.zeros(len(positives))]
    # Each parameter moves in steps that suit the loss's curvature, which takes fewer iterations.
    stretch = (np.r_[np.full(count, rows / 10), positives / 2] + _PRIOR) ** -0.5 / unit

    def blend(point: np.ndarray) -> Blend:
        return Blend(point[:count], point[count:] - point[:count] @ means + np.zeros(columns))

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        point = point * stretch
        total, errors = loss(blend(point).scores(models))
        by_column, strayed = errors.sum(axis=0), (point - centre) * unit
        by_model = np.einsum("mrc,rc->m", models, errors) - means * by_column.sum()
        gradient = np.r_[by_model, by_column.sum() if loss.multilabel else by_column]
        return total + _PRIOR / 2 * strayed @ strayed, (
            gradient + _PRIOR * strayed * unit
        ) * stretch

    free = np.full(len(positives), np.inf)
    limits = Bounds(np.r_[bounds.lb, -free] / stretch, np.r_[bounds.ub, free] / stretch)
    point, least = _minimum(objective, centre / stretch, limits)
    return blend(point * stretch)._replace(loss=least)


def with_mixing(blend: Blend, models: np.ndarray, held_out: Dataset) -> Blend:
    """The same blend, with the mixing of its classes that lowers the log loss most."""
    scores = blend.scores(models)
    columns, means = scores.shape[1], scores.mean(axis=0)
    loss, centred = Loss(held_out, columns), scores - means

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        total, errors = loss(scores + centred @ point.reshape(columns, columns).astype(np.float32))
        gradient = (centred.T @ errors).ravel() + _MIXING_PRIOR * point
        return total + _MIXING_PRIOR / 2 * point @ point, gradient

    change = _minimum(objective, np.zeros(columns**2))[0].reshape(columns, columns)
    mixing = np.eye(columns) + change
    return blend._replace(
        bias=blend.bias @ mixing - means @ change, mixing=mixing.astype(np.float32)
    )


def _minimum(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    bounds: Bounds | None = None,
) -> tuple[np.ndarray, float]:
    options = {"maxiter": 60, "ftol": 1e-5}
    found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return found.x, float(found.fun)
