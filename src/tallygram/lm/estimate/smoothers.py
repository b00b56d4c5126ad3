"""The smoothers. Each is a choice of constants in one formula, for each order.

With c the count of an n-gram, and T and n the total count and the number of those in its context,

    Z     = T + per_type * n + prior
    own   = weight * (c - discounts[c]) / Z
    gamma = 1 - the sum of own over the context
    p     = own + gamma * (p of the suffix)

Above unigrams, Katz gives gamma only to the words that the context lacks. Below unigrams lies the
uniform distribution over every word but `<s>`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallygram.lm.estimate.count import COUNTS_TALLIED, Level
from tallygram.lm.vocabulary import BOS, UNK
from tallygram.runtime.jit.kernel import kernel
from tallygram.runtime.notes import note

U64 = np.uint64
CONSTANT_OF = {
    "kneser-ney": "discounts",
    "absolute": "discounts",
    "interpolated": "weights",
    "add-k": "k",
}

_KATZ_LIMIT = 5  # Larger counts are reliable, and are not discounted.
_FALLBACK = (0.5, 1.0, 1.5)
_NOTHING = 1e-10


class OrderSmoothing(NamedTuple):
    """How one order is smoothed."""

    counts: str = "raw"  # Or "adjusted"; or "opening", for those that start with BOS and no others.
    discounts: tuple[float, ...] = (0.0,)  # For counts from 1. The last serves all larger ones.
    weight: float = 1.0
    per_type: float = 0.0
    prior: float = 0.0
    reserve: bool = False  # Whether T grows by one in a context where nothing is discounted.
    unseen_only: bool = False  # Whether gamma goes only to the words that a context lacks.
    prune: int = 0

    def counts_in(self, level: Level) -> np.ndarray:
        if self.counts == "opening":
            return level.raw * (level.oldest == BOS)
        return level.adjusted if self.counts == "adjusted" else level.raw


class Statistics(NamedTuple):
    """All that a smoother needs to know of the whole corpus."""

    spectra: np.ndarray  # By order; raw and adjusted; see `counting.counts_of_counts`.
    tokens: int
    words: int  # Those that can be predicted.


def per_order(values: Sequence[float], order: int) -> list[float]:
    """The last value serves the higher orders."""
    return [values[min(k, len(values) - 1)] for k in range(order)]


def make_rules(
    smoothing: str,
    order: int,
    statistics: Statistics,
    constants: Sequence[float] | None = None,
    quiet: bool = False,
) -> list[OrderSmoothing]:
    """A rule for each order. `constants` are the smoother's own, as in `CONSTANT_OF`."""
    rules, failed = [], []
    for k, constant in enumerate(per_order(constants, order) if constants else [None] * order):
        adjusted = smoothing.endswith("kneser-ney") and k + 1 < order
        n = statistics.spectra[k, int(adjusted)].astype(float)
        katz = smoothing == "katz"
        rule = OrderSmoothing(
            "adjusted" if adjusted else "raw", reserve=katz, unseen_only=katz and k > 0
        )
        if smoothing in _DISCOUNTERS:
            found = _DISCOUNTERS[smoothing](n) if constant is None else (constant,)
            if found is None and n[0]:
                failed.append(str(k + 1))
            fallback = _FALLBACK if smoothing == "modified-kneser-ney" else _FALLBACK[:1]
            rule = rule._replace(discounts=found or fallback)
        elif smoothing == "interpolated":
            seen_before = float(np.clip(1 - n[1] / statistics.tokens, 0.05, 0.95))  # Good-Turing
            rule = OrderSmoothing(weight=seen_before if constant is None else constant)
        elif smoothing == "witten-bell":
            rule = OrderSmoothing(per_type=1.0)
        elif smoothing == "add-k":
            prior = (1.0 if constant is None else constant) * statistics.words
            rule = OrderSmoothing("opening" if k + 1 < order else "raw", prior=prior)
        rules.append(rule)
    if failed and not quiet:
        note(
            f"The corpus is too small or too regular to estimate discounts for order "
            f"{', '.join(failed)}, so fixed ones are used: {', '.join(map(str, fallback))}."
        )
    return rules


