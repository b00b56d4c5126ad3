"""Logistic regression on a few labelled points, and labelling the other points from them.

Weights are dimensions by classes, and their last row is the bias. The settings were chosen on
parts of the benchmarks' training files.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.few_labels.rows import Sample, one_label_each, together
from tallygram.classify.few_labels.space import Space
from tallygram.classify.linear.fit import row_weights
from tallygram.classify.losses import cross_entropy, softmax

MOST_LABELLED_ROWS = 10_000  # Guesses add nothing to more, and finding neighbours is quadratic.

_PENALTY, _SELF_TRAINED_PENALTY = 0.03, 0.06
_GUESS_WEIGHT = 0.1  # Beside 1 for a person's label.
_BIAS_INPUT = 0.2  # About a leading component's spread, so that the bias is penalised like one.
_STEPS = 30

_LABELLED_VOTES = 3.0  # A labelled row's weight in its neighbours' vote.
_SHRINKAGE = 0.35  # Of the covariance within classes, towards a sphere.
_BALANCING_STEPS = 5


class _Schedule(NamedTuple):
    rounds: int
    hops: int  # How far a vote travels among neighbours.
    sharpness: float  # Multiplies standardised scores, to make logits of them.
    anchor: float  # The share of each round's scores that stays with the supervised model.


# Names alone are weak evidence, so the texts' own clusters get more say.
_FROM_NAMES, _FROM_LABELS = _Schedule(8, 3, 2.0, 0.15), _Schedule(4, 1, 3.0, 0.3)


def regression(space: Space, rows: Dataset, penalty: float = _PENALTY) -> np.ndarray:
    """The weights with the least summed cross-entropy, plus `penalty` times half their squares."""
    inputs = np.c_[space.points[rows.positions], np.full(len(rows), _BIAS_INPUT, np.float32)]
    targets, counts = rows.labels.toarray(), row_weights(rows)
    shape = inputs.shape[1], len(rows.classes)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        scores = inputs @ flat.reshape(shape).astype(np.float32)
        losses, errors = cross_entropy(scores, targets, rows.multilabel)
        gradient = (inputs.T @ (errors * counts[:, None])).ravel() + penalty * flat
        return float(losses @ counts) + penalty / 2 * flat @ flat, gradient

    limits = {"maxiter": _STEPS, "ftol": 1e-4}
    found = minimize(
        objective, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B", options=limits
    )
    weights = found.x.reshape(shape).astype(np.float32)
    weights[-1] *= _BIAS_INPUT
    return weights


def fit_with_guesses(space: Space, rows: Dataset, guessed: int) -> np.ndarray:
    """The regression, where the last rows have `guessed` labels and so count for less."""
    weights = row_weights(rows)
    weights[len(rows) - guessed :] *= _GUESS_WEIGHT
    return regression(space, replace(rows, weights=weights), _SELF_TRAINED_PENALTY)


def can_self_train(people: Dataset) -> bool:
    return bool(people.roles.text) and not people.multilabel and len(people) <= MOST_LABELLED_ROWS


def scores_of(space: Space, weights: np.ndarray, rows: Dataset) -> np.ndarray:
    return space.points[rows.positions] @ weights[:-1] + weights[-1]


class SelfTraining:
    """Guesses a sample's missing labels, from any of its labelled rows. Rows have one label."""

    def __init__(self, space: Space, sample: Sample) -> None:
        self._space, self._sample = space, sample
        self._rows = together(sample.labelled, sample.unlabelled)
        self._points = space.directions[self._rows.positions]
        self._moments = self._points.T @ self._points / len(self._points)
        self._neighbour_means = space.neighbour_means(self._rows.positions)

    def guesses(self, labelled: Dataset, supervised: np.ndarray) -> Dataset:
        """The unlabelled rows, each with a label. `supervised` was fitted to `labelled` and names.

        Each round turns scores into probabilities, lets neighbours vote, and fits a linear
        discriminant to the winners. That is cheap, and unlike a regression it cannot just learn
        its own mistakes by heart.
        """
        places = labelled.positions  # The labelled rows come first, here as in the source.
        truth = _LABELLED_VOTES * labelled.labels.toarray()
        scores = first = _standardised(scores_of(self._space, supervised, self._rows))
        is_labelled = len(labelled) >= len(labelled.classes)
        rounds, hops, sharpness, anchor = _FROM_LABELS if is_labelled else _FROM_NAMES
        sizes = likely_sizes(labelled.class_counts)
        for remaining in reversed(range(rounds)):
            votes = _balanced(softmax(sharpness * scores), sizes)
            for _ in range(hops):
                votes[places] = truth
                votes = self._neighbour_means @ votes
            votes[places] = truth
            winners = votes.argmax(axis=1)
            if remaining:
                scores = (1 - anchor) * _standardised(self._discriminant(winners)) + anchor * first
        return one_label_each(self._sample.unlabelled, winners[len(self._sample.labelled) :])

    def _discriminant(self, winners: np.ndarray) -> np.ndarray:
        """Each point's score for each class: its part along the class's mean, once whitened."""
        members, names = one_label_each(self._rows, winners), self._sample.names
        sums = (
            members.labels.T @ self._points + names.labels.T @ self._space.points[names.positions]
        )
        means = sums / np.maximum(members.class_counts + names.class_counts, 1)[:, None]
        within = self._moments - means.T * (members.class_counts / len(members)) @ means
        sphere = np.eye(len(within)) * max(np.trace(within) / len(within), 1e-6)
        axes = np.linalg.solve((1 - _SHRINKAGE) * within + _SHRINKAGE * sphere, means.T)
        axes /= np.sqrt((axes * means.T).sum(axis=0).clip(1e-12))
        return self._points @ axes.astype(np.float32)


def _standardised(scores: np.ndarray) -> np.ndarray:
    scores = scores - scores.mean(axis=1, keepdims=True)
    return scores / (scores.std() or 1)


def likely_sizes(counts: np.ndarray) -> np.ndarray:
    """The classes' counts, drawn towards their mean as far as chance explains their spread."""
    by_chance = counts.mean() / max(counts.var(ddof=1), counts.mean(), 1e-9)
    return 1 + counts + by_chance * (counts.mean() - counts)


def _balanced(probabilities: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Sinkhorn steps towards classes of these sizes. Else the large ones swallow the small."""
    for _ in range(_BALANCING_STEPS):
        probabilities /= probabilities.mean(axis=0).clip(1e-9) / sizes
        probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities
