"""Small 5-gram models of `novels` beside `lmplz --prune`, and mixing with tuned weights."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

import tallygram as tg
from benchmarks.commands import Cost
from benchmarks.common import print_markdown
from benchmarks.lm_common import lmplz, ours, require_kenlm, unpacked

# Near 0.5M, 2M and 8M n-grams: thresholds like the best of seven tried on held-out training
# books. Tallygram is given the number of n-grams that each leaves.
THRESHOLDS = ("0 12 25 40 40", "0 2 4 6 6", "0 0 1 1 4")


def perplexities(model: Path, test: Path) -> np.ndarray:
    result = tg.load(model).evaluate(test)
    return np.array([result.perplexity, result.perplexity_without_oov])


def spent(run: Cost) -> str:
    return f"{run.seconds:.1f} s, {run.megabytes:,.0f} MB"


def quality(corpus: Path, whole: Path, folder: Path, thresholds: list[str]) -> None:
    test, arpa, small = (
        unpacked("novels/test", folder),
        folder / "kenlm.arpa",
        folder / "small.arpa",
    )
    rows = []
    for setting in thresholds:
        run = lmplz(corpus, arpa, "-o", 5, "-S", "4G", "--prune", *setting.split())
        ngrams, theirs = sum(tg.load(arpa).counts), perplexities(arpa, test)
        row = [f"{ngrams:,}", f"`{setting}`", f"{theirs[0]:.1f} ({theirs[1]:.1f}); {spent(run)}"]
        for command, source in (("train", corpus), ("prune", whole)):
            run = ours(command, source, small, "--ngrams", ngrams)
            mine = perplexities(small, test)
            change = mine / theirs - 1
            row.append(f"{mine[0]:.1f}, {change[0]:+.1%} ({change[1]:+.1%}); {spent(run)}")
        rows.append(row)
    print("Perplexity on the test text, and in brackets without its unknown words\n")
    print_markdown(["N-grams", "`--prune`", "`lmplz`", "`lm train`", "`lm prune`"], rows)


def costs(corpus: Path, whole: Path, folder: Path) -> None:
    small, other = folder / "small.tgm", folder / "brown.tgm"
    ours("train", unpacked("brown/train", folder), other)
    limited = "--ngrams", 8_000_000, "--memory", "500M"
    jobs = {
        "`lm prune --size 50MB`": ("prune", whole, small, "--size", "50MB"),
        "`lm train --ngrams 8000000 --memory 500M`": ("train", corpus, small, *limited),
        "`lm mix` with `brown`": ("mix", whole, small, other),
    }
    rows = [
        [name, spent(ours(*job)), f"{small.stat().st_size / 1e6:,.1f} MB"]
        for name, job in jobs.items()
    ]
    print(f"Peak memory includes any mapped model, of {whole.stat().st_size / 1e6:,.0f} MB\n")
    print_markdown(["", "Cost", "Output"], rows)


def mixing(corpus: Path, folder: Path) -> None:
    """Models whose vocabularies differ, and the best of a sweep over their weights."""
    brown, dev = (unpacked(f"brown/{part}", folder) for part in ("train", "dev"))
    dev.write_text(dev.read_text("utf-8").lower(), "utf-8")
    with open(corpus, encoding="utf-8") as file:
        texts = (
            [next(file) for _ in range(40_000)],
            brown.read_text("utf-8").lower().split("\n")[::25],
        )
    parts, paths = (
        [tg.LanguageModel().fit(text) for text in texts],
        [folder / "a.tgm", folder / "b.tgm"],
    )
    for part, path in zip(parts, paths, strict=True):
        part.save(path)
    run = ours("mix", paths[0], folder / "mix.tgm", paths[1], "--dev", dev, "--json")
    weight, tuned = json.loads(run.output)["weights"][0], perplexities(folder / "mix.tgm", dev)[0]
    best, at = min(
        (tg.mix(parts, [w, 1 - w]).perplexity(dev), w) for w in np.arange(0.2, 0.6, 0.05)
    )
    rows = [
        ["Tuned", f"{weight:.2f}", f"{tuned:.1f}"],
        ["Best of a sweep", f"{at:.2f}", f"{best:.1f}"],
    ]
    print_markdown(
        ["40,000 lines of `novels` with 4% of `brown`", "Weight", "Dev perplexity"], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("quality", "costs", "mixing"))
    parser.add_argument("--prune", action="append", help="Other thresholds for lmplz, in quotes.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        corpus, whole = unpacked("novels/train", folder), folder / "whole.tgm"
        if arguments.only != "mixing":
            ours("train", corpus, whole)
        if arguments.only in (None, "quality"):
            require_kenlm()
            quality(corpus, whole, folder, arguments.prune or list(THRESHOLDS))
        if arguments.only in (None, "costs"):
            costs(corpus, whole, folder)
        if arguments.only in (None, "mixing"):
            mixing(corpus, folder)


if __name__ == "__main__":
    main()