def _single_discount(n: np.ndarray) -> tuple[float, ...] | None:
    """Ney, Essen and Kneser's estimate."""
    return (n[1] / (n[1] + 2 * n[2]),) if n[1] and n[2] else None


def _three_discounts(n: np.ndarray) -> tuple[float, ...] | None:
    """Chen and Goodman's estimates."""
    if not n[1:4].all():
        return None
    y = n[1] / (n[1] + 2 * n[2])
    found = tuple(c - (c + 1) * y * n[c + 1] / n[c] for c in (1, 2, 3))
    return found if min(found) > 0 else None


def _good_turing_discounts(n: np.ndarray) -> tuple[float, ...] | None:
    """Katz's, up to the largest limit at which each count keeps some of itself and loses some."""
    for limit in range(_KATZ_LIMIT, 1, -1):
        if n[1 : limit + 2].all() and (cut := (limit + 1) * n[limit + 1] / n[1]) < 1:
            c = np.arange(1, limit + 1)
            kept = ((c + 1) * n[c + 1] / (c * n[c]) - cut) / (1 - cut)
            if ((kept > _NOTHING) & (kept < 1 - _NOTHING)).all():
                return (*(c * (1 - kept)), 0.0)
    return None


_DISCOUNTERS = {
    "modified-kneser-ney": _three_discounts,
    "kneser-ney": _single_discount,
    "absolute": _single_discount,
    "katz": _good_turing_discounts,
}


@kernel
def _smooth(
    counts: np.ndarray,
    kept: np.ndarray,
    context: np.ndarray,
    suffix: np.ndarray,
    lower: np.ndarray,
    discounts: np.ndarray,
    weight: float,
    per_type: float,
    prior: float,
    reserve: bool,
    unseen_only: bool,
    sums: np.ndarray,
    prob: np.ndarray,
    backoff: np.ndarray,
) -> None:
    for i in range(len(counts)):
        count, h = counts[i], context[i]
        prob[i] = kept[i] * weight * (count - discounts[U64(min(count, COUNTS_TALLIED - 1))])
        sums[h, 0] += count + per_type * (count > 0)
        sums[h, 1] += prob[i]
        if unseen_only:
            backoff[h] += kept[i] * lower[suffix[i]]
    for h in range(len(sums)):
        total, spent = sums[h, 0] + prior, sums[h, 1]
        if total == 0 or (reserve and total - spent < _NOTHING):
            total += 1
        scale = 1 / total
        gamma = (total - spent) * scale if spent else 1.0
        if unseen_only and 1 - backoff[h] > _NOTHING:
            sums[h, 0], sums[h, 1], backoff[h] = scale, 0, gamma / (1 - backoff[h])
        else:  # Katz too, if the context lacks no word.
            sums[h, 0], sums[h, 1], backoff[h] = scale, gamma, gamma
    for i in range(len(counts)):
        h = context[i]
        prob[i] = prob[i] * sums[h, 0] + (sums[h, 1] if kept[i] else backoff[h]) * lower[suffix[i]]


def smooth(level: Level, rule: OrderSmoothing, lower: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each n-gram's probability, given those of the level below, and each context's back-off."""
    contexts, counts = len(level.example), rule.counts_in(level).astype(np.int64, copy=False)
    prob, backoff = np.empty(len(counts)), np.zeros(contexts)
    discounts = np.array([0.0, *per_order(rule.discounts, COUNTS_TALLIED - 1)])
    arrays = counts, level.raw > rule.prune, level.context, level.suffix, lower, discounts
    constants = float(rule.weight), rule.per_type, rule.prior, rule.reserve, rule.unseen_only
    _smooth(*arrays, *constants, np.zeros((contexts, 2)), prob, backoff)
    return prob, backoff


def usual_backoff(rule: OrderSmoothing) -> float:
    """That of a context seen once, as most are."""
    zero, one = np.zeros(1, np.uint32), np.ones(1, np.uint32)
    return float(smooth(Level(zero, zero + UNK, one, one, zero, zero), rule, np.zeros(1))[1][0])
