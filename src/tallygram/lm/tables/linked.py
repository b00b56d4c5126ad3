"""A whole model as arrays, each n-gram linked to its prefix and suffix: for pruning and mixing."""

from itertools import pairwise
from operator import call
from typing import NamedTuple

import numpy as np

from tallygram.lm.tables.base import Entries
from tallygram.lm.tables.build import build_tables, pieces_of
from tallygram.lm.tables.hashed import HashTables
from tallygram.lm.vocabulary import BOS
from tallygram.runtime.parallel import ordered_map

_NOTHING = 1e-9  # Less probability than this is lost in the rounding of stored weights.


class Linked(NamedTuple):
    """The n-grams of one order. Links are rows of the order below."""

    entries: Entries
    prefix: np.ndarray
    suffix: np.ndarray

    def probs(self) -> np.ndarray:
        """BOS is never predicted, whatever its entry says."""
        probs = np.multiply(self.entries.log_prob, np.log(10), dtype=np.float64)
        probs[self.entries.words[:, -1] == BOS] = -np.inf
        return np.exp(probs, out=probs)


def link(tables: HashTables, threads: int | None) -> list[Linked]:
    nowhere = np.zeros(tables.counts[0], np.uint32)
    levels = [Linked(next(tables.entries(1)), nowhere, nowhere)]
    for order in range(2, tables.order + 1):
        entries = Entries.join(list(ordered_map(call, tables.listings(order), threads)), order)
        levels.append(Linked(entries, *tables.links(entries.words, threads)))
    return levels


def unclaimed(level: Linked, probs: np.ndarray, contexts: int) -> np.ndarray:
    """For each context, one minus the sum over its n-grams of these probabilities."""
    return np.maximum(1 - np.bincount(level.prefix, probs, contexts), _NOTHING)


def normalised(levels: list[Linked], threads: int | None) -> HashTables:
    """Tables with new back-offs, by which every context's probabilities sum to one."""
    lower = levels[0].probs()
    for below, level in pairwise(levels):
        probs = level.probs()
        left, left_below = (unclaimed(level, p, len(lower)) for p in (probs, lower[level.suffix]))
        # A context that has every word needs no back-off, and its ratio would be mere noise.
        below.entries.backoff[:] = np.log10(left / left_below) * (left_below > _NOTHING)
        lower = probs
    levels[-1].entries.backoff[:] = 0
    ngrams = sum(len(level.prefix) for level in levels)
    return build_tables([pieces_of(level.entries) for level in levels], ngrams, threads)
