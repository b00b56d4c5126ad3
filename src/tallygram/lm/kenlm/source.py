"""A model's n-grams as both of KenLM's layouts want them: with finite weights and dead ends marked.

A *dead end* is an n-gram that has no back-off and starts no longer n-gram. KenLM gives it the
back-off minus zero, and drops it from a decoder's state, so that more hypotheses merge.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from tallygram.lm.estimate.key_index import KeyIndex
from tallygram.lm.kenlm.probing import ngram_keys
from tallygram.lm.tables.base import Listing
from tallygram.lm.tables.hashed_layout import listings, words_in_slots
from tallygram.lm.tables.suffix_links import Regions, SuffixLinks, first_numbers, suffix_links
from tallygram.runtime.parallel import ordered_map

T = TypeVar("T")
_LOG_OF_ZERO = np.float32(-99)  # As in an ARPA file.
_CONTEXT, _DEAD_END = np.float32(0.0), np.float32(-0.0)


def finite(weights: np.ndarray) -> np.ndarray:
    if weights.min(initial=0) > -np.inf:
        return weights
    return np.where(weights == -np.inf, _LOG_OF_ZERO, weights)


class NgramSource:
    def __init__(self, tables: Regions, threads: int | None) -> None:
        self.tables, self.threads = tables, threads
        self.order, self.counts = tables.order, tables.counts
        self._starts_a_bigram = np.zeros(self.counts[0], bool)
        for oldest in self.map_links(2, lambda links: links.oldest):
            self._starts_a_bigram[oldest] = True

    def map_shards(self, function: Callable[[int], T]) -> Iterator[T]:
        return ordered_map(function, range(len(self.tables.entries_in)), self.threads)

    def map_links(self, order: int, function: Callable[[SuffixLinks], T]) -> Iterator[T]:
        """Call a function on each region of an order, on threads. The weights are not ready."""
        return self.map_shards(lambda shard: function(suffix_links(self.tables, order, shard)))

    def map_weighted(self, order: int, function: Callable[[SuffixLinks], T]) -> Iterator[T]:
        """`map_links`, with the weights as KenLM stores them."""
        is_context = self._contexts_without_backoff(order) if order < self.order else None

        def call(shard: int) -> T:
            links = suffix_links(self.tables, order, shard)
            if is_context is not None:
                links.backoff[links.backoff == 0] = np.where(is_context[shard], _CONTEXT, _DEAD_END)
                links = links._replace(backoff=finite(links.backoff))
            return function(links._replace(log_prob=finite(links.log_prob)))

        return self.map_shards(call)

    def numbers(self, order: int) -> int:
        """The length of an array that is indexed by the numbers of an order's n-grams."""
        return self.counts[0] if order == 1 else int(first_numbers(self.tables, order)[-1])

    def unigrams(self) -> np.ndarray:
        """Each word's log probability and back-off."""
        weights = finite(self.tables.unigrams).copy()
        without = weights[:, 1] == 0
        weights[without, 1] = np.where(self._starts_a_bigram[without], _CONTEXT, _DEAD_END)
        return weights

    def _contexts_without_backoff(self, order: int) -> list[np.ndarray]:
        """By shard, for each n-gram whose back-off is zero: whether a longer one starts with it.

        It cannot if its last word starts no bigram, as with `</s>`. That settles them all in most
        unpruned models, and spares a search through the next order.
        """
        tables = self.tables

        def doubtful(shard: int) -> tuple[np.ndarray, np.ndarray]:
            slots = np.flatnonzero(tables.region(shard, order).view(np.float32)[:, 3] == 0)
            rows = words_in_slots(tables.region, self.counts[0], order, shard, slots)
            possible = self._starts_a_bigram[rows[:, -1]]
            return possible, ngram_keys(rows[possible])

        masks, keys = zip(*self.map_shards(doubtful), strict=True)
        if any(map(len, keys)):
            index = KeyIndex()
            index.add(np.concatenate(keys))
            continued = np.zeros(len(index.keys) + 1, bool)  # The last is for what is not found.
            longer = listings(tables.unigrams, tables.region, len(masks), order + 1)
            for found in ordered_map(partial(_find_prefixes, index), longer, self.threads):
                continued[found] = True
            for possible, own in zip(masks, keys, strict=True):
                possible[possible] = continued[index.find(own)]
        return list(masks)


def _find_prefixes(index: KeyIndex, listing: Listing) -> np.ndarray:
    return index.find(ngram_keys(listing().words[:, :-1]))
