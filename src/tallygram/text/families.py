"""Families of features. Each counts hashed keys in a batch, learning nothing, and names them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

import numpy as np
import pyarrow as pa

from tallygram.io.batch import Batch
from tallygram.io.frames import vector_width
from tallygram.io.roles import Roles
from tallygram.io.utf8 import Utf8
from tallygram.runtime.errors import InputError
from tallygram.text.codes import BEGINS
from tallygram.text.hash_index import HashIndex
from tallygram.text.long_texts import Known, count_characters, count_tokens, windows
from tallygram.text.ngrams import SEVERAL, Counts, count_ngrams, grid_places, key_grids
from tallygram.text.normalise import Normalised, normalise
from tallygram.text.shape import count_shapes, shape_name
from tallygram.text.tokeniser import (
    CHARACTERS,
    MULTIPLIER,
    WORDS,
    Tokens,
    composed,
    fingerprints,
    hash_tokens,
    spanned_tokens,
    tokenised,
)

VALUE_KEY, MISSING_KEY = 0, 1
_PHRASE_EMPHASIS = 0.5


@dataclass(frozen=True)
class Family(ABC):
    kind: ClassVar[str]
    reads: ClassVar[tuple[str, ...]] = ()  # Kinds of feature column.
    column: str

    def fits(self, roles: Roles) -> bool:
        return roles.features.get(self.column) in self.reads

    def emphasis(self, keys: np.ndarray) -> np.ndarray | float:
        """A factor in each key's IDF."""
        return 1.0

    @abstractmethod
    def count(self, batch: Batch) -> Counts: ...

    def count_to_learn(self, batch: Batch) -> Counts:
        """`count`, but a long text of noise gives only so many keys."""
        return self.count(batch)

    @abstractmethod
    def names(self, batch: Batch, keys: np.ndarray) -> list[str]:
        """Readable names of distinct keys that occur in the batch."""


@dataclass(frozen=True)
class TextFamily(Family):
    def fits(self, roles: Roles) -> bool:
        return self.column in roles.text

    def count(self, batch: Batch) -> Counts:
        return self.count_normalised(normalise(batch.text(self.column)))

    def count_to_learn(self, batch: Batch) -> Counts:
        normalised = normalise(batch.text(self.column))
        return self.count_normalised(normalised, lambda keys: np.zeros(len(keys), bool))

    @abstractmethod
    def count_normalised(self, normalised: Normalised, known: Known | None = None) -> Counts:
        """With `known`, a long text of noise drops some of the keys that are not."""


@dataclass(frozen=True)
class Shapes(TextFamily):
    kind = "shape"

    def count_normalised(self, normalised: Normalised, known: Known | None = None) -> Counts:
        return count_shapes(normalised)

    def names(self, batch: Batch, keys: np.ndarray) -> list[str]:
        return [f"<{shape_name(key)}>" for key in keys.tolist()]


