"""The stages of estimation, in order: read, partition, count, smooth, index.

Each stage is a map over blocks or shards. Threads, a memory limit and a cluster differ only in
the `Workspace`: what runs the map, and where its results wait for the next stage.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from tallygram.lm.estimate.corpus_ids import Chunk, CorpusIds
from tallygram.lm.estimate.count import (
    COUNTS_TALLIED,
    Level,
    Shard,
    count_shard,
    counts_of_counts,
    partition,
)
from tallygram.lm.estimate.interpolate import (
    Indexing,
    Interpolated,
    backoffs,
    index,
    index_shard,
    interpolate,
    interpolate_shard,
    log10,
)
from tallygram.lm.estimate.shared_ngrams import SharedCounter
from tallygram.lm.estimate.smoothers import OrderSmoothing, Statistics, smooth, usual_backoff
from tallygram.lm.estimate.spill import Spillable, discard
from tallygram.lm.estimate.workspace import Workspace
from tallygram.lm.tables.hashed_layout import region_sizes, slots_for
from tallygram.lm.tables.shards import SHARED, balanced_routes
from tallygram.lm.vocabulary import BOS

_SAMPLE_PER_SHARD = 2000
_BYTES_PER_WORD, _SHARED_BYTES_PER_SHARD = 200, 500_000  # Roughly, for words in English.


@dataclass
class CorpusCounts:
    """A counted corpus. `shards[0]` is shard 1, since 0 is the shared."""

    routes: np.ndarray
    shared: list[Level]
    shards: list[Shard]
    shared_rows: list[list[Spillable]]  # By shard and order: where in the shared its copies are.
    statistics: Statistics

    def of_copies(self, shard: int, values: list[np.ndarray]) -> list[np.ndarray]:
        """Of the values for the shared's n-grams, those for the copies in `shards[shard]`."""
        return [v.take(rows[:]) for v, rows in zip(values, self.shared_rows[shard], strict=False)]


@dataclass
class Estimate:
    """A model whose regions are still to be made. `cells` yields each shard's, the shared first."""

    unigrams: np.ndarray
    routes: np.ndarray
    entries_in: np.ndarray
    cells: Iterator[Spillable]

    @property
    def sizes(self) -> np.ndarray:
        return region_sizes(self.entries_in)

    @property
    def starts(self) -> np.ndarray:
        return self.sizes.cumsum().reshape(self.sizes.shape) - self.sizes

    def loaded_cells(self) -> Iterator[np.ndarray]:
        for part in self.cells:
            yield part[:]
            discard([part])

    @property
    def counts(self) -> list[int]:
        return [len(self.unigrams), *self.entries_in.sum(axis=0).tolist()]


def _groups(chunks: list[Chunk], tokens: int) -> list[list[Chunk]]:
    groups: list[list[Chunk]] = []
    filled = tokens
    for chunk in chunks:
        filled += chunk.own_ids.shape[0]
        if filled > tokens:
            groups.append([])
            filled = chunk.own_ids.shape[0]
        groups[-1].append(chunk)
    return groups


