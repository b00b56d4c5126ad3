"""`--pretrained english` beside tuned peers, logistic regression and sentence-transformers.

    python -m benchmarks.encoder [accuracy] [speed] [long] [size] [choice] [--sets mr trec]

The ONNX back end of sentence-transformers needs an older Transformers. Name the Python of an
environment that has it in TALLYGRAM_ONNX_PEER_PYTHON.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from huggingface_hub import snapshot_download
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import tallygram as tg
from benchmarks import best_peer
from benchmarks.common import Labelled, print_markdown, read_split, timed
from tallygram.classify.embedding.frozen import FrozenEncoder
from tallygram.classify.embedding.published import NAMED_ENCODERS, open_published
from tallygram.classify.embedding.regression import choose_penalty
from tallygram.classify.validation import Validation, split
from tallygram.io.container import stored_size

SETS = ["mr", "subj", "cr", "mpqa", "trec", "sst1", "sst2", "agnews", "banking77"]
LONG_SETS = ["imdb", "20ng"]
ENCODER = "english"
CANDIDATES = [
    "english",
    "sentence-transformers/all-MiniLM-L12-v2",
    "sentence-transformers/all-MiniLM-L6-v2",
    "multilingual",
]
CHOICE_SETS, CHOICE_ROWS = ["mr", "trec", "banking77", "mpqa", "germeval2018", "zh_waimai"], 1500
TIMED_TEXTS = 300
# Embedding every long text would take a quarter of an hour a set.
LONG_TRAINING_ROWS, LONG_TEST_ROWS, LONG_TIMED_TEXTS = 1000, 500, 50


def sampled(rows: Labelled, count: int) -> Labelled:
    chosen = np.sort(np.random.default_rng(0).permutation(len(rows[0]))[:count])
    return [rows[0][n] for n in chosen], [rows[1][n] for n in chosen]


def full_precision(train: Labelled, test: Labelled, threads: int) -> tuple[float, float]:
    """The accuracy of logistic regression, and of our blend with neither 8 bits nor the cascade.

    The regression reads what sentence-transformers gives, the last layer's mean. It is
    standardised, and gets the best of three penalties by the test rows.
    """
    learner = tg.Classifier(pretrained=ENCODER, threads=threads)
    data = learner.dataset(*train)
    embedder = data.shared(("encoder", ENCODER), lambda _: open_published(ENCODER))
    scorer = learner.fit(data).scorer_
    learner.scorer_ = replace(scorer, gate=replace(scorer.gate, cutoff=np.inf))
    last_layer = slice(-embedder.transformer.width, None)
    seen = FrozenEncoder.of(ENCODER, data, threads).embed(data).vectors[:, last_layer]
    scaler, unseen = StandardScaler().fit(seen), embedder.embed_texts(test[0], threads)
    seen, unseen = scaler.transform(seen), scaler.transform(unseen[:, last_layer])
    peers = (LogisticRegression(C=cost, max_iter=1000) for cost in (0.003, 0.02, 0.1))
    regression = max(peer.fit(seen, train[1]).score(unseen, test[1]) for peer in peers)
    return 100 * regression, 100 * learner.score(*test)


def accuracy(names: list[str], threads: int) -> None:
    def rows() -> Iterator[list[Any]]:
        figures = []
        for name in names:
            train, test = read_split(name)
            plain = tg.Classifier(threads=threads).fit(*train)
            model = tg.Classifier(pretrained=ENCODER, threads=threads).fit(*train)
            figures.append(
                [
                    best_peer.best(name)[0],
                    100 * plain.score(*test),
                    *full_precision(train, test, threads),
                    100 * model.score(*test),
                    100 * np.mean(model.stages(test[0]) == "encoder"),
                    stored_size(model.stored()) / 1e6,
                ]
            )
            yield [name, *(f"{figure:.1f}" for figure in figures[-1])]
        yield ["Mean", *(f"{figure:.2f}" for figure in np.mean(figures, axis=0))]

    header = ["Set", "Best peer", "No encoder", "Logistic regression", "32 bits, every row"]
    print_markdown([*header, "Tallygram", "Sent on, %", "Model, MB"], rows())


@contextmanager
def peer(kind: str, python: str, threads: int) -> Iterator[Callable[[list[str]], float]]:
    """A function that gives the seconds that sentence-transformers takes over some texts."""
    repository, revision = NAMED_ENCODERS[ENCODER]
    wanted = ["*.json", "*.txt", "model.safetensors"]
    folder = snapshot_download(repository, revision=revision, allow_patterns=wanted)
    command = [python, "-m", "benchmarks.encoder_peer", kind, folder, str(threads)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:

        def seconds(texts: list[str]) -> float:
            print(json.dumps(texts), file=process.stdin, flush=True)
            return float(process.stdout.readline())

        seconds(["a text to warm it up"] * 40)
        yield seconds


def both_peers(stack: ExitStack, threads: int) -> list[Callable[[list[str]], float]]:
    other = os.environ.get("TALLYGRAM_ONNX_PEER_PYTHON")
    if not other:
        sys.exit("Set TALLYGRAM_ONNX_PEER_PYTHON: see docs/benchmarks.md.")
    pythons = {"installed": sys.executable, "quantised": other}
    return [stack.enter_context(peer(kind, python, threads)) for kind, python in pythons.items()]


def warm_up(threads: int) -> None:
    """Loads the compiled code before any clock starts."""
    texts, labels = sampled(read_split("trec")[0], 200)
    tg.Classifier(pretrained=ENCODER, threads=threads).fit(texts, labels).predict(texts)


def speed(names: list[str], threads: int) -> None:
    """The peer's time to embed the training rows is worked out from its time for the sample."""

    def rows(installed: Any, quantised: Any) -> Iterator[list[Any]]:
        ratios = []
        for name in names:
            train, test = read_split(name)
            texts, model = (
                sampled(test, TIMED_TEXTS)[0],
                tg.Classifier(pretrained=ENCODER, threads=threads),
            )
            training = timed(partial(model.fit, *train))[0]
            seconds = installed(texts), quantised(texts), timed(partial(model.predict, texts), 2)[0]
            embedding = seconds[0] * sum(map(len, train[0])) / sum(map(len, texts))
            ratios.append([seconds[0] / seconds[2], seconds[1] / seconds[2], embedding / training])
            rates, lead = (
                [f"{len(texts) / own:,.0f}" for own in seconds],
                [f"{r:.1f}x" for r in ratios[-1]],
            )
            yield [name, *rates, *lead[:2], f"{embedding:.0f}", f"{training:.1f}", lead[2]]
        means = [f"{geometric_mean(own):.1f}x" for own in zip(*ratios, strict=True)]
        yield ["Geometric mean", "", "", "", *means[:2], "", "", means[2]]

    header = ["Set", "As installed, texts/s", "Quantised ONNX", "Tallygram", "Lead", "Over ONNX"]
    with ExitStack() as stack:
        peers = both_peers(stack, threads)
        warm_up(threads)
        print_markdown([*header, "Its embedding, s", "Our training, s", "Lead"], rows(*peers))


