"""The 64-bit hashes by which shards name n-grams to each other."""

import numpy as np

from tallygram.runtime.jit.intrinsics import choose
from tallygram.runtime.jit.kernel import kernel

U64 = np.uint64
_MIX, _REMIX = U64(0x9E3779B97F4A7C15), U64(0xD6E8FEB86659FD93)
EMPTY_HASH = np.ones(1, U64)  # Of the empty n-gram.


@kernel
def _extend(shorter: np.ndarray, which: np.ndarray, words: np.ndarray, hashes: np.ndarray) -> None:
    """Mix each word into the hash `shorter[which]`."""
    for i in range(len(words)):
        old = shorter[which[i]]
        hashes[i] = choose(old != 0, ((old ^ (old >> U64(29))) * _MIX + U64(words[i])) * _REMIX, 0)


def extend_hashes(shorter: np.ndarray, which: np.ndarray, words: np.ndarray) -> np.ndarray:
    """The hash of each n-gram made of a word and `shorter[which]` after it. Zero stays zero."""
    hashes = np.empty(len(words), U64)
    _extend(shorter, which, words, hashes)
    return hashes
