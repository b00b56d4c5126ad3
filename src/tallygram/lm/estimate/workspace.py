"""What an estimation runs on: threads or a cluster, and how its memory is divided."""

import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import call
from pathlib import Path
from typing import Any

from tallygram.io.atomic import PathLike
from tallygram.lm.estimate.spill import SpillStore
from tallygram.runtime.cluster import Mapper, task_map
from tallygram.runtime.errors import InputError
from tallygram.runtime.memory import resident_memory, usable_memory
from tallygram.runtime.notes import note, progress
from tallygram.runtime.options import parse_size
from tallygram.runtime.parallel import thread_count

CACHED_SHARD = 1 << 18  # Tokens whose n-grams about fit the processor's cache.
_SHARDS = 128  # Each writes to every other, so beyond this many they grow while memory allows.
_LARGEST_SHARD = 1 << 30  # A shard numbers and counts in 32 bits.
_SMALLEST_SHARD = 1 << 15
_BUNDLE, _FEW_TASKS = 4, 24
_LEAST_LIMIT = 400_000_000
_LIBRARIES = 230_000_000  # Python, NumPy, Arrow and Numba, with the kernels loaded.
# Shares of the rest, for arrays between stages and for the shards being worked on. What remains
# is for the vocabulary and the shared n-grams.
_STORED, _WORKING = 0.25, 0.55


@dataclass(frozen=True)
class Workspace:
    store: SpillStore
    map: Mapper
    threads: int
    remote: bool  # Whether tasks run in other processes.
    most_tokens: int  # In one shard.
    limit: int

    @property
    def block_bytes(self) -> int:
        return min(4 << 20, 8 * self.most_tokens)

    def stage(
        self, name: str, function: Callable[[Any], Any], tasks: Iterable[Any], count: int
    ) -> Iterator[Any]:
        """`map`, with progress. Small tasks reach a cluster in bundles, to spare its scheduler."""
        size = _BUNDLE if self.remote and count >= _BUNDLE * _FEW_TASKS else 1
        tasks = iter(tasks)
        bundles = (partial(_run_all, function, b) for b in iter(lambda: [*islice(tasks, size)], []))
        # As bytes, they are not unpickled by the scheduler too.
        sent = (_run_pickled, map(pickle.dumps, bundles)) if self.remote else (call, bundles)
        with progress(name, count) as advance:
            for results in self.map(*sent):
                advance(len(results))
                while results:
                    yield results.pop(0)

    def make_room(self, size: int) -> None:
        """Keep less in memory from now on, for the sake of what cannot go to disk."""
        self.store.budget -= size

    def reserve(self, size: int, job: str) -> None:
        """`make_room` for a job whose size follows the model's, with a note if none can be made."""
        self.make_room(size)
        if size + _LIBRARIES > self.limit:
            note(
                f"{job} takes about {(size + _LIBRARIES) / 1e6:,.0f} MB, which is over the memory "
                "limit and cannot go to disk. Prune the model, or raise --memory."
            )

    def check_limit(self) -> None:
        if (held := resident_memory()) > self.limit:
            note(
                f"This process holds {held / 1e6:,.0f} MB, which is over the memory limit. The "
                "vocabulary and the n-grams after the commonest words cannot go to disk."
            )

    def shard_tokens(self, tokens: int) -> int:
        return min(max(CACHED_SHARD, tokens // _SHARDS), self.most_tokens)


def _run_all(function: Callable[[Any], Any], tasks: list[Any]) -> list[Any]:
    return list(map(function, tasks))


def _run_pickled(bundle: bytes) -> list[Any]:
    return pickle.loads(bundle)()


@contextmanager
def workspace(
    order: int,
    threads: int | None,
    memory: str | int | None = None,
    temp_dir: PathLike | None = None,
    cluster: str | None = None,
) -> Iterator[Workspace]:
    limit = int(0.9 * usable_memory()) if memory is None else parse_size(memory)
    if memory is not None and limit < _LEAST_LIMIT:
        raise InputError(f"memory must be at least {_LEAST_LIMIT // 10**6}M; got {memory!r}")
    folder = Path(temp_dir or tempfile.gettempdir())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot keep temporary files in {folder}: it is not a writable folder.")
    spare = max(limit - max(resident_memory(), _LIBRARIES), _LEAST_LIMIT - _LIBRARIES)
    tokens = int(spare * _WORKING) // (100 + 50 * order)  # In all the shards being worked on.
    threads = max(1, min(thread_count(threads), tokens // _SMALLEST_SHARD))
    with ExitStack() as stack:
        store = stack.enter_context(SpillStore(folder, 0 if cluster else int(spare * _STORED)))
        map = stack.enter_context(task_map(cluster, threads))
        yield Workspace(
            store, map, threads, bool(cluster), min(tokens // threads, _LARGEST_SHARD), limit
        )
