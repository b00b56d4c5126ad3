"""Language models under a memory limit, on 250M words, and on a cluster."""

import argparse
import json
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute

import tallygram as tg
from benchmarks.commands import cost
from benchmarks.common import print_markdown, timed
from benchmarks.lm_common import lmplz, ours, require_kenlm, unpacked
from tests.cluster import start_cluster


def generate(source: Path, output: Path, copies: float) -> None:
    """Copies of a corpus in which a word in six is redrawn, and one in 500 is new.

    So distinct n-grams keep growing, and frequent words stay as frequent as they are in real text.
    """
    random, lines = np.random.default_rng(0), source.read_text(encoding="utf-8").splitlines()
    with open(output, "wb") as file:
        for start in range(0, int(copies * len(lines)), 100_000):
            some = [lines[i % len(lines)] for i in range(start, start + 100_000)]
            sentences = compute.ascii_split_whitespace(pa.array(some))
            words, size = sentences.values, len(sentences.values)
            new = pa.array(random.integers(10**9, size=size // 500)).cast(pa.string())
            picks = np.where(
                random.random(size) < 1 / 6, random.integers(size, size=size), np.arange(size)
            )
            picks[random.integers(size, size=len(new))] = size + np.arange(len(new))
            mixed = pa.ListArray.from_arrays(
                sentences.offsets, pa.concat_arrays([words, new]).take(picks)
            )
            file.write("\n".join([*compute.binary_join(mixed, " ").to_pylist(), ""]).encode())


@contextmanager
def watching(folder: Path) -> Iterator[list[int]]:
    """The bytes in a folder, five times a second."""
    sizes, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            with suppress(OSError):
                sizes.append(sum(file.stat().st_size for file in folder.glob("*/*")))

    threading.Thread(target=watch).start()
    try:
        yield sizes
    finally:
        done.set()


def limited(corpus: Path, limit: str) -> tuple[float, list[str]]:
    """The seconds, and a row."""
    model, scratch = corpus.with_suffix(".tgm"), Path(tempfile.mkdtemp(dir=corpus.parent))
    with watching(scratch) as sizes:
        run = ours("train", corpus, model, "--memory", limit, "--temp-dir", scratch, "--json")
    summary, size = json.loads(run.output), model.stat().st_size
    model.unlink()
    tokens = summary["tokens"]
    cells = [f"{tokens / 1e6:.0f}M", f"{sum(summary['ngrams']) / 1e6:.0f}M", limit]
    cells += [f"{run.megabytes:,.0f}", f"{run.seconds:.1f}", f"{run.seconds / tokens * 1e9:.0f}"]
    return run.seconds, [corpus.stem, *cells, f"{size / tokens:.0f}", f"{max(sizes) / tokens:.0f}"]


_COLUMNS = ["Corpus", "Tokens", "N-grams", "Limit", "Peak, MB", "Seconds", "ns a token"]
_COLUMNS += ["Model, bytes a token", "Temporary, bytes a token"]


def memory(corpus: Path) -> None:
    require_kenlm()
    seconds, row = min(limited(corpus, "500M") for _ in range(2))
    arpa, binary = corpus.with_suffix(".arpa"), corpus.with_suffix(".bin")
    theirs = (
        lmplz(corpus, arpa, "-o", 5, "-S", "500M").seconds
        + cost("build_binary", arpa, binary).seconds
    )
    print_markdown(_COLUMNS, [row])
    gain = [f"{theirs:.1f}", f"{seconds:.1f}", f"{theirs / seconds:.1f}x"]
    print_markdown(["lmplz -S 500M and build_binary, s", "Tallygram, s", "Ratio"], [gain])


def large(corpus: Path) -> None:
    generate(corpus, generated := corpus.with_name("generated.txt"), copies=8.34)
    rows = [min(limited(corpus, "4G") for _ in range(2))[1], limited(generated, "4G")[1]]
    print_markdown(_COLUMNS, rows)
    small, big = (float(row[_COLUMNS.index("ns a token")]) for row in rows)
    print_markdown(["Time a word, against novels"], [[f"{big / small:.2f}x"]])


def cluster(corpus: Path) -> None:
    lines, seconds = corpus.read_bytes().splitlines(keepends=True), []
    (parts := corpus.with_name("parts")).mkdir()
    for i, start in enumerate(range(0, len(lines), step := len(lines) // 8 + 1)):
        (parts / f"{i}.txt").write_bytes(b"".join(lines[start : start + step]))
    for workers in (1, 2):
        (home := corpus.with_name(f"cluster{workers}")).mkdir()
        with start_cluster(home, workers) as running:
            model, output = tg.LanguageModel(cluster=running.address), home / "model.tgm"
            runs = []
            for _ in range(2):  # In the first, the workers import.
                runs.append(timed(lambda m=model, path=output: m.fit_to_file(parts, path))[0])
                output.unlink()
            seconds.append(min(runs))
    row = [*(f"{s:.1f}" for s in seconds), f"{seconds[0] / seconds[1]:.2f}x"]
    print_markdown(["One worker, s", "Two workers, s", "Gain"], [row])


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (memory, large, cluster)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(jobs), help=f"Of: {', '.join(jobs)}.")
    for job in parser.parse_args().jobs:
        with tempfile.TemporaryDirectory() as name:
            jobs[job](unpacked("novels/train", Path(name)))
