"""Raw and continuation counts of the n-grams in one shard.

Tokens are sorted by their context, one more word of it at each order, and nothing is hashed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallygram.lm.estimate.spill import Spillable, SpillSlice, SpillStore, narrowest
from tallygram.lm.tables.shards import ROOT, follow_all
from tallygram.lm.vocabulary import BOS, EOS
from tallygram.runtime.jit.intrinsics import choose
from tallygram.runtime.jit.kernel import kernel

U64 = np.uint64
COUNT_BINS = 7  # Counts of counts are kept for counts below this.

# The columns of a token's row while it is sorted: its place among the shard's tokens, its word,
# and the numbers of the longest n-gram that ends with it so far and of that n-gram's context.
_TOKEN, _WORD, _NGRAM, _CONTEXT = range(4)


class Level(NamedTuple):
    """The distinct n-grams of one order. Each is its oldest word and a row of the level below."""

    suffix: np.ndarray
    oldest: np.ndarray
    raw: np.ndarray  # How often it occurs.
    continuation: np.ndarray  # See `continuation_counts`. At the highest order, it is `raw`.
    context: np.ndarray  # The number of its context in this level.
    example: np.ndarray  # For each context, one of its n-grams.


class PartialCounts(NamedTuple):
    """A shard's part of the counts of the shared n-grams of one order."""

    suffix: np.ndarray  # A row of the partial counts of the order below.
    oldest: np.ndarray
    raw: np.ndarray
    preceded: np.ndarray  # By how many words, counting only longer n-grams that are not shared.


@dataclass
class Shard:
    """A shard's levels between stages. Shared n-grams are among them, as the suffixes of others."""

    suffix: list[Spillable]
    oldest: list[Spillable]
    copies: list[Spillable]  # The rows that are copies of shared n-grams.
    raw: list[Spillable]

    def levels(self, with_continuation: bool = True) -> Iterator[Level]:
        """Load each order in turn. Without `with_continuation`, raw counts stand for both."""
        context, suffix = np.zeros(1, np.uint32), self.suffix[0][:]
        for k in range(len(self.suffix)):
            oldest = self.oldest[k][:].astype(np.uint32, copy=False)
            lower, raw = context, self.raw[k][:]
            context, example = np.zeros((2, len(oldest) + 1), np.uint32)
            found = _number_contexts(suffix, oldest, lower, context, example) if k else 1
            level = Level(suffix, oldest, raw, raw, context[:-1], example[:found])
            if k + 1 < len(self.suffix):
                suffix = self.suffix[k + 1][:]
                if with_continuation:
                    preceded = occurrences(suffix, len(oldest))
                    level = level._replace(
                        continuation=continuation_counts(oldest, level.raw, preceded)
                    )
            yield level


@kernel
def _number_contexts(
    suffix: np.ndarray,
    oldest: np.ndarray,
    lower: np.ndarray,
    context: np.ndarray,
    example: np.ndarray,
) -> int:
    """Fill in a level's `context` and `example`, and return the number of its contexts.

    A context is an oldest word and a context of the `lower` level. Its n-grams are adjacent.
    """
    found, previous = 0, ~U64(0)
    for i in range(len(suffix)):
        key = U64(lower[suffix[i]]) << U64(32) | U64(oldest[i])
        found += key != previous
        context[i], example[U64(found - 1)], previous = found - 1, i, key
    return found


@kernel
def _add_occurrences(ids: np.ndarray, counts: np.ndarray) -> None:
    """Add one to the count of each id."""
    for i in ids:
        counts[i] += 1


def occurrences(ids: np.ndarray, size: int) -> np.ndarray:
    """`np.bincount` in 32 bits, without the GIL."""
    counts = np.zeros(size, np.uint32)
    _add_occurrences(ids, counts)
    return counts


def continuation_counts(oldest: np.ndarray, raw: np.ndarray, preceded: np.ndarray) -> np.ndarray:
    """Kneser-Ney's count of an n-gram: the number of distinct words that have `preceded` it.

    That is the number of longer n-grams whose suffix it is. No word can come before <s>, so an
    n-gram that starts with it keeps its raw count.
    """
    return preceded + raw * (oldest == BOS)


def counts_of_counts(counts: np.ndarray) -> np.ndarray:
    """How many n-grams have each count from 1; at 0, how many there are."""
    ones_up = (np.count_nonzero(counts == count) for count in range(1, COUNT_BINS))
    return np.array([np.count_nonzero(counts), *ones_up])


