"""How many of `audit`'s top suspects are labels that were flipped on purpose.

python -m benchmarks.audit [SET...]
"""

import sys

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import tallygram as tg
from benchmarks.common import print_markdown, read_split, timed
from tallygram.classify.analyse.audit import Audit

COUNTS = "Suspects", "Worth reading", "Thought wrong", "Flipped", "Flipped among those read"
FLIPPED_SHARE, SEEDS = 0.05, (0, 1, 2)


def flip(labels: list[str], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Class numbers, of which some are changed to another at random; and which those are."""
    random, (names, y) = np.random.default_rng(seed), np.unique(labels, return_inverse=True)
    rows = random.choice(len(y), round(FLIPPED_SHARE * len(y)), replace=False)
    y[rows] = (y[rows] + random.integers(1, len(names), len(rows))) % len(names)
    return y, rows


def our_suspects(texts: list[str], y: np.ndarray) -> list[int]:
    return [finding.row for finding in tg.audit(texts, y).suspects]


def svm_suspects(texts: list[str], y: np.ndarray) -> list[int]:
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char", ngram_range=(1, 5), sublinear_tf=True)
    svm = make_pipeline(make_union(words, characters), LinearSVC())
    scores = cross_val_predict(svm, texts, y, cv=5, method="decision_function", n_jobs=2)
    scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
    return np.argsort(scores[np.arange(len(y)), y] - scores.max(axis=1)).tolist()


def measure(name: str) -> list[str]:
    (texts, labels), _ = read_split(name)
    cells = [name]
    for suspects in (our_suspects, svm_suspects):
        shares, times = [], []
        for y, flipped in (flip(labels, seed) for seed in SEEDS):
            seconds, found = timed(lambda y=y, suspects=suspects: suspects(texts, y))
            shares.append(np.isin(flipped, found[: len(flipped)]).mean())
            times.append(seconds)
        cells += [f"{np.mean(shares):.1%} ({min(shares):.1%} to {max(shares):.1%})"]
        cells += [f"{min(times):.1f} s"]
    runs = [(tg.audit(texts, y), flipped) for y, flipped in (flip(labels, seed) for seed in SEEDS)]
    counts = [
        (len(a.suspects), a.worth_reading, a.likely_wrong, len(flipped), _among_read(a, flipped))
        for a, flipped in runs
    ]
    return cells + [f"{mean:,.0f}" for mean in np.mean(counts, axis=0)]


def _among_read(found: Audit, flipped: np.ndarray) -> int:
    return np.isin([row.row for row in found.suspects[: found.worth_reading]], flipped).sum()


if __name__ == "__main__":
    print_markdown(
        ["Set", "`audit`", "Time", "scikit-learn SVM's margin", "Time", *COUNTS],
        map(measure, sys.argv[1:] or ["banking77"]),
    )
