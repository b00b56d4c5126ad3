"""The files that a folder holds, and the columns that its name stands for."""

import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from tallygram.io.atomic import PathLike
from tallygram.io.infer.format import is_folder_of_tables, is_folder_per_class
from tallygram.io.infer.records import TEST_SPLITS, choose_split
from tallygram.io.lines import STDIN, source_name
from tallygram.io.names import listed
from tallygram.io.suffixes import TABLES, format_suffix
from tallygram.io.tables.hugging_face import is_bookkeeping, split_of
from tallygram.io.tables.table import FileOptions
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note

_SPLITS = ("train", *TEST_SPLITS)


def partition_of(path: PathLike) -> dict[str, str | None]:
    """The columns that `name=value` folders right above a file stand for."""
    cells: dict[str, str | None] = {}
    for folder in reversed(Path(path).parent.parts):
        if not (match := re.fullmatch(r"([^=]+)=(.*)", folder)):
            break
        name, value = map(unquote, match.groups())
        cells = {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value} | cells
    return cells


def files_under(folder: PathLike) -> list[Path]:
    """In a fixed order, without hidden files, lock files and markers such as `_SUCCESS`."""
    found = []
    for parent, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        found += [
            Path(parent, name)
            for name in names
            if not name.startswith((".", "~$"))
            and name
            not in ("_SUCCESS", "_metadata", "_common_metadata", "Thumbs.db", "desktop.ini")
        ]
    if not found:
        raise InputError(f"The folder {os.fspath(folder)} holds no files.")
    return sorted(found)


def _raise(error: OSError) -> None:
    raise error


def data_files(folder: PathLike, options: FileOptions | None = None) -> list[Path]:
    """The files of a folder of shards. Beside tables, a README or a licence is not data."""
    files = _of_one_split(_data_under(folder), os.fspath(folder), options or FileOptions())
    tables = [file for file in files if format_suffix(file) in TABLES]
    if parted := [f for f in tables if format_suffix(f) != ".parquet" and partition_of(f)]:
        note(
            f"Folders such as {parted[0].parent.name!r} are read as a column only around Parquet "
            "files. Any other file must hold all its columns itself."
        )
    if not is_folder_of_tables(files):
        return files
    if others := [file.name for file in files if format_suffix(file) not in TABLES]:
        note(f"Left out of {os.fspath(folder)}, since they are not tables: {listed(others, 5)}.")
    return tables


def _data_under(folder: PathLike) -> list[Path]:
    files = files_under(folder)
    return [file for file in files if not is_bookkeeping(file)] or files


def _of_one_split(files: list[Path], folder: str, options: FileOptions) -> list[Path]:
    """Training on a data set's folder must not take in its test rows, nor testing the reverse."""
    splits = {file: split_of(file) for file in files}
    if "train" not in splits.values():
        named = _splits_by_name(files, Path(folder))
        if options.split is None or options.split in named.values():
            splits |= named
    if options.split:  # Once the user names one, any file's or folder's name counts.
        splits = {
            f: s or (f.name.split(".")[0] if f.parent == Path(folder) else f.parent.name)
            for f, s in splits.items()
        }
    names = list(dict.fromkeys(filter(None, splits.values())))
    chosen = choose_split(names, options.split, options.usual_splits, folder, options.quiet)
    return [file for file in files if chosen is None or splits[file] in (chosen, None)]


def _splits_by_name(paths: Iterable[Path], folder: Path) -> dict[Path, str]:
    """As in `sst-test.csv` or `en/test/0.parquet`. Only `train` beside another one is telling."""
    found = {}
    for path in paths:
        name = re.sub(r"(?<![^/])(?!split=)[^/=]+=[^/]*", "", path.relative_to(folder).as_posix())
        if words := [word for word in re.split(r"[\W\d_]+", name.lower()) if word in _SPLITS]:
            found[path] = words[0]
    return found if {"train"} < set(found.values()) else {}


def _class_folders(folder: Path, options: FileOptions) -> list[PathLike]:
    """The folder that has a subfolder per class: this one, or one split's, as in `train/spam/`."""
    below = {file.relative_to(folder).parts for file in files_under(folder)}
    splits = _splits_by_name(sorted({folder / p[0] for p in below if len(p) > 2}), folder)
    if not splits:
        _refuse_split(folder, options)
    names = list(dict.fromkeys(splits.values()))
    chosen = choose_split(names, options.split, options.usual_splits, str(folder), options.quiet)
    return [path for path, split in splits.items() if split == chosen] or [folder]


def _refuse_split(path: PathLike, options: FileOptions) -> None:
    if options.split is not None:
        raise InputError(
            f"{source_name(path)} has no splits, which are the files of a folder or the parts of "
            "a .json file. Leave out --split to read every row."
        )


def table_paths(
    paths: PathLike | Iterable[PathLike], documents: bool = True, options: FileOptions | None = None
) -> list[PathLike]:
    """One path for each table: a folder of shards is replaced by its files.

    With `documents`, a folder per class stays whole. A missing file is reported at once.
    """
    found: list[PathLike] = []
    options = options or FileOptions()
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if os.fspath(path) == STDIN:
            found.append(STDIN)
        elif not stat.S_ISDIR(os.stat(path).st_mode):
            if format_suffix(path) != ".json":
                _refuse_split(path, options)
            found.append(path)
        elif documents and is_folder_per_class(Path(path), _data_under(path)):
            found += _class_folders(Path(path), options)
        else:
            found += data_files(path, options)
    return found
