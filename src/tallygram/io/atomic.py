"""Outputs that appear whole or not at all."""

import errno
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tallygram.runtime.errors import InputError

PathLike = str | os.PathLike[str]

_DATA_NAME = re.compile(r"\.(csv|tsv|txt|jsonl?|parquet|xlsx?|ods)(\.(gz|xz|bz2|zst))?$", re.I)


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or that is an input."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target} is a folder. Name a file to write.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: there is no folder {target.parent}.")
    if not os.access(target if _is_device(target) else target.resolve().parent, os.W_OK):
        raise InputError(f"Cannot write {target}: permission denied.")
    for source in map(Path, inputs):
        if (
            target.is_file()
            and source.exists()
            and (target.samefile(source) or source.resolve() in target.resolve().parents)
        ):
            raise InputError(f"{target} is an input too. Choose another name for the output.")


def check_model_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Also refuse to replace what looks like data, as `-o *.csv` would."""
    check_output(path, inputs)
    if Path(path).is_file() and _DATA_NAME.search(Path(path).name):
        raise InputError(
            f"{path} exists and looks like data. Give the model another name, ending in .tgm."
        )


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file()


@contextmanager
def atomic_output(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a file that takes the name `path` only once the block has finished without error."""
    check_output(path)
    try:
        with _replacing(path) as file:
            yield file
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EFBIG):
            error.filename = error.filename or os.fspath(path)
        raise


@contextmanager
def _replacing(path: PathLike) -> Iterator[BinaryIO]:
    if _is_device(Path(path)):  # Renaming over /dev/null or a named pipe would destroy it.
        with open(path, "wb") as device:
            yield device
        return
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name[:64]}.{secrets.token_hex(4)}.partial")
    try:
        with open(partial, "x+b") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, partial)
            yield file
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
