"""An ordered map on an existing Dask scheduler."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Protocol, TypeVar

from tallygram.runtime.errors import InputError, require_extra
from tallygram.runtime.notes import note
from tallygram.runtime.parallel import ordered_map

T = TypeVar("T")
R = TypeVar("R")

_CONNECT_SECONDS = 30
_TASKS_AHEAD = 10_000


class Mapper(Protocol):
    def __call__(self, function: Callable[[T], R], items: Iterable[T], /) -> Iterator[R]: ...


@contextmanager
def task_map(cluster: str | None, threads: int | None) -> Iterator[Mapper]:
    """Yield `map`, on threads or, given a scheduler's address, on its workers.

    For a cluster, functions, items and results must be picklable and small, and paths absolute.
    Dask runs a task again if its worker dies, so a task must be safe to repeat.
    """
    if cluster is None:
        yield partial(ordered_map, threads=threads)
        return
    require_extra("cluster", "distributed")
    from distributed import Client

    try:
        client = Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {cluster} ({error}).") from None
    with client:  # Closing it cancels whatever has not started.
        if not client.nthreads():
            note(f"Waiting for a worker to join {cluster}.")
        yield partial(_map_on, client)


def _map_on(client: Any, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    from distributed import KilledWorker

    pending: deque[Any] = deque()
    try:
        for item in items:
            # In a partial, Dask does not mistake an item for a task or a key.
            pending.append(client.submit(_call, partial(function, item), pure=False))
            if len(pending) > _TASKS_AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except KilledWorker:
        raise InputError(
            "One task killed every worker that ran it. Give the workers more memory."
        ) from None


def _call(task: Callable[[], R]) -> R:
    return task()
