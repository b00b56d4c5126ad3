"""Dealing a corpus out to shards: each token goes, with its history, to its context's shard."""

import numpy as np

from tallygram.lm.estimate.corpus_ids import Chunk, load_chunks
from tallygram.lm.estimate.count import occurrences
from tallygram.lm.estimate.spill import Spillable, SpillStore
from tallygram.lm.tables.shards import ROOT, follow
from tallygram.lm.vocabulary import BOS, EOS
from tallygram.runtime.jit.kernel import kernel, prefetch

U64 = np.uint64


@kernel
def _route(tokens: np.ndarray, order: int, routes: np.ndarray, shards: np.ndarray) -> None:
    """The shard of each token after the padding. BOS is never predicted, and gets none."""
    for i in range(order, len(tokens)):
        place, depth = ROOT, 1
        while place <= 0 and depth < order and tokens[U64(i - depth)] != EOS:
            place, depth = follow(routes, place, tokens[U64(i - depth)]), depth + 1
        while place <= 0:  # All its n-grams are shared, so any shard can count them.
            place = follow(routes, place, i)
        shards[U64(i - order)] = place * (tokens[U64(i)] != BOS)


@kernel
def _scatter(tokens: np.ndarray, shards: np.ndarray, ends: np.ndarray, windows: np.ndarray) -> None:
    """Write each token and its history to the next free row of its shard, `ends[shard]`."""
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
    starts = np.append(0, np.cumsum(occurrences(shards, routes.max() + 1), dtype=np.int64))
    windows = np.empty((len(shards), order), np.min_scalar_type(tokens.max()))
    _scatter(tokens, shards, starts.copy(), windows)
    return store.put(windows[starts[1] :])[0], starts - starts[1]
