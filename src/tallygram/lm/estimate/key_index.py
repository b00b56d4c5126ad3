"""Numbering 64-bit keys exactly. The classifiers' `HashIndex` is smaller, but can confuse two."""

import numpy as np

from tallygram.runtime.jit.kernel import inline, kernel, prefetch

U64 = np.uint64
_MIX = U64(0x9E3779B97F4A7C15)


@inline
def _home(key: np.uint64, slots: np.ndarray) -> np.uint64:
    """The slot at which the search for a key starts."""
    return (((key ^ (key >> U64(31))) * _MIX) >> U64(32)) & U64(len(slots) - 1)


@kernel
def _number(
    slots: np.ndarray, known: np.ndarray, size: int, grow: bool, keys: np.ndarray, ids: np.ndarray
) -> int:
    """Find each key's number by linear probing. A slot holds that plus one. Returns the size."""
    for i in range(len(keys)):
        prefetch(slots, _home(keys[U64(min(i + 16, len(keys) - 1))], slots))
        slot = _home(keys[i], slots)
        while slots[slot] and known[U64(slots[slot] - 1)] != keys[i]:
            slot = (slot + U64(1)) & U64(len(slots) - 1)
        if grow and not slots[slot]:
            known[size], slots[slot] = keys[i], size + 1
            size += 1
        ids[i] = np.int64(slots[slot]) - 1
    return size


class KeyIndex:
    """Gives each distinct key the next number."""

    def __init__(self, room: int = 0) -> None:
        """With `room` for all the keys to come, it takes half the memory."""
        self._slots = np.zeros(1 << (3 * room // 2).bit_length(), np.uint32)
        self._known, self._size = np.empty(room, U64), 0

    @property
    def keys(self) -> np.ndarray:
        return self._known[: self._size]

    def add(self, keys: np.ndarray) -> np.ndarray:
        if self._size + len(keys) > len(self._known):
            old, room = self.keys, 1 << (self._size + len(keys)).bit_length()
            self._slots, self._known = np.zeros(4 * room, np.uint32), np.empty(room, U64)
            self._size = 0
            self._run(old, True)
        return self._run(keys, True)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The number of each key, or -1."""
        return self._run(keys, False)

    def _run(self, keys: np.ndarray, grow: bool) -> np.ndarray:
        ids = np.empty(len(keys), np.int64)
        self._size = _number(self._slots, self._known, self._size, grow, keys, ids)
        return ids


def pair_keys(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    return high.astype(U64) << U64(32) | low
