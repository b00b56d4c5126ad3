"""Writing KenLM's probing tables, an order at a time. `probing` describes the layout."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tallygram.lm.formats import FileFormat
from tallygram.lm.kenlm.layout import SIGN, U64
from tallygram.lm.kenlm.probing import longer_keys, slots_for_entries
from tallygram.lm.kenlm.source import NgramSource
from tallygram.lm.tables.suffix_links import SuffixLinks
from tallygram.runtime.jit.kernel import kernel, prefetch

_AHEAD = 24  # How many entries before its turn a slot is prefetched.
_VOCABULARY_VERSION = 0


def probing_size(counts: list[int], form: FileFormat) -> int:
    words, *middle, highest = (slots_for_entries(count, form.multiplier) for count in counts)
    return 8 + 12 * words + 8 * (counts[0] + 1) + 16 * sum(middle) + 12 * highest


@kernel
def _insert(table: np.ndarray, homes: np.ndarray, entries: np.ndarray) -> None:
    """Copy each entry to the first empty slot from its home. Its first two cells are its key."""
    for i in range(len(entries)):
        ahead = np.int64(homes[U64(min(i + _AHEAD, len(homes) - 1))]) * table.shape[1]
        prefetch(table, ahead)
        prefetch(table, ahead + 16)
        slot: Any = np.int64(homes[i])
        while table[U64(slot), 0] | table[U64(slot), 1]:
            slot = slot + 1 if slot + 1 < len(table) else 0
        for cell in range(table.shape[1]):
            table[U64(slot), cell] = entries[i, cell]


def _entries(table: np.ndarray, keys: np.ndarray, *values: np.ndarray) -> tuple[np.ndarray, ...]:
    """The arguments of `_insert`."""
    columns = [keys.view(np.uint32).reshape(-1, 2), *(v.view(np.uint32) for v in values)]
    return table, keys % U64(len(table)), np.column_stack(columns)


def _flagged(log_prob: np.ndarray, is_suffix: np.ndarray) -> np.ndarray:
    """The sign bit is set only where no longer n-gram ends with this one."""
    return log_prob.view(np.uint32) & ~SIGN | SIGN * ~is_suffix


def _suffix_mask(source: NgramSource, order: int) -> np.ndarray:
    """By number, whether each n-gram of an order is the suffix of a longer one."""
    is_suffix = np.zeros(source.numbers(order), bool)

    def mark(links: SuffixLinks) -> None:
        is_suffix[links.suffixes] = True

    list(source.map_links(order + 1, mark))
    return is_suffix


def _table(
    source: NgramSource, order: int, suffix_keys: np.ndarray, multiplier: float
) -> tuple[np.ndarray, np.ndarray]:
    """One order's table, and the key of each of its n-grams by number."""
    is_highest = order == source.order
    slots = slots_for_entries(source.counts[order - 1], multiplier)
    table = np.zeros((slots, 3 if is_highest else 4), np.uint32)
    is_suffix = np.empty(0, bool) if is_highest else _suffix_mask(source, order)
    by_number = np.zeros(len(is_suffix), U64)

    def describe(links: SuffixLinks) -> tuple[np.ndarray, ...]:
        keys = longer_keys(suffix_keys.take(links.suffixes), links.oldest)
        if is_highest:
            return _entries(table, keys, links.log_prob.view(np.uint32) | SIGN)
        numbers = links.numbers.astype(np.intp)
        by_number[numbers] = keys
        return _entries(table, keys, _flagged(links.log_prob, is_suffix[numbers]), links.backoff)

    for arguments in source.map_weighted(order, describe):
        _insert(*arguments)
    return table, by_number


def probing_parts(
    source: NgramSource, hashes: np.ndarray, form: FileFormat
) -> Iterator[np.ndarray]:
    """The file between its header and its spelling. KenLM's ids are ours."""
    words = len(hashes)
    yield np.array([_VOCABULARY_VERSION, words], np.uint32)
    table = np.zeros((slots_for_entries(words, form.multiplier), 3), np.uint32)
    _insert(*_entries(table, hashes[1:], np.arange(1, words, dtype=np.uint32)))
    yield table
    unigrams = source.unigrams().view(np.uint32)
    unigrams[:, 0] = _flagged(unigrams[:, 0], _suffix_mask(source, 1))
    yield np.pad(unigrams, ((0, 1), (0, 0)))
    keys = np.arange(words, dtype=U64)
    for order in range(2, source.order + 1):
        del table
        table, keys = _table(source, order, keys, form.multiplier)
        yield table
