"""Fitted features: for each family, the keys that were kept and how their counts are weighted."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from tallygram.io.batch import Batch
from tallygram.io.container import Stored, require
from tallygram.io.roles import Roles
from tallygram.io.utf8 import Utf8
from tallygram.runtime.jit.kernel import kernel, prefetch
from tallygram.text.families import FAMILIES, VALUE_KEY, Family, Ngrams, TextFamily, Vector, Words
from tallygram.text.hash_index import HashIndex
from tallygram.text.long_texts import count_tokens
from tallygram.text.ngrams import SEVERAL, Counts
from tallygram.text.normalise import normalise
from tallygram.text.options import MAX_NGRAM, WEIGHTINGS
from tallygram.text.tokeniser import WORDS, Tokens, hash_tokens, punctuation_hashes

U = np.uint64
_SUBLINEAR = 1 + np.log(np.arange(256, dtype=np.float32).clip(1))
_SAME_NUMBERS = np.empty(0, np.int32)
_AHEAD = 48
_ENTRIES_PER_CALL = 1 << 25  # Ctrl-C waits for a kernel.


class CsrRows(NamedTuple):
    """A sparse matrix: row `i` has the features `ids[offsets[i]:offsets[i + 1]]`."""

    ids: np.ndarray  # int32
    values: np.ndarray  # float32
    offsets: np.ndarray  # int64

    def matrix(self, features: int) -> Any:
        """As a SciPy matrix that shares this one's memory."""
        from scipy.sparse import csr_matrix

        return csr_matrix(tuple(self[i] for i in (1, 0, 2)), (len(self.offsets) - 1, features))


@dataclass(frozen=True, eq=False)
class FeatureBlock:
    """One family's features.

    TF-IDF is `(1 + ln count) * idf`, scaled so that a row's length is `weight`. Features that
    the block lacks count towards that length with `unknown_idf`.
    """

    family: Family
    keys: np.ndarray  # uint64; a shrunk model keeps the low halves only, as uint32.
    weighting: str
    weight: float = 1.0
    idf: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
    unknown_idf: float = 0.0
    standard: tuple[float, ...] = ()  # Of a number: the lowest, highest, mean and deviation.

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def vocabulary(self) -> HashIndex:
        return HashIndex(self.keys)

    def find(self, keys: np.ndarray) -> np.ndarray:
        return self.vocabulary.find(keys if self.keys.itemsize == 8 else keys & U(0xFFFFFFFF))

    def rows(self, counts: Counts) -> CsrRows:
        values = self.standardised(counts.values, counts.keys)
        counted = CsrRows(self.find(counts.keys), values, counts.offsets)
        return self.weighted(
            counted, np.arange(len(counts.offsets) - 1), _SAME_NUMBERS, len(values)
        )

    def standardised(self, values: np.ndarray, keys: np.ndarray) -> np.ndarray:
        if not self.standard:
            return values
        low, high, mean, deviation = self.standard
        scaled = (values.clip(low, high) - mean) / deviation
        return np.where(keys == VALUE_KEY, scaled, 1).astype(np.float32)

    def weighted(
        self, counted: CsrRows, chosen: np.ndarray, numbers: np.ndarray, room: int
    ) -> CsrRows:
        """The chosen rows, weighted. `numbers`, unless empty, maps their ids to this block's."""
        offsets = np.zeros(len(chosen) + 1, np.int64)
        rows = CsrRows(np.empty(room + 1, np.int32), np.empty(room + 1, np.float32), offsets)
        rule = WEIGHTINGS.index(self.weighting), self.weight, self.unknown_idf
        step = len(chosen) // (room // _ENTRIES_PER_CALL + 1) + 1
        for at in range(0, len(chosen), step):
            part = chosen[at : at + step]
            _apply_weighting(
                *counted, part, numbers, self.idf, *rule, rows.ids, rows.values, offsets[at:]
            )
        size = offsets[-1]
        return CsrRows(rows.ids[:size], rows.values[:size], offsets)


