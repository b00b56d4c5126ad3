"""Splits that keep the labels in proportion and every group on one side.

`labels` is rows by classes, and `groups` has a number per row, as in a `Dataset`.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

# A group above this share of a fold is placed by itself; smaller ones are dealt like cards.
_LARGE_GROUP = 0.02


class _Groups(NamedTuple):
    """The groups, numbered stratum by stratum and within each at random or newest first."""

    of_row: np.ndarray
    sizes: np.ndarray
    strata: np.ndarray  # The rank of each group's rarest label. Having none comes last.


def fold_numbers(labels: csr_array, groups: np.ndarray, folds: int, seed: int = 0) -> np.ndarray:
    """Each row's fold, from 0. No fold is empty, so few groups make fewer folds."""
    of_row, sizes, strata = _shuffled_groups(labels, groups, seed)
    folds = min(folds, len(sizes))
    large = sizes > max(1, _LARGE_GROUP * len(of_row) / max(folds, 1))
    fold = np.full(len(sizes), -1)
    small = np.flatnonzero(~large)
    small = small[np.lexsort((sizes[small], strata[small]))]
    fold[small] = np.arange(len(small)) % max(folds, 1)
    if large.any():
        _place_large(fold, labels, of_row, sizes, folds)
    return fold[of_row]


def hold_out(
    labels: csr_array,
    groups: np.ndarray,
    fraction: float,
    seed: int = 0,
    times: np.ndarray | None = None,
) -> np.ndarray:
    """A mask of about `fraction` of the rows: with `times`, the newest of each class.

    Every class keeps a row outside it. It is empty only where no row can be spared.
    """
    of_row, sizes, strata = _shuffled_groups(labels, groups, seed, times)
    last_of_class = np.full(labels.shape[1], len(sizes) - 1)
    last_of_class[labels.indices] = 0
    np.maximum.at(last_of_class, labels.indices, np.repeat(of_row, np.diff(labels.indptr)))
    spare = np.ones(len(sizes), bool)
    spare[last_of_class] = False

    totals = np.bincount(strata, sizes)
    ends = np.cumsum(totals)
    # Rounding the running total gives many small classes their share between them.
    quotas = np.diff(np.round(ends * fraction), prepend=0)
    middles = np.cumsum(sizes) - sizes / 2 - (ends - totals)[strata]
    held = spare & (middles < quotas[strata])
    if not held.any() and spare.any():
        held[np.flatnonzero(spare)[sizes[spare].argmin()]] = True
    return held[of_row]


def newest_rows(times: np.ndarray, groups: np.ndarray, fraction: float) -> np.ndarray:
    """A mask of about the newest `fraction` of the rows, never all of them."""
    ranks = _group_ranks(times, groups)
    wanted = min(max(1, round(fraction * len(ranks))), len(ranks))
    return ranks >= max(1, np.sort(ranks)[-wanted])


def scarce_classes(counts: np.ndarray, counts_in_part: np.ndarray) -> np.ndarray:
    """Those that have less than half their share of some of the rows, by more than chance."""
    expected = counts * counts_in_part.sum() / max(counts.sum(), 1)
    return np.flatnonzero((expected >= 8) & (counts_in_part < expected / 2 - np.sqrt(expected)))


def _group_ranks(times: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, the rank in time of its group's oldest row. Having no time is oldest."""
    ties = np.random.default_rng(0).permutation(len(times))  # A file may be sorted by label.
    order = np.lexsort((ties, np.where(np.isnan(times), -np.inf, times)))
    _, first, of_sorted = np.unique(groups[order], return_index=True, return_inverse=True)
    ranks = np.empty(len(order), np.int64)
    ranks[order] = first[of_sorted]
    return ranks


def _shuffled_groups(
    labels: csr_array, groups: np.ndarray, seed: int, times: np.ndarray | None = None
) -> _Groups:
    _, of_row, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    classes = labels.shape[1]
    rarity = np.empty(classes, np.int64)
    rarity[np.argsort(np.bincount(labels.indices, minlength=classes), kind="stable")] = range(
        classes
    )
    strata = np.full(len(sizes), classes)
    np.minimum.at(strata, np.repeat(of_row, np.diff(labels.indptr)), rarity[labels.indices])
    order = np.random.default_rng(seed).permutation(len(sizes))
    if times is not None:
        order[of_row] = _group_ranks(times, groups)
        order = np.argsort(-order)
    # A stable sort of 16-bit keys is a radix sort.
    order = order[np.argsort(strata[order].astype(np.min_scalar_type(classes)), kind="stable")]
    renumbered = np.empty_like(order)
    renumbered[order] = np.arange(len(order))
    return _Groups(renumbered[of_row], sizes[order], strata[order])


def _place_large(
    fold: np.ndarray, labels: csr_array, of_row: np.ndarray, sizes: np.ndarray, folds: int
) -> None:
    """Largest first, put each unplaced group in the fold that has least of its labels."""
    classes, placed = labels.shape[1], fold >= 0
    owners = np.repeat(of_row, np.diff(labels.indptr))
    shares = 1 / np.bincount(labels.indices)[labels.indices]
    by_group = csr_array((shares, (owners, labels.indices)), shape=(len(sizes), classes))
    dealt = placed[owners]
    filled = np.zeros((folds, classes))
    np.add.at(filled, (fold[owners[dealt]], labels.indices[dealt]), shares[dealt])
    rows = np.bincount(fold[placed], sizes[placed], folds)
    waiting = np.flatnonzero(~placed)
    for group in waiting[np.argsort(-sizes[waiting], kind="stable")]:
        span = slice(by_group.indptr[group], by_group.indptr[group + 1])
        own, share = by_group.indices[span], by_group.data[span]
        fold[group] = best = np.lexsort((rows, (filled[:, own] @ share).round(12)))[0]
        filled[best, own] += share
        rows[best] += sizes[group]
