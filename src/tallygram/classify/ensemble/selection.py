"""Automatic model choice: from the members' held-out scores to a blend."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.ensemble import policy
from tallygram.classify.ensemble.members import Member
from tallygram.classify.ensemble.stacking import Blend, Loss, fit_blend, spreads, with_mixing
from tallygram.classify.linear.online import IncrementalLearner
from tallygram.classify.linear.scorer import class_scores
from tallygram.classify.metrics.folds import fold_numbers
from tallygram.classify.metrics.measures import class_counts, one_hot
from tallygram.classify.tuning import HeldOut, measured
from tallygram.classify.validation import MODEL_CHOICE, silenced
from tallygram.runtime.parallel import ordered_map


class Choice(NamedTuple):
    blend: Blend
    shares: dict[str, float]  # Each model's share of the blend's spread.
    scores: np.ndarray  # Of the held-out rows, by class, from blends that did not see them.


def prior_blend(members: Sequence[Member]) -> Blend:
    """The blend for rows too few to learn one from."""
    weights = [weight for member in members for weight in member.prior_weights.values()]
    return Blend(np.array(weights), np.zeros(1))


def choose_blend(
    members: Sequence[Member], scores: np.ndarray, held_out: Dataset, seed: int, threads: int
) -> Choice:
    """The blend with the least log loss, of those models that are worth their cost.

    `scores` is the members' models, in order, by held-out rows by columns.
    """
    prior, spread, columns = prior_blend(members).weights, spreads(scores), scores.shape[2]
    owner = np.repeat(np.arange(len(members)), [len(member.prior_weights) for member in members])

    def fit(kept: np.ndarray, scores: np.ndarray = scores, rows: Dataset = held_out) -> Blend:
        low = policy.FIRST_MODEL_FLOOR * (np.arange(len(kept)) == 0)
        return fit_blend(scores, rows, prior * kept, Bounds(low, np.where(kept, np.inf, low)))

    def shares(blend: Blend) -> np.ndarray:
        return blend.weights * spread / (blend.weights @ spread)

    # Backward elimination: from the last, each optional member goes unless the loss then rises.
    kept = np.ones(len(scores), bool)
    blend = fit(kept)
    for number in reversed(range(len(members))):
        if members[number].optional:
            others = kept & (owner != number)
            without = fit(others) if blend.weights[owner == number].any() else blend
            if without.loss <= blend.loss * (1 + policy.MINIMUM_GAIN):
                kept, blend = others, without
    strong = shares(blend) >= policy.MINIMUM_SHARE
    strong[0] = True

    def finalists(chosen: np.ndarray) -> list[Blend]:
        """Fitted to the chosen rows: the plain blend, and perhaps the same with mixing."""
        own, rows = scores.compress(chosen, axis=1), held_out.select(chosen)
        plain = fit(strong, own, rows)
        mixable = columns in policy.MIXABLE_CLASSES
        return [plain, with_mixing(plain, own, rows)] if mixable else [plain]

    # Each third of the rows is scored by blends that were fitted to the other two.
    thirds = fold_numbers(held_out.labels, held_out.groups, 3, seed)
    parts = [thirds != third for third in range(thirds.max() + 1) if thirds.max()]
    blends, *crossed = ordered_map(finalists, [thirds >= 0, *parts], threads)
    blended = [blend.scores(scores) for blend in blends]
    for part, others in zip(parts, crossed, strict=True):
        for own, other in zip(blended, others, strict=True):
            own[~part] = other.scores(scores.compress(~part, axis=1))
    plain, *mixed = (Loss(held_out, columns)(own)[0] for own in blended)
    best = int(any(loss * (1 + policy.MINIMUM_GAIN) < plain for loss in mixed))
    names = [name for member in members for name in member.prior_weights]
    by_name = dict(zip(names, shares(blends[best]).tolist(), strict=True))
    return Choice(blends[best], by_name, class_scores(blended[best]))


def favour_rare_labels(choice: Choice, held_out: Dataset, counts: np.ndarray) -> Choice:
    """Logit adjustment: subtract the multiple of the log prior that gives the best macro-F1."""
    log_prior, strengths = np.log(counts + 1), np.arange(11) / 8
    log_prior -= log_prior.mean()

    def macro_f1(strength: float) -> float:
        predicted = (choice.scores - strength * log_prior).argmax(axis=1)
        return class_counts(one_hot(predicted, len(counts)), held_out.labels).macro_f1

    # The best of the curve's smooth trend, since a single point can be lucky.
    trend = np.polynomial.Polynomial.fit(strengths, list(map(macro_f1, strengths)), 3)
    shift = -strengths[trend(strengths).round(9).argmax()] * log_prior
    bias = choice.blend.bias + (np.diff(shift) if len(choice.blend.bias) == 1 else shift)
    return Choice(choice.blend._replace(bias=bias), choice.shares, choice.scores + shift)


def choose_streamed_learner(
    candidates: Sequence[IncrementalLearner],
    sample: Dataset,
    optimise: str,
    seed: int,
    most_features: Callable[[IncrementalLearner], int],
) -> IncrementalLearner:
    """In place of a blend, for data that does not fit in memory: the best one on a sample."""
    if (sides := MODEL_CHOICE.split(sample, seed)) is None:
        return candidates[0]
    (train, held_out), merits = sides, []
    for steps, candidate in enumerate(candidates):
        with silenced():
            scorer = candidate.train(
                candidate.weighted(train), None, most_features(candidate)
            ).scorer
        merit = measured(HeldOut.of(scorer, held_out, 1))[optimise.replace("-", "_")]
        merits.append(merit - policy.STREAMED_MINIMUM_GAIN * steps)
    return candidates[int(np.argmax(merits))]
