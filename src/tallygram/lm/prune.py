"""Pruning by relative entropy (Stolcke, 1998), to a target size."""

from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from numbers import Integral

import numpy as np

from tallygram.io.container import stored_size
from tallygram.lm.formats import FileFormat
from tallygram.lm.model import NgramModel
from tallygram.lm.storing import file_size
from tallygram.lm.tables.linked import Linked, link, normalised, unclaimed
from tallygram.lm.vocabulary import BOS, EOS
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note
from tallygram.runtime.options import parse_size

_STEP = 1 << 16


def prune(
    model: NgramModel, size: str | int | None, ngrams: int | None, form: FileFormat
) -> NgramModel:
    """Every unigram stays, and so do the prefix and suffix of every n-gram that does."""
    fits = _limit(model, size, ngrams, form)
    tables = model.hash_tables()
    as_it_is = stored_size(model.stored()) <= parse_size(size or 0) and not form.has_kenlm_tables
    if as_it_is or fits(model.counts):
        note("The model is within that size already, so nothing is pruned.")
        return NgramModel(model.splitter, model.lexicon, tables, model.threads)
    levels = link(tables, model.threads)
    costs = _costs(levels)

    def counts_above(threshold: float) -> list[int]:
        return [model.counts[0], *(int(np.count_nonzero(cost > threshold)) for cost in costs)]

    thresholds = np.concatenate([[-np.inf], *costs])
    thresholds.sort()
    threshold = thresholds[bisect_left(thresholds, True, key=lambda t: fits(counts_above(t)))]
    del thresholds
    rows = np.arange(model.counts[0])
    for k, cost in enumerate(costs, 1):
        kept, (entries, prefix, suffix) = np.flatnonzero(cost > threshold), levels[k]
        levels[k] = Linked(entries.take(kept), rows[prefix[kept]], rows[suffix[kept]])
        rows = np.cumsum(cost > threshold) - 1
    return NgramModel(
        model.splitter, model.lexicon, normalised(levels, model.threads), model.threads
    )


def _limit(
    model: NgramModel, size: str | int | None, ngrams: int | None, form: FileFormat
) -> Callable[[list[int]], bool]:
    """Whether so many n-grams of each order are few enough."""
    if (size is None) == (ngrams is None):
        raise InputError("Give one target: a size in bytes, or a number of n-grams.")
    if ngrams is not None and not isinstance(ngrams, Integral):
        raise InputError(f"ngrams must be a whole number; got {ngrams!r}")
    most_bytes = partial(file_size, form, model.splitter, model.lexicon)
    measure, limit = (sum, ngrams or 0) if size is None else (most_bytes, parse_size(size))
    if (least := measure([model.counts[0], *[0] * (len(model.counts) - 1)])) > limit:
        raise InputError(
            f"The unigrams alone take {least} {'n-grams' if size is None else 'bytes'}. "
            "Raise the target, or train with a smaller vocabulary."
        )
    return lambda counts: measure(counts) <= limit


def _divergence(
    prob: np.ndarray, shorter: np.ndarray, left: np.ndarray, left_below: np.ndarray
) -> np.ndarray:
    """Of a context's distribution from what it would be if this n-gram backed off."""
    backoff = (left + prob) / (left_below + shorter)
    with np.errstate(divide="ignore", invalid="ignore"):
        own = np.where(prob > 0, prob * np.log(prob / (shorter * backoff)), 0)
        return own + left * np.log(left / (left_below * backoff))


def _costs(levels: list[Linked]) -> list[np.ndarray]:
    """From order 2: the entropy that dropping each n-gram would add, or any that depends on it."""
    lower = levels[0].probs()
    history, costs = lower.copy(), []
    history[BOS] = lower[EOS]
    for level in levels[1:]:
        probs, cost = level.probs(), np.empty(len(level.prefix))
        lefts = [unclaimed(level, p, len(lower)) for p in (probs, lower[level.suffix])]
        for at in range(0, len(cost), _STEP):
            rows = slice(at, at + _STEP)
            prefix, shorter = level.prefix[rows], lower[level.suffix[rows]]
            added = _divergence(probs[rows], shorter, lefts[0][prefix], lefts[1][prefix])
            # Rare n-grams often cost the same. Breaking ties lets the target be met closely.
            cost[rows] = history[prefix] * added * (1 + 1e-14 * np.arange(at, at + len(prefix)))
        costs.append(np.nan_to_num(cost, copy=False, posinf=1e30))
        lower, history = probs, history[level.prefix]
        history *= probs
    for (level, cost), (_, below) in pairwise(zip(levels[:0:-1], costs[::-1], strict=True)):
        np.maximum.at(below, level.prefix, cost)
        np.maximum.at(below, level.suffix, cost)
    return costs
