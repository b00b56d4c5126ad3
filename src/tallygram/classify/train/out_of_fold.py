"""Scoring each row with a model that never saw it."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tallygram.classify.metrics.folds import fold_numbers, newest_rows
from tallygram.classify.train.dataset import Dataset
from tallygram.runtime.notes import logger, progress
from tallygram.runtime.parallel import ordered_map, thread_count

NEVER_HELD_OUT = -1
NEWEST_SHARE = 0.2

# From the training rows, the held-out rows and a number of threads, to arrays by held-out row.
FoldWork = Callable[[Dataset, Dataset, int], Sequence[np.ndarray]]


def split(data: Dataset, folds: int, seed: int = 0) -> np.ndarray:
    """Each row's fold. Rows with times make a single fold, of the newest fifth."""
    if data.times is not None:
        return single_fold(newest_rows(data.times, data.groups, NEWEST_SHARE))
    return fold_numbers(data.labels, data.groups, folds, seed)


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
        with hushed(notes and fold == 0):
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
def hushed(speaks: bool = False) -> Iterator[None]:
    """Filter this thread's notes only: other threads may be doing other work."""
    logger.addFilter(_is_heard)  # Adding it twice does nothing.
    before, _fold.speaks = getattr(_fold, "speaks", None), speaks
    try:
        yield
    finally:
        _fold.speaks = before
