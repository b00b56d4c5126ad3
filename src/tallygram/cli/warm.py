"""`tallygram warm`."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import typer

from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform

Models = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[MODEL...]", help="Compile only what using these models takes."),
]


def warm(models: Models = None) -> None:
    """Compile ahead of time, as when building a container's image.

    The code is compiled for this processor and for generic ones, so that the image also starts at
    once on other machines of this architecture, and when it is read-only.
    """
    import tallygram as tg
    from tallygram.runtime.jit.cache import cache_folders, generic_processors
    from tallygram.runtime.parallel import thread_count

    for model in models or ():
        tg.load(model)
    folders = cache_folders(Path(tg.__file__).parent)
    folder = next(filter(_is_writable, folders), None)
    if folder is None:
        raise InputError(f"Compiled code cannot be written to {' or '.join(map(str, folders))}.")
    generic = generic_processors()
    inform(f"Compiling for this processor, and for {' and '.join(generic)}.")
    command = [sys.executable, "-m", "tallygram.cli.workload", *map(str, models or ())]

    def compile_for(processor: str | None) -> None:
        target = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": ""} if processor else {}
        done = subprocess.run(command, env=os.environ | target, capture_output=True)
        if done.returncode:
            raise InputError(f"Compiling failed:\n{done.stderr.decode(errors='replace')[-2000:]}")

    with ThreadPoolExecutor(thread_count(None)) as pool:
        list(pool.map(compile_for, [None, *generic]))
    print(f"The compiled code is under {folder.parent if folder.name == '__pycache__' else folder}")


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)
