"""The linear members of the blend: SVMs, NBSVM and Naive Bayes on one group of features."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.ensemble import policy
from tallygram.classify.ensemble.policy import FeatureGroup, ModelSetting
from tallygram.classify.ensemble.stacking import Blend
from tallygram.classify.linear.fit import (
    Examples,
    columns_for,
    linear_scorer,
    rows_of,
    term_counts_of,
)
from tallygram.classify.linear.naive_bayes import feature_sums
from tallygram.classify.linear.scorer import LinearScorer
from tallygram.classify.linear.svm import Tile, tiles
from tallygram.classify.linear.weights import Linear
from tallygram.classify.scorer import Scores
from tallygram.classify.validation import Validation
from tallygram.io.batch import Batch, string_column
from tallygram.runtime.parallel import ordered_map
from tallygram.text.fit import FittedFeatures, NoFeaturesError, fit_featuriser
from tallygram.text.options import NgramOptions

T = TypeVar("T")

_JOINERS = re.compile("[-_]")  # Of the words in a label.
_FEATURES_MIXED_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class NgramMember:
    """A `Member` whose models are linear, so that their weighted sum is linear too."""

    group: FeatureGroup
    data: Dataset
    seed: int

    @property
    def optional(self) -> bool:
        return self.group.optional

    @property
    def prior_weights(self) -> dict[str, float]:
        return {f"{self.group.name}, {model}": model.prior_weight for model in self.group.models}

    def held_out_scores(self, validation: Validation, threads: int) -> Scores:
        side_by_side = policy.share_threads(threads, self.data)[0] > 1
        return Scores(*validation.run(self._fold_scores, threads, side_by_side=side_by_side))

    def refit(self, blend: Blend, threads: int) -> LinearScorer:
        data, fitted = self.data, self._features(self.data, threads)
        total = Linear.zeros(fitted.size, columns_for(data))
        used = [self.group.models[at] for at in np.flatnonzero(blend.weights)]

        def add(columns: slice, models: Iterator[Linear]) -> None:
            matrix = np.zeros(total.matrix[:, columns].shape, np.float32)
            for weight, model in zip(
                blend.weights[blend.weights > 0].tolist(), models, strict=True
            ):
                matrix += np.multiply(model.matrix, weight, out=model.matrix)
                total.bias[columns] += weight * model.bias
            total.matrix[:, columns] = matrix

        self._fit_by_tile(data, fitted, used, add, threads)
        total.bias[:] = blend.mixed(total.bias) + blend.bias
        if blend.mixing is not None:
            for part in np.array_split(total.matrix, fitted.size // _FEATURES_MIXED_AT_ONCE + 1):
                part[:] = blend.mixed(part)
        if len(total.bias) > 1 and not data.multilabel:
            # The softmax ignores what all classes share, and explanations should too.
            np.subtract(total.matrix, total.matrix.mean(axis=1, keepdims=True), out=total.matrix)
            total.bias[:] -= total.bias.mean()
        if self.optional:  # With no frequencies none is named, so the strongest are plain words.
            fitted = replace(fitted, frequencies=np.zeros_like(fitted.frequencies))
        return linear_scorer(fitted, total, len(data.classes))

    def _features(self, rows: Dataset, threads: int) -> FittedFeatures:
        min_count, most = policy.feature_limits(self.group, rows)
        options = NgramOptions(min_count=min_count, weighting=self.group.weighting)
        counts = term_counts_of(rows, self.group.families, threads)
        return fit_featuriser(counts, rows.positions, rows.roles, options, most)

    def _fold_scores(self, train: Dataset, held_out: Dataset, threads: int) -> Scores:
        try:
            fitted = self._features(train, threads)
        except NoFeaturesError:
            shape = len(held_out), len(self.group.models), columns_for(train)
            return Scores(np.zeros(shape, np.float32), np.zeros(len(held_out), bool))
        rows = rows_of(fitted, held_out)

        def scores(columns: slice, models: Iterator[Linear]) -> np.ndarray:
            return np.stack([model.scores(rows) for model in models], axis=1)

        parts = self._fit_by_tile(train, fitted, self.group.models, scores, threads)
        return Scores(np.concatenate(parts, axis=2), fitted.featuriser.known([rows]))

    def _fit_by_tile(
        self,
        rows: Dataset,
        fitted: FittedFeatures,
        settings: Sequence[ModelSetting],
        use: Callable[[slice, Iterator[Linear]], T],
        threads: int,
    ) -> list[T]:
        """`use(columns, models)` for each tile of columns. Models are fitted as they are taken."""
        examples, width = Examples.of(fitted, rows), columns_for(rows)
        totals = feature_sums(examples.rows, examples.weights, fitted.size)
        values = examples.rows.values
        # Costs are meant for rows of length 1.
        mean_square = float(np.einsum("i,i->", values, values, dtype=float)) / len(rows) or 1.0

        def fit(tile: Tile, setting: ModelSetting) -> Linear:
            if setting.method == "names":
                return _likeness_to_names(fitted, rows.classes[tile.own])
            if setting.method == "bayes":
                return tile.ratios(setting.strength)
            scales = tile.ratios(policy.NBSVM_ALPHA) if setting.method == "nbsvm" else None
            cost = setting.strength / mean_square
            return tile.solve(cost, policy.svm_epochs(rows), self.seed, scales)

        def run(columns: slice) -> T:
            tile = Tile(examples, totals, width, columns)
            return use(columns, (fit(tile, setting) for setting in settings))

        return list(ordered_map(run, tiles(width), threads))


def _likeness_to_names(fitted: FittedFeatures, labels: np.ndarray) -> Linear:
    """A text's cosine with each label's name. A rare tag has little else to go by."""
    names = string_column([_JOINERS.sub(" ", str(label)) for label in labels])
    batch = Batch(dict.fromkeys(fitted.featuriser.roles.text, names), np.arange(len(names)))
    rows = fitted.featuriser.rows(batch).matrix(fitted.size)
    return Linear.of(rows.T.toarray(), np.zeros(len(names)))
