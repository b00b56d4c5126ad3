"""Reading a large CSV file beside PyArrow, and how `train` and `predict` grow with their input.

python -m benchmarks.reading [csv|growth] [--megabytes 1000]
"""

import argparse
import csv
import io
import math
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import TALLYGRAM, cost
from benchmarks.common import print_markdown, read_part
from tallygram.runtime.parallel import thread_count


def write_csv(path: Path, name: str, megabytes: float = 0, copies: int = 1) -> int:
    """Copies of a data set's training rows. Returns the number of rows."""
    texts, labels = read_part(name, "train")
    rows = io.StringIO()
    csv.writer(rows).writerows(zip(texts, labels, strict=True))
    body = rows.getvalue().encode()
    copies = max(copies, round(megabytes * 1e6 / len(body)))
    with open(path, "wb") as file:
        file.writelines([b"text,label\r\n", *[body] * copies])
    return copies * len(texts)


# Each reading has a process of its own, as memory that a process has used before comes cheaper.
_READERS = {
    "PyArrow": "len(csv.read_csv(path, csv.ReadOptions(use_threads=threads > 1)))",
    "Table reader": "sum(map(len, [*enter(open_table(path)).batches(None, threads)]))",
    "`tg.read`": "len(read(path, threads=threads))",
}
_TIMED = """
import contextlib, sys, time
import pyarrow
from pyarrow import compute, csv
from tallygram import read
from tallygram.io.tables.opening import open_table

path, threads, enter = sys.argv[1], int(sys.argv[2]), contextlib.ExitStack().enter_context
pyarrow.set_cpu_count(threads)
clock = time.process_time if threads == 1 else time.perf_counter
start = clock()
rows = {}
print(clock() - start, rows)
"""


def reading(folder: Path, megabytes: float) -> None:
    """All three hold every row. `tg.read` also codes the labels and joins the texts."""
    path, table = folder / "large.csv", []
    for name in ("imdb", "banking77"):
        rows = write_csv(path, name, megabytes)
        for threads in sorted({1, thread_count(None)}):
            best = dict.fromkeys(_READERS, math.inf)
            for reader, call in [*_READERS.items()] * 3:
                done = cost(sys.executable, "-c", _TIMED.format(call), path, threads)
                seconds, count = done.output.split()
                assert int(count) == rows
                best[reader] = min(best[reader], float(seconds))
            arrow, *ours = best.values()
            times = [f"{arrow:.2f} s", *(f"{s:.2f} s ({s / arrow:.2f}x)" for s in ours)]
            table.append([name, f"{rows:,}", threads, *times])
    print_markdown([f"{megabytes:g} MB of", "Rows", "Threads", *_READERS], table)


def growth(folder: Path) -> None:
    data, model, costs = folder / "imdb.csv", folder / "model.tgm", {}
    write_csv(data, "trec")
    for name in ("maxent", "auto"):  # These runs compile.
        cost(*TALLYGRAM, "train", data, "-o", model, "--model", name)
    cost(*TALLYGRAM, "predict", model, data)
    for copies in (1, 10):
        write_csv(data, "imdb", copies=copies)
        for name in ("maxent", "auto"):
            command = "train", data, "-o", model, "--model", name
            costs[f"train --model {name}", copies] = cost(*TALLYGRAM, *command)
        if copies == 1:
            model.replace(folder / "small.tgm")
        command = "predict", folder / "small.tgm", data, "-o", folder / "out.csv"
        costs["predict", copies] = cost(*TALLYGRAM, *command)
    table = []
    for name in dict.fromkeys(name for name, _ in costs):
        one, ten = costs[name, 1], costs[name, 10]
        seconds = f"{one.seconds:.1f} to {ten.seconds:.1f} ({ten.seconds / one.seconds:.1f}x)"
        memory = (
            f"{one.megabytes:.0f} to {ten.megabytes:.0f} ({ten.megabytes / one.megabytes:.2f}x)"
        )
        table.append([f"`{name}`", seconds, memory])
    print_markdown(["imdb, once to ten times", "Seconds", "Peak MB"], table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["csv", "growth"])
    parser.add_argument("--megabytes", type=float, default=1000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if given.part != "growth":
            reading(Path(scratch), given.megabytes)
        if given.part != "csv":
            growth(Path(scratch))
