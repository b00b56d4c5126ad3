"""5-gram models of `novels` beside KenLM: training, ARPA, scoring, size and memory."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import kenlm

import tallygram as tg
from benchmarks.commands import TALLYGRAM, cost
from benchmarks.common import print_markdown, timed
from benchmarks.lm_common import THREADS, lmplz, ours, require_kenlm, unpacked

Row = tuple[str, str, str, str]
_LOAD = "import sys, tallygram; tallygram.load(sys.argv[1], threads=2).score('a line')"


def race(job: str, theirs: float, mine: float) -> Row:
    return job, f"{theirs:.2f} s", f"{mine:.2f} s", f"{theirs / mine:.1f}x"


def making(corpus: Path, folder: Path, repeats: int) -> Iterator[Row]:
    arpa, model, other = folder / "kenlm.arpa", folder / "model.tgm", folder / "other.arpa"
    trained = min(ours("train", corpus, model) for _ in range(repeats))
    written = min(ours("train", corpus, other) for _ in range(repeats))
    other.unlink()
    estimated = lmplz(corpus, arpa, "-o", 5, "-S", "4G")
    built = cost("build_binary", arpa, folder / "kenlm.bin")
    loaded = min(cost(sys.executable, "-c", _LOAD, arpa) for _ in range(repeats))
    converted = min(ours("convert", arpa, folder / "other.tgm") for _ in range(repeats))
    yield race("Text to a saved model", estimated.seconds + built.seconds, trained.seconds)
    yield race("Text to ARPA", estimated.seconds, written.seconds)
    yield race("ARPA to a model that can be queried", built.seconds, loaded.seconds)
    yield race("The same, saved as well", built.seconds, converted.seconds)
    sizes = (f"{path.stat().st_size / 1e6:,.0f} MB" for path in (folder / "kenlm.bin", model))
    yield ("Model size", *sizes, "")
    peaks = (f"{run.megabytes:,.0f} MB" for run in (estimated, trained))
    yield ("Peak memory in training", *peaks, "")


def scoring(folder: Path, repeats: int) -> Iterator[Row]:
    lines = unpacked("novels/test", folder).read_text(encoding="utf-8").splitlines() * 8
    peer = kenlm.Model(str(folder / "kenlm.bin"))
    theirs, expected = timed(lambda: sum(map(peer.score, lines)), repeats)
    for threads in (1, 2):
        model = tg.load(folder / "model.tgm", threads)
        mine, total = timed(lambda model=model: model.score(lines).sum(), repeats)
        assert abs(total / expected - 1) < 1e-5
        yield race(f"Scoring 10M tokens, {threads} thread(s)", theirs, mine)
    (folder / "line.txt").write_text(lines[0], encoding="utf-8")
    command = *TALLYGRAM, "lm", "score", folder / "model.tgm", folder / "line.txt", *THREADS
    seconds = min(cost(*command).seconds for _ in range(repeats))
    yield "Opening the model and scoring a line", "", f"{seconds:.2f} s", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2, help="The first run may compile.")
    repeats = parser.parse_args().repeats
    require_kenlm()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [
            *making(unpacked("novels/train", folder), folder, repeats),
            *scoring(folder, repeats + 1),
        ]
        small = ours("train", unpacked("brown/train", folder), folder / "other.tgm")
    rows.append(("Peak memory on `brown`, 1M words", "", f"{small.megabytes:.0f} MB", ""))
    print_markdown(["", "KenLM", "Tallygram", "Ratio"], rows)


if __name__ == "__main__":
    main()
