"""Learning a `Featuriser` from the term counts of some rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tallygram.io.batch import Batch
from tallygram.io.frames import vector_width
from tallygram.io.roles import Roles
from tallygram.runtime.errors import InputError
from tallygram.text.counts import TermCounts
from tallygram.text.families import (
    Characters,
    Cross,
    Family,
    Items,
    Ngrams,
    Number,
    Shapes,
    TextFamily,
    Vector,
    Words,
)
from tallygram.text.featuriser import CsrRows, FeatureBlock, Featuriser
from tallygram.text.options import NgramOptions

# The length of the vector of a category or of shapes. That of a text's TF-IDF vector is 1.
_SIDE_WEIGHT = 0.5
_LARGEST_COUNT = 1 << 14  # Features in more rows than this are counted together.


class NoFeaturesError(InputError):
    """Nothing in the rows can be learned from."""


def families_for(batch: Batch, roles: Roles, options: NgramOptions) -> list[Family]:
    """The families of features that the options ask for, column by column."""
    found: list[Family] = []
    if options.skip and not options.word_ngrams:
        raise InputError("skip pairs words, so word_ngrams must be at least 1.")
    for name, weight in roles.text.items():
        if not 0 < weight < 1e6:
            raise InputError(
                f"The weight of the text column {name!r} must be above 0; got {weight}"
            )
        found += [Words(name, int(options.word_ngrams), int(options.skip))] * bool(
            options.word_ngrams
        )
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
class FittedFeatures:
    """A featuriser that can also weigh the counted rows, without reading their text again."""

    featuriser: Featuriser
    frequencies: np.ndarray  # In how many training rows each feature occurs.
    term_counts: Sequence[TermCounts]
    numbers: Sequence[np.ndarray]  # For each family, each key's number in the block, or -1.

    @property
    def size(self) -> int:
        return self.featuriser.size

    def block_rows(self, chosen: np.ndarray) -> list[CsrRows]:
        parts = []
        for block, terms, numbers in zip(
            self.featuriser.blocks, self.term_counts, self.numbers, strict=True
        ):
            ids, values, offsets = terms.counted
            if block.standard:
                values = block.standardised(values, terms.keys[ids])
            room = int((offsets[chosen + 1] - offsets[chosen]).sum())
            parts.append(block.weighted(CsrRows(ids, values, offsets), chosen, numbers, room))
        return parts

    def rows(self, chosen: np.ndarray) -> CsrRows:
        return self.featuriser.joined(self.block_rows(chosen))

    def names(self, features: np.ndarray) -> dict[int, str]:
        """The names of those of the features that occur in the counted rows."""
        names: dict[int, str] = {}
        text, wanted = self.featuriser.roles.text, np.zeros(self.size + 1, bool)
        wanted[features] = True
        for terms, numbers, start in zip(
            self.term_counts, self.numbers, self.featuriser.starts, strict=False
        ):
            own = np.flatnonzero(wanted[start:][numbers])  # A number of -1 meets the spare False.
            several = len(text) > 1 and isinstance(terms.family, TextFamily)
            prefix = f"{terms.family.column}: " * several
            spelled = (prefix + name for name in terms.names(own))
            names.update(zip((start + numbers[own]).tolist(), spelled, strict=True))
        return names


def fit_featuriser(
    term_counts: Sequence[TermCounts],
    chosen: np.ndarray,
    roles: Roles,
    options: NgramOptions,
    most: int | None = None,
    soft_limit: int | None = None,
) -> FittedFeatures:
    """Fit on the chosen rows. The minimum count rises until at most `most` features are left.

    If there are more than `soft_limit`, the phrases that occur in one row go first.
    """
    frequencies = [terms.frequencies(chosen) for terms in term_counts]
    if soft_limit is not None and sum(map(np.count_nonzero, frequencies)) > soft_limit:
        for terms, frequency in zip(term_counts, frequencies, strict=True):
            frequency[(frequency == 1) & (terms.family.emphasis(terms.keys) < 1)] = 0
    droppable = [
        f for f, terms in zip(frequencies, term_counts, strict=True) if can_drop(terms.family)
    ]
    least = least_frequency(map(counts_of_counts, droppable), options.min_count, most)
    blocks, numbers, seen = [], [], []
    for terms, frequency in zip(term_counts, frequencies, strict=True):
        kept = np.flatnonzero(frequency >= least * can_drop(terms.family))
        seen.append(frequency[kept])
        standard = terms.moments(chosen).standard() if isinstance(terms.family, Number) else ()
        block = new_block(terms.family, terms.keys[kept], roles, options.weighting, standard)
        blocks.append(with_idf(block, seen[-1], len(chosen)))
        numbers.append(np.full(len(frequency), -1, np.int32))
        numbers[-1][kept] = np.arange(len(kept), dtype=np.int32)
    return FittedFeatures(
        checked_featuriser(roles, blocks, least), np.concatenate(seen), term_counts, numbers
    )


def grow_featuriser(
    featuriser: Featuriser,
    frequencies: np.ndarray,
    term_counts: Sequence[TermCounts],
    chosen: np.ndarray,
    rows: int,
    most: int,
) -> tuple[FittedFeatures, np.ndarray]:
    """Take in more rows, which make `rows` in all, and their new features while there is room.

    Also returns the number that each of the earlier features now has.
    """
    blocks, numbers, seen, moved = [], [], [], []
    room, start = max(most - featuriser.size, 0), 0
    earlier = np.split(frequencies, featuriser.starts[1:-1])
    for block, terms, before in zip(featuriser.blocks, term_counts, earlier, strict=True):
        frequency, own = terms.frequencies(chosen), block.find(terms.keys)
        new = np.flatnonzero((own < 0) & (frequency > 0))[:room]
        own[new] = len(block) + np.arange(len(new))
        seen.append(np.append(before, np.zeros(len(new), before.dtype)))
        seen[-1][own[own >= 0]] += frequency[own >= 0]
        grown = replace(block, keys=np.append(block.keys, terms.keys[new]))
        blocks.append(with_idf(grown, seen[-1], rows))
        numbers.append(own)
        moved.append(start + np.arange(len(block)))
        room, start = room - len(new), start + len(grown)
    featuriser = Featuriser(featuriser.roles, tuple(blocks))
    return FittedFeatures(featuriser, np.concatenate(seen), term_counts, numbers), np.concatenate(
        moved
    )


def can_drop(family: Family) -> bool:
    """Numbers and the columns of a matrix are kept however rare they are."""
    return not isinstance(family, Number | Vector)


def counts_of_counts(frequencies: np.ndarray) -> np.ndarray:
    """How many features occur in 0, 1, 2... rows."""
    return np.bincount(frequencies.clip(max=_LARGEST_COUNT - 1), minlength=_LARGEST_COUNT)


def least_frequency(histograms: Iterable[np.ndarray], min_count: int, most: int | None) -> int:
    """The minimum count that leaves at most `most` features, or else as few as any can."""
    if most is None:
        return min_count
    left = np.cumsum(sum(histograms, np.zeros(_LARGEST_COUNT, np.int64))[::-1])[::-1]
    return max(min_count, min(int((left > most).sum()), int((left > 0).sum()) - 1))


def checked_featuriser(roles: Roles, blocks: Sequence[FeatureBlock], least: int) -> Featuriser:
    if not any(map(len, blocks)):
        cause = f"none is in min_count={least} rows" if least > 1 else "the texts are empty"
        raise NoFeaturesError(f"There are no features to learn from: {cause}.")
    return Featuriser(roles, tuple(blocks))


def new_block(
    family: Family, keys: np.ndarray, roles: Roles, weighting: str, standard: tuple[float, ...]
) -> FeatureBlock:
    """A block with the weighting that suits its family, and no IDF yet."""
    if isinstance(family, Number):
        return FeatureBlock(family, keys, "counts", standard=standard)
    if isinstance(family, Vector):
        return FeatureBlock(family, keys, "presence" if weighting == "presence" else "counts")
    if isinstance(family, Ngrams):
        return FeatureBlock(family, keys, weighting, float(roles.text[family.column]))
    return FeatureBlock(family, keys, weighting, _SIDE_WEIGHT if weighting == "tfidf" else 1.0)


def with_idf(block: FeatureBlock, frequencies: np.ndarray, rows: int) -> FeatureBlock:
    """`1 + ln((1 + rows) / (1 + frequency))`, in the half precision in which it is stored."""
    if block.weighting != "tfidf":
        return block
    idf = 1 + np.log((1 + rows) / np.arange(1, frequencies.max(initial=0) + 2, dtype=np.float32))
    emphasised = idf[frequencies] * block.family.emphasis(block.keys)
    return replace(block, idf=emphasised.astype(np.float16).astype(np.float32))