@dataclass(frozen=True)
class Ngrams(TextFamily):
    unit: ClassVar[int]
    longest: int
    skip: int = 0

    def count_normalised(self, normalised: Normalised, known: Known | None = None) -> Counts:
        if self.unit == CHARACTERS:
            return count_characters(normalised, self.longest, known)
        return count_tokens(hash_tokens(normalised, self.unit), self.longest, self.skip, known)

    def names(self, batch: Batch, keys: np.ndarray) -> list[str]:
        names, unnamed = np.empty(len(keys), object), np.ones(len(keys), bool)
        index = HashIndex(keys)
        for window in windows(normalise(batch.text(self.column)), self.unit):
            tokens, spans = spanned_tokens(window, self.unit)
            numbers = index.find(key_grids(tokens, self.longest, self.skip))
            cells = np.full(len(keys) + 1, -1)  # The spare one takes the keys that are not wanted.
            cells[numbers] = np.arange(len(numbers))
            found = np.flatnonzero(unnamed & (cells[:-1] >= 0))
            names[found], unnamed[found] = self._spell(window, tokens, spans, cells[found]), False
            if not unnamed.any():
                break
        return names.tolist()

    def _spell(
        self, normalised: Normalised, tokens: Tokens, spans: np.ndarray, cells: np.ndarray
    ) -> list[str]:
        """The names of the n-grams at these cells of the texts' grids."""
        rows, first, last, skips = grid_places(tokens.offsets, cells, self.longest, self.skip)
        opens, closes = first < tokens.offsets[rows], last >= tokens.offsets[rows + 1]
        text, starts, ends = normalised.characters(), spans[:, 0].data, spans[:, 1].data
        names = []
        for low, high, opened, closed, skipped in np.c_[first, last, opens, closes, skips].tolist():
            inner = [text[starts[i] : ends[i]] for i in range(low + opened, high + 1 - closed)]
            parts = [inner[0], "…", inner[-1]] if skipped else inner
            names.append(composed(self._name(parts, opened, closed)))
        return names

    @abstractmethod
    def _name(self, parts: list[str], opened: bool, closed: bool) -> str: ...

    def word_shares(
        self, normalised: Normalised, keys: np.ndarray, shares: np.ndarray
    ) -> np.ndarray:
        """For one text: each key's share, spread evenly over the words where it occurs."""
        tokens, spans = spanned_tokens(normalised, self.unit)
        numbers = HashIndex(keys).find(key_grids(tokens, self.longest, self.skip))
        cells = np.flatnonzero(numbers >= 0)
        each = (shares / np.bincount(numbers[cells], minlength=len(keys)))[numbers[cells]]
        _, first, last, skips = grid_places(tokens.offsets, cells, self.longest, self.skip)
        begins = normalised.codes & BEGINS > 0
        word_of, size = np.cumsum(begins) - 1, int(begins.sum())
        first = word_of[spans[first.clip(0), 0]]
        last = word_of[spans[last.clip(max=len(spans) - 1), 1] - 1]
        each /= np.where(skips, 2, last - first + 1)
        spread = np.bincount(first, each, size + 1) - np.bincount(last + 1, each, size + 1)
        gaps = np.bincount(first + 1, each * skips, size + 1) - np.bincount(
            last, each * skips, size + 1
        )
        return np.cumsum(spread - gaps)[:size]


class Words(Ngrams):
    kind, unit = "words", WORDS

    def emphasis(self, keys: np.ndarray) -> np.ndarray:
        """Phrases are rarer than words, so that by IDF alone they would drown them."""
        return np.array([1, _PHRASE_EMPHASIS], np.float32)[keys & keys.dtype.type(SEVERAL)]

    def _name(self, parts: list[str], opened: bool, closed: bool) -> str:
        return " ".join(["<s>"] * opened + parts + ["</s>"] * closed)


class Characters(Ngrams):
    kind, unit = "characters", CHARACTERS

    def _name(self, parts: list[str], opened: bool, closed: bool) -> str:
        return '"' + " " * opened + "".join(part or " " for part in parts) + " " * closed + '"'


class Items(Family):
    """Whole strings, whatever their case and spacing: a category, or ready-made tokens."""

    kind, reads = "items", ("category", "tokens")

    def count(self, batch: Batch) -> Counts:
        return count_ngrams(_items(batch.columns[self.column])[1], 1, 0)

    def names(self, batch: Batch, keys: np.ndarray) -> list[str]:
        spellings, tokens = _items(batch.columns[self.column])
        return [f"{self.column}={name}" for name in _spelled(spellings, tokens.hashes, keys)]


