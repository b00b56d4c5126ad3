"""Outputs that appear whole or not at all, and the checks that keep them off a user's files."""

import errno
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tallygram.io.output_names import descriptor_of, model_format
from tallygram.io.temporary import partial_file
from tallygram.runtime.errors import InputError

PathLike = str | os.PathLike[str]
# Sees an output's name and the finished file before that takes the name, and may raise.
Approve = Callable[[Path, Path], None]

_DATA_NAME = re.compile(
    r"\.(csv|tsv|txt|jsonl?|ndjson|parquet|xlsx?|ods)(\.(gz|xz|bz2|zst))?$", re.IGNORECASE
)
_SIGNED_NANOSECONDS = 10_000_000  # How far a signature may move a file's time.
_TICK_NANOSECONDS = 100  # Windows keeps no finer time.


def check_output(path: PathLike, inputs: Iterable[PathLike] = (), overwrite: bool = False) -> None:
    """Refuse, before any work is done, an output that cannot be written or that is an input.

    Without `overwrite`, that includes the first file of a pattern, as in `-o *.csv`.
    """
    target, sources = Path(path), list(map(Path, inputs))
    if descriptor_of(path) is not None:
        return
    if target.is_dir():
        raise InputError(f"{target} is a folder. Name a file to write.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {target}: there is no folder {target.parent}.")
    if not os.access(target if _is_device(target) else target.resolve().parent, os.W_OK):
        raise InputError(f"Cannot write {target}: permission denied.")
    if not target.is_file():
        return
    for source in sources:
        if source.exists() and (
            target.samefile(source) or source.resolve() in target.resolve().parents
        ):
            raise InputError(f"{target} is an input too. Choose another name for the output.")
    if not overwrite and not is_own_output(target) and _heads_a_pattern(target, sources):
        raise InputError(
            f"{target} exists, and looks like the first of the input files, as after -o "
            f"*{target.suffix}. Choose another name for the output, or remove that file."
        )


def _heads_a_pattern(target: Path, sources: list[Path]) -> bool:
    """Whether a shell would expand some pattern to the target, followed by just these inputs."""
    if not (ending := _DATA_NAME.search(target.name)):
        return False
    others = {s.name for s in sources if s.parent == target.parent and s.name.endswith(ending[0])}
    if not others or not any(
        target.name == min(target.name, *others, key=order) for order in (str, str.casefold)
    ):
        return False
    start = os.path.commonprefix([target.name, *others])  # noqa: RUF071
    matches = (
        n for n in os.listdir(target.parent) if n.startswith(start) and n.endswith(ending[0])
    )
    return all(name in others or name == target.name or name[0] == "." for name in matches)


def check_model_output(
    path: PathLike, inputs: Iterable[PathLike] = (), language_model: bool = True
) -> None:
    """Also refuse to replace what looks like data, and a name that promises another format."""
    check_output(path, inputs, overwrite=True)
    if Path(path).is_file() and _DATA_NAME.search(Path(path).name):
        raise InputError(
            f"{path} exists and looks like data. Give the model another name, ending in .tgm."
        )
    model_format(path, language_model)


def sign(path: PathLike, bare_results: bool = False) -> None:
    """Mark a file as ours, and say whether it holds only results that can be worked out again.

    The last digits of its modification time become a hash of its size. That leaves nothing beside
    the file, and any later write erases it. It is lost on coarse clocks, such as FAT's.
    """
    with suppress(OSError):
        facts = os.stat(path)
        os.utime(path, ns=(facts.st_atime_ns, _signed_time(facts, bare_results)))


def is_own_output(path: PathLike, bare_results: bool = False) -> bool:
    """Whether a file is untouched since it was signed; with `bare_results`, signed as such."""
    facts = os.stat(path)
    return facts.st_mtime_ns in (_signed_time(facts, True), _signed_time(facts, bare_results))


def _signed_time(facts: os.stat_result, bare_results: bool) -> int:
    start = facts.st_mtime_ns - facts.st_mtime_ns % _SIGNED_NANOSECONDS
    digest = zlib.crc32(b"%d %d" % (start, facts.st_size)) + bare_results
    return start + digest * _TICK_NANOSECONDS % _SIGNED_NANOSECONDS


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file()


@contextmanager
def atomic_output(path: PathLike, approve: Approve | None = None) -> Iterator[BinaryIO]:
    """Yield a file that takes the name `path` only once the block has finished without error."""
    check_output(path)
    try:
        with _replacing(path, approve) as file:
            yield file
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EFBIG):
            error.filename = error.filename or os.fspath(path)
        raise


@contextmanager
def _replacing(path: PathLike, approve: Approve | None) -> Iterator[BinaryIO]:
    descriptor = descriptor_of(path)
    # Renaming over /dev/null, a named pipe or a file that the shell has open would destroy it.
    if descriptor is not None or _is_device(Path(path)):
        with open(path if descriptor is None else os.dup(descriptor), "wb") as device:
            yield device
        return
    target = Path(path).resolve()
    with partial_file(target) as (partial, file):
        with suppress(FileNotFoundError):
            shutil.copymode(target, partial)
        yield file
        file.close()  # A network drive reports a failed write only now.
        sign(partial)
        if approve:
            approve(Path(path), partial)
        partial.replace(target)
