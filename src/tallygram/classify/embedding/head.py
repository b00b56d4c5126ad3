"""A linear layer on standardised embeddings."""

from typing import NamedTuple

import numpy as np


class Head(NamedTuple):
    """Scores are `(embeddings - centre) * scale @ weights + bias`."""

    centre: np.ndarray
    scale: np.ndarray
    weights: np.ndarray
    bias: np.ndarray

    def scores(self, embeddings: np.ndarray) -> np.ndarray:
        return (embeddings - self.centre) * self.scale @ self.weights + self.bias

    def row_scores(self, embeddings: np.ndarray) -> np.ndarray:
        """Slower, but no digit of a row's scores depends on the other rows, as it does in BLAS."""
        standard, by_class = (embeddings - self.centre) * self.scale, self.weights.T.copy()
        return np.einsum("rd,cd->rc", standard, by_class) + self.bias
