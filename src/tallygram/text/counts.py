"""A family's counts over all the rows of a table, made once and shared by every fold."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallygram.io.batch import Batch
from tallygram.io.frames import blocks
from tallygram.runtime.jit.kernel import kernel
from tallygram.runtime.notes import progress
from tallygram.runtime.parallel import ordered_map
from tallygram.text.families import VALUE_KEY, Family, Vector
from tallygram.text.featuriser import CsrRows
from tallygram.text.hash_index import HashIndex

_BLOCK_BYTES, _BLOCK_ROWS = 1 << 17, 1 << 13


class Moments(NamedTuple):
    """Of a column of numbers."""

    size: int = 0
    low: float = math.inf
    high: float = -math.inf
    mean: float = 0.0
    scatter: float = 0.0  # The sum of squared distances from the mean.

    def joined(self, other: "Moments") -> "Moments":
        size, gap = self.size + other.size, other.mean - self.mean
        share = other.size / max(size, 1)
        scatter = self.scatter + other.scatter + gap**2 * self.size * share
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Moments(size, low, high, self.mean + gap * share, scatter)

    def standard(self) -> tuple[float, ...]:
        if not self.size:
            return 0.0, 0.0, 0.0, 1.0
        return self.low, self.high, self.mean, math.sqrt(self.scatter / self.size) or 1.0


@dataclass(frozen=True, eq=False)
class TermCounts:
    """How often each of a family's keys occurs in each row. `counted.ids` index `keys`."""

    family: Family
    batch: Batch
    keys: np.ndarray  # In order of first appearance.
    counted: CsrRows

    @classmethod
    def of(cls, family: Family, batch: Batch, threads: int | None) -> "TermCounts":
        given = np.arange(family.width) if isinstance(family, Vector) else None
        vocabulary, ids, values, lengths = HashIndex(given), [], [], [np.zeros(1, np.int64)]
        with progress(f"Counting {family.kind}", len(batch)) as advance:
            for counts in ordered_map(
                family.count_to_learn, blocks(batch, _BLOCK_BYTES, _BLOCK_ROWS), threads
            ):
                ids.append(vocabulary.add(counts.keys))
                values.append(counts.values.copy())  # Lets go of the spare room behind it.
                lengths.append(np.diff(counts.offsets))
                advance(len(lengths[-1]))
        counted = CsrRows(
            np.concatenate(ids), np.concatenate(values), np.cumsum(np.concatenate(lengths))
        )
        return cls(family, batch, vocabulary.keys.copy(), counted)

    def frequencies(self, chosen: np.ndarray) -> np.ndarray:
        """In how many of the chosen rows each key occurs."""
        return row_frequencies(self.counted.ids, self.counted.offsets, chosen, len(self.keys))

    def moments(self, chosen: np.ndarray) -> Moments:
        """For a `Number`, which has one entry in each row."""
        present = self.keys[self.counted.ids[chosen]] == VALUE_KEY
        values = self.counted.values[chosen][present].clip(-1e100, 1e100)
        if not len(values):
            return Moments()
        figures = values.min(), values.max(), values.mean(), values.var() * len(values)
        return Moments(len(values), *map(float, figures))

    def names(self, numbers: np.ndarray) -> list[str]:
        """The names of the keys with these distinct, rising numbers."""
        if isinstance(self.family, Vector):
            return self.family.names(self.batch, self.keys[numbers])
        rows = np.empty(len(numbers), np.int64)
        _first_rows(self.counted.ids, self.counted.offsets, numbers.astype(np.int64), rows)
        distinct, names, done = np.unique(rows), list[str](), 0
        for part in (
            blocks(self.batch.take(distinct), _BLOCK_BYTES, _BLOCK_ROWS) if len(rows) else ()
        ):
            done += len(part)
            end = np.searchsorted(rows, distinct[done - 1], side="right")
            names += self.family.names(part, self.keys[numbers[len(names) : end]])
        return names


def row_frequencies(
    ids: np.ndarray, offsets: np.ndarray, chosen: np.ndarray, size: int
) -> np.ndarray:
    """In how many of the chosen rows each of `size` ids occurs."""
    found = np.zeros(size, np.int32)
    _count_rows(ids, offsets, chosen, found)
    return found


@kernel
def _count_rows(
    ids: np.ndarray, offsets: np.ndarray, chosen: np.ndarray, found: np.ndarray
) -> None:
    """Add to `found` the number of chosen rows that hold each id: its document frequency."""
    for place in range(len(chosen)):
        for at in range(offsets[chosen[place]], offsets[chosen[place] + 1]):
            found[np.uint32(ids[np.uint64(at)])] += 1


@kernel
def _first_rows(ids: np.ndarray, offsets: np.ndarray, wanted: np.ndarray, rows: np.ndarray) -> None:
    """The first row that holds each of the rising ids `wanted`.

    Keys are numbered as they appear, so one pass meets them in turn.
    """
    at = row = 0
    for place in range(len(wanted)):
        while ids[at] != wanted[place]:
            at += 1
        while offsets[row + 1] <= at:
            row += 1
        rows[place] = row
