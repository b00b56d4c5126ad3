"""Naive Bayes, stored as the linear model that it is."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tallygram.classify.linear.online import IncrementalLearner, LinearFit, TrainingBlocks
from tallygram.classify.linear.weights import Linear
from tallygram.classify.options import NaiveBayesOptions
from tallygram.io.utf8 import Utf8
from tallygram.runtime.errors import InputError
from tallygram.runtime.jit.kernel import kernel
from tallygram.runtime.options import lists_options
from tallygram.text.families import Words
from tallygram.text.featuriser import CsrRows, Featuriser
from tallygram.text.ngrams import key_grids
from tallygram.text.normalise import normalise
from tallygram.text.options import NgramOptions
from tallygram.text.tokeniser import WORDS, hash_tokens

_CELLS = 1 << 20  # Likelihoods are worked out this many at a time.
_LEAST_VARIANCE = 0.01
_NEVER = -1e4  # The log prior of a class with no rows.


@dataclass
class _Totals:
    """Weighted totals: features by classes, and rows by class. The `all_` ones ignore classes."""

    features: np.ndarray
    rows: np.ndarray
    all_features: np.ndarray
    all_rows: float = 0.0

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "class_feature_counts": self.features,
            "class_counts": self.rows,
            "feature_counts": self.all_features,
            "row_count": np.array([self.all_rows]),
        }


@lists_options
class NaiveBayes(NaiveBayesOptions, IncrementalLearner):
    """P(label) times P(feature | label) for each feature, with add-alpha smoothing.

    A number or date is normal within each class, with one variance. Multi-label data sets each
    label against the rest.

    Examples
    --------
    >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
    >>> model.predict(["so good"]).tolist()
    ['yes']
    """

    name = "naive-bayes"

    @property
    def priors_(self) -> dict[Any, float]:
        """P(label), for each label."""
        return dict(zip(self.classes_.tolist(), self._fitted().priors.tolist(), strict=True))

    @property
    def likelihoods_(self) -> np.ndarray:
        """P(feature | class), as classes by features, in the order of `Features`."""
        return self._fitted().likelihoods(slice(None))[0].T

    def likelihood(self, phrase: str) -> dict[Any, float]:
        """P(phrase | label), for each label.

        Parameters
        ----------
        phrase : str
            A word or word n-gram of the first text column.

        Returns
        -------
        dict
            Each label's smoothed likelihood.

        Examples
        --------
        >>> model = tg.NaiveBayes(word_ngrams=1).fit(["good film", "bad film"], ["yes", "no"])
        >>> model.likelihood("good")
        {'no': 0.2, 'yes': 0.4}
        """
        block = self.linear.featuriser.blocks[0]
        tokens = hash_tokens(normalise(Utf8.of_text(phrase)), WORDS)
        size, number = len(tokens.hashes), -1
        if isinstance(block.family, Words) and 0 < size <= block.family.longest:
            number = block.find(key_grids(tokens, size, 0).reshape(size, -1)[-1, 1:2])[0]
        if number < 0:
            raise InputError(f"{phrase!r} is not a feature of this model, which ignores it.")
        found = self._fitted().likelihoods(slice(number, number + 1))[0][0]
        return dict(zip(self.classes_.tolist(), found.tolist(), strict=True))

    def feature_options(self) -> NgramOptions:
        own = NgramOptions(**{spec.name: getattr(self, spec.name) for spec in fields(NgramOptions)})
        return own if self.variant == "multinomial" else replace(own, weighting="presence")

    def bytes_per_weight(self) -> int:
        return 16

    def learn(self, training: TrainingBlocks) -> LinearFit:
        none = _Totals(np.zeros((0, training.classes)), np.zeros(training.classes), np.zeros(0))
        return self.resume(training, none, np.zeros(0, np.int64))

    def resume(self, training: TrainingBlocks, checkpoint: _Totals, moved: np.ndarray) -> LinearFit:
        size = training.featuriser.size
        counts = _Totals(
            np.zeros((size, training.classes)),
            checkpoint.rows.copy(),
            np.zeros(size),
            checkpoint.all_rows,
        )
        counts.features[moved], counts.all_features[moved] = (
            checkpoint.features,
            checkpoint.all_features,
        )
        for rows, labels, weights in training.blocks(np.random.default_rng(0)):
            require_counts(rows, training.featuriser)
            add_class_sums(counts.features, rows, labels, weights)
            counts.rows += weights.astype(np.float64) @ labels
            counts.all_rows += weights.sum(dtype=np.float64)
            if training.multilabel:
                counts.all_features += feature_sums(rows, weights, size)
        classes = _Distributions(self, training.featuriser, counts, training.multilabel)
        priors = {"priors": classes.priors.tolist()}
        if training.multilabel:
            if not self.alpha:
                raise InputError("With several labels for a row, alpha must be above 0.")
            rest = _Distributions(self, training.featuriser, counts, True, rest=True)
            return LinearFit(_log_odds(classes, rest), counts, priors)
        model = _log_posterior(classes, training.columns)
        return LinearFit(model, counts, priors, None if self.alpha else classes.log_priors.tolist())

    def _checkpoint_from(self, arrays: dict[str, np.ndarray]) -> _Totals:
        by_class = arrays["class_feature_counts"], arrays["class_counts"]
        return _Totals(*by_class, arrays["feature_counts"], float(arrays["row_count"][0]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.feature_options().weighting != "presence"
        tags.classifier_tags.poor_score = True  # On numbers that are not counts.
        return tags

    def _fitted(self) -> "_Distributions":
        if self.linear.quantised is not None:
            raise InputError("A model that was shrunk to max_size no longer has its counts.")
        return _Distributions(
            self, self.linear.featuriser, self.state_.checkpoint, self.decision_.multilabel
        )


class _Distributions:
    """The distribution of each class or, with `rest`, of the rows outside each."""

    def __init__(
        self,
        options: NaiveBayesOptions,
        featuriser: Featuriser,
        counts: _Totals,
        multilabel: bool,
        rest: bool = False,
    ) -> None:
        self.alpha, self.bernoulli = options.alpha, options.variant == "bernoulli"
        self.counts, self.rest, blocks = counts, rest, featuriser.blocks
        # The value of one occurrence of each feature: its text column's weight.
        self.units = np.repeat([block.weight for block in blocks], list(map(len, blocks)))
        self.numeric = featuriser.numeric
        # Each class's total count, over the features that are counts.
        mass = counts.features.sum(axis=0) - counts.features[self.numeric].sum(axis=0)
        all_mass = counts.all_features[~self.numeric].sum() if multilabel else mass.sum()
        self.rows = counts.all_rows - counts.rows if rest else counts.rows
        self.mass = all_mass - mass if rest else mass
        self.priors = {
            "documents": self.rows / counts.all_rows,
            "tokens": self.mass / (all_mass or 1),
            "uniform": np.full(len(mass), 1 / (2 if multilabel else len(mass))),
        }[options.prior]
        possible = (self.priors > 0) & (self.rows > 0)
        self.log_priors = np.log(self.priors, np.full(len(mass), _NEVER), where=possible)
        # A standardised number's variance is 1, of which the classes' means explain a part.
        explained = (counts.features[self.numeric] ** 2 / counts.rows.clip(1e-9)).sum(axis=1)
        self.variances = np.ones(featuriser.size)
        self.variances[self.numeric] -= 0 if multilabel else explained / counts.all_rows

    def parts(self) -> Iterator[slice]:
        """The features, in runs that bound the memory taken."""
        step = _CELLS // len(self.rows) + 1
        return (slice(start, start + step) for start in range(0, len(self.units), step))

    def likelihoods(self, part: slice) -> tuple[np.ndarray, np.ndarray]:
        """The likelihood P(feature | class) of some features, and their counts in each class.

        Multinomial: `(count + alpha) / (all the class's counts + alpha * features)`.
        Bernoulli: `(rows with the feature + alpha) / (the class's rows + 2 * alpha)`.
        """
        counts, alpha = self.counts.features[part], self.alpha
        if self.rest:
            counts = self.counts.all_features[part, None] - counts
        if self.bernoulli:
            smoothed, total = counts / self.units[part, None] + alpha, self.rows + 2 * alpha
        else:
            smoothed, total = counts + alpha, self.mass + alpha * np.count_nonzero(~self.numeric)
        return (smoothed / np.where(total > 0, total, 1)).clip(0, 1), counts

    def terms(self, part: slice) -> tuple[np.ndarray, np.ndarray]:
        """Some features' weights (their log likelihoods), and their part of the bias.

        With an alpha of 0 a likelihood can be 0, and has no logarithm. A second column for each
        class then counts such factors, and the first leaves them out.
        """
        (present, sums), numeric = self.likelihoods(part), self.numeric[part]
        present[numeric] = 0.5  # Any finite value: a number's weight is set below.
        weights, bias = self._logarithm(present), np.zeros(len(self.rows) * (1 + (not self.alpha)))
        if self.bernoulli:
            absent = self._logarithm(1 - present)
            weights, bias = (
                weights - absent,
                (absent * (self.units[part] * ~numeric)[:, None]).sum(axis=0),
            )
        # Of a normal density's logarithm, the part that differs between classes is linear.
        means = sums[numeric] / self.rows.clip(1e-9)
        slopes = means / self.variances[part][numeric, None].clip(_LEAST_VARIANCE)
        weights[numeric, : len(self.rows)] = slopes
        bias[: len(self.rows)] -= (slopes * means).sum(axis=0) / 2
        return weights, bias

    def _logarithm(self, probabilities: np.ndarray) -> np.ndarray:
        if self.alpha:
            return np.log(probabilities.clip(1e-300))
        never = probabilities < 1e-12
        return np.c_[np.log(np.where(never, 1, probabilities)), never]


def _log_posterior(classes: _Distributions, columns: int) -> Linear:
    """`ln P(class) + sum(ln P(feature | class))`, as a linear model.

    What all classes share is taken out, so that single precision goes further.
    """
    width = len(classes.rows)

    def relative(terms: np.ndarray) -> np.ndarray:
        terms[..., :width] -= terms[..., :width].mean(axis=-1, keepdims=True)
        return 2 * terms[..., 1:] if classes.alpha and columns == 1 else terms

    bias = np.append(classes.log_priors, np.zeros(width * (not classes.alpha)))
    model = Linear.zeros(len(classes.units), columns if classes.alpha else 2 * width)
    for part in classes.parts():
        weights, absent = classes.terms(part)
        model.matrix[part], bias = relative(weights), bias + absent
    bias[:width] -= bias[:width].max()
    model.bias[:] = bias[1] - bias[0] if len(model.bias) == 1 else bias
    return model


def _log_odds(classes: _Distributions, rest: _Distributions) -> Linear:
    """Each label's log posterior less that of the rows without it, as a linear model."""
    model, bias = (
        Linear.zeros(len(classes.units), len(classes.rows)),
        classes.log_priors - rest.log_priors,
    )
    for part in classes.parts():
        (weights, absent), (rest_weights, rest_absent) = classes.terms(part), rest.terms(part)
        model.matrix[part], bias = weights - rest_weights, bias + absent - rest_absent
    model.bias[:] = bias
    return model


