"""A quantised trie of `novels` beside KenLM's: time, memory, size, error and scoring."""

import tempfile
from pathlib import Path

import kenlm
import numpy as np

import tallygram as tg
from benchmarks.commands import cost
from benchmarks.common import print_markdown, timed
from benchmarks.lm_common import lmplz, ours, require_kenlm, unpacked

_QUANTISE = ("--quantise", 8)


def log_probs(path: Path, lines: list[str]) -> np.ndarray:
    """Of each token, as the `kenlm` module gives them."""
    model = kenlm.Model(str(path))
    return np.array([score for line in lines for score, _, _ in model.full_scores(line)])


def main() -> None:
    require_kenlm()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        corpus, arpa = unpacked("novels/train", folder), folder / "kenlm.arpa"
        theirs, mine, exact = (folder / f"{name}.binary" for name in ("kenlm", "ours", "exact"))
        lines = unpacked("novels/test", folder).read_text(encoding="utf-8").splitlines()

        trained = min(ours("train", corpus, mine, *_QUANTISE) for _ in range(2))  # One may compile.
        estimated = lmplz(corpus, arpa, "-o", 5, "-S", "2G")
        flags = "-S", "2G", "-q", 8, "-b", 8, "-a", 22, "trie"
        built = cost("build_binary", *flags, arpa, theirs)
        arpa.unlink()
        ours("train", corpus, exact)
        ours("convert", mine, folder / "ours.tgm", *_QUANTISE)

        peer, model = kenlm.Model(str(theirs)), tg.load(folder / "ours.tgm", threads=1)
        slow, _ = timed(lambda: sum(map(peer.score, lines)), 3)
        fast, total = timed(lambda: model.score(lines).sum(), 3)
        expected, *found = (log_probs(path, lines) for path in (exact, theirs, mine))
        assert abs(total / found[1].sum() - 1) < 1e-6
        sizes = [f"{path.stat().st_size:,}" for path in (theirs, mine)]

    seconds, errors = estimated.seconds + built.seconds, [abs(each - expected) for each in found]
    peaks = max(estimated.megabytes, built.megabytes), trained.megabytes
    races = (
        ("Text to the trie, whole commands", seconds, trained.seconds),
        (f"Scoring {len(expected):,} tokens on one thread", slow, fast),
    )
    print_markdown(
        ["", "KenLM", "Tallygram"],
        [
            *((job, f"{a:.2f} s", f"{b:.2f} s, or {a / b:.1f}x") for job, a, b in races),
            ("Peak memory", *(f"{peak:,.0f} MB" for peak in peaks)),
            ("Bytes", *sizes),
            (
                "Error in a token's log10 probability: mean, greatest",
                *(f"{error.mean():.4f}, {error.max():.2f}" for error in errors),
            ),
            (
                f"Perplexity; {10 ** -expected.mean():.2f} with exact weights",
                *(f"{10 ** -each.mean():.2f}" for each in found),
            ),
        ],
    )


if __name__ == "__main__":
    main()
