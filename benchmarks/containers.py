"""First commands in a fresh install, before and after `warm`: `python -m benchmarks.containers`.

For "another processor", Numba is told that this is one that nothing was compiled for.
"""

import compileall
import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import tallygram as tg
from benchmarks.commands import TALLYGRAM
from benchmarks.common import print_markdown, timed

EXAMPLES = Path(__file__).parents[1] / "examples"
COMMANDS = {
    "train": ["train", EXAMPLES / "tickets.csv", "-o", "a.tgm"],
    "predict": ["predict", "a.tgm", EXAMPLES / "tickets-test.csv"],
    "lm train": ["lm", "train", EXAMPLES / "sentences.txt", "-o", "b.tgm"],
    "lm score": ["lm", "score", "b.tgm", EXAMPLES / "sentences.txt"],
}


def main(folder: Path) -> None:
    package = folder / "tallygram"
    shutil.copytree(Path(tg.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(package, quiet=1)
    environment = os.environ | {"PYTHONPATH": str(folder), "XDG_CACHE_HOME": str(folder)}

    def run(arguments: list[object], **more: str) -> str:
        """The time, and whether it compiled."""
        call = partial(subprocess.run, cwd=folder, capture_output=True, check=True)
        seconds, done = timed(lambda: call([*TALLYGRAM, *arguments], env=environment | more))
        return f"{seconds:.2f} s" + ", compiling" * (b"Compiling for this machine" in done.stderr)

    def row(title: str, **more: str) -> list[str]:
        return [title, *(run(arguments, **more) for arguments in COMMANDS.values())]

    rows = [row("Without `warm`", NUMBA_CACHE_DIR=str(folder / "apart"))]
    warming = run(["warm"])
    rows += [row("The first run after it"), row("The second")]
    rows.append(row("The first on another processor", NUMBA_CPU_NAME="haswell"))
    print_markdown(["", *(f"`{name}`" for name in COMMANDS)], rows)
    size = sum(file.stat().st_size for file in package.rglob("*.kernel"))
    print(f"`warm` took {warming}, and left {size / 1e6:.0f} MB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
