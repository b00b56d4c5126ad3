"""Running a step of pruning on every shard, and on the shared n-grams.

Each step is a function of `ShardLevels`. What shards find about their copies of shared n-grams is
gathered, and handed to the step when it runs on the shared ones.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tallygram.lm.estimate.count import Level
from tallygram.lm.estimate.pipeline import CorpusCounts
from tallygram.lm.estimate.spill import SpillStore
from tallygram.lm.estimate.workspace import Workspace
from tallygram.lm.prune.expected_counts import ExpectedCounts

Arrays = list[np.ndarray]  # By order, from 1.
_MOST_HISTORY_DISCOUNT = 0.95


class ShardLevels(NamedTuple):
    """The n-grams of one shard, or the shared ones, which have no copies."""

    levels: list[Level]
    copies: Arrays
    store: SpillStore


def _on_shard(
    step: Callable[..., Any], store: SpillStore, with_continuation: bool, task: tuple[Any, ...]
) -> Any:
    shard, *arguments = task
    levels = list(shard.levels(with_continuation))
    return step(ShardLevels(levels, [rows[:] for rows in shard.copies], store), *arguments)


class Stages:
    """Runs a step on the shards, or on the shared n-grams."""

    def __init__(self, counts: CorpusCounts, space: Workspace) -> None:
        self.counts, self.space = counts, space
        self.shared = ShardLevels(
            counts.shared, [np.empty(0, np.uint32)] * len(counts.shared), space.store
        )

    def run(
        self, name: str, step: Any, *arguments: Iterable[Any], smooths: bool = False
    ) -> Iterator[Any]:
        shards, task = self.counts.shards, partial(_on_shard, step, self.space.store, smooths)
        return self.space.stage(name, task, zip(shards, *arguments, strict=True), len(shards))

    def of_copies(self, values: Arrays) -> Iterator[Arrays]:
        return (self.counts.of_copies(s, values) for s in range(len(self.counts.shards)))

    def gather(self, results: Iterable[tuple[Any, Arrays]], totals: Arrays, join: Any) -> list[Any]:
        """Join each shard's values for its copies into `totals`. Returns its other results."""
        others = []
        for shared_rows, (other, values) in zip(self.counts.shared_rows, results, strict=True):
            others.append(other)
            for total, rows, value in zip(totals, shared_rows, values, strict=True):
                total[..., rows[:]] = join(total[..., rows[:]], value)
        return others

    def zeros(self, dtype: type, *shape: int) -> Arrays:
        return [np.zeros((*shape, len(level.raw)), dtype) for level in self.counts.shared]


def history_discounts(counts: CorpusCounts) -> np.ndarray:
    """By length: how much less often than in the corpus a context is met in as much new text.

    They never fall with the length, so a context has the histories of all the longer ones.
    """
    once, twice = counts.counts_of_counts[:-1, 0, 1:3].T
    discounts = np.minimum(once / np.maximum(once + 2 * twice, 1), _MOST_HISTORY_DISCOUNT)
    return np.maximum.accumulate(np.append(0, discounts))


def with_histories(
    part: ShardLevels, discounts: np.ndarray, counts: list[Any]
) -> list[ExpectedCounts]:
    """Contexts of copies get no histories: theirs are dealt with among the shared n-grams."""
    expected = []
    for level, copies, discount, own in zip(
        part.levels, part.copies, discounts, counts, strict=True
    ):
        histories = np.bincount(level.context, level.raw) - discount
        histories[level.context[copies]] = 0
        own = own[:].astype(float, copy=False)
        expected.append(ExpectedCounts(level.suffix, level.context, own, histories))
    return expected


def marginals_of(part: ShardLevels, expected: list[ExpectedCounts], known: Arrays | None) -> Arrays:
    marginals = [level.marginals() for level in expected]
    for values, copies, of_copies in zip(marginals, part.copies, known or (), strict=False):
        values[copies] = of_copies
    return marginals
