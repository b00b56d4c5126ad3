"""Locks on files, which the system releases when a process ends, however it ends."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

_RETRY_SECONDS = 0.02


def mark_in_use(descriptor: int) -> None:
    """Make `remove_if_unused` leave this file alone for as long as it is open."""
    if sys.platform != "win32":  # Windows never removes an open file.
        with suppress(OSError):  # A file system without locks.
            fcntl.flock(descriptor, fcntl.LOCK_SH)


def remove_if_unused(path: Path) -> bool:
    """Remove a file unless a process has marked it, or the file system cannot tell."""
    try:
        if sys.platform == "win32":
            path.unlink()
        else:
            with open(path, "r+b") as file:  # NFS grants this lock only to a writer.
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
    except OSError:
        return False
    return True


@contextmanager
def exclusive_lock(path: Path, wait: bool) -> Iterator[bool]:
    """Yield whether this caller holds the lock. Without locks, every caller does."""
    with open(path, "a+b") as file:
        while not (held := _try_lock(file.fileno())) and wait:
            time.sleep(_RETRY_SECONDS)
        try:
            yield held
        finally:
            if held and sys.platform != "win32":
                with suppress(OSError):  # Closing is not enough if a forked child has it open.
                    fcntl.flock(file, fcntl.LOCK_UN)


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in (errno.EAGAIN, errno.EACCES)
    return True


def still_exists(descriptor: int) -> bool:
    """False if another process removed a new file in the moment before it was marked."""
    return os.fstat(descriptor).st_nlink > 0
