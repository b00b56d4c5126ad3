"""Scoring each row with a model that never saw it."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.metrics.folds import fold_numbers, hold_out, newest_rows, scarce_classes
from tallygram.io.names import listed
from tallygram.runtime.notes import logger, note, progress
from tallygram.runtime.parallel import ordered_map, thread_count

NEVER_HELD_OUT = -1
NEWEST_SHARE = 0.2

# From the training rows, the held-out rows and a number of threads, to arrays by held-out row.
FoldWork = Callable[[Dataset, Dataset, int], Sequence[np.ndarray]]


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


def _is_heard(record: logging.LogRecord) -> bool:
    speaks = getattr(_fold, "speaks", None)
    if speaks:
        record.msg = f"In the first fold: {record.msg}"
    return speaks is None or (speaks and record.levelno >= logging.WARNING)


@contextmanager
def silenced(speaks: bool = False) -> Iterator[None]:
    """Filter this thread's notes only: other threads may be doing other work."""
    logger.addFilter(_is_heard)  # Adding it twice does nothing.
    before, _fold.speaks = getattr(_fold, "speaks", None), speaks
    try:
        yield
    finally:
        _fold.speaks = before