def log_ratios(class_sums: np.ndarray, totals: np.ndarray, alpha: float) -> Linear:
    """`ln(P(feature | class) / P(feature | the other classes))`, with add-alpha smoothing.

    `class_sums` is features by classes, and `totals` has each feature's sum over all the rows.
    """
    mass, smoothing = np.einsum("fc->c", class_sums), alpha * len(totals)
    balance = (totals.sum() - mass + smoothing) / (mass + smoothing)
    model = Linear.zeros(*class_sums.shape)
    _smoothed_ratios(class_sums, totals, alpha, balance, model.matrix)
    np.log(model.matrix, out=model.matrix)
    return model


def require_counts(rows: CsrRows, featuriser: Featuriser) -> None:
    if "vector" in featuriser.roles.features.values() and rows.values.min(initial=0) < 0:
        raise InputError("Negative values in data: Naive Bayes and NBSVM take a matrix of counts.")


def add_class_sums(sums: np.ndarray, rows: CsrRows, labels: csr_array, weights: np.ndarray) -> None:
    """Add to `sums`, which is features by the columns of `labels`."""
    _add_sums(*rows, labels.indices.astype(np.int32), labels.indptr.astype(np.int64), weights, sums)


def feature_sums(rows: CsrRows, weights: np.ndarray, features: int) -> np.ndarray:
    """Each feature's total over all the rows."""
    sums, size = np.zeros((features, 1)), len(weights)
    _add_sums(*rows, np.zeros(size, np.int32), np.arange(size + 1), weights, sums)
    return sums[:, 0]


@kernel
def _add_sums(
    ids: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    classes: np.ndarray,
    class_offsets: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each row's weighted values to `sums[feature, class]`, for each of its classes."""
    for row in range(len(weights)):
        for place in range(class_offsets[row], class_offsets[row + 1]):
            column, weight = np.uint32(classes[place]), np.float64(weights[row])
            for at in range(offsets[row], offsets[row + 1]):
                sums[np.uint32(ids[np.uint64(at)]), column] += weight * values[np.uint64(at)]


@kernel
def _smoothed_ratios(
    inside: np.ndarray, totals: np.ndarray, alpha: float, balance: np.ndarray, ratios: np.ndarray
) -> None:
    """`balance * (count inside the class + alpha) / (count outside it + alpha)`."""
    for feature in range(len(inside)):
        for column in range(len(balance)):
            own = inside[feature, column]
            rest = totals[feature] - own
            ratios[feature, column] = (
                balance[column] * (own + alpha) / ((rest if rest > 0 else 0) + alpha)
            )
