"""KenLM's and fastText's programs. Each translates arguments and output, and little else."""

import os
import shlex
import sys
from importlib import import_module
from pathlib import Path

from tallygram.io.atomic import PathLike, atomic_output
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import printable

PROGRAMS = ("lmplz", "build_binary", "query", "fasttext")

_MARK = "Written by tallygram compat shims."
_START = "from tallygram.__main__ import main; main('{}')"


def write_shims(folder: PathLike, overwrite: bool = False) -> list[Path]:
    """Write a script for each program, which runs it with this Python. Returns their paths."""
    scripts: dict[Path, str] = {}
    for name in PROGRAMS:
        # With -P, a folder named numpy or the like in the user's directory is not imported.
        command = [sys.executable, "-P", "-c", _START.format(name)]
        scripts[Path(folder, name)] = f'#!/bin/sh\n# {_MARK}\nexec {shlex.join(command)} "$@"\n'
        if os.name == "nt":
            quoted = " ".join('"{}"'.format(part.replace("%", "%%")) for part in command)
            scripts[Path(folder, f"{name}.cmd")] = f"@rem {_MARK}\r\n@{quoted} %*\r\n"
    for path in scripts:
        if os.path.lexists(path) and not (overwrite or _is_shim(path)):
            raise InputError(f"{path} exists. Name another folder, or add --overwrite.")
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, script in scripts.items():
        if path.is_symlink():  # Replace the link, and not the real program behind it.
            path.unlink()
        with atomic_output(path) as file:
            file.write(os.fsencode(script))
        mode = path.stat().st_mode
        path.chmod(mode | (mode & 0o444) >> 2)
    return list(scripts)


def _is_shim(path: Path) -> bool:
    if not path.is_file():
        return False
    with open(path, "rb") as file:
        return _MARK.encode() in file.read(100)


def run(program: str, arguments: list[str]) -> int:
    """Run a program and return its exit status: 1 for any failure, as the real ones do."""
    try:
        import_module(f"{__name__}.{program}").main(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        return 1
    except (InputError, OSError, MemoryError) as error:
        lines = (str(error) or "out of memory").split("\n")
        print(f"{program}:", "\n".join(map(printable, lines)), file=sys.stderr)  # noqa: T201
        return 1
    return 0
