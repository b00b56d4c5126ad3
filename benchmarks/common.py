"""What every benchmark needs: the data sets, a stopwatch and a table."""

import lzma
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Labelled = tuple[list[str], list[str]]


def data_folder() -> Path:
    folder = os.environ.get("TALLYGRAM_DATA")
    if not folder:
        sys.exit("Set TALLYGRAM_DATA to the folder of data sets: see docs/benchmarks.md.")
    return Path(folder)


def read_part(name: str, part: str) -> Labelled:
    """The texts and labels of one file of a data set."""
    with lzma.open(
        data_folder() / name / f"{part}.tsv.xz", "rt", encoding="utf-8", newline="\n"
    ) as file:
        rows = [line.rstrip("\n").split("\t") for line in file][1:]
    return [row[1] for row in rows], [row[0] for row in rows]


def read_split(name: str) -> tuple[Labelled, Labelled]:
    """The official training and test rows. Where there are none, every fifth row is for testing."""
    if (data_folder() / name / "train.tsv.xz").exists():
        return read_part(name, "train"), read_part(name, "test")
    texts, labels = read_part(name, "all")
    kept = [row for row in range(len(texts)) if row % 5 != 4]
    return ([texts[i] for i in kept], [labels[i] for i in kept]), (texts[4::5], labels[4::5])


def timed(work: Callable[[], T], repeats: int = 1) -> tuple[float, T]:
    """The shortest of several runs, in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def print_markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header)):
        print("| " + " | ".join(row) + " |")
    for cells in rows:
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print()
