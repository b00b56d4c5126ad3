"""The last stage: a shard's probabilities and back-offs become its regions of the hash tables."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tallygram.lm.estimate.backoff_exchange import received_backoffs
from tallygram.lm.estimate.spill import Spillable, SpillSlice, SpillStore
from tallygram.lm.tables.hashed_layout import fill_region, rank_all, region_sizes, sort_keys


class Indexing(NamedTuple):
    """What a shard's regions are made from. Lists go by order, from 1 unless they say otherwise."""

    suffix: list[Spillable]
    oldest: list[Spillable]
    copies: list[Spillable]
    shared_references: list[np.ndarray]  # Of the copies.
    log_probs: list[Spillable]  # From 2, as are the next two.
    entries: list[int]
    first_references: list[int]
    received: list[SpillSlice]  # Back-off records.

    def backoffs(self, default_backoffs: np.ndarray) -> Iterator[np.ndarray]:
        return received_backoffs(self.received, self.suffix, self.oldest, default_backoffs)


def index(task: Indexing, backoffs: Iterator[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The cells of a shard's regions, given `backoffs` from order 2; and each row's reference."""
    sizes = region_sizes(np.array([task.entries], np.int64))[0]
    cells = np.empty(sizes.sum(), np.uint32)
    references = [np.require(task.shared_references[0], requirements="W")]
    for k, region in enumerate(np.split(cells, sizes.cumsum())[:-1], 1):
        oldest, log_prob = task.oldest[k][:].astype(np.uint32, copy=False), task.log_probs[k - 1][:]
        ranks = np.empty(len(oldest), np.uint32)
        rank_all(references[-1], task.suffix[k][:], oldest, ranks)
        everything = task.entries[k - 1] == len(ranks)
        rows = np.arange(len(ranks)) if everything else np.flatnonzero(~np.isnan(log_prob))
        slots = fill_region(
            region, sort_keys(ranks, rows), oldest, log_prob, next(backoffs, log_prob)
        )
        slots += np.uint32(task.first_references[k - 1])
        slots[task.copies[k][:]] = task.shared_references[k]
        references.append(slots)
    return cells, references


def index_shard(
    default_backoffs: np.ndarray, store: SpillStore | None, task: Indexing
) -> Spillable:
    """`index` for any shard but the shared one. With a `store`, the cells are put in it."""
    backoffs = task.backoffs(default_backoffs)
    next(backoffs, None)  # Unigrams are shared.
    cells = index(task, backoffs)[0]
    return cells if store is None else store.put(cells)[0]
