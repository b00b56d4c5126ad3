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
    SPECTRUM,
    Level,
    Shard,
    count_shard,
    partition,
    spectrum,
)
from tallygram.lm.estimate.interpolate import (
    Indexing,
    Weighed,
    backoffs,
    index,
    index_shard,
    log10,
    weigh,
    weigh_shard,
)
from tallygram.lm.estimate.shared_ngrams import TrunkCounter
from tallygram.lm.estimate.smoothers import OrderSmoothing, Statistics, smooth, usual_backoff
from tallygram.lm.estimate.spill import Spillable, discard
from tallygram.lm.estimate.workspace import Workspace
from tallygram.lm.tables.hashed_layout import region_sizes, slots_for
from tallygram.lm.tables.shards import TRUNK, balanced_routes
from tallygram.lm.vocabulary import BOS

_SAMPLE_PER_SHARD = 2000
_BYTES_PER_WORD, _TRUNK_BYTES_PER_SHARD = 200, 500_000  # Roughly, for words in English.


@dataclass
class CorpusCounts:
    """A counted corpus. `shards[0]` is shard 1, since 0 is the trunk."""

    routes: np.ndarray
    trunk: list[Level]
    shards: list[Shard]
    trunk_rows: list[list[Spillable]]  # By shard and order: where in the trunk its copies are.
    statistics: Statistics

    def of_copies(self, shard: int, values: list[np.ndarray]) -> list[np.ndarray]:
        """Of the values for the trunk's n-grams, those for the copies in `shards[shard]`."""
        return [v.take(rows[:]) for v, rows in zip(values, self.trunk_rows[shard], strict=False)]


@dataclass
class Estimate:
    """A model whose regions are still to be made. `cells` yields each shard's, the trunk first."""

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
    space.make_room(_BYTES_PER_WORD * words + _TRUNK_BYTES_PER_SHARD * shards)
    routes = balanced_routes(tokens.sample(_SAMPLE_PER_SHARD * shards), order, shards)
    shards, groups = int(routes.max()), _groups(tokens.chunks, 4 * shard_tokens)
    task = partial(partition, space.parking, routes, order, tokens.limited)
    windows = list(space.stage("Sorting", task, groups, len(groups)))
    discard(array for chunk in tokens.chunks for array in chunk)
    del groups, tokens.chunks[:]

    slices = ([(rows, at[s], at[s + 1]) for rows, at in windows] for s in range(1, shards + 1))
    trunk, spectra = TrunkCounter(order, words), np.zeros((order, 2, SPECTRUM), np.int64)
    counted, trunk_rows = [], []
    counter = partial(count_shard, space.parking, routes, words)
    for shard, shares, own_spectra in space.stage("Counting", counter, slices, shards):
        counted.append(shard)
        trunk_rows.append(space.parking.put(*trunk.add(shares)))
        spectra += own_spectra
    discard(rows for rows, _ in windows)
    space.check_limit()
    levels = trunk.levels()
    spectra += [[spectrum(level.raw), spectrum(level.adjusted)] for level in levels]
    statistics = Statistics(spectra, int(levels[0].raw.sum()), words - 1)
    return CorpusCounts(routes, levels, counted, trunk_rows, statistics)


def estimate(
    counts: CorpusCounts, rules: list[OrderSmoothing], space: Workspace, park: bool
) -> Estimate:
    """Smooth the counts, and use them up. With `park`, the regions are parked as they are made."""
    routes, trunk, shards = counts.routes, counts.trunk, counts.shards
    unigram_probs = smooth(trunk[0], rules[0], np.array([1 / counts.statistics.words]))[0]
    no_rows, no_values = [np.empty(0, np.uint32)] * len(trunk), [np.empty(0)] * (len(trunk) - 1)
    own, probs = weigh(space.parking, routes, rules, trunk, no_rows, [unigram_probs, *no_values])
    tasks = ((shard, counts.of_copies(s, probs)) for s, shard in enumerate(shards))
    task = partial(weigh_shard, space.parking, routes, rules)
    weighed: list[Weighed] = [own, *space.stage("Smoothing", task, tasks, len(shards))]
    probs.clear()
    for shard in shards:
        discard(shard.raw)
        shard.raw.clear()

    entries_in = np.array([part.entries for part in weighed], np.int64)
    usual = log10(np.array([usual_backoff(rule) for rule in rules[1:]]))
    mail = [(part.mail, part.mail_starts) for part in weighed]

    def indexing(s: int, shard: Shard, references: list[np.ndarray]) -> Indexing:
        inbox = [(letters, at[s], at[s + 1]) for letters, at in mail if at[s] < at[s + 1]]
        first_references = (slots_for(entries_in[TRUNK]) * (s != TRUNK)).tolist()
        part, links = weighed.pop(0), (shard.suffix, shard.oldest, shard.copies)
        return Indexing(*links, references, part.log_probs, part.entries, first_references, inbox)

    whole = Shard(
        [level.suffix for level in trunk], [level.oldest for level in trunk], [*no_rows], []
    )
    work = indexing(TRUNK, whole, [trunk[0].oldest, *no_rows[1:]])
    weights = backoffs(work, usual)
    unigrams = _unigram_weights(trunk[0], unigram_probs, next(weights, 0))
    trunk_cells, references = index(work, weights)

    def cells(trunk_cells: np.ndarray) -> Iterator[Spillable]:
        yield trunk_cells
        del trunk_cells
        started: deque[Indexing] = deque()

        def tasks() -> Iterator[Indexing]:
            for s in range(len(shards)):
                started.append(indexing(s + 1, shards.pop(0), counts.of_copies(s, references)))
                yield started[-1]

        task = partial(index_shard, usual, space.parking if park or space.remote else None)
        for part in space.stage("Indexing", task, tasks(), len(shards)):
            done = started.popleft()
            discard([*done.suffix, *done.log_probs])
            yield part

    counts.trunk = []
    return Estimate(unigrams, routes, entries_in, cells(trunk_cells))


def _unigram_weights(level: Level, probs: np.ndarray, backoff: np.ndarray | int) -> np.ndarray:
    weights = np.empty((len(probs), 2), np.float32)
    weights[:, 0], weights[:, 1] = np.minimum(log10(probs), 0), backoff
    weights[(level.raw == 0) & (level.oldest != BOS), 1] = 0  # Nothing has followed these.
    weights[BOS, 0] = 0  # As KenLM has it.
    return weights
