"""From scores to probabilities, and the cross-entropy that the learners minimise."""

import numpy as np


def softmax(scores: np.ndarray) -> np.ndarray:
    """`exp(score) / sum(exp(scores))` along each row."""
    probabilities = scores - scores.max(axis=1, keepdims=True)
    np.exp(probabilities, out=probabilities)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


def sigmoid(scores: np.ndarray) -> np.ndarray:
    """`1 / (1 + exp(-score))`, for scores in double precision."""
    return 1 / (1 + np.exp(-scores.clip(-700, 700)))


def cross_entropy(
    scores: np.ndarray, targets: np.ndarray, multilabel: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's loss, and its gradient by each score: `probabilities - targets`.

    The probabilities are the softmax of a row's scores. With several labels for a row, or one
    column for two classes, they are the sigmoid of each score.
    """
    if multilabel or scores.shape[1] == 1:
        small = np.exp(-np.abs(scores))  # Never overflows.
        log_normaliser = (np.maximum(scores, 0) + np.log1p(small)).sum(axis=1)
        probabilities = np.where(scores > 0, 1, small) / (1 + small)
    else:
        top = scores.max(axis=1, keepdims=True)
        probabilities = np.exp(scores - top)
        sums = probabilities.sum(axis=1, keepdims=True)
        probabilities /= sums
        log_normaliser = (top + np.log(sums))[:, 0]
    gradient = np.subtract(probabilities, targets, out=probabilities)
    return log_normaliser - np.einsum("rc,rc->r", scores, targets), gradient
