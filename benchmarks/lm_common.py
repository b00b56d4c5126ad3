"""What the language-model benchmarks share: the corpus as a plain file, and KenLM's commands."""

import lzma
import shutil
import sys
from pathlib import Path

from benchmarks.commands import TALLYGRAM, Cost, cost
from benchmarks.common import data_folder

THREADS = ("--threads", 2)


def unpacked(name: str, folder: Path) -> Path:
    """A file such as `novels/train`, decompressed, and so in the file cache."""
    path = folder / f"{name.replace('/', '-')}.txt"
    with lzma.open(data_folder() / f"{name}.txt.xz") as source, open(path, "wb") as file:
        shutil.copyfileobj(source, file)
    return path


def require_kenlm() -> None:
    if not (shutil.which("lmplz") and shutil.which("build_binary")):
        sys.exit("Put KenLM's lmplz and build_binary on the PATH: see docs/benchmarks.md.")


def lmplz(corpus: Path, arpa: Path, *flags: object) -> Cost:
    arpa.unlink(missing_ok=True)
    return cost("lmplz", "--text", corpus, "--arpa", arpa, "-T", arpa.parent, *flags)


def ours(command: str, source: Path, output: Path, *flags: object) -> Cost:
    """Neither tool is charged for deleting an earlier output."""
    output.unlink(missing_ok=True)
    return cost(*TALLYGRAM, "lm", command, source, "-o", output, *THREADS, *flags)
