"""Probabilities for the kept n-grams that bring the pruned model closest to the whole one.

An n-gram hw is used only where no longer one is kept, so its probability should be

    (C(hw) - the C of the kept n-grams ghw) / (the draws from h that could have given w)

A history that backs off from gh draws from h until it gets a word that gh lacks, and none of its
draws can give a word that gh has. How many draws that takes depends on the probabilities at h, for
which the marginals stand in. `expected_counts` explains C, M and the marginals.
"""

import numpy as np

from tallygram.lm.prune.expected_counts import ExpectedCounts

# What each n-gram needs to know of the kept n-grams whose suffix it is: their counts, and the draws
# of their contexts. The third matters only as a total for each context: those draws, less their M.
COUNTS, DRAWS, EXTRA_DRAWS = range(3)

_PRIOR = 1e-4  # The weight of the marginal, for an n-gram that longer ones nearly always hide.
_ROUNDING = 1e-7
_NOTHING = 1e-9


def _by_context(level: ExpectedCounts, values: np.ndarray) -> np.ndarray:
    return np.bincount(level.context, values, len(level.histories)).astype(float, copy=False)


def _backing_off(level: ExpectedCounts) -> np.ndarray:
    """For each context, the histories that are followed by none of its kept words."""
    return np.maximum(
        level.histories - _by_context(level, level.counts), _ROUNDING * level.histories
    )


def sums_for_suffixes(level: ExpectedCounts, lower_marginals: np.ndarray) -> np.ndarray:
    """COUNTS, DRAWS and EXTRA_DRAWS, for each row of the order below."""
    lacked = np.maximum(1 - _by_context(level, lower_marginals[level.suffix]), 10 * _ROUNDING)
    draws, words = _backing_off(level) / lacked, _by_context(level, np.ones(len(level.context)))
    extra = (draws - level.histories) / np.maximum(words, 1)
    columns = level.counts, draws[level.context], extra[level.context]
    return np.array([np.bincount(level.suffix, c, len(lower_marginals)) for c in columns], float)


def refit(level: ExpectedCounts, sums: np.ndarray) -> np.ndarray:
    """The probability of each kept n-gram, given the `sums_for_suffixes` of the order above."""
    prior = _PRIOR * level.histories + np.finfo(float).tiny
    draws = np.maximum(level.histories + _by_context(level, sums[EXTRA_DRAWS]), 0)
    rates = np.maximum(level.counts - sums[COUNTS], 0) + _PRIOR * level.counts
    rates /= np.maximum(draws[level.context] - sums[DRAWS], 0) + prior[level.context]
    totals = _by_context(level, rates) + _backing_off(level) / (draws + prior)
    return rates / np.maximum(totals, np.finfo(float).tiny)[level.context]


def normalise(
    context: np.ndarray, contexts: int, prob: np.ndarray, below: np.ndarray
) -> np.ndarray:
    """The back-off weights by which each context sums to one. `below` is each suffix's `prob`.

    Where the order below has nothing left to give, `prob` is scaled to sum to one itself.
    """
    stored_mass, stored_mass_below = (np.bincount(context, p, contexts) for p in (prob, below))
    if (is_full := stored_mass_below > 1 - _NOTHING).any():
        prob /= np.where(is_full & (stored_mass > 0), stored_mass, 1)[context]
    return backoff_weights(stored_mass, stored_mass_below)


def backoff_weights(stored_mass: np.ndarray, stored_mass_below: np.ndarray) -> np.ndarray:
    """From the probability of each context's stored words, there and at the order below."""
    weights = np.maximum(1 - stored_mass, _NOTHING) / np.maximum(1 - stored_mass_below, _NOTHING)
    return np.where(stored_mass_below > 1 - _NOTHING, 1.0, weights)  # There it would be mere noise.
