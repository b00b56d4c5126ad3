"""Which shard an n-gram belongs to.

Routes form a tree. Starting at its root, read the n-gram's context from the newest word back, each
word choosing a branch, until a shard is reached. So a context's continuations share a shard, and
so do its longer versions. Only contexts too frequent for one shard need a second word or a third.
An n-gram whose context runs out first, as every unigram's does, is *shared*: it goes in shard 0.

`routes[node, word % width]` is a shard (from 1) or the negated number of the next node.
"""

import heapq

import numpy as np

from tallygram.lm.vocabulary import EOS
from tallygram.runtime.jit.intrinsics import choose
from tallygram.runtime.jit.kernel import inline

ROOT = SHARED = 0
_BRANCHES_PER_SHARD, _MOST_BRANCHES = 8, 1 << 14


@inline
def follow(routes: np.ndarray, place: int, word: int) -> int:
    """Where a context leads once it is longer by one older word."""
    branch = routes[np.uint64(max(-place, 0)), np.uint64(word & (routes.shape[1] - 1))]
    return choose(place > 0, place, branch)


def follow_all(routes: np.ndarray, places: np.ndarray, words: np.ndarray) -> np.ndarray:
    """`follow` for arrays."""
    places, nodes = places.copy(), np.flatnonzero(places <= 0)
    places[nodes] = routes[-places[nodes], words[nodes] & (routes.shape[1] - 1)]
    return places


def shards_for(ngrams: int) -> int:
    """A power of two, for about half a million n-grams in each."""
    return 1 << min(ngrams >> 19, 255).bit_length()


def even_routes(shards: int) -> np.ndarray:
    """Routes for n-grams whose frequencies are unknown. `shards` is a power of two."""
    return np.arange(1, shards + 1, dtype=np.int32)[None]


def balanced_routes(sample: np.ndarray, order: int, shards: int) -> np.ndarray:
    """Routes to this many shards, of about equal size for a corpus that is like the sample."""
    if shards == 1:
        return even_routes(1)
    branches = min(_BRANCHES_PER_SHARD * shards, _MOST_BRANCHES, max(int(sample.max()) + 1, 256))
    width = 1 << (branches - 1).bit_length()
    nodes: list[np.ndarray] = []
    loads: list[np.ndarray] = []
    # Each is a node to make: the positions of the tokens that reach it, and its depth.
    waiting = [(np.flatnonzero(sample[:-1] != EOS) + 1, 0)]
    too_many = max(len(waiting[0][0]) / shards, 16)
    for positions, depth in waiting:
        older = sample[np.maximum(positions - depth - 1, 0)]
        ended = (older == EOS) | (depth == order - 1)  # These are dealt out by position.
        branch = np.where(ended, positions, older) & (width - 1)
        load, node = np.bincount(branch, minlength=width), np.zeros(width, np.int32)
        for heavy in np.flatnonzero(np.bincount(branch[~ended], minlength=width) > too_many):
            node[heavy], load[heavy] = -len(waiting), 0
            waiting.append((positions[(branch == heavy) & ~ended], depth + 1))
        nodes.append(node)
        loads.append(load)
    routes = np.array(nodes)
    leaves = routes == 0
    routes[leaves] = _deal(np.array(loads)[leaves], shards)
    return routes


def _deal(loads: np.ndarray, shards: int) -> np.ndarray:
    """A shard for each load. The large ones go, largest first, to the emptiest shard."""
    dealt = np.empty(len(loads), np.int32)
    by_size = np.argsort(-loads, kind="stable")
    dealt[by_size] = np.arange(len(loads)) % shards + 1
    heap = [(0, shard) for shard in range(1, shards + 1)]
    for leaf in by_size[: 32 * shards]:
        if not loads[leaf]:
            break
        filled, dealt[leaf] = heap[0]
        heapq.heapreplace(heap, (filled + int(loads[leaf]), heap[0][1]))
    return dealt