def count(tokens: CorpusIds, order: int, space: Workspace) -> CorpusCounts:
    """Count every n-gram. This uses up `tokens.chunks`."""
    shard_tokens, words = space.shard_tokens(tokens.count), len(tokens.vocabulary)
    shards = -(-tokens.count // shard_tokens)
    space.make_room(_BYTES_PER_WORD * words + _SHARED_BYTES_PER_SHARD * shards)
    routes = balanced_routes(tokens.sample(_SAMPLE_PER_SHARD * shards), order, shards)
    shards, groups = int(routes.max()), _groups(tokens.chunks, 4 * shard_tokens)
    task = partial(partition, space.store, routes, order, tokens.limited)
    windows = list(space.stage("Sorting", task, groups, len(groups)))
    discard(array for chunk in tokens.chunks for array in chunk)
    del groups, tokens.chunks[:]

    slices = ([(rows, at[s], at[s + 1]) for rows, at in windows] for s in range(1, shards + 1))
    shared, spectra = SharedCounter(order, words), np.zeros((order, 2, COUNTS_TALLIED), np.int64)
    counted, shared_rows = [], []
    counter = partial(count_shard, space.store, routes, words)
    for shard, shares, own_counts_of_counts in space.stage("Counting", counter, slices, shards):
        counted.append(shard)
        shared_rows.append(space.store.put(*shared.add(shares)))
        spectra += own_counts_of_counts
    discard(rows for rows, _ in windows)
    space.check_limit()
    levels = shared.levels()
    spectra += [[counts_of_counts(level.raw), counts_of_counts(level.adjusted)] for level in levels]
    statistics = Statistics(spectra, int(levels[0].raw.sum()), words - 1)
    return CorpusCounts(routes, levels, counted, shared_rows, statistics)


def estimate(
    counts: CorpusCounts, rules: list[OrderSmoothing], space: Workspace, spill: bool
) -> Estimate:
    """Smooth the counts, and use them up. With `spill`, the regions are stored as they are made."""
    routes, shared, shards = counts.routes, counts.shared, counts.shards
    unigram_probs = smooth(shared[0], rules[0], np.array([1 / counts.statistics.words]))[0]
    no_rows, no_values = [np.empty(0, np.uint32)] * len(shared), [np.empty(0)] * (len(shared) - 1)
    own, probs = interpolate(
        space.store, routes, rules, shared, no_rows, [unigram_probs, *no_values]
    )
    tasks = ((shard, counts.of_copies(s, probs)) for s, shard in enumerate(shards))
    task = partial(interpolate_shard, space.store, routes, rules)
    interpolated: list[Interpolated] = [own, *space.stage("Smoothing", task, tasks, len(shards))]
    probs.clear()
    for shard in shards:
        discard(shard.raw)
        shard.raw.clear()

    entries_in = np.array([part.entries for part in interpolated], np.int64)
    usual = log10(np.array([usual_backoff(rule) for rule in rules[1:]]))
    sent_records = [(part.sent_records, part.record_starts) for part in interpolated]

    def indexing(s: int, shard: Shard, references: list[np.ndarray]) -> Indexing:
        received = [
            (records, at[s], at[s + 1]) for records, at in sent_records if at[s] < at[s + 1]
        ]
        first_references = (slots_for(entries_in[SHARED]) * (s != SHARED)).tolist()
        part, links = interpolated.pop(0), (shard.suffix, shard.oldest, shard.copies)
        return Indexing(
            *links, references, part.log_probs, part.entries, first_references, received
        )

    whole = Shard(
        [level.suffix for level in shared], [level.oldest for level in shared], [*no_rows], []
    )
    work = indexing(SHARED, whole, [shared[0].oldest, *no_rows[1:]])
    weights = backoffs(work, usual)
    unigrams = _unigram_weights(shared[0], unigram_probs, next(weights, 0))
    shared_cells, references = index(work, weights)

    def cells(shared_cells: np.ndarray) -> Iterator[Spillable]:
        yield shared_cells
        del shared_cells
        started: deque[Indexing] = deque()

        def tasks() -> Iterator[Indexing]:
            for s in range(len(shards)):
                started.append(indexing(s + 1, shards.pop(0), counts.of_copies(s, references)))
                yield started[-1]

        task = partial(index_shard, usual, space.store if spill or space.remote else None)
        for part in space.stage("Indexing", task, tasks(), len(shards)):
            done = started.popleft()
            discard([*done.suffix, *done.log_probs])
            yield part

    counts.shared = []
    return Estimate(unigrams, routes, entries_in, cells(shared_cells))


def _unigram_weights(level: Level, probs: np.ndarray, backoff: np.ndarray | int) -> np.ndarray:
    weights = np.empty((len(probs), 2), np.float32)
    weights[:, 0], weights[:, 1] = np.minimum(log10(probs), 0), backoff
    weights[(level.raw == 0) & (level.oldest != BOS), 1] = 0  # Nothing has followed these.
    weights[BOS, 0] = 0  # As KenLM has it.
    return weights
