"""An SVM over Naive Bayes log ratios (Wang and Manning, 2012)."""

from typing import Any

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.learner import FitResult
from tallygram.classify.linear.class_sums import feature_sums, require_counts
from tallygram.classify.linear.fit import (
    Examples,
    Linear,
    columns_for,
    fit_features,
    linear_scorer,
)
from tallygram.classify.linear.learner import LinearLearner
from tallygram.classify.linear.svm import Tile, tiles
from tallygram.classify.options import NBSVMOptions
from tallygram.runtime.notes import progress
from tallygram.runtime.parallel import ordered_map

_EPOCHS = 20


class NBSVM(NBSVMOptions, LinearLearner):
    """Each class against the rest, with probabilities from a temperature fitted on held-out rows.

    Features are scaled by their log ratios `r`. The SVM's weights `w` are then drawn towards
    Naive Bayes's: `(1 - beta) * mean(|w|) + beta * w`.
    """

    name = "nbsvm"
    gives_logits = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.weighting != "presence"
        tags.classifier_tags.poor_score = True  # On numbers that are not counts.
        return tags

    def train(self, data: Dataset, dev: Dataset | None) -> FitResult:
        fitted = fit_features(data, self, self.threads)
        examples, columns = Examples.of(fitted, data), columns_for(data)
        totals = feature_sums(examples.rows, examples.weights, fitted.size)
        require_counts(examples.rows, fitted.featuriser)
        numeric = fitted.featuriser.numeric
        totals[numeric] = 0
        model = Linear.zeros(fitted.size, columns)

        def solve(own: slice) -> None:
            tile = Tile(examples, totals, columns, own)
            scales = tile.ratios(self.alpha)
            scales.matrix[numeric] = 1
            svm, ratios = tile.solve(self.cost, _EPOCHS, self.seed, scales), scales.matrix
            mean = np.abs(svm.matrix / np.where(ratios == 0, 1, ratios)).mean(axis=0, dtype=float)
            ratios *= (1 - self.beta) * mean
            ratios[numeric] = 0
            model.matrix[:, own] = ratios + self.beta * svm.matrix
            model.bias[own] = self.beta * svm.bias

        with progress("Training", len(tiles(columns))) as advance:
            for _ in ordered_map(solve, tiles(columns), self.threads):
                advance(1)
        return FitResult(linear_scorer(fitted, model, len(data.classes)))
