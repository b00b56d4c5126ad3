"""Logistic regression on dense embeddings, with its penalty chosen on held-out rows."""

from typing import Literal

import numpy as np
from scipy.optimize import minimize

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.embedding.frozen import FrozenEncoder
from tallygram.classify.embedding.head import Head
from tallygram.classify.linear.fit import row_weights
from tallygram.classify.losses import cross_entropy
from tallygram.classify.metrics.calibration import best_temperature
from tallygram.classify.validation import Validation

# Penalties on the summed loss, for embeddings of mean square length 1. Strongest first.
PENALTIES = 10.0 ** np.arange(1.5, -3.6, -0.5)
DEFAULT_PENALTY = 0.03

_RISES_TO_STOP = 2  # Weaker penalties are the slowest to fit.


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
            losses, gradient = cross_entropy(scores, targets, self.data.multilabel)
            gradient = self.inputs.T @ (gradient * self.row_weights) + penalties * weights
            loss = (
                losses.astype(np.float64) @ self.row_weights[:, 0]
                + (penalties * weights**2).sum() / 2
            )
            return loss, (gradient * stretch).ravel()

        start, limits = (self.solution / stretch).ravel(), {"maxiter": 200, "ftol": 1e-5}
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options=limits).x
        self.solution = found.reshape(self.solution.shape) * stretch
        solution = self.solution.astype(np.float32)
        return Head(self.centre, self.scale, self.axes @ solution[:-1], solution[-1])


def choose_penalty(
    encoder: FrozenEncoder, validation: Validation, threads: int, penalties: np.ndarray = PENALTIES
) -> tuple[float, np.ndarray]:
    """The penalty with the least log loss once calibrated, and the held-out scores under it."""

    def work(train: Dataset, held: Dataset, threads: int) -> list[np.ndarray]:
        """Rows by penalties by classes. Once the loss is rising, the last scores are repeated."""
        regression, embeddings = (
            Regression(encoder.embed(train).vectors, train),
            encoder.embed(held).vectors,
        )
        path, losses = [], []
        for penalty in penalties.tolist():
            path.append(regression.fit(penalty).scores(embeddings))
            losses.append(_calibrated_loss(path[-1], held))
            if len(losses) - 1 - np.argmin(losses) >= _RISES_TO_STOP:
                break
        return [np.stack(path + path[-1:] * (len(penalties) - len(path)), axis=1)]

    (scores,) = validation.run(work, threads)
    best = np.argmin(
        [_calibrated_loss(own, validation.held_out) for own in scores.transpose(1, 0, 2)]
    )
    return float(penalties[best]), scores[:, best]


def _calibrated_loss(scores: np.ndarray, rows: Dataset) -> float:
    link: Literal["softmax", "sigmoid"] = "sigmoid" if rows.multilabel else "softmax"
    calibrated = scores / best_temperature(scores, rows.labels, link)
    losses, _ = cross_entropy(calibrated, rows.labels.toarray(), rows.multilabel)
    return float(losses @ row_weights(rows))
