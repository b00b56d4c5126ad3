"""Fitting a featuriser to blocks of rows, with the counts on disk when they outgrow memory."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.runtime.notes import note
from tallygram.text.counts import Moments, TermCounts
from tallygram.text.families import Family, Number
from tallygram.text.featuriser import Featuriser
from tallygram.text.fit import (
    can_drop,
    checked_featuriser,
    counts_of_counts,
    families_for,
    least_frequency,
    new_block,
    with_idf,
)
from tallygram.text.hash_index import HashIndex
from tallygram.text.options import NgramOptions

_BYTES_PER_KEY = 128  # In a vocabulary, at the moment when it grows.
_ENTRY = np.dtype([("key", np.uint64), ("rows", np.int64)])
_RANGES = 1 << 12


class _Frequencies:
    """In how many rows each key occurs. Past `capacity` keys, a sorted run goes to disk."""

    def __init__(self, file: Path, capacity: int) -> None:
        self._file, self._capacity = file, capacity
        self._runs: list[np.ndarray] = []  # For each: the entry at which each range of keys starts.
        self._vocabulary, self._rows = HashIndex(), np.zeros(0, np.int64)

    def add(self, keys: np.ndarray, rows: np.ndarray) -> None:
        """`keys` are distinct."""
        if len(self._vocabulary) + len(keys) > self._capacity and len(self._vocabulary):
            self.spill()
        self._add(keys, rows)

    def _add(self, keys: np.ndarray, rows: np.ndarray) -> None:
        numbers = self._vocabulary.add(keys)
        if len(self._vocabulary) > len(self._rows):
            self._rows = np.append(self._rows, np.zeros(len(self._vocabulary), np.int64))
        self._rows[numbers] += rows

    def _take(self) -> tuple[np.ndarray, np.ndarray]:
        taken = self._vocabulary.keys, self._rows[: len(self._vocabulary)]
        self._vocabulary, self._rows = HashIndex(), np.zeros(0, np.int64)
        return taken

    def spill(self) -> None:
        keys, rows = self._take()
        order, entries = np.argsort(keys), np.empty(len(keys), _ENTRY)
        entries["key"], entries["rows"] = keys[order], rows[order]
        ranges = entries["key"] // np.uint64(2**64 // _RANGES)
        start = self._runs[-1][-1] if self._runs else 0
        self._runs.append(start + np.searchsorted(ranges, np.arange(_RANGES + 1, dtype=np.uint64)))
        with open(self._file, "ab") as file:
            file.write(entries.data)

    def merged(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """All the spilled keys with their totals, a range of keys at a time."""
        parts = min(_RANGES, int(self._runs[-1][-1]) // self._capacity + 1)
        for first, last in np.lib.stride_tricks.sliding_window_view(
            np.linspace(0, _RANGES, parts + 1, dtype=int), 2
        ):
            for run in self._runs:
                entries = np.fromfile(
                    self._file, _ENTRY, run[last] - run[first], offset=run[first] * _ENTRY.itemsize
                )
                self._add(entries["key"].copy(), entries["rows"])
            yield self._take()


def fit_streamed_features(
    blocks: Iterable[Dataset],
    options: NgramOptions,
    limits: tuple[int, int],
    room: int,
    folder: Path,
    threads: int | None,
) -> tuple[Featuriser, np.ndarray]:
    """The featuriser that all the rows at once would give, and its features' frequencies.

    `limits` are the most features that the learner takes, and the most that memory holds.
    """
    families: Sequence[Family] = ()
    rows = 0
    for data in blocks:
        if not families:
            roles, families = data.roles, families_for(data.batch, data.roles, options)
            capacity = room // _BYTES_PER_KEY // len(families)
            counters = [_Frequencies(folder / f"keys-{n}", capacity) for n in range(len(families))]
            moments = dict.fromkeys(families, Moments())
        everything, rows = np.arange(len(data)), rows + len(data)
        for family, counter in zip(families, counters, strict=True):
            terms = TermCounts.of(family, data.batch, threads)
            counter.add(terms.keys, terms.frequencies(everything))
            if isinstance(family, Number):
                moments[family] = moments[family].joined(terms.moments(everything))
    for counter in counters:
        counter.spill()
    droppable = (c for c, family in zip(counters, families, strict=True) if can_drop(family))
    histogram = sum(
        (counts_of_counts(f) for c in droppable for _, f in c.merged()),
        counts_of_counts(np.zeros(0, int)),
    )
    wanted, least = (
        least_frequency([histogram], options.min_count, most) for most in (limits[0], min(limits))
    )
    if least > wanted:
        note(f"To fit the memory limit, features in fewer than {least} rows are dropped.")
    fitted, frequencies = [], []
    for family, counter in zip(families, counters, strict=True):
        cut = least * can_drop(family)
        keys, found = map(
            np.concatenate,
            zip(*((k[f >= cut], f[f >= cut]) for k, f in counter.merged()), strict=True),
        )
        standard = moments[family].standard() if isinstance(family, Number) else ()
        order = np.argsort(keys)  # The same model under any limit.
        frequencies.append(found[order])
        fitted.append(
            with_idf(
                new_block(family, keys[order], roles, options.weighting, standard),
                frequencies[-1],
                rows,
            )
        )
    return checked_featuriser(roles, fitted, least), np.concatenate(frequencies)
