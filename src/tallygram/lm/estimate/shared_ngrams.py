"""The shared n-grams: unigrams, and those whose context is too frequent for one shard.

Each shard has seen some of their occurrences, so their counts are added up from all of them.
"""

import numpy as np

from tallygram.lm.estimate.count import Level, PartialCounts, continuation_counts, occurrences
from tallygram.lm.estimate.key_index import KeyIndex, pair_keys
from tallygram.lm.estimate.spill import narrowest

_STEP = 1 << 16  # Contexts are few, so an index that is fed in steps stays small.


class SharedCounter:
    """Its counts are 64-bit. A shard's need not be, since a shard has fewer than 2^32 tokens."""

    def __init__(self, order: int, words: int) -> None:
        self._indexes = [KeyIndex() for _ in range(order)]
        self._raw = [np.zeros(words * (k == 0), np.int64) for k in range(order)]
        self._preceded = [counts.copy() for counts in self._raw]

    def add(self, partials: list[PartialCounts]) -> list[np.ndarray]:
        """Returns, by order, the shared row that each row of the partial counts went to."""
        rows = [partials[0].oldest]  # A unigram's row is its id.
        for k, counts in enumerate(partials):
            if k:
                keys = pair_keys(rows[-1][counts.suffix], counts.oldest)
                rows.append(self._indexes[k].add(keys).astype(np.uint32))
            for totals, part in ((self._raw, counts.raw), (self._preceded, counts.preceded)):
                if len(totals[k]) < (size := len(self._indexes[k].keys)):
                    totals[k] = np.append(totals[k], np.zeros(size - len(totals[k]) // 2, np.int64))
                totals[k][rows[k]] += part
        return rows

    def levels(self) -> list[Level]:
        """The totals, by order. This uses up the counter."""
        keys = [np.arange(len(self._raw[0]), dtype=np.uint64), *(i.keys for i in self._indexes[1:])]
        self._indexes.clear()
        suffixes = [(key >> np.uint64(32)).astype(np.uint32) for key in keys]
        levels: list[Level] = []
        for k, suffix in enumerate(suffixes):
            size, oldest = len(suffix), keys[k].astype(np.uint32)
            raw = continuation = narrowest(self._raw.pop(0)[:size])
            if k + 1 < len(keys):
                preceded = self._preceded.pop(0)[:size] + occurrences(suffixes[k + 1], size)
                continuation = narrowest(continuation_counts(oldest, raw, preceded))
            context, contexts = np.zeros(size, np.uint32), KeyIndex()
            for at in range(0, size if k else 0, _STEP):
                rows = slice(at, at + _STEP)
                context[rows] = contexts.add(
                    pair_keys(levels[-1].context[suffix[rows]], oldest[rows])
                )
            example = np.empty(int(context.max()) + 1 if size else 0, np.uint32)
            example[context] = np.arange(size)
            levels.append(Level(suffix, oldest, raw, continuation, context, example))
        return levels
