"""Numbering 64-bit hashes in the order in which they are first seen."""

from typing import Any

import numpy as np

from tallygram.runtime.jit.kernel import inline, kernel, prefetch

U = np.uint64
_LOW = U(0xFFFFFFFF)
_SPREAD = U(0x9E3779B97F4A7C15)
_AHEAD = 80  # Look-ups wait on memory, so each slot is fetched this many keys early.


class HashIndex:
    """An open-addressing hash table from keys to their numbers.

    A slot holds a key's low half and its number plus one; the slot's place stands for the high
    half. So a look-up touches one cache line, and takes an unknown key for a known one about once
    in 2**32.
    """

    def __init__(self, keys: np.ndarray | None = None) -> None:
        """Number these keys from 0."""
        self._keys = np.empty(0, np.uint64) if keys is None else np.array(keys, np.uint64)
        self._size = len(self._keys)
        self._index(3 * self._size)

    def __len__(self) -> int:
        return self._size

    def __reduce__(self) -> tuple[Any, ...]:
        return HashIndex, (self.keys,)

    @property
    def keys(self) -> np.ndarray:
        return self._keys[: self._size]

    def find(self, keys: np.ndarray) -> np.ndarray:
        """Each key's number, or -1."""
        numbers = np.empty(len(keys), np.int32)
        _find(self._slots, keys, numbers)
        return numbers

    def add(self, keys: np.ndarray) -> np.ndarray:
        """Each key's number, a new one if need be."""
        most = self._size + len(keys)
        if most > len(self._keys):
            self._keys, known = np.empty(2 * most, np.uint64), self.keys
            self._keys[: self._size] = known
        if most > 0.6 * len(self._slots):
            self._index(4 * most)
        numbers = np.empty(len(keys), np.int32)
        self._size = _add(self._slots, keys, numbers, self._keys, self._size, False)
        return numbers

    def _index(self, slots: int) -> None:
        self._slots = np.zeros(slots + 64, np.uint64)
        _add(self._slots, self.keys, np.empty(self._size, np.int32), self._keys, 0, True)


@inline
def _home(slots: np.ndarray, key: np.uint64) -> np.uint64:
    """The slot at which the search for a key starts."""
    return (key * _SPREAD >> U(32)) * U(len(slots)) >> U(32)


@inline
def _probe(slots: np.ndarray, keys: np.ndarray, at: int) -> np.uint64:
    """The slot that holds `keys[at]`, or the empty one where it belongs."""
    if at + _AHEAD < len(keys):
        prefetch(slots, _home(slots, keys[U(at + _AHEAD)]))
    key = keys[U(at)]
    place = _home(slots, key)
    # One test for both ways to stop, since which of them it is cannot be predicted.
    while ((slots[place] ^ key) & _LOW) * (slots[place] >> U(32)):
        place = place + U(1) if place + U(1) < U(len(slots)) else U(0)
    return place


@kernel
def _find(slots: np.ndarray, keys: np.ndarray, numbers: np.ndarray) -> None:
    """Write each key's number, or -1."""
    for at in range(len(keys)):
        numbers[at] = (slots[_probe(slots, keys, at)] >> U(32)) - U(1)


@kernel
def _add(
    slots: np.ndarray,
    keys: np.ndarray,
    numbers: np.ndarray,
    known: np.ndarray,
    size: int,
    all_new: bool,
) -> int:
    """Write each key's number, appending new keys to `known`. Returns how many are then known.

    With `all_new` each key takes a number, even one that the table cannot tell from another.
    """
    for at in range(len(keys)):
        place, key = _probe(slots, keys, at), keys[at]
        held = slots[place]
        new = held == U(0)
        known[U(size)] = key
        size += new | all_new
        slots[place] = held = U(size) << U(32) | key & _LOW if new else held
        numbers[at] = (held >> U(32)) - U(1)
    return size
