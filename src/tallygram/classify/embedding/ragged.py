"""Rows of different lengths, without padding: what every network takes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Ragged:
    """Row `i` is `ids[offsets[i]:offsets[i + 1]]`: its tokens, or features with their values."""

    ids: np.ndarray  # int64
    offsets: np.ndarray  # int64, from 0
    values: np.ndarray | None = None  # float32

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    def take(self, rows: np.ndarray) -> "Ragged":
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        offsets = offsets_of(lengths)
        places = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
        values = None if self.values is None else self.values[places]
        return Ragged(self.ids[places], offsets, values)

    def check(self, count: int) -> None:
        """Kernels check no bounds, and a user may hand a module another model's inputs."""
        if not 0 <= self.ids.min(initial=0) <= self.ids.max(initial=0) < count:
            raise IndexError(f"These inputs are not this model's: its ids are below {count}.")

    def padded(self, filler: int = 0) -> np.ndarray:
        """Rows by the longest length, which is at least 1."""
        lengths = self.lengths
        matrix = np.full((len(self), lengths.max(initial=1)), filler, np.int64)
        matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = self.ids
        return matrix

    def any(self, marked: np.ndarray) -> np.ndarray:
        """Whether each row has an entry where this mask is true."""
        return np.diff(offsets_of(marked)[self.offsets]) > 0


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def by_length(lengths: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    """Groups of rows of like length, longest first, that pad to at most `budget` entries.

    A longer row is a group by itself.
    """
    order = np.argsort(-lengths, kind="stable")
    falling, start = -lengths[order], 0
    while start < len(order):
        longest = max(1, -int(falling[start]))
        # Padding adds at most a quarter, plus what is too little to pay for another call.
        alike = int(np.searchsorted(falling, -0.8 * longest, side="right")) - start
        stop = start + max(1, min(budget // longest, max(alike, budget // 16 // longest)))
        yield order[start:stop]
        start = stop
