"""Which rows are held out, and the one loop that scores them with models that never saw them."""

import logging
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.metrics.folds import fold_numbers, hold_out, newest_rows, scarce_classes
from tallygram.io.names import listed
from tallygram.runtime.notes import logger, note, progress
from tallygram.runtime.parallel import ordered_map, thread_count

NEVER_HELD_OUT = -1
FOLDS = 5
NEWEST_SHARE = 1 / FOLDS

# From the training rows, the held-out rows and a number of threads, to arrays by held-out row.
FoldWork = Callable[[Dataset, Dataset, int], Sequence[np.ndarray]]


class HoldOut(NamedTuple):
    """How many rows are set aside for one purpose."""

    share: float
    fewest: int  # With fewer, nothing is held out: they would mislead more than they tell.
    most: float = math.inf

    def share_of(self, rows: int) -> float:
        return min(self.share, self.most / rows)

    def split(self, data: Dataset, seed: int) -> tuple[Dataset, Dataset] | None:
        """The rows to train on and those held out, unless too few can be spared."""
        if len(data) < self.fewest:
            return None
        held = tuning_rows(data, self.share_of(len(data)), seed)
        return (data.select(~held), data.select(held)) if held.sum() >= self.fewest else None


# A twin of the model is trained without these rows, so they cost time but no accuracy.
CALIBRATION = HoldOut(0.2, fewest=10, most=20_000)
SHRINKING = HoldOut(0.2, fewest=20)
MODEL_CHOICE = HoldOut(0.25, fewest=100)
# The model itself never learns from these, so they are few.
EARLY_STOPPING = HoldOut(0.1, fewest=20)
STREAMED = HoldOut(0.1, fewest=1, most=5000)


@dataclass(frozen=True, eq=False)
class Validation:
    """The rows that a learner tunes itself on: its dev rows, or else folds of its training rows."""

    data: Dataset
    folds: np.ndarray  # Each training row's. With dev rows, none is held out.
    dev: Dataset | None = None

    @classmethod
    def of(
        cls, data: Dataset, dev: Dataset | None, folds: Callable[[], np.ndarray]
    ) -> "Validation":
        """`folds` is called only if there are no dev rows."""
        return cls(data, folds() if dev is None else np.full(len(data), NEVER_HELD_OUT), dev)

    @cached_property
    def held_out(self) -> Dataset:
        return self.data.select(self.folds >= 0) if self.dev is None else self.dev

    @property
    def count(self) -> int:
        """How many times `run` does its work."""
        return max(1, int(self.folds.max()) + 1)

    def run(self, work: FoldWork, threads: int, *, side_by_side: bool = True) -> list[np.ndarray]:
        """Do `work` for each fold. Each result lines up with `held_out`, which must have rows."""
        if self.dev is not None:
            return list(work(self.data, self.dev, threads))
        return out_of_fold(self.data, self.folds, work, threads, side_by_side=side_by_side)


def tuning_folds(data: Dataset, seed: int, enough_rows: int, most: int = FOLDS) -> np.ndarray:
    """Each row's fold, for tuning: only as many folds as hold `enough_rows`, and `most` at most.

    Where the rows cannot be divided, none is held out.
    """
    if data.times is not None:
        folds = single_fold(tuning_rows(data, NEWEST_SHARE, seed))
    else:
        folds = split(data, max(FOLDS, len(data) // enough_rows), seed)
    if folds.min() == folds.max():
        return np.full(len(data), NEVER_HELD_OUT)
    wanted = min(math.ceil(enough_rows * FOLDS / len(data)), most)
    return np.where(folds < wanted, folds, NEVER_HELD_OUT)


def split(data: Dataset, folds: int, seed: int = 0) -> np.ndarray:
    """Each row's fold. Rows with times make a single fold, of the newest fifth."""
    if data.times is not None:
        held = newest_rows(data.times, data.groups, NEWEST_SHARE)
        _note_overlap(data.times, held)
        return single_fold(held)
    return fold_numbers(data.labels, data.groups, folds, seed)


def tuning_rows(data: Dataset, fraction: float, seed: int) -> np.ndarray:
    """A mask of rows to tune on: the newest if rows have times, and always of every common label.

    What is tuned on rows that lack a label learns never to give it, and the reverse.
    """
    if data.times is not None:
        held = newest_rows(data.times, data.groups, fraction)
        sides = (data.select(side).class_counts for side in (held, ~held))
        uneven = np.union1d(*(scarce_classes(data.class_counts, counts) for counts in sides))
        if not len(uneven):
            _note_overlap(data.times, held)
            return held
        note(
            f"The share of {listed(data.classes[uneven].tolist(), 5)} is very different in the "
            "newest rows, so the newest rows of each label are held out instead."
        )
    return hold_out(data.labels, data.groups, fraction, seed, data.times)


def _note_overlap(times: np.ndarray, held: np.ndarray) -> None:
    if held.any() and np.median(times[held]) <= np.quantile(times[~held], 0.9):
        note(
            "Most held-out rows are no newer than the training rows, because times are tied or a "
            "group's rows span them. Changes over time will not show in the result."
        )


def single_fold(held_out: np.ndarray) -> np.ndarray:
    """Fold numbers for one hold-out, from its mask."""
    return np.where(held_out, 0, NEVER_HELD_OUT)


def out_of_fold(
    data: Dataset,
    folds: np.ndarray,
    work: FoldWork,
    threads: int | None,
    *,
    side_by_side: bool = True,
    notes: bool = False,
) -> list[np.ndarray]:
    """Do `work` for each fold. Each result lines up with `data.select(folds >= 0)`.

    The threads are shared out among folds that run side by side. The work's notes are dropped,
    but for those of the first fold if `notes` is set. Some row must be held out.
    """
    count, threads = int(folds.max()) + 1, thread_count(threads)
    outer = min(threads, count) if side_by_side else 1

    def run(fold: int) -> Sequence[np.ndarray]:
        with silenced(notes and fold == 0):
            return work(data.select(folds != fold), data.select(folds == fold), threads // outer)

    held_out = folds[folds >= 0]
    results: list[np.ndarray] = []
    with progress("Training on folds", count) as advance:
        for fold, parts in enumerate(ordered_map(run, range(count), outer)):
            results = results or [np.empty((len(held_out), *p.shape[1:]), p.dtype) for p in parts]
            for result, part in zip(results, parts, strict=True):
                result[held_out == fold] = part
            advance(1)
    return results


_fold = threading.local()


def _is_shown(record: logging.LogRecord) -> bool:
    keep_notes = getattr(_fold, "keep_notes", None)
    if keep_notes:
        record.msg = f"In the first fold: {record.msg}"
    return keep_notes is None or (keep_notes and record.levelno >= logging.WARNING)


@contextmanager
def silenced(keep_notes: bool = False) -> Iterator[None]:
    """Drop what this thread, and no other, logs: with `keep_notes`, all but its notes."""
    logger.addFilter(_is_shown)  # Adding it twice does nothing.
    before, _fold.keep_notes = getattr(_fold, "keep_notes", None), keep_notes
    try:
        yield
    finally:
        _fold.keep_notes = before