def long(names: list[str], threads: int) -> None:
    """The peer reads only the first 512 tokens of a text, and we read all of it."""

    def rows(installed: Any, quantised: Any) -> Iterator[list[Any]]:
        for name in LONG_SETS if names is SETS else names:
            whole, test = read_split(name)
            train, test = sampled(whole, LONG_TRAINING_ROWS), sampled(test, LONG_TEST_ROWS)
            texts, cells = sampled(test, LONG_TIMED_TEXTS)[0], []
            for pretrained, own in ((None, whole), (None, train), (ENCODER, train)):
                model = tg.Classifier(pretrained=pretrained, threads=threads)
                training = timed(partial(model.fit, *own))[0]
                seconds, right = timed(partial(model.score, *test))
                cells.append(
                    f"{100 * right:.1f}%, {training:.1f} s, {len(test[0]) / seconds:,.0f}/s"
                )
            yield [
                name,
                *cells,
                *(f"{len(texts) / run(texts):.0f}/s" for run in (installed, quantised)),
            ]

    header = ["Set", "No encoder, all rows", f"No encoder, {LONG_TRAINING_ROWS:,} rows"]
    with ExitStack() as stack:
        peers = both_peers(stack, threads)
        warm_up(threads)
        print_markdown(
            [*header, "With the encoder", "As installed", "Quantised ONNX"], rows(*peers)
        )


def size(names: list[str], threads: int) -> None:
    """What the extra adds to a fresh environment that has Tallygram."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        sizes = []
        for wanted in (".", ".[encoder]"):
            subprocess.run([Path(folder, "bin", "pip"), "install", "-q", wanted], check=True)
            files = (path for path in Path(folder, "lib").rglob("*") if path.is_file())
            sizes.append(sum(path.stat().st_size for path in files) / 1e6)
    print_markdown(
        ["Without, MB", "The extra adds, MB"], [[round(sizes[0]), round(sizes[1] - sizes[0])]]
    )


def choice(names: list[str], threads: int) -> None:
    """Five-fold accuracy of each encoder alone, on a sample of the training rows."""
    names = CHOICE_SETS if names is SETS else names

    def cells(encoder: str) -> Iterator[str]:
        for name in names:
            texts, labels = read_split(name)[0]
            rows = np.random.default_rng(0).permutation(len(texts))[:CHOICE_ROWS]
            data = tg.Encoder().dataset([texts[n] for n in rows], [labels[n] for n in rows])
            frozen, validation = (
                FrozenEncoder.of(encoder, data, threads),
                Validation(data, split(data, 5)),
            )
            scores = choose_penalty(frozen, validation, threads)[1]
            yield f"{100 * np.mean(scores.argmax(axis=1) == data.y):.1f}"

    print_markdown(["Encoder alone", *names], ([own, *cells(own)] for own in CANDIDATES))


TABLES = {table.__name__: table for table in (accuracy, speed, long, size, choice)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"some of {', '.join(TABLES)}; by default all")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--threads", type=int, default=2)
    given = parser.parse_args()
    for table in given.tables or TABLES:
        TABLES[table](given.sets, given.threads)


if __name__ == "__main__":
    main()
