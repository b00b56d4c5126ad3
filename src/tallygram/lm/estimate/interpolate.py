"""From counts to probabilities and back-off weights, by the formula in `smoothers`."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tallygram.lm.estimate.backoff_exchange import RecordSender, SentRecords
from tallygram.lm.estimate.count import COUNT_BINS, Level, Shard
from tallygram.lm.estimate.smoothers import OrderSmoothing, katz_backoff_weight, per_order
from tallygram.lm.estimate.spill import Spillable, SpillStore
from tallygram.lm.vocabulary import BOS, UNK
from tallygram.runtime.jit.kernel import inline, kernel

U64 = np.uint64
_NOTHING = 1e-10

# The rows of scratch, which has a column for each context.
_TOTAL = 0  # Z, but for the prior.
_DISCOUNTED = 1  # The sum of its kept n-grams' discounted counts.
_SEEN_BELOW = 2  # For Katz: the sum of their probabilities at the order below.
_SCALE = 3  # 1 / Z
_SUFFIX_WEIGHT = 4  # What a kept n-gram gives to its suffix's probability: gamma, or 0 for Katz.

_katz_backoff_weight = inline(katz_backoff_weight)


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
    scratch: np.ndarray,
    prob: np.ndarray,
    backoff: np.ndarray,
) -> None:
    """Fill in `prob` for each n-gram and `backoff` for each context. Dropped n-grams back off."""
    for i in range(len(counts)):
        count, h = counts[i], context[i]
        prob[i] = kept[i] * weight * (count - discounts[U64(min(count, COUNT_BINS - 1))])
        scratch[_TOTAL, h] += count + per_type * (count > 0)
        scratch[_DISCOUNTED, h] += prob[i]
        if unseen_only:
            scratch[_SEEN_BELOW, h] += kept[i] * lower[suffix[i]]
    for h in range(len(backoff)):
        total, discounted = scratch[_TOTAL, h] + prior, scratch[_DISCOUNTED, h]
        if total == 0 or (reserve and total - discounted < _NOTHING):
            total += 1
        scratch[_SCALE, h] = 1 / total
        gamma = (total - discounted) * scratch[_SCALE, h] if discounted else 1.0
        if unseen_only and 1 - scratch[_SEEN_BELOW, h] > _NOTHING:
            backoff[h] = _katz_backoff_weight(gamma, scratch[_SEEN_BELOW, h])
            scratch[_SUFFIX_WEIGHT, h] = 0
        else:  # Interpolation. Katz comes here too, if the context lacks no word.
            backoff[h] = scratch[_SUFFIX_WEIGHT, h] = gamma
    for i in range(len(counts)):
        h = context[i]
        suffix_weight = scratch[_SUFFIX_WEIGHT, h] if kept[i] else backoff[h]
        prob[i] = prob[i] * scratch[_SCALE, h] + suffix_weight * lower[suffix[i]]


def smooth(
    level: Level, rule: OrderSmoothing, lower: np.ndarray, kept: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each n-gram's probability, given those of the level below, and each context's back-off."""
    contexts, counts = len(level.example), _counts_for(rule, level).astype(np.int64, copy=False)
    prob, backoff = np.empty(len(counts)), np.empty(contexts)
    discounts = np.array([0.0, *per_order(rule.discounts, COUNT_BINS - 1)])
    kept = level.raw > rule.prune if kept is None else kept
    arrays = counts, kept, level.context, level.suffix, lower, discounts
    constants = map(float, (rule.weight, rule.per_type, rule.prior))
    scratch = np.empty((5, contexts))
    scratch[: _SEEN_BELOW + rule.unseen_only] = 0
    _smooth(*arrays, *constants, rule.reserve, rule.unseen_only, scratch, prob, backoff)
    return prob, backoff


def kept_rows(level: Level, rule: OrderSmoothing, kept_below: np.ndarray | None) -> np.ndarray:
    """Which n-grams survive pruning by count and by word. Unigrams have nothing `kept_below`."""
    kept = level.raw > rule.prune if kept_below is not None else np.ones(len(level.raw), bool)
    if rule.kept_words is not None:
        kept &= level.oldest < rule.kept_words
        kept &= True if kept_below is None else kept_below[level.suffix]
    return kept


def _counts_for(rule: OrderSmoothing, level: Level) -> np.ndarray:
    if rule.counts == "opening":
        return level.raw * (level.oldest == BOS)
    return level.continuation if rule.counts == "continuation" else level.raw


def singleton_backoff(rule: OrderSmoothing) -> float:
    """The back-off of any context that occurs once, found by smoothing a level of one n-gram."""
    zero, one = np.zeros(1, np.uint32), np.ones(1, np.uint32)
    return float(smooth(Level(zero, zero + UNK, one, one, zero, zero), rule, np.zeros(1))[1][0])


def log10(values: np.ndarray) -> np.ndarray:
    """In single precision, as a model stores it."""
    narrow = values.astype(np.float32)
    with np.errstate(divide="ignore"):
        np.log10(narrow, out=narrow)
        if narrow.min(initial=0) < -30:  # Too small for single precision.
            narrow[:] = np.log10(values)
    return narrow


class Interpolated(NamedTuple):
    """A smoothed shard. Lists go by order from 2."""

    log_probs: list[Spillable]  # NaN marks what is pruned, or is a copy of a shared n-gram.
    entries: list[int]  # How many are not NaN.
    backoffs: SentRecords


def interpolate(
    store: SpillStore,
    routes: np.ndarray,
    rules: list[OrderSmoothing],
    levels: Iterable[Level],
    copies: list[np.ndarray],
    shared_probs: list[np.ndarray],
) -> tuple[Interpolated, list[np.ndarray]]:
    """Smooth levels whose rows `copies` have `shared_probs`. Also returns the probabilities."""
    levels = iter(levels)
    unigrams, probs = next(levels), [shared_probs[0]]
    sender, kept = RecordSender(routes, unigrams), kept_rows(unigrams, rules[0], None)
    log_probs, entries = [], []
    for level, rule, rows, known in zip(
        levels, rules[1:], copies[1:], shared_probs[1:], strict=True
    ):
        kept = kept_rows(level, rule, kept)
        prob, backoff = smooth(level, rule, probs[-1], kept)
        prob[rows] = known
        probs.append(prob)
        log_prob = np.minimum(log10(prob), 0)
        log_prob[rows] = np.nan
        if not kept.all():
            log_prob[~kept] = np.nan
        log_probs.append(log_prob)
        entries.append(len(prob) - int(np.count_nonzero(np.isnan(log_prob))))
        needs_record = backoff != singleton_backoff(rule)
        needs_record[level.context[rows]] = False
        contexts = np.flatnonzero(needs_record)
        sender.add(level, contexts, log10(backoff[contexts]))
    return Interpolated(store.put(*log_probs), entries, sender.send(store)), probs


def interpolate_shard(
    store: SpillStore,
    routes: np.ndarray,
    rules: list[OrderSmoothing],
    task: tuple[Shard, list[np.ndarray]],
) -> Interpolated:
    """`interpolate` for a shard, given the probabilities of its copies of shared n-grams."""
    shard, shared_probs = task
    levels = shard.levels(any(rule.counts == "continuation" for rule in rules))
    return interpolate(
        store, routes, rules, levels, [rows[:] for rows in shard.copies], shared_probs
    )[0]
