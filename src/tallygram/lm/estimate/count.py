"""Dealing a corpus out to shards, and counting the n-grams of one shard."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallygram.lm.estimate.corpus_ids import Chunk, load_chunks
from tallygram.lm.estimate.spill import Spillable, SpillStore, narrowest
from tallygram.lm.tables.shards import ROOT, follow, follow_all
from tallygram.lm.vocabulary import BOS, EOS
from tallygram.runtime.jit.intrinsics import choose
from tallygram.runtime.jit.kernel import kernel, prefetch

U64 = np.uint64
COUNTS_TALLIED = 7  # Counts of counts are kept for counts below this.


class Level(NamedTuple):
    """The distinct n-grams of one order. Each is its oldest word and a row of the level below."""

    suffix: np.ndarray
    oldest: np.ndarray
    raw: np.ndarray  # How often it occurs.
    adjusted: np.ndarray  # How many words precede it; if none can, how often it occurs.
    context: np.ndarray  # The number of its context in this level.
    example: np.ndarray  # For each context, one of its n-grams.


class PartialCounts(NamedTuple):
    """A shard's part of the counts of the shared's n-grams of one order."""

    suffix: np.ndarray  # A row of the share below.
    oldest: np.ndarray
    raw: np.ndarray
    preceded: np.ndarray  # By how many words, counting only longer n-grams outside the shared.


@dataclass
class Shard:
    """A shard's levels while they wait. They hold copies of the shared's n-grams as suffixes."""

    suffix: list[Spillable]
    oldest: list[Spillable]
    copies: list[Spillable]  # The rows that belong to the shared.
    raw: list[Spillable]

    def levels(self, with_adjusted: bool = True) -> Iterator[Level]:
        context, suffix = np.zeros(1, np.uint32), self.suffix[0][:]
        for k in range(len(self.suffix)):
            oldest = self.oldest[k][:].astype(np.uint32, copy=False)
            lower, adjusted = context, self.raw[k][:]
            context, example = np.zeros((2, len(oldest) + 1), np.uint32)
            found = _number_contexts(suffix, oldest, lower, context, example) if k else 1
            level = Level(suffix, oldest, adjusted, adjusted, context[:-1], example[:found])
            if k + 1 < len(self.suffix):
                suffix = self.suffix[k + 1][:]
                if with_adjusted:
                    preceded = tally(suffix, len(oldest))
                    level = level._replace(adjusted=adjust(oldest, level.raw, preceded))
            yield level


@kernel
def _number_contexts(
    suffix: np.ndarray,
    oldest: np.ndarray,
    lower: np.ndarray,
    context: np.ndarray,
    example: np.ndarray,
) -> int:
    """In a shard, a context's n-grams are next to each other."""
    found, previous = 0, ~U64(0)
    for i in range(len(suffix)):
        key = U64(lower[suffix[i]]) << U64(32) | U64(oldest[i])
        found += key != previous
        context[i], example[U64(found - 1)], previous = found - 1, i, key
    return found


@kernel
def _tally(ids: np.ndarray, counts: np.ndarray) -> None:
    for i in ids:
        counts[i] += 1


def tally(ids: np.ndarray, size: int) -> np.ndarray:
    counts = np.zeros(size, np.uint32)
    _tally(ids, counts)
    return counts


def adjust(oldest: np.ndarray, raw: np.ndarray, preceded: np.ndarray) -> np.ndarray:
    return preceded + raw * (oldest == BOS)


def counts_of_counts(counts: np.ndarray) -> np.ndarray:
    """How many n-grams have each count from 1; at 0, how many there are."""
    ones_up = (np.count_nonzero(counts == count) for count in range(1, COUNTS_TALLIED))
    return np.array([np.count_nonzero(counts), *ones_up])


@kernel
def _route(tokens: np.ndarray, order: int, routes: np.ndarray, shards: np.ndarray) -> None:
    """The shard of each token after the padding. BOS is never predicted, and gets none."""
    for i in range(order, len(tokens)):
        place, depth = ROOT, 1
        while place <= 0 and depth < order and tokens[U64(i - depth)] != EOS:
            place, depth = follow(routes, place, tokens[U64(i - depth)]), depth + 1
        while place <= 0:  # All its n-grams are the shared's, so any shard can count them.
            place = follow(routes, place, i)
        shards[U64(i - order)] = place * (tokens[U64(i)] != BOS)


@kernel
def _scatter(tokens: np.ndarray, shards: np.ndarray, ends: np.ndarray, windows: np.ndarray) -> None:
    order = windows.shape[1]
    for i in range(len(shards)):
        row = U64(ends[shards[i]])
        ends[shards[i]] += 1
        prefetch(windows, np.int64(row + U64(8)) * order)
        for k in range(order):
            windows[row, k] = tokens[U64(i + order - k)]


def partition(
    store: SpillStore,
    routes: np.ndarray,
    order: int,
    limited: np.ndarray | None,
    chunks: list[Chunk],
) -> tuple[Spillable, np.ndarray]:
    """Each token with its history, newest first, sorted by shard; and where each shard starts.

    A history that reaches back past BOS has EOS next, where counting stops.
    """
    tokens = np.concatenate([np.full(order, EOS, np.uint32), load_chunks(chunks, limited)])
    shards = np.empty(len(tokens) - order, np.uint32)
    _route(tokens, order, np.require(routes, requirements="W"), shards)
    starts = np.append(0, np.cumsum(tally(shards, routes.max() + 1), dtype=np.int64))
    windows = np.empty((len(shards), order), np.min_scalar_type(tokens.max()))
    _scatter(tokens, shards, starts.copy(), windows)
    return store.put(windows[starts[1] :])[0], starts - starts[1]