@dataclass(frozen=True, eq=False)
class Featuriser:
    """Blocks side by side."""

    roles: Roles
    blocks: tuple[FeatureBlock, ...]

    @cached_property
    def starts(self) -> list[int]:
        """Each block's first feature, then the number of features."""
        return [0, *accumulate(map(len, self.blocks))]

    @property
    def size(self) -> int:
        return self.starts[-1]

    @property
    def input_width(self) -> int:
        """The number of columns that it reads. A matrix counts with all of its own."""
        matrices = {block.family for block in self.blocks if isinstance(block.family, Vector)}
        return len(self.roles.names) + sum(matrix.width - 1 for matrix in matrices)

    def block_rows(self, batch: Batch) -> list[CsrRows]:
        return self.rows_and_words(batch)[0]

    def rows_and_words(self, rows: Any) -> tuple[list[CsrRows], Iterable[Tokens]]:
        """Each block's features, and each text column's words.

        `rows` is a batch or, for a model that reads nothing else, a lone text, which skips Arrow.
        """
        normalised = {
            name: normalise(Utf8.of_text(rows) if isinstance(rows, str) else rows.text(name))
            for name in self.roles.text
        }
        words = {name: hash_tokens(text, WORDS) for name, text in normalised.items()}
        counts: dict[Family, Counts] = {}  # Blocks may weigh one family's counts differently.
        for block in self.blocks:
            if (family := block.family) in counts:
                continue
            known = partial(self._has, family)
            if isinstance(family, Words):
                counts[family] = count_tokens(
                    words[family.column], family.longest, family.skip, known
                )
            elif isinstance(family, TextFamily):
                counts[family] = family.count_normalised(normalised[family.column], known)
            else:
                counts[family] = family.count(rows)
        return [block.rows(counts[block.family]) for block in self.blocks], words.values()

    def _has(self, family: Family, keys: np.ndarray) -> np.ndarray:
        return np.any([b.find(keys) >= 0 for b in self.blocks if b.family == family], axis=0)

    def rows(self, batch: Batch) -> CsrRows:
        return self.joined(self.block_rows(batch))

    def joined(self, parts: Sequence[CsrRows]) -> CsrRows:
        if len(parts) == 1:
            return parts[0]
        offsets = np.sum([part.offsets for part in parts], axis=0)
        whole = CsrRows(np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32), offsets)
        filled = offsets[:-1].copy()
        for part, start in zip(parts, self.starts, strict=False):
            _append_to_rows(*part, start, whole.ids, whole.values, filled)
        return whole

    @cached_property
    def numeric(self) -> np.ndarray:
        """Which features are standardised numbers, and so no counts."""
        return np.concatenate([(b.keys == VALUE_KEY) & bool(b.standard) for b in self.blocks])

    def known(self, parts: Sequence[CsrRows]) -> np.ndarray:
        """Whether each row has a known word. `parts` may be one that is joined."""
        known = np.zeros(len(parts[0].offsets) - 1, np.bool_)
        for rows, start in zip(parts, self.starts, strict=False):
            _mark_known(rows.ids, rows.offsets, self._is_word[start:], known)
        return known

    @cached_property
    def _is_word(self) -> np.ndarray:
        """Which features are single words: nearly any text has a known character or full stop.

        A model without words goes by its characters or, without those, by any feature.
        """
        is_word = np.zeros(self.size, np.bool_)
        for kind in (Words, Ngrams):
            for block, start in zip(self.blocks, self.starts, strict=False):
                if isinstance(block.family, kind):
                    own = is_word[start : start + len(block)]
                    own[:] = block.keys.astype(np.uint8) & np.uint8(SEVERAL) == 0
                    marks = block.find(punctuation_hashes() & ~SEVERAL)
                    own[marks[marks >= 0]] = False
            if is_word.any():
                return is_word
        return ~is_word

    def describe(self) -> list[dict[str, Any]]:
        return [
            {"family": b.family.kind, **asdict(b.family), "weighting": b.weighting, "size": len(b)}
            for b in self.blocks
        ]

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        blocks, arrays = [], dict[str, np.ndarray]()
        for number, block in enumerate(self.blocks):
            family = {"kind": block.family.kind, **asdict(block.family)}
            names = "weighting", "weight", "unknown_idf", "standard"
            blocks.append({"family": family} | {name: getattr(block, name) for name in names})
            # An IDF is rounded to half precision when it is fitted.
            arrays |= {f"keys.{number}": block.keys, f"idf.{number}": block.idf.astype(np.float16)}
        return {"blocks": blocks}, arrays

    @classmethod
    def restore(cls, stored: Stored) -> "Featuriser":
        roles = Roles.from_json(stored.settings["roles"])
        blocks = [_restore_block(stored, n, roles) for n in range(len(stored.settings["blocks"]))]
        require(blocks, "it has no features")
        return cls(roles, tuple(blocks))


