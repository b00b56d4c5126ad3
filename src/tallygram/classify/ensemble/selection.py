"""From the members' held-out scores to a blend."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.ensemble.ngram_members import Group
from tallygram.classify.ensemble.stacking import Blend, Loss, fit_blend, spreads, with_mixing
from tallygram.classify.linear.scorer import class_scores
from tallygram.classify.metrics.folds import fold_numbers
from tallygram.classify.metrics.measures import class_counts, one_hot
from tallygram.runtime.parallel import ordered_map

_EARNS = 0.001  # The share of the log loss that an optional group, or mixing, has to save.
_SLIGHT = 0.02  # A member with less of the say than this is not worth training again.
_MIXABLE = range(3, 41)  # Numbers of classes.
_FLOOR = 0.05  # The first member always has a say, so that the training rows are fitted.


class Choice(NamedTuple):
    blend: Blend
    say: np.ndarray  # Each member's share of the blend's spread.
    scores: np.ndarray  # Of the held-out rows, by class, from blends that did not see them.


def choose(
    groups: Sequence[Group], members: np.ndarray, held_out: Dataset, seed: int, threads: int
) -> Choice:
    """`members` has the groups' members in turn, and may have more, which are never optional."""
    usual, owner = np.full(len(members), 0.5), np.full(len(members), -1)
    listed = [(number, m.usual) for number, group in enumerate(groups) for m in group.members]
    owner[: len(listed)], usual[: len(listed)] = zip(*listed, strict=True)
    spread = spreads(members)

    def fit(kept: np.ndarray, scores: np.ndarray = members, rows: Dataset = held_out) -> Blend:
        low = _FLOOR * (np.arange(len(kept)) == 0)
        return fit_blend(scores, rows, usual * kept, Bounds(low, np.where(kept, np.inf, low)))

    def say(blend: Blend) -> np.ndarray:
        return blend.weights * spread / (blend.weights @ spread)

    kept = np.ones(len(members), bool)
    blend = fit(kept)
    for number in reversed(range(len(groups))):
        if groups[number].optional:
            others = kept & (owner != number)
            without = fit(others) if blend.weights[owner == number].any() else blend
            if without.loss <= blend.loss * (1 + _EARNS):
                kept, blend = others, without
    strong = say(blend) >= _SLIGHT
    strong[0] = True
    columns = members.shape[2]

    def finalists(chosen: np.ndarray) -> list[Blend]:
        scores, rows = members.compress(chosen, axis=1), held_out.select(chosen)
        plain = fit(strong, scores, rows)
        return [plain, with_mixing(plain, scores, rows)] if columns in _MIXABLE else [plain]

    # Each third of the rows is scored by blends that were fitted to the other two.
    thirds = fold_numbers(held_out.labels, held_out.groups, 3, seed)
    parts = [thirds != third for third in range(thirds.max() + 1) if thirds.max()]
    blends, *crossed = ordered_map(finalists, [thirds >= 0, *parts], threads)
    scores = [blend.scores(members) for blend in blends]
    for part, others in zip(parts, crossed, strict=True):
        for own, other in zip(scores, others, strict=True):
            own[~part] = other.scores(members.compress(~part, axis=1))
    plain, *mixed = (Loss(held_out, columns)(own)[0] for own in scores)
    best = int(any(loss * (1 + _EARNS) < plain for loss in mixed))
    return Choice(blends[best], say(blends[best]), class_scores(scores[best]))


def lean_to_rare(choice: Choice, held_out: Dataset, counts: np.ndarray) -> Choice:
    """Take out as much of the classes' prior as gives the best macro-F1."""
    log_prior, strengths = np.log(counts + 1), np.arange(11) / 8
    log_prior -= log_prior.mean()

    def macro_f1(strength: float) -> float:
        predicted = (choice.scores - strength * log_prior).argmax(axis=1)
        return class_counts(one_hot(predicted, len(counts)), held_out.labels).macro_f1

    # The best of the curve's smooth trend, since a single point can be lucky.
    trend = np.polynomial.Polynomial.fit(strengths, list(map(macro_f1, strengths)), 3)
    shift = -strengths[trend(strengths).round(9).argmax()] * log_prior
    bias = choice.blend.bias + (np.diff(shift) if len(choice.blend.bias) == 1 else shift)
    return Choice(choice.blend._replace(bias=bias), choice.say, choice.scores + shift)