@kernel
def _group_by_context(
    older: np.ndarray, rows: np.ndarray, seen: np.ndarray, ends: np.ndarray, regrouped: np.ndarray
) -> int:
    """Split each context's rows by the word before it. Returns the number of rows that have none.

    This is a counting sort from `rows` into `regrouped`. `older[token]` is the word before the
    context, and `seen[word]` the last context made with it. Context 0 gathers the rows whose
    history has ended.
    """
    contexts, first, parent = 1, 1, -1
    for j in range(len(rows)):
        first, parent = choose(rows[j, _CONTEXT] != parent, contexts, first), rows[j, _CONTEXT]
        word = older[rows[j, _TOKEN]]
        new = (seen[word] < first) & (word != EOS)
        context = choose(new, contexts, seen[word])
        seen[word], rows[j, _CONTEXT] = context, context
        contexts += new
        ends[U64(context + 1)] += 1
    for context in range(1, contexts):
        ends[context] += ends[context - 1]
    for j in range(len(rows)):
        to = ends[rows[j, _CONTEXT]]
        ends[rows[j, _CONTEXT]] = to + 1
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
    """Make an n-gram of each distinct word after each context, and count it. Returns how many.

    `seen[word]` is one more than the number of the last n-gram that ended with the word.
    """
    ngrams, first, context = 0, 0, -1
    for j in range(len(rows)):
        first, context = choose(rows[j, _CONTEXT] != context, ngrams, first), rows[j, _CONTEXT]
        word = rows[j, _WORD]
        new = seen[word] <= first
        ngram = U64(choose(new, ngrams, np.int64(seen[word]) - 1))
        ngrams += new
        suffix[ngram], oldest[ngram] = rows[j, _NGRAM], older[rows[j, _TOKEN]]
        seen[word], rows[j, _NGRAM] = ngram + U64(1), ngram
        raw[ngram] += 1
    return ngrams


def _count_levels(pieces: list[np.ndarray], order: int, words: int) -> Iterator[list[np.ndarray]]:
    """The suffix, oldest word and raw count of every n-gram, an order at a time."""
    size = sum(map(len, pieces))
    rows, spare = np.zeros((size, 4), np.uint32), np.empty((size, 4), np.uint32)
    older, seen = np.empty(size, np.uint32), np.empty(words, np.uint32)
    for k in range(order):
        np.concatenate([piece[:, k] for piece in pieces], out=older)
        if k == 0:
            rows[:, _TOKEN], rows[:, _WORD] = np.arange(size), older
        else:
            seen.fill(0)
            ended = _group_by_context(older, rows, seen, np.zeros(len(rows) + 2, np.uint32), spare)
            rows, spare = spare[ended : len(rows)], rows
        seen.fill(0)
        level = [*np.empty((2, len(rows)), np.uint32), np.zeros(len(rows), np.uint32)]
        ngrams = _count_ngrams(older, rows, seen, *level)
        yield [column[:ngrams] for column in level]


def count_shard(
    store: SpillStore, routes: np.ndarray, words: int, slices: list[SpillSlice]
) -> tuple[Shard, list[PartialCounts], np.ndarray]:
    """Count the tokens that `partition` dealt to one shard.

    Also returns its part of the shared n-grams' counts, and its own n-grams' counts of counts: by
    order, raw and then continuation.
    """
    pieces = [windows[start:stop] for windows, start, stop in slices]
    order = pieces[0].shape[1]
    suffix, oldest, raw = zip(*_count_levels(pieces, order, words), strict=True)
    del pieces
    copies, links = _shared_copies(routes, suffix, oldest)
    partials, own_counts_of_counts = [], np.zeros((order, 2, COUNT_BINS), np.int64)
    for k, rows in enumerate(copies):
        continuation, outside = raw[k], np.zeros(len(rows), np.uint32)
        if k + 1 < order:
            preceded = occurrences(suffix[k + 1], len(raw[k]))
            continuation = continuation_counts(oldest[k], raw[k], preceded)
            outside = preceded[rows] - occurrences(links[k + 1], len(rows))
        partials.append(PartialCounts(links[k], oldest[k][rows], raw[k][rows], outside))
        own_counts_of_counts[k] = [
            counts_of_counts(counts) - counts_of_counts(counts[rows])
            for counts in (raw[k], continuation)
        ]
    stored = store.put(*suffix, *map(narrowest, oldest), *copies)
    columns = stored[:order], stored[order : 2 * order], stored[2 * order :]
    return Shard(*columns, store.put(*map(narrowest, raw))), partials, own_counts_of_counts


def _shared_copies(
    routes: np.ndarray, suffix: tuple[np.ndarray, ...], oldest: tuple[np.ndarray, ...]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each level's rows that are shared n-grams, and their suffixes' places among those below."""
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