def _restore_block(stored: Stored, number: int, roles: Roles) -> FeatureBlock:
    about = stored.settings["blocks"][number]
    fields = dict(about["family"])
    family = FAMILIES[fields.pop("kind")](**fields)
    require(family.fits(roles), "a feature does not fit its column")
    if isinstance(family, Ngrams):
        sizes = family.longest - 1, family.skip
        require(all(type(n) is int and 0 <= n <= MAX_NGRAM for n in sizes), "an n-gram is too long")
    keys, weighting = stored.arrays[f"keys.{number}"], about["weighting"]
    require(keys.ndim == 1 and keys.dtype in (np.uint32, np.uint64), "its keys are malformed")
    idf = stored.array(f"idf.{number}", np.float16, len(keys) * (weighting == "tfidf"))
    weight, unknown_idf, *standard = map(
        float, (about["weight"], about["unknown_idf"], *about["standard"])
    )
    require(weighting in WEIGHTINGS, "its weighting is unknown")
    require(len(standard) == 4 * (family.kind == "number"), "a number has no range")
    require(
        np.isfinite([idf.sum(dtype=float), weight, unknown_idf, *standard]).all(), "it holds NaN"
    )
    return FeatureBlock(
        family, keys, weighting, weight, idf.astype(np.float32), unknown_idf, tuple(standard)
    )


@kernel
def _apply_weighting(
    ids: np.ndarray,
    counts: np.ndarray,
    bounds: np.ndarray,
    chosen: np.ndarray,
    numbers: np.ndarray,
    idf: np.ndarray,
    weighting: int,
    weight: float,
    unknown_idf: float,
    kept_ids: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Turn the chosen rows' counts into TF-IDF, presence or counts, and drop unknown features.

    `weighting` is a place in `WEIGHTINGS`. The results go to `kept_ids`, `values` and `offsets`.
    """
    size, tfidf, presence = offsets[0], weighting == 0 and len(idf) > 0, weighting == 1
    last = len(ids) - 1
    for place in range(len(chosen)):
        row, first, square = chosen[place], size, np.float32(0)
        for at in range(bounds[row], bounds[row + 1]):
            number, value = ids[U(at)], counts[U(at)]
            coming = ids[U(at + _AHEAD if at + _AHEAD < last else last)]
            if len(numbers):
                prefetch(numbers, coming)
                number = numbers[U(number)]
            else:
                prefetch(idf, coming)
            if tfidf:
                value = _SUBLINEAR[U(value)] if value < 256 else np.float32(1) + np.log(value)
                rarity = idf[U(number if number > 0 else 0)]
                value *= rarity if number >= 0 else np.float32(unknown_idf)
                square += value * value
            elif presence:
                value = np.float32(value > 0)
            kept_ids[U(size)], values[U(size)] = number, value
            size += number >= 0
        scale = np.float32(weight / np.sqrt(square) if square else weight)
        for at in range(first, size):
            values[U(at)] *= scale
        offsets[place + 1] = size


@kernel
def _mark_known(
    ids: np.ndarray, offsets: np.ndarray, is_word: np.ndarray, known: np.ndarray
) -> None:
    """Set `known` for each row that has a feature for which `is_word` is true."""
    for row in range(len(known)):
        at = offsets[row]
        while not known[row] and at < offsets[row + 1]:
            known[row] = is_word[U(ids[U(at)])]
            at += 1


@kernel
def _append_to_rows(
    ids: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    start: int,
    all_ids: np.ndarray,
    all_values: np.ndarray,
    filled: np.ndarray,
) -> None:
    """Copy one block's entries to the end of each joined row, which `filled` tracks."""
    for row in range(len(filled)):
        shift = filled[row] - offsets[row]
        for at in range(offsets[row], offsets[row + 1]):
            all_ids[U(at + shift)], all_values[U(at + shift)] = ids[U(at)] + start, values[U(at)]
        filled[row] = offsets[row + 1] + shift
