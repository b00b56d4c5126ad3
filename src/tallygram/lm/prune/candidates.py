"""The likeliest n-grams of a model, linked to their prefixes and suffixes, in one pass over it.

An n-gram's *priority* is the log10 probability of its words in a row, or its suffix's priority if
that is lower. Those above a cut are kept, if their prefixes and suffixes are.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from tallygram.lm.estimate.ngram_hash import KeyIndex, pair_keys
from tallygram.lm.options import MAX_ORDER
from tallygram.lm.tables.hashed import HashTables
from tallygram.lm.tables.suffix_links import first_numbers, suffix_links
from tallygram.lm.vocabulary import BOS, EOS
from tallygram.runtime.parallel import ordered_map

_SLACK = 1.15  # The cut is raised once there are this many times the n-grams wanted.
_SAMPLE = 1 << 17


class LinkedNgrams(NamedTuple):
    """The n-grams of one order. Links are rows of the order below."""

    prefix: np.ndarray
    suffix: np.ndarray
    oldest: np.ndarray
    log_prob: np.ndarray

    def take(self, rows: np.ndarray) -> "LinkedNgrams":
        return LinkedNgrams(*(column.take(rows) for column in self))


class _Lower(NamedTuple):
    """The candidates of the order below the one being read."""

    ngrams: LinkedNgrams
    row_of_number: np.ndarray  # -1 for an n-gram that is no candidate.
    keys: KeyIndex | None  # Finds a row by its suffix and oldest word. A word is its own row.
    as_suffix: np.ndarray  # Its priority.
    as_prefix: np.ndarray  # The log10 probability of a history that ends with it.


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
    levels, priorities = [LinkedNgrams(ids * 0, ids * 0, ids, log_prob)], list[np.ndarray]()
    ranked = [np.zeros(len(ids))]  # As `priorities`, but with a value for every row of `levels`.
    lower, cut = _Lower(levels[0], ids.astype(np.int32), None, as_suffix, as_prefix), [-np.inf]
    for order in range(2, longest + 1):
        parts, shards = list[list[np.ndarray]](), range(len(tables.entries_in))
        for part in ordered_map(partial(_read, tables, order, lower, cut), shards, threads):
            parts.append(part)
            held = [*priorities, *(priority for *_, priority, _ in parts)]
            if sum(map(len, held)) > _SLACK * count:
                cut[0] = max(cut[0], _cut_for(held, count))
                priorities = [priority[priority > cut[0]] for priority in priorities]
                parts = [[column[part[-2] > cut[0]] for column in part] for part in parts]
        *links, numbers, priority, joint = map(np.concatenate, zip(*parts, strict=True))
        del parts
        levels.append(LinkedNgrams(*links))
        priorities.append(priority)
        ranked.append(priority)
        if order < longest:
            rows, index = np.full(first_numbers(tables, order)[-1], -1, np.int32), KeyIndex()
            rows[numbers] = np.arange(len(numbers), dtype=np.int32)
            index.add(pair_keys(levels[-1].suffix, levels[-1].oldest))
            lower = _Lower(levels[-1], rows, index, priority, joint)
            del rows, index
    return keep_rows(levels, _rows_above(levels, ranked, cut[0]))


def _rows_above(
    levels: list[LinkedNgrams], priorities: list[np.ndarray], cut: float
) -> list[np.ndarray]:
    kept = [np.ones(len(levels[0].prefix), bool)]
    for level, priority in zip(levels[1:], priorities[1:], strict=True):
        kept.append((priority > cut) & kept[-1][level.prefix] & kept[-1][level.suffix])
    return list(map(np.flatnonzero, kept))


def _cut_for(priorities: list[np.ndarray], count: int) -> float:
    """A priority that about `count` of these are above, judged by a sample."""
    step = sum(map(len, priorities)) // _SAMPLE + 1
    sample = np.sort(np.concatenate([part[::step] for part in priorities]))
    return float(np.nextafter(sample[-min(count // step + 1, len(sample))], np.float32(-np.inf)))


def _read(
    tables: HashTables, order: int, lower: _Lower, cut: list[float], shard: int
) -> list[np.ndarray]:
    """A region's candidates: the columns of LinkedNgrams, then number, priority and probability."""
    found, least = suffix_links(tables, order, shard), cut[0]
    suffix = lower.row_of_number.take(found.suffixes)
    rows = np.flatnonzero(suffix >= 0)
    rows = rows[lower.as_suffix.take(suffix.take(rows)) > least]
    suffix, oldest, log_prob = suffix.take(rows), found.oldest.take(rows), found.log_prob.take(rows)
    prefix = oldest
    if lower.keys:
        prefix = lower.keys.find(pair_keys(lower.ngrams.prefix.take(suffix), oldest))
    joint = np.where(prefix >= 0, lower.as_prefix.take(prefix) + np.minimum(log_prob, 0), -np.inf)
    priority = np.minimum(joint, lower.as_suffix.take(suffix))
    columns = prefix.astype(np.uint32), suffix.view(np.uint32), oldest, log_prob
    kept = np.flatnonzero(priority > least)
    return [column.take(kept) for column in (*columns, found.numbers.take(rows), priority, joint)]


def keep_rows(levels: list[LinkedNgrams], kept: list[np.ndarray]) -> list[LinkedNgrams]:
    """The chosen rows of each order, whose prefixes and suffixes must be among them."""
    chosen, renumbered = [], np.zeros(1, np.uint32)
    for level, rows in zip(levels, kept, strict=True):
        part = level.take(rows)
        chosen.append(part._replace(prefix=renumbered[part.prefix], suffix=renumbered[part.suffix]))
        renumbered = np.zeros(len(level.prefix), np.uint32)
        renumbered[rows] = np.arange(len(rows), dtype=np.uint32)
    return chosen
