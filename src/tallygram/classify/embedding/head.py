"""Logistic regression on dense embeddings, with its penalty chosen on held-out rows."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import minimize

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.linear.fit import row_weights
from tallygram.classify.losses import cross_entropy
from tallygram.classify.metrics.calibration import best_temperature

# Penalties on the summed loss, for embeddings of mean square length 1. Strongest first.
PENALTIES = 10.0 ** np.arange(1.5, -3.6, -0.5)
USUAL_PENALTY = 0.03


class Head(NamedTuple):
    """Scores are `(embeddings - centre) * scale @ weights + bias`."""

    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    def scores(self, embeddings: np.ndarray) -> np.ndarray:
        return (embeddings - self.centre) * self.scale @ self.weights + self.bias


class Regression:
    """One set of rows, to be fitted under several penalties, each from the last one's solution.

    Embeddings are strongly correlated, so L-BFGS works along their principal axes, each scaled by
    the loss's likely curvature. That takes tens of steps in place of hundreds.
    """

    def __init__(self, embeddings: np.ndarray, data: Dataset) -> None:
        self.data, self.row_weights = data, row_weights(data)[:, None]
        self.centre, spread = embeddings.mean(0), embeddings.std(0)
        self.scale = 1 / np.where(spread > 1e-5, spread, np.inf) / np.float32(len(spread) ** 0.5)
        self.inputs = np.ones((len(data), len(spread) + 1), np.float32)  # The last is the bias's.
        standard = self.inputs[:, :-1]
        standard[:] = (embeddings - self.centre) * self.scale
        variances, self.axes = np.linalg.eigh((standard * self.row_weights).T @ standard)
        self.variances = np.append(variances.clip(0), self.row_weights.sum())[:, None]
        standard[:] = standard @ self.axes
        self.solution = np.zeros((len(spread) + 1, len(data.classes)))

    def fit(self, penalty: float) -> Head:
        penalties = np.append(np.full(len(self.axes), penalty), 1e-3)[:, None]
        stretch = (0.1 / len(self.data.classes) * self.variances + penalties) ** -0.5
        targets = self.data.labels.toarray()

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            weights = point.reshape(self.solution.shape) * stretch
            scores = self.inputs @ weights.astype(np.float32)
            losses, slopes = cross_entropy(scores, targets, self.data.multilabel)
            slopes = self.inputs.T @ (slopes * self.row_weights) + penalties * weights
            loss = (
                losses.astype(np.float64) @ self.row_weights[:, 0]
                + (penalties * weights**2).sum() / 2
            )
            return loss, (slopes * stretch).ravel()

        start, limits = (self.solution / stretch).ravel(), {"maxiter": 200, "ftol": 1e-5}
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options=limits).x
        self.solution = found.reshape(self.solution.shape) * stretch
        solution = self.solution.astype(np.float32)
        return Head(self.centre, self.scale, self.axes @ solution[:-1], solution[-1])


def choose_penalty(
    trials: list[tuple[Regression, np.ndarray]],
    held_out: Dataset,
    penalties: np.ndarray = PENALTIES,
) -> tuple[float, np.ndarray]:
    """The penalty with the least log loss once calibrated, and the held-out scores under it.

    A trial is training rows with the embeddings of rows held out from them. `held_out` has all
    the trials' held-out rows in order.
    """
    link: Literal["softmax", "sigmoid"] = "sigmoid" if held_out.multilabel else "softmax"
    best = np.inf, USUAL_PENALTY, np.empty(0)
    for penalty in penalties.tolist():
        scores = np.concatenate([rows.fit(penalty).scores(held) for rows, held in trials])
        calibrated = scores / best_temperature(scores, held_out.labels, link)
        losses, _ = cross_entropy(calibrated, held_out.labels.toarray(), held_out.multilabel)
        loss = losses @ row_weights(held_out)
        if loss >= best[0]:
            break
        best = loss, penalty, scores
    return best[1:]
