"""The likeliest n-grams of a model, linked to their prefixes and suffixes, in one pass over it.

An n-gram's *priority* is the log10 probability of its words in a row, or its suffix's priority if
that is lower. Those above a cut are kept, if their prefixes and suffixes are.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from tallygram.lm.estimate.key_index import KeyIndex, pair_keys
from tallygram.lm.options import MAX_ORDER
from tallygram.lm.tables.hashed import HashTables
from tallygram.lm.tables.suffix_links import first_numbers, suffix_links
from tallygram.lm.vocabulary import BOS, EOS
from tallygram.runtime.parallel import ordered_map

# Those of LinkedNgrams, and then the others of _Candidates.
_COLUMNS = (np.uint32, np.uint32, np.uint32, np.float32, np.uint32, np.float32, np.float32)
_SAMPLE = 1 << 16


class LinkedNgrams(NamedTuple):
    """The n-grams of one order. Links are rows of the order below."""

    prefix: np.ndarray
    suffix: np.ndarray
    oldest: np.ndarray
    log_prob: np.ndarray

    def take(self, rows: np.ndarray) -> "LinkedNgrams":
        return LinkedNgrams(*(column.take(rows) for column in self))


class _Candidates(NamedTuple):
    """The candidates of one order. Some may since have fallen below the cut."""

    ngrams: LinkedNgrams
    numbers: np.ndarray  # As `suffix_links` has them.
    priority: np.ndarray
    joint: np.ndarray  # The log10 probability of a history that ends with it.


class _Cut:
    """A priority that about `count` of the n-grams seen so far are above, judged by a sample."""

    def __init__(self, count: int, ngrams: int) -> None:
        self.priority, self.count = -np.inf, count
        self._step, self._sample = min(count, ngrams) // _SAMPLE + 1, np.empty(0, np.float32)

    def see(self, priorities: np.ndarray) -> None:
        self._sample = np.append(self._sample, priorities[:: self._step])
        if (surplus := len(self._sample) - self.count // self._step - 1) > 0:
            least = np.partition(self._sample, surplus)[surplus]
            self.priority = float(np.nextafter(least, np.float32(-np.inf)))
            self._sample = self._sample[self._sample >= least]


def likeliest_ngrams(
    tables: HashTables,
    count: int,
    threads: int | None,
    longest: int = MAX_ORDER,
    log_frequencies: np.ndarray | None = None,
) -> list[LinkedNgrams]:
    """Every unigram, and about `count` longer n-grams.

    A row of words starts with the first one's `log_frequencies`, or else with its unigram.
    """
    ids, log_prob = np.arange(tables.counts[0], dtype=np.uint32), tables.unigrams[:, 0].copy()
    log_prob[BOS] = -np.inf  # It is never predicted, whatever its entry says.
    as_suffix = log_prob if log_frequencies is None else log_frequencies
    as_prefix, longest = as_suffix.copy(), min(longest, tables.order)
    as_prefix[[BOS, EOS]] = as_suffix[[EOS, BOS]]
    levels, cut = [LinkedNgrams(ids * 0, ids * 0, ids, log_prob)], _Cut(count, sum(tables.counts))
    priorities, found = [as_suffix], _Candidates(levels[0], ids, as_suffix, as_prefix)
    for order in range(2, longest + 1):
        found = _read_order(tables, order, found, cut, threads)
        levels.append(found.ngrams)
        priorities.append(found.priority)
    kept = _rows_above(levels, priorities, cut.priority)
    del found, priorities
    return keep_rows(levels, kept)


def _rows_above(
    levels: list[LinkedNgrams], priorities: list[np.ndarray], cut: float
) -> list[np.ndarray]:
    kept = [np.ones(len(levels[0].prefix), bool)]
    for level, priority in zip(levels[1:], priorities[1:], strict=True):
        kept.append((priority > cut) & kept[-1][level.prefix] & kept[-1][level.suffix])
    return list(map(np.flatnonzero, kept))


def _read_order(
    tables: HashTables, order: int, lower: _Candidates, cut: _Cut, threads: int | None
) -> _Candidates:
    """Candidates are thinned out as the cut rises, so only the start of their arrays is used."""
    row_of_number, keys = lower.numbers.view(np.int32), None
    if order > 2:
        row_of_number = np.full(first_numbers(tables, order - 1)[-1], -1, np.int32)
        keys = KeyIndex(len(lower.numbers))
        for start in range(0, len(lower.numbers), _SAMPLE):
            chunk = np.arange(start, min(start + _SAMPLE, len(lower.numbers)), dtype=np.int32)
            row_of_number[lower.numbers[chunk]] = chunk
            keys.add(pair_keys(lower.ngrams.suffix[chunk], lower.ngrams.oldest[chunk]))
    columns = [np.empty(tables.counts[order - 1], dtype) for dtype in _COLUMNS]
    filled, room, priority = 0, cut.count // 4, columns[-2]
    read = partial(_read_region, tables, order, lower, row_of_number, keys, cut)
    for part in ordered_map(read, range(len(tables.entries_in)), threads):
        rows = np.flatnonzero(part[-2] > cut.priority)  # It may have risen since the part was read.
        for column, values in zip(columns, part, strict=True):
            column[filled : filled + len(rows)] = values.take(rows)
        cut.see(part[-2].take(rows))
        if (filled := filled + len(rows)) > room:
            above = priority[:filled] > cut.priority
            for column in columns:
                kept = column[:filled][above]
                column[: len(kept)] = kept
            filled, room = len(kept), len(kept) + cut.count // 8
    *ngrams, numbers, priority, joint = (column[:filled] for column in columns)
    return _Candidates(LinkedNgrams(*ngrams), numbers, priority, joint)


def _read_region(
    tables: HashTables,
    order: int,
    lower: _Candidates,
    row_of_number: np.ndarray,
    keys: KeyIndex | None,
    cut: _Cut,
    shard: int,
) -> list[np.ndarray]:
    """The columns of a region's candidates, and of some that are below the cut.

    A lower candidate's row is found by its number, or in `keys` by its suffix and oldest word.
    """
    found = suffix_links(tables, order, shard)
    suffix = row_of_number.take(found.suffixes)
    rows = np.flatnonzero(suffix >= 0)
    rows = rows[lower.priority.take(suffix.take(rows)) > cut.priority]
    suffix, oldest, log_prob = suffix.take(rows), found.oldest.take(rows), found.log_prob.take(rows)
    prefix = keys.find(pair_keys(lower.ngrams.prefix.take(suffix), oldest)) if keys else oldest
    joint = np.where(prefix >= 0, lower.joint.take(prefix) + np.minimum(log_prob, 0), -np.inf)
    priority = np.minimum(joint, lower.priority.take(suffix))
    return [prefix, suffix, oldest, log_prob, found.numbers.take(rows), priority, joint]


def keep_rows(levels: list[LinkedNgrams], kept: list[np.ndarray]) -> list[LinkedNgrams]:
    """The chosen rows of each order, whose prefixes and suffixes must be among them.

    This empties the list, so that a level which nobody else holds is freed once it is copied.
    """
    chosen, renumbered = [], np.zeros(1, np.uint32)
    for rows in kept:
        part = (level := levels.pop(0)).take(rows)
        chosen.append(part._replace(prefix=renumbered[part.prefix], suffix=renumbered[part.suffix]))
        renumbered = np.zeros(len(level.prefix), np.uint32)
        renumbered[rows] = np.arange(len(rows), dtype=np.uint32)
    return chosen
