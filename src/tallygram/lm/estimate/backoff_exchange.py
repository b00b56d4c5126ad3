"""Taking each back-off weight from the shard that computes it to the shard that stores it.

The back-off of "of the" is worked out where "of the cat" and "of the dog" are: in the shard of
"the". It is stored with the bigram "of the", in the shard of "of". So it is sent as a record, keyed
by a 64-bit hash of the context. Most contexts occur once, and all of those have the same back-off,
for which no record is sent.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tallygram.lm.estimate.count import Level
from tallygram.lm.estimate.key_index import KeyIndex
from tallygram.lm.estimate.ngram_hash import EMPTY_HASH, extend_hashes
from tallygram.lm.estimate.spill import Spillable, SpillSlice, SpillStore
from tallygram.lm.tables.shards import ROOT, SHARED, follow
from tallygram.lm.vocabulary import EOS
from tallygram.runtime.jit.kernel import kernel

RECORD = np.dtype([("hash", np.uint64), ("value", np.float32)])


@kernel
def _link_contexts(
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
    """For each context: its suffix's number, its oldest word, and where it is routed."""
    for h in range(len(example)):
        parents[h], words[h] = lower_context[suffix[example[h]]], oldest[example[h]]
        places[h] = follow(routes, lower_places[parents[h]], words[h])


class Contexts:
    """The contexts of one level after another: their hashes, and their places as n-grams."""

    def __init__(self, routes: np.ndarray, unigrams: Level) -> None:
        self._routes, self._context = np.require(routes, requirements="W"), unigrams.context
        self.hashes, self.places = EMPTY_HASH, np.full(1, ROOT, np.int32)

    def advance(self, level: Level) -> None:
        """Move on to the contexts of the next level."""
        parents, words = np.empty((2, len(level.example)), np.uint32)
        places = np.empty(len(level.example), np.int32)
        links = level.example, level.suffix, level.oldest, self._context
        _link_contexts(self._routes, *links, self.places, parents, words, places)
        if self.hashes is EMPTY_HASH:  # As an n-gram, a lone word has no context to follow.
            places.fill(ROOT)
        self.hashes, self.places = extend_hashes(self.hashes, parents, words), places
        self._context = level.context


class SentRecords(NamedTuple):
    """One shard's records, sorted by the shard that they are for."""

    records: Spillable
    starts: np.ndarray


class RecordSender:
    """Gathers a value for some of a shard's contexts, level by level."""

    def __init__(self, routes: np.ndarray, unigrams: Level) -> None:
        self.contexts, self._routes = Contexts(routes, unigrams), routes
        self._records, self._places = list[np.ndarray](), list[np.ndarray]()

    def add(self, level: Level, chosen: np.ndarray, values: np.ndarray) -> None:
        """Give it each level from bigrams up, with a value for each `chosen` context's number."""
        self.contexts.advance(level)
        self._records.append(as_records(self.contexts.hashes[chosen], values))
        self._places.append(self.contexts.places[chosen])

    def send(self, store: SpillStore) -> SentRecords:
        return send_records(store, self._routes, self._records, self._places)


def as_records(hashes: np.ndarray, values: np.ndarray) -> np.ndarray:
    records = np.empty(len(hashes), RECORD)
    records["hash"], records["value"] = hashes, values
    return records


def send_records(
    store: SpillStore, routes: np.ndarray, records: list[np.ndarray], places: list[np.ndarray]
) -> SentRecords:
    """`places` say where the routes lead for the n-gram that each record is about."""
    shards = int(routes.max())
    to = np.concatenate([np.empty(0, np.int32), *places]).clip(SHARED)
    starts = np.append(0, np.bincount(to, minlength=shards + 1).cumsum())
    by_shard = np.argsort(to.astype(np.min_scalar_type(shards)), kind="stable")
    return SentRecords(
        store.put(np.concatenate([np.empty(0, RECORD), *records]).take(by_shard))[0], starts
    )


def records_for(shard: int, sent: Sequence[SentRecords]) -> list[SpillSlice]:
    return [
        (records, at[shard], at[shard + 1]) for records, at in sent if at[shard] < at[shard + 1]
    ]


def received_backoffs(
    received: list[SpillSlice],
    suffix: Sequence[Spillable],
    oldest: Sequence[Spillable],
    default_backoffs: np.ndarray,
) -> Iterator[np.ndarray]:
    """The log10 back-off of every row of a shard, an order at a time from unigrams."""
    nothing_follows = np.zeros(1, RECORD)  # N-grams that end with EOS are given the hash 0.
    records = np.concatenate([nothing_follows, *(sent[a:b] for sent, a, b in received)])
    index, hashes = KeyIndex(), EMPTY_HASH
    values = np.empty(len(records) + 1, np.float32)  # The last is for rows that have no record.
    values[index.add(records["hash"].copy())] = records["value"]
    for k, otherwise in enumerate(default_backoffs):
        words = oldest[k][:].astype(np.uint32, copy=False)
        hashes, values[-1] = extend_hashes(hashes, suffix[k][:], words), otherwise
        if k == 0:
            hashes[words == EOS] = 0
        yield values.take(index.find(hashes))
