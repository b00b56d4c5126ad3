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
    "import pyarrow as pa, pyarrow.csv as csv; pa.set_cpu_count(threads)": (
        "csv.read_csv(path, csv.ReadOptions(threads > 1))"
    ),
    "from tallygram import read; import pyarrow.csv": "read(path, threads=threads)",
}
_TIMED = """
import sys, time
path, threads = sys.argv[1], int(sys.argv[2])
{}
start = time.perf_counter()
rows = {}
print(time.perf_counter() - start, len(rows))
"""


def reading(folder: Path, megabytes: float) -> None:
    path, table = folder / "large.csv", []
    for name in ("imdb", "banking77"):
        rows = write_csv(path, name, megabytes)
        for threads in sorted({1, thread_count(None)}):
            best = dict.fromkeys(_READERS, math.inf)
            for setup, call in [*_READERS.items()] * 3:
                script = _TIMED.format(setup, call)
                seconds, count = cost(sys.executable, "-c", script, path, threads).output.split()
                assert int(count) == rows
                best[setup] = min(best[setup], float(seconds))
            arrow, ours = best.values()
            times = f"{arrow:.2f}", f"{ours:.2f}", f"{ours / arrow:.2f}x"
            table.append([name, f"{rows:,}", threads, *times, "1.3x"])
    header = [f"{megabytes:g} MB of", "Rows", "Threads", "PyArrow, s", "`tg.read`, s", "Ratio"]
    print_markdown([*header, "Target"], table)


def growth(folder: Path) -> None:
    data, model, costs = folder / "imdb.csv", folder / "model.tgm", {}
    for copies in (1, 1, 10):  # The first run compiles.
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
        table.append(
            [f"`{name}`", seconds, memory, "no more memory" if name == "predict" else "11x"]
        )
    print_markdown(["imdb, once to ten times", "Seconds", "Peak MB", "Target"], table)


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
