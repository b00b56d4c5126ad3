"""Tables from lists of n-grams, an order at a time: for ARPA files, pruning and mixing."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from tallygram.lm.estimate.key_index import pair_keys
from tallygram.lm.tables.base import Entries, find_rows, last_word_log_probs
from tallygram.lm.tables.hashed import HashTables
from tallygram.lm.tables.hashed_layout import fill_region, rank_of, region_sizes, sort_keys
from tallygram.lm.tables.shards import even_routes, follow, shards_for
from tallygram.runtime.jit.kernel import kernel
from tallygram.runtime.parallel import ordered_map

U64 = np.uint64
_RANK, _WORD, _LOG_PROB, _BACKOFF = range(4)  # The columns of a record.


class Prepared(NamedTuple):
    records: np.ndarray  # Sorted by shard.
    starts: np.ndarray
    orphans: Entries  # Their prefix or suffix is not in the tables.


@kernel
def _sort_by_shard(
    routes: np.ndarray,
    words: np.ndarray,
    log_prob: np.ndarray,
    backoff: np.ndarray,
    prefixes: np.ndarray,
    suffixes: np.ndarray,
    shards: np.ndarray,
    starts: np.ndarray,
    records: np.ndarray,
) -> None:
    """A counting sort of n-grams into records. `shards` comes in as their suffixes' places.

    Orphans go to the shared shard, which even routes leave empty.
    """
    for i in range(len(words)):
        linked = (prefixes[i] >= 0) & (suffixes[i] >= 0)
        shards[i] = follow(routes, shards[i], words[i, 0]) * linked
        starts[U64(shards[i] + 2)] += 1
    for shard in range(2, len(starts)):
        starts[shard] += starts[shard - 1]
    for i in range(len(words)):
        record = records[U64(starts[U64(shards[i] + 1)])]
        starts[U64(shards[i] + 1)] += 1
        record[_RANK], record[_WORD] = rank_of(suffixes[i], words[i, 0]), words[i, 0]
        record[_LOG_PROB], record[_BACKOFF] = log_prob[i], backoff[i]


class TableBuilder:
    """Give it each order from 2: `prepare` the pieces on any thread, then `add` them together.

    An n-gram that is listed again keeps its first weights, and `repeats` counts the others.
    """

    def __init__(self, unigrams: Entries, order: int, ngrams: int, threads: int | None) -> None:
        """`ngrams` is about how many there will be."""
        weights = np.empty((len(unigrams.words), 2), np.float32)
        weights[unigrams.words[:, 0]] = np.column_stack([unigrams.log_prob, unigrams.backoff])
        shards, self._threads = shards_for(ngrams), threads
        entries_in, starts = np.zeros((2, shards + 1, order - 1), np.int64)
        self._cells, self._used = np.empty(16 * ngrams // 3 + 600 * starts.size, np.uint32), 0
        self._orphans, self.repeats = [unigrams.take(slice(0))], 0
        self.tables = HashTables(weights, even_routes(shards), entries_in, starts, self._cells)

    def prepare(self, entries: Entries) -> Prepared:
        tables, (size, order) = self.tables, entries.words.shape
        prefixes, _ = tables.locate(entries.words, 0, order - 1)
        suffixes, shards = tables.locate(entries.words, 1, order)
        starts, records = np.zeros(len(tables.starts) + 2, np.int64), np.empty((size, 4), np.uint32)
        columns = entries.log_prob.view(np.uint32), entries.backoff.view(np.uint32)
        links = prefixes, suffixes, shards
        _sort_by_shard(tables.routes, entries.words, *columns, *links, starts, records)
        orphans = np.flatnonzero(shards == 0) if starts[1] else np.empty(0, int)
        return Prepared(records, starts[:-1], entries.take(orphans))

    def add(self, pieces: Iterable[Prepared]) -> None:
        pieces, tables, k = list(pieces), self.tables, len(self._orphans) - 1
        for piece in pieces:
            tables.entries_in[1:, k] += np.diff(piece.starts[1:])
        while any(repeats := self._fill(pieces, k)):  # The regions must shrink to fit.
            tables.entries_in[:, k] -= repeats
            self.repeats += sum(repeats)
        self._used += int(region_sizes(tables.entries_in)[:, k].sum())
        self._orphans.append(Entries.join([piece.orphans for piece in pieces], k + 2))
        layout = tables.unigrams, tables.routes, tables.entries_in, tables.starts
        self.tables = HashTables(*layout, self._cells[: self._used])

    def _fill(self, pieces: list[Prepared], k: int) -> list[int]:
        """Lay out and fill the regions of order `k + 2`. Returns by how much each is too large."""
        tables, sizes = self.tables, region_sizes(self.tables.entries_in)[:, k]
        tables.starts[:, k] = self._used + sizes.cumsum() - sizes
        if self._used + sizes.sum() > len(self._cells):
            grown = np.empty(2 * self._used + sizes.sum(), np.uint32)
            grown[: self._used], self._cells = self._cells[: self._used], grown

        def fill(shard: int) -> int:
            own = [p.records[p.starts[shard] : p.starts[shard + 1]] for p in pieces if shard]
            records = np.concatenate([np.empty((0, 4), np.uint32), *own])
            keys = _without_repeats(sort_keys(records[:, _RANK], np.arange(len(records))), records)
            if not (surplus := int(tables.entries_in[shard, k]) - len(keys)):
                start, columns = tables.starts[shard, k], records.T[_WORD:].copy()
                fill_region(self._cells[start : start + sizes[shard]], keys, *columns)
            return surplus

        return list(ordered_map(fill, range(len(sizes)), self._threads))

    def finish(self) -> HashTables:
        """The tables. A missing prefix or suffix is added, with what backing off would give it."""
        tables, orphans = self.tables, self._orphans
        if not any(len(section.words) for section in orphans):
            return HashTables(
                *tables.arrays[:2], tables.entries_in, tables.starts, self._cells[: self._used]
            )
        missing = [section.words[:0] for section in orphans]
        for k in range(tables.order - 1, 1, -1):
            longer = np.concatenate([orphans[k].words, missing[k]])
            parts = np.concatenate([longer[:, 1:], longer[:, :-1]])
            parts = parts[tables.locate(parts, 0, k)[0] < 0]
            unlisted = np.setdiff1d(_as_values(parts), _as_values(orphans[k - 1].words))
            missing[k - 1] = unlisted.view(np.uint32).reshape(-1, k)
        ngrams = sum(tables.counts) + sum(len(o.words) for o in orphans) + sum(map(len, missing))
        again = TableBuilder(next(tables.entries(1)), tables.order, ngrams, self._threads)
        for k, rows in enumerate(missing[1:], 1):
            log_prob = last_word_log_probs(again.tables, rows[:, 1:])
            log_prob = log_prob + find_rows(again.tables, rows[:, :-1])[1]
            added = [orphans[k], Entries(rows, log_prob, np.zeros_like(log_prob))]
            again.add(
                ordered_map(again.prepare, chain(tables.entries(k + 1), added), self._threads)
            )
        self.repeats += again.repeats
        return again.finish()


def _as_values(rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rows).view(f"V{4 * rows.shape[1]}").ravel()


def _without_repeats(keys: np.ndarray, records: np.ndarray) -> np.ndarray:
    """Sorted keys, less those whose n-gram is in an earlier record too."""
    rows, ranks = keys.view(np.uint32).reshape(-1, 2).T
    ties = np.flatnonzero(ranks[1:] == ranks[:-1])
    tied = np.union1d(ties, ties + 1)
    suspects = records[rows[tied]]
    firsts = np.unique(pair_keys(suspects[:, _RANK], suspects[:, _WORD]), return_index=True)[1]
    return keys if len(firsts) == len(tied) else np.delete(keys, np.delete(tied, firsts))


def build_tables(
    sections: Sequence[Iterable[Entries]], ngrams: int, threads: int | None
) -> HashTables:
    """From the pieces of each order, which hold about `ngrams` in all."""
    builder = TableBuilder(Entries.join(list(sections[0]), 1), len(sections), ngrams, threads)
    for section in sections[1:]:
        builder.add(ordered_map(builder.prepare, section, threads))
    return builder.finish()
