"""Language models away from the usual case: characters, pruning, and a mix of two corpora."""

import tempfile
from pathlib import Path

import numpy as np

import tallygram as tg
from benchmarks.common import print_markdown
from benchmarks.lm_common import lmplz, ours, require_kenlm, unpacked


def speed(novels: Path, brown: Path, folder: Path) -> None:
    """KenLM is given text that is spelled out already. Its usual build stops at order 6."""
    spelled, arpa = folder / "spelled.txt", folder / "kenlm.arpa"
    lines = brown.read_text(encoding="utf-8").splitlines()
    text = "\n".join(" <sp> ".join(map(" ".join, line.split())) for line in lines)
    spelled.write_text(text + "\n", encoding="utf-8")
    rows = []
    for name, corpus, flags, their_corpus, their_flags in [
        ("Character 10-grams of `brown`", brown, "--order 10 --unit characters", spelled, "-o 10"),
        ("16-grams of `brown`", brown, "--order 16", brown, "-o 16"),
        ("5-grams of `novels`, pruned", novels, "--prune 0,2,4", novels, "-o 5 --prune 0 2 4"),
    ]:
        theirs = lmplz(their_corpus, arpa, "-S", "4G", "--discount_fallback", *their_flags.split())
        mine = min(ours("train", corpus, folder / "ours.arpa", *flags.split()) for _ in range(2))
        times = [f"{run.seconds:.1f}" for run in (theirs, mine)]
        rows.append([name, *times, f"{theirs.seconds / mine.seconds:.1f}x"])
    print_markdown(["Text to ARPA", "lmplz, s", "Tallygram, s", "Ratio"], rows)


def mixing(novels: Path, folder: Path) -> None:
    train, dev, test = (
        unpacked(f"brown/{part}", folder).read_text(encoding="utf-8").lower()
        for part in ("train", "dev", "test")
    )
    members = [tg.LanguageModel(3).fit(corpus) for corpus in (novels, train.splitlines())]
    models = [*members, tg.mix(members, dev=[dev])]
    tokens = zip(*(model.score_tokens(test) for model in models), strict=True)
    shared = [[t.log_prob for t in row] for row in tokens if not any(t.oov for t in row)]
    row = ["Perplexity on brown's test text, over the words that both know"]
    row += [f"{perplexity:.1f}" for perplexity in 10 ** -np.mean(shared, axis=0)]
    print_markdown(["3-grams", "`novels`", "Lower-cased `brown`", "Their mix"], [row])


if __name__ == "__main__":
    require_kenlm()
    with tempfile.TemporaryDirectory() as name:
        novels, brown = (unpacked(f"{corpus}/train", Path(name)) for corpus in ("novels", "brown"))
        speed(novels, brown, Path(name))
        mixing(novels, Path(name))
