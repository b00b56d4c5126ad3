"""The stages of estimation, in order: read, partition, count, interpolate, index.

Each stage is a map over blocks or shards. Threads, a memory limit and a cluster differ only in
the `Workspace`: what runs the map, and where its results wait for the next stage.
docs/architecture.md follows a small corpus through three shards.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from tallygram.io.container import Pieces
from tallygram.lm.estimate.backoff_exchange import records_for
from tallygram.lm.estimate.corpus_ids import Chunk, CorpusIds
from tallygram.lm.estimate.count import COUNT_BINS, Level, Shard, count_shard, counts_of_counts
from tallygram.lm.estimate.index import Indexing, index, index_shard
from tallygram.lm.estimate.interpolate import (
    Interpolated,
    interpolate,
    interpolate_shard,
    kept_rows,
    log10,
    singleton_backoff,
    smooth,
)
from tallygram.lm.estimate.partition import partition
from tallygram.lm.estimate.shared_ngrams import SharedCounter
from tallygram.lm.estimate.smoothers import OrderSmoothing, OrderStatistics
from tallygram.lm.estimate.spill import Spillable, discard
from tallygram.lm.estimate.workspace import Workspace
from tallygram.lm.tables.base import Listing
from tallygram.lm.tables.hashed_layout import (
    cells_per_slot,
    listings,
    read_only,
    region_sizes,
    slots_for,
)
from tallygram.lm.tables.shards import SHARED, balanced_routes
from tallygram.lm.vocabulary import BOS

_SAMPLE_PER_SHARD = 2000
_BYTES_PER_WORD, _SHARED_BYTES_PER_SHARD = 200, 500_000  # Roughly, for words in English.


@dataclass
class CorpusCounts:
    """A counted corpus. `shards[0]` is shard 1, since shard 0 is that of the shared n-grams."""

    routes: np.ndarray
    shared: list[Level]
    shards: list[Shard]
    shared_rows: list[list[Spillable]]  # By shard and order: the shared row of each of its copies.
    counts_of_counts: np.ndarray  # Orders by 2 (raw, continuation) by `COUNT_BINS`.
    tokens: int
    words: int  # Those that can be predicted.

    @property
    def ngrams(self) -> list[int]:
        """How many there are of each order."""
        return [self.words + 1, *self.counts_of_counts[1:, 0, 0].tolist()]

    def of_copies(self, shard: int, values: list[np.ndarray]) -> list[np.ndarray]:
        """Of the values for the shared n-grams, those for the copies in `shards[shard]`."""
        return [v.take(rows[:]) for v, rows in zip(values, self.shared_rows[shard], strict=False)]

    def statistics(self, order: int) -> list[OrderStatistics]:
        """For a model of this order, which may be lower than the one counted."""
        return [
            OrderStatistics(n, n == order, raw, continuation, self.tokens, self.words)
            for n, (raw, continuation) in enumerate(self.counts_of_counts[:order].tolist(), 1)
        ]


@dataclass
class Estimate:
    """The parts of `HashTables`, whose cells are made only as they are asked for.

    Either read `cells` once, or call `region` and `listings` any number of times, on any thread.
    """

    unigrams: np.ndarray
    routes: np.ndarray
    entries_in: np.ndarray
    # Yields the cells of each shard from 0. Its argument says whether they will have to wait.
    make_cells: Callable[[bool], Iterator[Spillable]]
    _made: list[Spillable] = field(default_factory=list)
    _making: threading.Lock = field(default_factory=threading.Lock)

    @property
    def order(self) -> int:
        return self.entries_in.shape[1] + 1

    @property
    def counts(self) -> list[int]:
        return [len(self.unigrams), *self.entries_in.sum(axis=0).tolist()]

    @cached_property
    def starts(self) -> np.ndarray:
        sizes = region_sizes(self.entries_in)
        return sizes.cumsum().reshape(sizes.shape) - sizes

    @property
    def cells(self) -> Pieces:
        def parts() -> Iterator[np.ndarray]:
            for part in self.make_cells(False):
                yield part[:]
                discard([part])

        return Pieces(np.dtype(np.uint32), (int(region_sizes(self.entries_in).sum()),), parts())

    @property
    def _stored_cells(self) -> list[Spillable]:
        with self._making:
            self._made = self._made or list(self.make_cells(True))
        return self._made

    def region(self, shard: int, order: int) -> np.ndarray:
        start = self.starts[shard, order - 2] - self.starts[shard, 0]
        slots, width = (
            slots_for(self.entries_in[shard, order - 2]),
            cells_per_slot(order, self.order),
        )
        return read_only(
            self._stored_cells[shard][start : start + slots * width].reshape(-1, width)
        )

    def listings(self, order: int) -> Iterator[Listing]:
        return listings(self.unigrams, self.region, len(self._stored_cells), order)


def _groups(chunks: list[Chunk], tokens: int) -> list[list[Chunk]]:
    """Runs of chunks with about this many tokens in each."""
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
    """Partition the corpus, and count every n-gram. This uses up `tokens.chunks`."""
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
    shared, totals = SharedCounter(order, words), np.zeros((order, 2, COUNT_BINS), np.int64)
    counted, shared_rows = [], []
    counter = partial(count_shard, space.store, routes, words)
    for shard, partials, own_counts_of_counts in space.stage("Counting", counter, slices, shards):
        counted.append(shard)
        shared_rows.append(space.store.put(*shared.add(partials)))
        totals += own_counts_of_counts
    discard(rows for rows, _ in windows)
    space.check_limit()
    levels = shared.levels()
    totals += [[counts_of_counts(lv.raw), counts_of_counts(lv.continuation)] for lv in levels]
    predicted = int(levels[0].raw.sum())
    return CorpusCounts(routes, levels, counted, shared_rows, totals, predicted, words - 1)


def estimate(counts: CorpusCounts, rules: list[OrderSmoothing], space: Workspace) -> Estimate:
    """Interpolate and index, the shared n-grams first in each stage. This uses up the counts."""
    routes, shared, shards = counts.routes, counts.shared, counts.shards
    uniform = np.array(
        [1 / (counts.words if rules[0].kept_words is None else rules[0].kept_words - 1)]
    )
    unigram_probs = smooth(shared[0], rules[0], uniform, kept_rows(shared[0], rules[0], None))[0]
    no_rows, no_values = [np.empty(0, np.uint32)] * len(shared), [np.empty(0)] * (len(shared) - 1)
    first, probs = interpolate(
        space.store, routes, rules, shared, no_rows, [unigram_probs, *no_values]
    )
    tasks = ((shard, counts.of_copies(s, probs)) for s, shard in enumerate(shards))
    task = partial(interpolate_shard, space.store, routes, rules)
    interpolated = [first, *space.stage("Smoothing", task, tasks, len(shards))]
    probs.clear()
    singleton_backoffs = log10(np.array([singleton_backoff(rule) for rule in rules[1:]]))
    found = index_all(counts, unigram_probs, interpolated, singleton_backoffs, space)
    found.unigrams = found.unigrams[: rules[0].kept_words]
    return found


def index_all(
    counts: CorpusCounts,
    unigram_probs: np.ndarray,
    interpolated: list[Interpolated],
    default_backoffs: np.ndarray,
    space: Workspace,
) -> Estimate:
    """The last stage. By order, `default_backoffs` serve the n-grams for which none was sent."""
    routes, shared, shards = counts.routes, counts.shared, counts.shards
    for shard in shards:
        discard(shard.raw)
        shard.raw.clear()
    no_rows = [np.empty(0, np.uint32)] * len(shared)
    entries_in = np.array([part.entries for part in interpolated], np.int64)
    sent = [part.backoffs for part in interpolated]

    def indexing(s: int, shard: Shard, references: list[np.ndarray]) -> Indexing:
        first_references = (slots_for(entries_in[SHARED]) * (s != SHARED)).tolist()
        part, links = interpolated.pop(0), (shard.suffix, shard.oldest, shard.copies)
        return Indexing(
            *links, references, part.log_probs, part.entries, first_references, records_for(s, sent)
        )

    as_shard = Shard([lv.suffix for lv in shared], [lv.oldest for lv in shared], [*no_rows], [])
    work = indexing(SHARED, as_shard, [shared[0].oldest, *no_rows[1:]])
    backoffs = work.backoffs(default_backoffs)
    unigrams = _unigram_weights(shared[0], unigram_probs, next(backoffs, 0))
    shared_cells, references = index(work, backoffs)
    unwritten = [shared_cells]

    def make_cells(will_wait: bool) -> Iterator[Spillable]:
        yield unwritten.pop()
        started: deque[Indexing] = deque()

        def tasks() -> Iterator[Indexing]:
            for s in range(len(shards)):
                started.append(indexing(s + 1, shards.pop(0), counts.of_copies(s, references)))
                yield started[-1]

        store = space.store if will_wait or space.remote else None
        task = partial(index_shard, default_backoffs, store)
        for part in space.stage("Indexing", task, tasks(), len(shards)):
            done = started.popleft()
            discard([*done.suffix, *done.log_probs])
            yield part

    counts.shared = []
    return Estimate(unigrams, routes, entries_in, make_cells)


def _unigram_weights(level: Level, probs: np.ndarray, backoff: np.ndarray | int) -> np.ndarray:
    """Each word's log10 probability and back-off."""
    weights = np.empty((len(probs), 2), np.float32)
    weights[:, 0], weights[:, 1] = np.minimum(log10(probs), 0), backoff
    weights[(level.raw == 0) & (level.oldest != BOS), 1] = 0  # Nothing has followed these.
    weights[BOS, 0] = 0  # As KenLM has it.
    return weights
