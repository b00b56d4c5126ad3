"""A model file's bytes, which stay as they were whatever later happens to the file.

A small file is read into memory. A large one is mapped, so that processes share it, but from a
copy in the temporary folder, which they also share. Where Linux will warn us before anyone writes
to the file (see `lease`), the original is mapped, and the copy is put off until that warning.
"""

import mmap
import os
import shutil
import stat
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from tallygram.io import lease
from tallygram.io.atomic import PathLike, atomic_output
from tallygram.io.locks import exclusive_lock, mark_in_use, remove_if_unused
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note

MAX_READ_BYTES = 64 << 20
MAX_COPIED_BYTES = 8 << 30  # Linux holds a writer back for 45 seconds, and the copy must fit in.

_CACHE_LINE = 64

# Mappings of files that could not be copied: the file's name, and a descriptor and its stamp.
_unprotected: "weakref.WeakKeyDictionary[mmap.mmap, tuple[PathLike, int, FileStamp]]"
_unprotected = weakref.WeakKeyDictionary()


class FileStamp(NamedTuple):
    """Differs once a file has been replaced or written to."""

    device: int
    inode: int
    size: int
    modified: int
    changed: int

    def has_content_of(self, other: "FileStamp") -> bool:
        """For an open file, whose `changed` also moves when another takes its name."""
        return (self.size, self.modified) == (other.size, other.modified)


def file_stamp(file: PathLike | int) -> FileStamp:
    facts = os.stat(file)
    return FileStamp(
        facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns
    )


@contextmanager
def unchanging(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file, and refuse whatever was made of it if it was written to meanwhile."""
    with open(path, "rb") as file:
        before = file_stamp(file.fileno())
        try:
            yield file
        finally:
            regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            if regular and not file_stamp(file.fileno()).has_content_of(before):
                raise InputError(f"{path} changed while it was being read. Try again.")


def snapshot(path: PathLike) -> np.ndarray:
    """A file's bytes, read-only, starting at a cache line."""
    with unchanging(path) as file:
        size = os.fstat(file.fileno()).st_size
        return (
            _read(file, size) if size <= MAX_READ_BYTES else np.frombuffer(_map(path, file), "u1")
        )


def check_unprotected_files() -> None:
    """Raise if a model file that was too large to copy has been written to since it was opened."""
    for path, descriptor, stamp in list(_unprotected.values()):
        if not file_stamp(descriptor).has_content_of(stamp):
            raise InputError(f"{path} was overwritten while it was in use. Run this again.")


def _read(file: BinaryIO, size: int) -> np.ndarray:
    room = np.zeros(size + 2 * _CACHE_LINE, np.uint8)
    data = room[-room.ctypes.data % _CACHE_LINE :][:size]
    data = data[: file.readinto(data.data)]  # type: ignore[attr-defined]
    data.flags.writeable = False
    return data


def _map(path: PathLike, file: BinaryIO) -> mmap.mmap:
    stamp = file_stamp(file.fileno())

    def copy_for(mapping: mmap.mmap, original: BinaryIO) -> BinaryIO | None:
        try:
            copy = _shared_copy(original, stamp)
        except OSError as error:
            _give_up(path, original, stamp, mapping, error)
            return None
        weakref.finalize(mapping, _release, copy)
        return copy

    if leased := lease.map_leased(file, copy_for):
        return leased
    try:
        copy = _shared_copy(file, stamp)
    except OSError as error:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        _give_up(path, file, stamp, mapping, error)
        return mapping
    with open(copy.name, "rb") as unmarked:  # A mapping would keep the mark until the very end.
        mapping = mmap.mmap(unmarked.fileno(), 0, access=mmap.ACCESS_READ)
    weakref.finalize(mapping, _release, copy)
    return mapping


def _give_up(
    path: PathLike, file: BinaryIO, stamp: FileStamp, mapping: mmap.mmap, error: OSError
) -> None:
    descriptor = os.dup(file.fileno())
    weakref.finalize(mapping, os.close, descriptor)
    _unprotected[mapping] = path, descriptor, stamp
    note(
        f"{path} is used in place, since it cannot be copied ({error.strerror or error}). "
        "Writing into it now would corrupt the results: replace it only by renaming a new file."
    )


def _shared_copy(file: BinaryIO, stamp: FileStamp) -> BinaryIO:
    """The one copy that this user's processes have of this version of a file, marked as in use."""
    if stamp.size > MAX_COPIED_BYTES:
        raise OSError(f"it is larger than {MAX_COPIED_BYTES >> 30} GiB")
    folder = _copies_folder()
    path = folder / f"{sha256(repr(stamp).encode()).hexdigest()[:32]}.model"
    with exclusive_lock(folder / "lock", wait=True):
        for other in set(folder.glob("*.model")) - {path}:
            remove_if_unused(other)
        if not path.exists():
            if shutil.disk_usage(folder).free < 2 * stamp.size:
                raise OSError(f"{folder.parent} has too little room")
            with atomic_output(path) as output:
                file.seek(0)
                shutil.copyfileobj(file, output, 1 << 20)
                if not file_stamp(file.fileno()).has_content_of(stamp):
                    raise OSError("it has changed already")
        copy = open(path, "rb")  # noqa: SIM115
        mark_in_use(copy.fileno())
    return copy


def _release(copy: BinaryIO) -> None:
    copy.close()
    path = Path(copy.name)
    if path.parent.is_dir():
        with exclusive_lock(path.with_name("lock"), wait=False) as held:
            if held:  # Or another process is at work here, and tidies up.
                remove_if_unused(path)


def _copies_folder() -> Path:
    """Only this user may enter it, so a file in it is a copy that we made."""
    user = os.geteuid() if os.name == "posix" else None  # Windows has a folder for each user.
    folder = Path(tempfile.gettempdir(), f"tallygram-models-{user or 0}")
    folder.mkdir(mode=0o700, exist_ok=True)
    facts = folder.lstat()
    if user is not None and (facts.st_uid != user or facts.st_mode & 0o077):
        raise OSError(f"{folder} is not private")
    return folder
