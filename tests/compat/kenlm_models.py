"""Small KenLM files from a made-up corpus, and a slow reference that scores an ARPA file.

`python -m tests.compat.kenlm_models` makes the files in `kenlm_files` again.
"""

import random
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "kenlm_files"
ARPA = FOLDER / "tiny.arpa"
LAYOUTS = {
    "probing": "probing",
    "trie": "trie",
    "trie-quantised": "-q 8 -b 7 trie",
    "trie-compressed": "-a 255 trie",
    "trie-both": "-q 8 -b 7 -a 3 trie",
    "probing-wordless": "-v -p 1.1 probing",
    "trie-wordless": "-v -a 255 trie",
}
WORDS = (  # noqa: SIM905
    "the a and , of cat dog sat ran on under mat tree slowly café naïve 猫 extraordinarily "
    "eightchr sixteencharacter it was red green"
).split()


def sentences(count, seed, words=WORDS, longest=9):
    draw, weights = random.Random(seed), [1 / rank for rank in range(1, len(words) + 1)]
    return [
        " ".join(draw.choices(words, weights, k=draw.randint(0, longest))) for _ in range(count)
    ]


def _run(program, *arguments, **options):
    if not shutil.which(program):
        pytest.skip(f"KenLM's {program} is not on the PATH")
    command = [program, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, **options).stdout


def lmplz(lines, path, order, *flags):
    text = "".join(line + "\n" for line in lines).encode()
    small = "-S", "40M", "--vocab_estimate", 10000, "--discount_fallback"
    path.write_bytes(_run("lmplz", "-o", order, *small, *flags, input=text))
    return path


def build_binary(arpa, path, flags):
    flags = flags.split() if isinstance(flags, str) else flags
    with tempfile.TemporaryDirectory() as scratch:
        _run("build_binary", "-S", "20M", "-T", scratch + "/", *flags, arpa, path)
    return path


def read_arpa(path):
    """N-gram: (log10 probability, back-off)."""
    rows = (line.split("\t") for line in path.read_text("utf-8").split("\n") if "\t" in line)
    return {tuple(row[1].split(" ")): (float(row[0]), float([*row, 0][2])) for row in rows}


def reference_scores(ngrams, sentence, bos=True, eos=True):
    """(log10 probability, matched length, whether unknown) for each word."""
    history, scores = ["<s>"] * bos, []
    for word in sentence.split() + ["</s>"] * eos:
        history.append(word if (word,) in ngrams else "<unk>")
        ngram, paid = tuple(history[-10:]), 0.0
        while ngram not in ngrams:
            ngram, paid = ngram[1:], paid + ngrams.get(ngram[:-1], (0, 0))[1]
        scores.append((ngrams[ngram][0] + paid, len(ngram), history[-1] == "<unk>"))
    return scores


if __name__ == "__main__":
    lmplz(sentences(60, seed=1), ARPA, 4)
    for name, flags in LAYOUTS.items():
        build_binary(ARPA, FOLDER / f"{name}.bin", flags)
