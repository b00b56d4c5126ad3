"""Mapping a file that Linux keeps others from writing until we have moved to a copy of it.

While we hold a read lease (see fcntl(2)), a process that opens the file to write is made to wait.
A thread notices that, maps a copy at the same address, and lets the writer go on.
"""

import ctypes
import mmap
import os
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

if sys.platform == "linux":
    import fcntl

# Given the mapping and the original file, opens a copy of it. None if there can be none.
CopyFor = Callable[[mmap.mmap, BinaryIO], BinaryIO | None]

_POLL_SECONDS = 0.1
_MAP_FIXED = 0x10
# A lease says nothing of writers on other machines. These are the numbers of statfs(2) for
# ext2 to ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS and F2FS.
_LOCAL = {0xEF53, 0x58465342, 0x9123683E, 0x01021994, 0x794C7630, 0x2FC12FC1, 0xF2F52010}


@dataclass(eq=False)
class _Lease:
    file: BinaryIO  # Closing it ends the lease.
    mapping: "weakref.ref[mmap.mmap]"
    copy_for: CopyFor
    file_for_child: BinaryIO | None = None


_leases: list[_Lease] = []
_lock = threading.RLock()


def map_leased(file: BinaryIO, copy_for: CopyFor) -> mmap.mmap | None:
    """None unless this is Linux, the disk is local, we own the file and nobody is writing it."""
    if sys.platform != "linux" or not _is_local(file):
        return None
    with _lock:
        if (leased := _open_leased(file)) is None:
            return None
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        _leases.append(_Lease(leased, weakref.ref(mapping), copy_for))
        if len(_leases) == 1:
            _start_watching()
    return mapping


def _is_local(file: BinaryIO) -> bool:
    facts = (ctypes.c_ulong * 32)()  # Room for a struct statfs, which starts with the type.
    return ctypes.CDLL(None).fstatfs(file.fileno(), facts) == 0 and facts[0] & 0xFFFFFFFF in _LOCAL


def _open_leased(file: BinaryIO) -> BinaryIO | None:
    """A lease belongs to one opening of a file, so this opens it again."""
    again = None
    try:
        again = open(f"/proc/self/fd/{file.fileno()}", "rb", buffering=0)  # noqa: SIM115
        # The warning is SIGIO by default, which would kill us. This one is ignored.
        fcntl.fcntl(again, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(again, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError:
        if again:
            again.close()
        return None
    return again


def _start_watching() -> None:
    threading.Thread(target=_watch, name="tallygram-lease", daemon=True).start()


def _watch() -> None:
    while True:
        time.sleep(_POLL_SECONDS)
        with _lock:
            for lease in list(_leases):
                writer_waits = fcntl.fcntl(lease.file, fcntl.F_GETLEASE) != fcntl.F_RDLCK
                if writer_waits or lease.mapping() is None:
                    _move_to_copy(lease)
            if not _leases:
                return


def _move_to_copy(lease: _Lease) -> None:
    """Threads that are reading notice nothing: one system call swaps equal bytes in."""
    try:
        mapping = lease.mapping()
        if mapping is not None and (copy := lease.copy_for(mapping, lease.file)):
            map_at = ctypes.CDLL(None).mmap
            map_at.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
            address, flags = np.frombuffer(mapping, "u1").ctypes.data, mmap.MAP_SHARED | _MAP_FIXED
            with open(copy.name, "rb") as unmarked:
                map_at(address, len(mapping), mmap.PROT_READ, flags, unmarked.fileno(), 0)
    finally:
        _leases.remove(lease)
        # Closing would not end it while a duplicate of the descriptor is open.
        with suppress(OSError):  # It has timed out.
            fcntl.fcntl(lease.file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        lease.file.close()


def _before_fork() -> None:
    """The child needs leases of its own, or our letting go would leave it exposed."""
    _lock.acquire()
    for lease in list(_leases):
        lease.file_for_child = _open_leased(lease.file)
        if lease.file_for_child is None:
            _move_to_copy(lease)


def _after_fork_in_parent() -> None:
    for lease in _leases:
        if lease.file_for_child:
            lease.file_for_child.close()
    _lock.release()


def _after_fork_in_child() -> None:
    global _lock
    _lock = threading.RLock()
    for lease in _leases:
        if lease.file_for_child:
            lease.file.close()
            lease.file = lease.file_for_child
    if _leases:
        _start_watching()


if sys.platform == "linux":
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
