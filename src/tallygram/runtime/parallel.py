"""Threads: how many, an ordered map on them, and a limit for BLAS's own."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from itertools import chain, islice
from numbers import Integral
from typing import Any, TypeVar

from tallygram.runtime.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

_blas_lock, _blas_limits = threading.Lock(), list[Any]()


def thread_count(threads: int | None) -> int:
    """The number asked for, or else the cores that this process may use."""
    if threads is None:
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
    if not isinstance(threads, Integral) or threads < 1:
        raise InputError(f"threads must be a whole number, at least 1; got {threads!r}")
    return int(threads)


@contextmanager
def blas_threads(count: int) -> Iterator[None]:
    """Limit BLAS, whose setting is process-wide: the last thread to leave puts it back."""
    from threadpoolctl import threadpool_limits

    with _blas_lock:
        _blas_limits.append(threadpool_limits(count, "blas"))
    try:
        yield
    finally:
        with _blas_lock:
            _blas_limits.pop().restore_original_limits()


def ordered_map(function: Callable[[T], R], items: Iterable[T], threads: int | None) -> Iterator[R]:
    """`map` on a pool that lives for this call only, so that forking stays safe.

    It reads at most two items per thread ahead. A lone item, or one thread, skips the pool.
    """
    workers, items = thread_count(threads), iter(items)
    head = list(islice(items, 2)) if workers > 1 else []
    if len(head) < 2:
        yield from map(function, chain(head, items))
        return
    pool = ThreadPoolExecutor(workers, thread_name_prefix="tallygram")
    pending: deque[Future[R]] = deque()
    try:
        while head:
            pending.append(pool.submit(copy_context().run, function, head.pop(0)))
        for item in items:
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) >= 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
