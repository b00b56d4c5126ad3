"""Choosing the few values that stand for all of an order's probabilities or back-offs.

KenLM gives each value an equal share of the weights. These are k-means centres instead, which
spend no more than one value on a weight that is common, and do not lump the rare extremes together.
"""

from typing import NamedTuple

import numpy as np

from tallygram.lm.kenlm.source import NgramSource, finite
from tallygram.lm.tables.hashed_layout import EMPTY
from tallygram.runtime.jit.intrinsics import choose
from tallygram.runtime.jit.kernel import kernel

U64 = np.uint64
_SAMPLE, _SAMPLE_PER_CENTRE = 1 << 18, 16
_SPLIT_SHARE, _REFINEMENTS = 4, 4  # Each round splits one cluster in four, and takes Lloyd steps.
_ZEROS = np.array([-0.0, 0.0], np.float32)  # The first two back-offs: a dead end and a context.


def k_means(sample: np.ndarray, count: int) -> np.ndarray:
    """`count` rising centres for some numbers. The last repeats if there are too few of those.

    The clusters with the most squared error are split at their means, until there are enough.
    """
    values, weights = np.unique(sample.astype(np.float64), return_counts=True)
    if len(values) > count:
        moments = [np.append(0, (weights * values**power).cumsum()) for power in range(3)]

        def clusters(edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            size, total, squares = (np.diff(running[edges]) for running in moments)
            return total / size, squares - total**2 / size

        edges = np.array([0, len(values)])
        while (missing := count + 1 - len(edges)) > 0:
            means, errors = clusters(edges)
            divisible = np.flatnonzero(np.diff(edges) > 1)
            worst = divisible[np.argsort(-errors[divisible], kind="stable")]
            worst = worst[: min(missing, len(means) // _SPLIT_SHARE + 1)]
            cuts = np.searchsorted(values, means[worst])
            edges = np.union1d(edges, cuts.clip(edges[worst] + 1, edges[worst + 1] - 1))
            for _ in range(_REFINEMENTS):
                means = clusters(edges)[0]
                moved = np.r_[0, np.searchsorted(values, (means[:-1] + means[1:]) / 2), len(values)]
                edges = moved if (np.diff(moved) > 0).all() else edges
        values = clusters(edges)[0]
    centres = np.full(count, values[-1] if len(values) else -1, np.float32)
    centres[: len(values)] = values
    return centres


@kernel
def _nearest(bounds: np.ndarray, values: np.ndarray, codes: np.ndarray) -> None:
    """How many bounds lie below each value. There is one fewer of them than a power of two."""
    codes[:] = 0
    step = (len(bounds) + 1) >> 1
    while step:  # A step of every search in turn, so that none waits for its last comparison.
        for i in range(len(values)):
            codes[i] += choose(bounds[U64(codes[i] + step - 1)] < values[i], step, 0)
        step >>= 1


def nearest(centres: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The place of the centre that is nearest to each value."""
    bounds = np.full((1 << (len(centres) - 1).bit_length()) - 1, np.inf, np.float32)
    middles = centres[:-1] / 2 + centres[1:] / 2
    bounds[: len(middles)] = np.where(middles < centres[1:], middles, centres[:-1])
    codes = np.empty(len(values), np.uint32)
    _nearest(bounds, values, codes)
    return codes


class Codebook(NamedTuple):
    """The values of one order's codes, as the file lists them."""

    log_probs: np.ndarray
    backoffs: np.ndarray  # Empty at the highest order.

    def backoff_codes(self, backoff: np.ndarray) -> np.ndarray:
        codes = nearest(self.backoffs[len(_ZEROS) :], backoff) + np.uint32(len(_ZEROS))
        zeros = np.flatnonzero(backoff == 0)
        codes[zeros] = ~np.signbit(backoff[zeros])
        return codes


@kernel
def _extremes(weights: np.ndarray, column: int) -> tuple[np.float32, np.float32]:
    """The least and greatest in a column of a region. An empty slot holds NaN, and is passed by."""
    least, greatest = np.float32(np.inf), np.float32(-np.inf)
    for slot in range(len(weights)):
        weight = weights[slot, U64(column)]
        least = weight if weight < least else least
        greatest = weight if weight > greatest else greatest
    return least, greatest


def train_codebook(
    source: NgramSource, order: int, probability_bits: int, backoff_bits: int
) -> Codebook:
    """From the extremes of each region and its first slots, which are a random sample of it."""
    wanted = max(_SAMPLE, _SAMPLE_PER_CENTRE << max(probability_bits, backoff_bits))
    share = wanted / max(source.counts[order - 1], 1)

    def sample(shard: int) -> np.ndarray:
        region = source.tables.region(shard, order)
        first, weights = region[: int(share * len(region)) + 1], region.view(np.float32)
        taken = first[first[:, 1] != EMPTY, 2:].view(np.float32)
        if not source.tables.entries_in[shard, order - 2]:
            return taken
        extremes = [_extremes(weights, column) for column in range(2, region.shape[1])]
        return np.concatenate([taken, np.array(extremes, np.float32).T])

    weights = finite(np.concatenate(list(source.map_shards(sample))))
    log_probs = k_means(weights[:, 0], 1 << probability_bits)
    if order == source.order:
        return Codebook(log_probs, np.empty(0, np.float32))
    backoffs = k_means(weights[weights[:, 1] != 0, 1], (1 << backoff_bits) - len(_ZEROS))
    return Codebook(log_probs, np.append(_ZEROS, backoffs))
