"""Learning a `Featuriser` from some of the rows of tallies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tallygram.io.batch import Batch
from tallygram.io.frames import vector_width
from tallygram.io.roles import Roles
from tallygram.runtime.errors import InputError
from tallygram.text.families import (
    VALUE_KEY,
    Characters,
    Cross,
    Family,
    Items,
    Number,
    Shapes,
    Vector,
    Words,
)
from tallygram.text.featuriser import Block, Featuriser, Rows
from tallygram.text.options import NgramOptions
from tallygram.text.tally import Tally

# With more features than this, those found in a single row cost more than they tell.
_KEEP_ALL = 200_000
# Beside a text's TF-IDF vector, whose length is 1.
_SIDE_WEIGHT = 0.5


def families_for(batch: Batch, roles: Roles, options: NgramOptions) -> list[Family]:
    found: list[Family] = []
    if options.skip and not options.word_ngrams:
        raise InputError("skip pairs words, so word_ngrams must be at least 1.")
    for name, weight in roles.text.items():
        if not 0 < weight < 1e6:
            raise InputError(f"The weight of the text column {name!r} must be above 0; got {weight}")
        found += [Words(name, int(options.word_ngrams), int(options.skip))] * bool(options.word_ngrams)
        found += [Characters(name, int(options.char_ngrams))] * bool(options.char_ngrams)
        found += [Shapes(name)] * bool(options.shape)
    for name, kind in roles.features.items():
        if kind == "vector":
            found.append(Vector(name, vector_width(batch.columns[name])))
        else:
            found.append(Number(name) if kind in Number.reads else Items(name))
    for pair in roles.crosses:
        first, second = sorted(pair, key=lambda name: name not in roles.text)
        if second in roles.text:
            raise InputError(f"Two text columns, {first} and {second}, cannot be crossed.")
        found.append(Cross(first, second, first in roles.text))
    if not found:
        raise InputError("There are no features: word_ngrams and char_ngrams are both 0.")
    return found


@dataclass(frozen=True, eq=False)
class Fitted:
    """A featuriser that can also weigh the tallied rows, without reading their text again."""

    featuriser: Featuriser
    tallies: Sequence[Tally]
    numbers: Sequence[np.ndarray]  # For each tally, each key's number in the block, or -1.
    frequencies: np.ndarray  # In how many training rows each feature occurs.

    @property
    def size(self) -> int:
        return self.featuriser.size

    def block_rows(self, chosen: np.ndarray) -> list[Rows]:
        parts = []
        for block, tally, numbers in zip(self.featuriser.blocks, self.tallies, self.numbers, strict=True):
            ids, values, offsets = tally.counted
            if block.standard:
                values = block.standardised(values, tally.keys[ids])
            room = int((offsets[chosen + 1] - offsets[chosen]).sum())
            parts.append(block.weighed(Rows(ids, values, offsets), chosen, numbers, room))
        return parts

    def rows(self, chosen: np.ndarray) -> Rows:
        return self.featuriser.joined(self.block_rows(chosen))

    def names(self, features: np.ndarray) -> list[str]:
        """The names of distinct, rising features. With several texts, each says its column."""
        names, starts, text = [], self.featuriser.starts, self.featuriser.roles.text
        for tally, numbers, start, end in zip(self.tallies, self.numbers, starts, starts[1:], strict=False):
            own = features[(features >= start) & (features < end)] - start
            named = len(text) > 1 and tally.family.column in text and not isinstance(tally.family, Cross)
            prefix = f"{tally.family.column}: " * named
            names += [prefix + name for name in tally.names(np.flatnonzero(numbers >= 0)[own])]
        return names


def fit_featuriser(
    tallies: Sequence[Tally],
    chosen: np.ndarray,
    roles: Roles,
    options: NgramOptions,
    most: int | None = None,
) -> Fitted:
    """Fit on the chosen rows, keeping at most `most` features: those in the most rows."""
    frequencies = [tally.frequencies(chosen) for tally in tallies]
    kept = _kept(tallies, frequencies, options.min_count, most)
    blocks, numbers = [], []
    for tally, frequency, own in zip(tallies, frequencies, kept, strict=True):
        blocks.append(_block(tally, chosen, own, frequency[own], roles, options.weighting))
        numbers.append(np.full(len(frequency), -1, np.int32))
        numbers[-1][own] = np.arange(len(own))
    seen = np.concatenate([frequency[own] for frequency, own in zip(frequencies, kept, strict=True)])
    if not len(seen):
        cause = f"min_count={options.min_count} drops them all" if any(map(np.any, frequencies)) else "the texts are empty"
        raise InputError(f"There are no features to learn from: {cause}.")
    return Fitted(Featuriser(roles, tuple(blocks)), tallies, numbers, seen)


def _kept(
    tallies: Sequence[Tally], frequencies: list[np.ndarray], min_count: int | None, most: int | None
) -> list[np.ndarray]:
    """Each tally's keys to keep. Among equally frequent ones, the first seen win."""
    free = [not isinstance(tally.family, Number | Vector) for tally in tallies]
    pooled = np.concatenate([f * is_free for f, is_free in zip(frequencies, free, strict=True)])
    if min_count is None:
        min_count = 1 if np.count_nonzero(pooled) <= _KEEP_ALL else 2
    keep = pooled >= min_count
    if most is not None and np.count_nonzero(keep) > most:
        least = np.partition(pooled, -most)[-most]
        keep = pooled > least
        keep[np.flatnonzero(pooled == least)[: most - np.count_nonzero(keep)]] = True
    parts = np.split(keep, np.cumsum([len(frequency) for frequency in frequencies])[:-1])
    return [np.flatnonzero(part | (not is_free)) for part, is_free in zip(parts, free, strict=True)]


def _block(
    tally: Tally, chosen: np.ndarray, kept: np.ndarray, frequency: np.ndarray, roles: Roles, weighting: str
) -> Block:
    family, keys = tally.family, tally.keys[kept]
    if isinstance(family, Number):
        present = tally.keys[tally.counted.ids[chosen]] == VALUE_KEY
        values = tally.counted.values[chosen][present].clip(-1e150, 1e150) if present.any() else np.zeros(1)
        standard = values.min(), values.max(), values.mean(), values.std() or 1
        return Block(family, keys, "counts", standard=tuple(map(float, standard)))
    if isinstance(family, Vector):
        return Block(family, keys, "presence" if weighting == "presence" else "counts")
    if isinstance(family, Words | Characters):
        weight = float(roles.text[family.column])
    else:
        weight = _SIDE_WEIGHT if weighting == "tfidf" else 1.0
    if weighting != "tfidf":
        return Block(family, keys, weighting, weight)
    idf = 1 + np.log((1 + len(chosen)) / np.arange(1.0, frequency.max(initial=1) + 2))
    idf = idf.astype(np.float16).astype(np.float32)
    import os
    return Block(family, keys, weighting, weight, idf[frequency], float(idf[1])*float(os.environ.get("UNK",1)))
