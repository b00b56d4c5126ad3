"""How often a model would use each n-gram in new text, and what each is worth.

Write a back-off model as P(w | h) = own(hw) + backoff(h) * P(w | h'), where h' is h without its
oldest word, and own is 0 for an n-gram that is not stored. If M(h) histories end with h, then

    excess(hw) = the sum, over the n-grams ghw, of excess(ghw) + F(gh) * own(ghw)
    F(h)       = M(h) - the sum of excess(hw) over w
    C(hw)      = excess(hw) + F(h) * P(w | h)

F(h) of those histories reach h, from the start or by backing off, and C(hw) of them are followed
by w. So C(hw) / M(h) is the *marginal* probability: the one to use if nothing longer were stored.
Kneser-Ney's own lower orders are far from it, which is why such a model prunes badly as it stands.
"""

from typing import NamedTuple

import numpy as np

from tallygram.runtime.jit.kernel import kernel

RANKS = 1 << 16
_NEVER_QUITE_NONE = 1e-20  # Every context is reached a little, so that it has a marginal.
_ROUNDING = 1e-7  # Probabilities are stored in single precision.
_TIES = 8
_LEAST_WORTH_BITS = np.float32(2.0**-80).view(np.int32)
_LEFT, _LEFT_BELOW = range(2)  # Scratch for a context: what its n-grams leave, here and below.


class ExpectedCounts(NamedTuple):
    """The n-grams of one order."""

    suffix: np.ndarray  # A row of the order below.
    context: np.ndarray  # The number of its context.
    counts: np.ndarray  # C
    histories: np.ndarray  # M, by context.

    def marginals(self) -> np.ndarray:
        return self.counts / np.maximum(self.histories, _NEVER_QUITE_NONE).take(self.context)


@kernel
def _expect(
    context: np.ndarray,
    suffix: np.ndarray,
    prob: np.ndarray,
    own: np.ndarray,
    histories: np.ndarray,
    reached: np.ndarray,
    counts: np.ndarray,
    lower_excess: np.ndarray,
) -> None:
    """Turn `counts` from the excess into C, and `reached` from M into F; add to `lower_excess`.

    M is raised wherever longer contexts have more histories than it has.
    """
    for i in range(len(context)):
        reached[context[i]] -= counts[i]
    for h in range(len(reached)):
        lack = max(-reached[h], 0.0) + _NEVER_QUITE_NONE
        histories[h], reached[h] = histories[h] + lack, max(reached[h], 0.0) + _NEVER_QUITE_NONE
    for i in range(len(context)):
        excess, f = counts[i], reached[context[i]]
        lower_excess[suffix[i]] += excess + f * own[i]
        counts[i] = max(excess + f * prob[i], 0.0)


def expect(
    level: ExpectedCounts, prob: np.ndarray, own: np.ndarray, lower_excess: np.ndarray
) -> None:
    """One order's step, taken from the highest order down. `level.counts` start as the excess."""
    links, reached = (level.context, level.suffix), level.histories.copy()
    _expect(*links, prob, own, level.histories, reached, level.counts, lower_excess)


@kernel
def _relative_entropy(
    context: np.ndarray,
    suffix: np.ndarray,
    histories: np.ndarray,
    marginals: np.ndarray,
    lower_marginals: np.ndarray,
    scratch: np.ndarray,
    worth: np.ndarray,
) -> None:
    """What each n-gram's context would lose if that n-gram alone backed off (Stolcke, 1998)."""
    for i in range(len(context)):
        scratch[context[i], _LEFT] -= marginals[i]
        scratch[context[i], _LEFT_BELOW] -= lower_marginals[suffix[i]]
    for i in range(len(context)):
        h = context[i]
        p = max(marginals[i], _NEVER_QUITE_NONE)
        below = max(lower_marginals[suffix[i]], _NEVER_QUITE_NONE)
        left, left_below = (
            max(scratch[h, _LEFT], _ROUNDING),
            max(scratch[h, _LEFT_BELOW], _ROUNDING),
        )
        backoff = (left + p) / (left_below + below)
        loss = p * np.log(p / (below * backoff)) + left * np.log(left / (left_below * backoff))
        worth[i] = histories[h] * loss


def ranks_by_worth(
    level: ExpectedCounts, marginals: np.ndarray, lower_marginals: np.ndarray, oldest: np.ndarray
) -> np.ndarray:
    """A number from 1 that rises with each n-gram's worth, by one for about 0.15% of it.

    Rare n-grams are often worth the same. Their oldest words part them, so a size is met closely.
    """
    worth, scratch = np.empty(len(marginals), np.float32), np.ones((len(level.histories), 2))
    links = level.context, level.suffix, level.histories
    _relative_entropy(*links, marginals, lower_marginals, scratch, worth)
    ranks = (np.fmax(worth, 0).view(np.int32).clip(_LEAST_WORTH_BITS) - _LEAST_WORTH_BITS) >> 14
    return (ranks.clip(1, RANKS - _TIES) + oldest % _TIES).astype(np.uint16)


@kernel
def raise_ranks(ranks: np.ndarray, rows: np.ndarray, least: np.ndarray) -> None:
    """An n-gram must be kept as long as any n-gram whose prefix or suffix it is."""
    for i in range(len(rows)):
        ranks[rows[i]] = max(ranks[rows[i]], least[i])
