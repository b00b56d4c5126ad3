"""The last two stages for one shard: smoothing it, and making its regions of the table.

A context's back-off is worked out where its continuations are, but stored with the context as an
n-gram, in another shard. So it is sent as a record, keyed by a 64-bit hash. Most contexts occur
once and have the same back-off, and need none.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from tallygram.lm.estimate.count import Level, Shard
from tallygram.lm.estimate.ngram_hash import EMPTY_HASH, KeyIndex, extend_hashes
from tallygram.lm.estimate.smoothers import OrderSmoothing, smooth, usual_backoff
from tallygram.lm.estimate.spill import Spillable, SpillStore
from tallygram.lm.tables.hashed_layout import fill_region, rank_all, region_sizes, sort_keys
from tallygram.lm.tables.shards import ROOT, SHARED, follow
from tallygram.lm.vocabulary import EOS
from tallygram.runtime.jit.kernel import kernel

BACKOFF_RECORD = np.dtype([("hash", np.uint64), ("backoff", np.float32)])


class Interpolated(NamedTuple):
    log_probs: list[Spillable]  # By order from 2. NaN marks what is pruned or is the shared's.
    entries: list[int]
    sent_records: Spillable  # Letters, sorted by the shard that they go to.
    record_starts: np.ndarray


def log10(values: np.ndarray) -> np.ndarray:
    narrow = values.astype(np.float32)
    with np.errstate(divide="ignore"):
        np.log10(narrow, out=narrow)
        if narrow.min(initial=0) < -30:  # Too small for single precision.
            narrow[:] = np.log10(values)
    return narrow


@kernel
def _describe(
    routes: np.ndarray,
    example: np.ndarray,
    suffix: np.ndarray,
    oldest: np.ndarray,
    lower_context: np.ndarray,
    lower_places: np.ndarray,
    parents: np.ndarray,
    words: np.ndarray,
    places: np.ndarray,
) -> None:
    for h in range(len(example)):
        parents[h], words[h] = lower_context[suffix[example[h]]], oldest[example[h]]
        places[h] = follow(routes, lower_places[parents[h]], words[h])


class Contexts:
    """The contexts of one level after another: their hashes, and their places as n-grams."""

    def __init__(self, routes: np.ndarray, unigrams: Level) -> None:
        self._routes, self._context = np.require(routes, requirements="W"), unigrams.context
        self.hashes, self.places = EMPTY_HASH, np.full(1, ROOT, np.int32)

    def advance(self, level: Level) -> None:
        parents, words = np.empty((2, len(level.example)), np.uint32)
        places = np.empty(len(level.example), np.int32)
        links = level.example, level.suffix, level.oldest, self._context
        _describe(self._routes, *links, self.places, parents, words, places)
        if self.hashes is EMPTY_HASH:  # As an n-gram, a lone word has no context to follow.
            places.fill(ROOT)
        self.hashes, self.places = extend_hashes(self.hashes, parents, words), places
        self._context = level.context


def interpolate(
    store: SpillStore,
    routes: np.ndarray,
    rules: list[OrderSmoothing],
    levels: Iterable[Level],
    copies: list[np.ndarray],
    shared_probs: list[np.ndarray],
) -> tuple[Interpolated, list[np.ndarray]]:
    """Smooth levels whose rows `copies` have `shared_probs`. Also returns the probabilities."""
    levels = iter(levels)
    contexts, probs = Contexts(routes, next(levels)), [shared_probs[0]]
    log_probs, entries = [], []
    records, shards = [np.empty(0, BACKOFF_RECORD)], [np.empty(0, np.int32)]
    for level, rule, rows, known in zip(
        levels, rules[1:], copies[1:], shared_probs[1:], strict=True
    ):
        prob, backoff = smooth(level, rule, probs[-1])
        prob[rows] = known
        probs.append(prob)
        log_prob = np.minimum(log10(prob), 0)
        log_prob[rows] = np.nan
        if rule.prune:
            log_prob[level.raw <= rule.prune] = np.nan
        log_probs.append(log_prob)
        entries.append(len(prob) - int(np.count_nonzero(np.isnan(log_prob))))
        contexts.advance(level)
        unusual = backoff != usual_backoff(rule)
        unusual[level.context[rows]] = False
        sent = np.flatnonzero(unusual)
        records.append(np.empty(len(sent), BACKOFF_RECORD))
        records[-1]["hash"], records[-1]["backoff"] = contexts.hashes[sent], log10(backoff[sent])
        shards.append(contexts.places[sent])
    to = np.concatenate(shards).clip(SHARED).astype(np.min_scalar_type(routes.max()))
    starts = np.append(0, np.bincount(to, minlength=routes.max() + 1).cumsum())
    (sent_records,) = store.put(np.concatenate(records).take(np.argsort(to, kind="stable")))
    return Interpolated(store.put(*log_probs), entries, sent_records, starts), probs


def interpolate_shard(
    store: SpillStore,
    routes: np.ndarray,
    rules: list[OrderSmoothing],
    task: tuple[Shard, list[np.ndarray]],
) -> Interpolated:
    shard, shared_probs = task
    levels = shard.levels(any(rule.counts == "adjusted" for rule in rules))
    return interpolate(
        store, routes, rules, levels, [rows[:] for rows in shard.copies], shared_probs
    )[0]


class Indexing(NamedTuple):
    """What a shard's regions are made from. Lists go by order, from 1 unless they say otherwise."""

    suffix: list[Spillable]
    oldest: list[Spillable]
    copies: list[Spillable]
    shared_references: list[np.ndarray]  # Of the copies.
    log_probs: list[Spillable]  # From 2, as are the next two.
    entries: list[int]
    first_references: list[int]
    received: list[tuple[Spillable, int, int]]


def backoffs(task: Indexing, usual: np.ndarray) -> Iterator[np.ndarray]:
    """The log10 back-off of every row, an order at a time."""
    nothing_follows = np.zeros(1, BACKOFF_RECORD)  # N-grams that end with EOS are given the hash 0.
    records = np.concatenate(
        [nothing_follows, *(sent_records[a:b] for sent_records, a, b in task.received)]
    )
    index, hashes = KeyIndex(), EMPTY_HASH
    values = np.empty(len(records) + 1, np.float32)
    values[index.add(records["hash"].copy())] = records["backoff"]
    for k, values[-1] in enumerate(usual):
        oldest = task.oldest[k][:].astype(np.uint32, copy=False)
        hashes = extend_hashes(hashes, task.suffix[k][:], oldest)
        if k == 0:
            hashes[oldest == EOS] = 0
        yield values.take(index.find(hashes))


def index(task: Indexing, weights: Iterator[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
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
            region, sort_keys(ranks, rows), oldest, log_prob, next(weights, log_prob)
        )
        slots += np.uint32(task.first_references[k - 1])
        slots[task.copies[k][:]] = task.shared_references[k]
        references.append(slots)
    return cells, references


def index_shard(usual: np.ndarray, store: SpillStore | None, task: Indexing) -> Spillable:
    weights = backoffs(task, usual)
    next(weights, None)  # Unigrams are the shared's.
    cells = index(task, weights)[0]
    return cells if store is None else store.put(cells)[0]
