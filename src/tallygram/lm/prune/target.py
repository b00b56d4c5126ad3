"""A limit on a model's n-grams or on the size of its file, and the rank at which to cut for it."""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from tallygram.io.atomic import PathLike
from tallygram.io.suffixes import compression_suffix
from tallygram.io.temporary import scratch_folder
from tallygram.lm.arpa.write import write_arpa
from tallygram.lm.formats import FileFormat
from tallygram.lm.prune.expected_counts import RANKS
from tallygram.lm.storing import file_size
from tallygram.lm.tokenise import Splitter
from tallygram.lm.vocabulary import Vocabulary
from tallygram.runtime.errors import InputError
from tallygram.runtime.options import parse_size

T = TypeVar("T")
# An ARPA file's size is found by writing it. These are its least and usual bytes for an n-gram.
_TEXT_BYTES, _COMPRESSED_BYTES = (12, 32), (3, 12)
_LINE_BYTES = 50  # The most in a line beside its words.
_CLOSE_ENOUGH, _TRIES = 0.98, 5


def check_limits(size: str | int | None, ngrams: int | None) -> None:
    if (size is None) == (ngrams is None):
        raise InputError("Give one target: a size in bytes, or a number of n-grams.")
    if size is not None:
        parse_size(size)
    elif not isinstance(ngrams, Integral):
        raise InputError(f"ngrams must be a whole number; got {ngrams!r}")


def count_ranks(ranks: Iterable[np.ndarray]) -> np.ndarray:
    """For each order from 2 and each cut, how many of these n-grams have a higher rank."""
    counts = np.array([np.bincount(part, minlength=RANKS) for part in ranks]).reshape(-1, RANKS)
    return counts[:, ::-1].cumsum(axis=1)[:, ::-1] - counts


@dataclass(frozen=True)
class Target:
    """Either a `size` for a file of this `form` and name, or a number of `ngrams`."""

    size: str | int | None
    ngrams: int | None
    form: FileFormat
    path: PathLike
    splitter: Splitter
    vocabulary: Vocabulary
    threads: int | None
    temp_dir: PathLike | None = None

    @property
    def _limit(self) -> int:
        return int(self.ngrams or 0) if self.size is None else parse_size(self.size)

    @property
    def _is_text(self) -> bool:
        return self.size is not None and self.form.kind == "arpa"

    @property
    def _compression(self) -> str:
        return compression_suffix(self.path)

    def least(self, counts: list[int], routes: np.ndarray | None = None) -> int:
        """What so many n-grams of each order come to. For ARPA it is only a lower bound."""
        if self.size is None:
            return sum(counts)
        if self._is_text:
            return sum(counts) * (_COMPRESSED_BYTES if self._compression else _TEXT_BYTES)[0]
        return file_size(self.form, self.splitter, self.vocabulary, counts, routes)

    def surely_holds(self, counts: list[int], routes: np.ndarray | None = None) -> bool:
        if not self._is_text:
            return self.least(counts, routes) <= self._limit
        word = 1 + max(map(len, self.vocabulary.spelling.split(b"\n")))
        lines = sum((n + 3) * (_LINE_BYTES + k * word) for k, n in enumerate(counts, 1))
        return lines <= self._limit

    def holds(self, tables: Any) -> bool:
        """Whether these finished tables are within the target."""
        if self._is_text and self.least(tables.counts) <= self._limit:
            return self._written_size(tables) <= self._limit
        return self.least(tables.counts, tables.routes) <= self._limit

    def most_ngrams(self, order: int) -> int:
        """About how many will be kept. Refuses a target that the unigrams alone are over."""
        words, longer = len(self.vocabulary), order - 1
        if (least := self.least([words, *[0] * longer])) > self._limit:
            raise self._too_small(least)
        return bisect_left(
            range(min(self._limit, 1 << 31) + 1),
            True,
            key=lambda n: self.least([words, *[n // max(longer, 1)] * longer]) > self._limit,
        )

    def lowest_cut(
        self, above: np.ndarray, routes_for: Callable[[int], Any] = lambda _: None
    ) -> int:
        """The lowest rank above which the n-grams may fit, given their `count_ranks`."""

        def fits(cut: int) -> bool:
            counts = [len(self.vocabulary), *above[:, cut].tolist()]
            return self.least(counts, routes_for(sum(counts))) <= self._limit

        return min(bisect_left(range(RANKS), True, key=fits), RANKS - 1)

    def meet(self, above: np.ndarray, lowest: int, build: Callable[[int], T]) -> T:
        """The tables that `build` makes for the lowest cut that fits, from `lowest` up."""
        if not self._is_text:
            return build(lowest)
        ngrams, best = len(self.vocabulary) + above.sum(axis=0), None
        wanted = self._limit / (_COMPRESSED_BYTES if self._compression else _TEXT_BYTES)[1]
        highest, tries = RANKS - 1, 0  # The cuts from `lowest` to `highest` are still open.
        while lowest <= highest and (best is None or tries < _TRIES):
            cut = int(np.clip(np.searchsorted(-ngrams, -wanted), lowest, highest))
            size, tries = self._written_size(tables := build(cut)), tries + 1
            if size > self._limit:
                lowest = int(np.searchsorted(-ngrams, -ngrams[cut], "right"))
            elif size >= _CLOSE_ENOUGH * self._limit:
                return tables
            else:
                best, highest = tables, int(np.searchsorted(-ngrams, -ngrams[cut])) - 1
            wanted = ngrams[cut] * (1 + _CLOSE_ENOUGH) / 2 * self._limit / size
        if best is None:
            raise self._too_small(size)
        return best

    def _written_size(self, tables: Any) -> int:
        with scratch_folder(self.temp_dir) as folder:
            path = folder / f"trial.arpa{self._compression}"
            write_arpa(
                path, self.splitter, self.vocabulary, tables.counts, tables.listings, self.threads
            )
            return os.path.getsize(path)

    def _too_small(self, least: int) -> InputError:
        unit = "n-grams" if self.size is None else "bytes"
        return InputError(
            f"The unigrams alone take {'at least ' * self._is_text}{least:,} {unit}. "
            "Raise the target, or train with a smaller vocabulary, such as by --max-words."
        )