@dataclass(frozen=True)
class Cross(Family):
    """Each item of one column with each item of another. A text's items are its words."""

    kind = "cross"
    other: str
    is_text: bool = False  # Whether `column` is.

    def fits(self, roles: Roles) -> bool:
        return self.other in roles.features and self.column in roles.names

    def count(self, batch: Batch) -> Counts:
        return count_ngrams(self._pairs(batch)[0], 1, 0)

    def names(self, batch: Batch, keys: np.ndarray) -> list[str]:
        pairs, sides = self._pairs(batch)
        lefts, rights = (_spelled(side.take(at), pairs.hashes, keys) for side, at in sides)
        return [f"{self.column}={a} & {self.other}={b}" for a, b in zip(lefts, rights, strict=True)]

    def _pairs(self, batch: Batch) -> tuple[Tokens, list[tuple[pa.Array, np.ndarray]]]:
        column = batch.columns[self.column]
        if self.is_text:
            import pyarrow.compute as pc

            column = pc.split_pattern(tokenised(batch.text(self.column)).column(), " ")
        (left_names, left), (right_names, right) = _items(column), _items(batch.columns[self.other])
        across = np.diff(right.offsets)
        offsets = np.append(0, np.cumsum(np.diff(left.offsets) * across))
        rows = np.repeat(np.arange(len(batch)), np.diff(offsets))
        i, j = np.divmod(np.arange(len(rows)) - offsets[rows], across[rows])
        i, j = i + left.offsets[rows], j + right.offsets[rows]
        a, b = left.hashes[i], right.hashes[j]
        hashes = (a * MULTIPLIER + b) * ((a != 0) & (b != 0))
        return Tokens(hashes, offsets), [(left_names, i), (right_names, j)]


class Number(Family):
    """A number or a date, or else the fact that it is missing."""

    kind, reads = "number", ("number", "date")

    def count(self, batch: Batch) -> Counts:
        values = _numbers(batch.columns[self.column])
        missing = ~np.isfinite(values)
        return Counts(
            missing.astype(np.uint64), np.where(missing, 1, values), np.arange(len(values) + 1)
        )

    def names(self, batch: Batch, keys: np.ndarray) -> list[str]:
        return [self.column + " is missing" * (key == MISSING_KEY) for key in keys.tolist()]


@dataclass(frozen=True)
class Vector(Family):
    """The columns of a ready-made matrix."""

    kind, reads = "vector", ("vector",)
    width: int

    def count(self, batch: Batch) -> Counts:
        column = batch.columns[self.column]
        if (width := vector_width(column)) != self.width:
            raise InputError(
                f"X has {width} features, but Tallygram is expecting {self.width} features as "
                "input: the columns of the matrix that the model was trained on."
            )
        indices, values = (np.array(part) for part in column.flatten().flatten())
        return Counts(indices.astype(np.uint64), values, _list_offsets(column))

    def names(self, batch: Batch, keys: np.ndarray) -> list[str]:
        return [f"x{key}" for key in keys.tolist()]


FAMILIES = {
    family.kind: family for family in (Words, Characters, Shapes, Items, Cross, Number, Vector)
}


def _numbers(column: pa.Array) -> np.ndarray:
    if pa.types.is_timestamp(column.type):
        column = column.view(pa.int64()).cast(pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False)


def _list_offsets(column: pa.Array) -> np.ndarray:
    """Offsets into `column.flatten()`."""
    lengths = column.value_lengths().to_numpy(zero_copy_only=False)
    return np.append(0, np.cumsum(np.nan_to_num(lengths).astype(np.int64)))


def _items(column: pa.Array) -> tuple[pa.Array, Tokens]:
    """A column's items as strings and as hashes; 0 for an empty one.

    A number counts by its first significant digit, and a date by its month.
    """
    offsets = np.arange(len(column) + 1)
    if pa.types.is_large_list(column.type) or pa.types.is_list(column.type):
        column, offsets = column.flatten(), _list_offsets(column)
    elif not pa.types.is_large_string(column.type):
        column = Utf8.of_texts(list(map(_band, column.to_pylist()))).column()
    return column, Tokens(fingerprints(Utf8.of_column(column)), offsets)


def _band(cell: float | datetime | None) -> str:
    if isinstance(cell, datetime):
        return f"{cell:%Y-%m}"
    return "" if cell is None else f"{float(f'{cell:.1g}'):g}"


def _spelled(spellings: pa.Array, hashes: np.ndarray, keys: np.ndarray) -> list[str]:
    distinct, first = np.unique(hashes & ~SEVERAL, return_index=True)
    return spellings.take(first[np.searchsorted(distinct, keys)]).to_pylist()