@kernel
def _group_by_context(
    older: np.ndarray, rows: np.ndarray, seen: np.ndarray, ends: np.ndarray, regrouped: np.ndarray
) -> int:
    """Split each context's rows by the word before it. Returns the number of rows that have none.

    A row is (token, its newest word, its n-gram, its context), and a context's rows are together.
    `seen[word]` is the last context made with a word, and context 0 gathers the rows that end.
    """
    contexts, first, parent = 1, 1, -1
    for j in range(len(rows)):
        first, parent = choose(rows[j, 3] != parent, contexts, first), rows[j, 3]
        word = older[rows[j, 0]]
        new = (seen[word] < first) & (word != EOS)
        context = choose(new, contexts, seen[word])
        seen[word], rows[j, 3] = context, context
        contexts += new
        ends[U64(context + 1)] += 1
    for context in range(1, contexts):
        ends[context] += ends[context - 1]
    for j in range(len(rows)):
        to = ends[rows[j, 3]]
        ends[rows[j, 3]] = to + 1
        for field in range(4):
            regrouped[to, field] = rows[j, field]
    return ends[0]


@kernel
def _count_ngrams(
    older: np.ndarray,
    rows: np.ndarray,
    seen: np.ndarray,
    suffix: np.ndarray,
    oldest: np.ndarray,
    raw: np.ndarray,
) -> int:
    """Number the distinct words after each context. `seen[word]` is its last n-gram, plus one."""
    ngrams, first, context = 0, 0, -1
    for j in range(len(rows)):
        first, context = choose(rows[j, 3] != context, ngrams, first), rows[j, 3]
        word = rows[j, 1]
        new = seen[word] <= first
        ngram = U64(choose(new, ngrams, np.int64(seen[word]) - 1))
        ngrams += new
        suffix[ngram], oldest[ngram] = rows[j, 2], older[rows[j, 0]]
        seen[word], rows[j, 2] = ngram + U64(1), ngram
        raw[ngram] += 1
    return ngrams


def _count_levels(pieces: list[np.ndarray], order: int, words: int) -> Iterator[list[np.ndarray]]:
    """Sorts the tokens by context, one more word at each order. Nothing is hashed."""
    size = sum(map(len, pieces))
    rows, spare = np.zeros((size, 4), np.uint32), np.empty((size, 4), np.uint32)
    older, seen = np.empty(size, np.uint32), np.empty(words, np.uint32)
    for k in range(order):
        np.concatenate([piece[:, k] for piece in pieces], out=older)
        if k == 0:
            rows[:, 0], rows[:, 1] = np.arange(size), older
        else:
            seen.fill(0)
            ended = _group_by_context(older, rows, seen, np.zeros(len(rows) + 2, np.uint32), spare)
            rows, spare = spare[ended : len(rows)], rows
        seen.fill(0)
        level = [*np.empty((2, len(rows)), np.uint32), np.zeros(len(rows), np.uint32)]
        ngrams = _count_ngrams(older, rows, seen, *level)
        yield [column[:ngrams] for column in level]


def count_shard(
    store: SpillStore, routes: np.ndarray, words: int, slices: list[tuple[Spillable, int, int]]
) -> tuple[Shard, list[PartialCounts], np.ndarray]:
    """Also returns the spectra of its own n-grams: by order, raw and then adjusted."""
    pieces = [windows[start:stop] for windows, start, stop in slices]
    order = pieces[0].shape[1]
    suffix, oldest, raw = zip(*_count_levels(pieces, order, words), strict=True)
    del pieces
    copies, links = _shared_copies(routes, suffix, oldest)
    shares, spectra = [], np.zeros((order, 2, COUNTS_TALLIED), np.int64)
    for k, rows in enumerate(copies):
        adjusted, outside = raw[k], np.zeros(len(rows), np.uint32)
        if k + 1 < order:
            preceded = tally(suffix[k + 1], len(raw[k]))
            adjusted = adjust(oldest[k], raw[k], preceded)
            outside = preceded[rows] - tally(links[k + 1], len(rows))
        shares.append(PartialCounts(links[k], oldest[k][rows], raw[k][rows], outside))
        spectra[k] = [
            counts_of_counts(counts) - counts_of_counts(counts[rows])
            for counts in (raw[k], adjusted)
        ]
    stored = store.put(*suffix, *map(narrowest, oldest), *copies)
    columns = stored[:order], stored[order : 2 * order], stored[2 * order :]
    return Shard(*columns, store.put(*map(narrowest, raw))), shares, spectra


def _shared_copies(
    routes: np.ndarray, suffix: tuple[np.ndarray, ...], oldest: tuple[np.ndarray, ...]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each level's rows that belong to the shared, and their suffixes' places among those below."""
    copies, links = [np.arange(len(oldest[0]), dtype=np.uint32)], [suffix[0].copy()]
    places = np.full(len(oldest[0]), ROOT, np.int32)
    for k in range(1, len(suffix)):
        rows: np.ndarray = np.empty(0, np.uint32)
        link = rows
        if len(places):
            among = np.full(len(oldest[k - 1]), -1, np.int32)
            among[copies[-1]] = np.arange(len(places))
            link = among.take(suffix[k])
            rows = np.flatnonzero(link >= 0)
            places = follow_all(routes, places[link[rows]], oldest[k][rows])
            rows, places = rows[places <= 0], places[places <= 0]
        copies.append(rows.astype(np.uint32))
        links.append(link[rows].astype(np.uint32))
    return copies, links
