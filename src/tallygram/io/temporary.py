"""Temporary files and folders. Those of a killed process are removed by the next to come by."""

import os
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from tallygram.io.locks import mark_in_use, remove_if_unused, still_exists

_PARTIAL_FILE = re.compile(r"\..+\.[0-9a-f]{8}\.partial")
_SCRATCH_FOLDER = re.compile(r"\.tallygram-[0-9a-f]{16}")
_IN_USE = "in-use"  # The file in a scratch folder that its process keeps open.
_SWEEP_SECONDS = 1.0  # Listing a folder for each of its thousands of outputs would be quadratic.

_own: set[Path] = set()
_last_sweep: dict[Path, float] = {}


@contextmanager
def partial_file(target: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """A hidden file beside `target`. It is removed at the end, unless it has been renamed."""
    remove_abandoned(target.parent)
    while True:
        path = target.with_name(f".{target.name[:64]}.{secrets.token_hex(4)}.partial")
        with _removed_afterwards(path), open(path, "x+b") as file:
            mark_in_use(file.fileno())
            if still_exists(file.fileno()):
                # The caller may close the file to rename it. Only Windows needs the mark gone too.
                with nullcontext() if os.name == "nt" else open(os.dup(file.fileno()), "rb"):
                    yield path, file
                return


@contextmanager
def scratch_folder(parent: str | os.PathLike[str] | None = None) -> Iterator[Path]:
    """A private folder within `parent`, or within the system's temporary folder."""
    base = Path(os.path.abspath(parent or tempfile.gettempdir()))
    remove_abandoned(base)
    while True:
        folder = base / f".tallygram-{secrets.token_hex(8)}"
        with _removed_afterwards(folder):
            folder.mkdir(mode=0o700)
            with open(folder / _IN_USE, "x+b") as file:
                mark_in_use(file.fileno())
                if still_exists(file.fileno()):
                    yield folder
                    return


def remove_abandoned(folder: Path) -> None:
    """Remove the partial files and scratch folders that no running process has."""
    now = time.monotonic()
    if now < _last_sweep.get(folder, -_SWEEP_SECONDS) + _SWEEP_SECONDS:
        return
    _last_sweep[folder] = now
    with suppress(OSError):
        for name in os.listdir(folder):
            if not name.startswith(".") or folder / name in _own:
                continue
            if _PARTIAL_FILE.fullmatch(name):
                remove_if_unused(folder / name)
            elif _SCRATCH_FOLDER.fullmatch(name) and remove_if_unused(folder / name / _IN_USE):
                shutil.rmtree(folder / name, ignore_errors=True)


def remove_partial_files(folder: Path) -> None:
    """Remove those that no running process has, however deep below a folder."""
    for path in folder.rglob(".*.partial"):
        if _PARTIAL_FILE.fullmatch(path.name) and path not in _own:
            remove_if_unused(path)


def remove_own() -> None:
    """For a process that is about to exit without waiting for its threads."""
    for path in list(_own):
        _remove(path)


@contextmanager
def _removed_afterwards(path: Path) -> Iterator[None]:
    _own.add(path)
    try:
        yield
    finally:
        _remove(path)
        _own.discard(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()
