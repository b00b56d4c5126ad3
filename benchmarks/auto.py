"""The default classifier: `python -m benchmarks.auto [PART...]`.

The parts are accuracy, speed, plain_fasttext, size, unequal and multilabel.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score

import tallygram as tg
from benchmarks import best_peer
from benchmarks.common import data_folder, print_markdown, read_split, timed
from benchmarks.peers import (
    fasttext_labels,
    fasttext_trainer,
    for_fasttext,
    percent_right,
    svm_pipeline,
)

_PEER_SAMPLE_BYTES = 500_000


def accuracy() -> None:
    gains, errors = [], []

    def rows() -> Iterator[list[str]]:
        for name in best_peer.SETS:
            train, (texts, labels) = read_split(name)
            model, best = tg.Classifier().fit(*train), best_peer.best(name)[0]
            result = tg.evaluate(model, texts, labels)
            gains.append(100 * result.accuracy - best)
            errors.append(result.ece)
            estimate = 100 * model.summary_["estimate"]["accuracy"]
            figures = f"{100 * result.accuracy:.1f}", f"{best:.1f}", f"{gains[-1]:+.1f}"
            ratio = _prediction_ratio(model, train, texts)
            yield [name, *figures, f"{estimate:.1f}", f"{result.ece:.3f}", ratio]
        yield ["Mean", "", "", f"{np.mean(gains):+.2f}", "", f"{np.mean(errors):.3f}", ""]

    header = ["Set", "Accuracy", "Best peer", "Gain", "Own estimate", "ECE", "Prediction"]
    print_markdown(header, rows())


def _prediction_ratio(
    model: tg.Classifier, train: tuple[list[str], list[str]], texts: list[str]
) -> str:
    """Against scikit-learn on one thread. Its model sees a sample, which makes it faster."""
    characters = any(block["family"] == "characters" for block in model.info()["blocks"])
    step = sum(map(len, train[0])) // _PEER_SAMPLE_BYTES + 1
    peer = svm_pipeline(characters).fit(train[0][::step], train[1][::step])
    texts = texts[:: sum(map(len, texts)) // _PEER_SAMPLE_BYTES + 1]
    model.set_params(threads=1)
    theirs, ours = timed(lambda: peer.predict(texts), 2), timed(lambda: model.predict(texts), 3)
    return f"{theirs[0] / ours[0]:.0f}x"


def speed() -> None:
    rows = []
    for name in ("trec", "imdb", "20ng"):
        train = read_split(name)[0]
        ours = timed(lambda train=train: tg.Classifier(threads=2).fit(*train), 2)[0]
        theirs = timed(lambda train=train: svm_pipeline().fit(*train))[0]
        rows.append([name, f"{ours:.1f} s", f"{theirs:.1f} s"])
    print_markdown(["Set", "Training, two threads", "One fit of the SVM"], rows)


def plain_fasttext() -> None:
    """Times beside fastText's defaults, its fastest setting, and accuracy beside its best.

    Prediction is on one thread.
    """

    def row(name: str, file: Path) -> list[str]:
        train, (texts, labels) = read_split(name)
        their_fit, peer = timed(fasttext_trainer(*train, file), 2)
        our_fit, model = timed(lambda: tg.Classifier(threads=2).fit(*train), 2)
        prepared, model.threads = for_fasttext(texts), 1
        theirs = timed(lambda: fasttext_labels(peer, prepared), 5)[0]
        ours, our_labels = timed(lambda: model.predict(texts), 5)
        right = percent_right(our_labels, labels), best_peer.best(name, "fasttext")[0]
        return [
            name,
            f"{their_fit / our_fit:.1f}x",
            f"{theirs / ours:.1f}x",
            "{:.1f}, {:.1f}".format(*right),
        ]

    with tempfile.TemporaryDirectory() as folder:
        rows = [row(name, Path(folder, "train.txt")) for name in ("mr", "banking77", "imdb")]
    print_markdown(["Set", "Training", "Prediction", "Accuracy: ours, fastText's best"], rows)


def size() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        rows_file, ours_file, their_file = (Path(folder, name) for name in ("rows", "tgm", "ftz"))
        for name in ("20ng", "imdb"):
            train, (texts, labels) = read_split(name)
            whole, small = tg.Classifier().fit(*train), tg.Classifier(max_size="2MB").fit(*train)
            small.save(ours_file)
            settings = {"epoch": 25, "lr": 1.0, "dim": 30, "wordNgrams": 1 + (name == "imdb")}
            peer = fasttext_trainer(*train, rows_file)(**settings)
            peer.quantize(str(rows_file), cutoff=60_000, retrain=True, qnorm=True, verbose=0)
            peer.save_model(str(their_file))
            predictions = (
                whole.predict(texts),
                small.predict(texts),
                fasttext_labels(peer, for_fasttext(texts)),
            )
            before, after, theirs = (percent_right(predicted, labels) for predicted in predictions)
            sizes = [f"{file.stat().st_size / 1e6:.2f} MB" for file in (ours_file, their_file)]
            rows.append(
                [
                    name,
                    f"{before:.1f}",
                    f"{after:.1f} ({sizes[0]})",
                    f"{before - after:.1f}",
                    f"{theirs:.1f} ({sizes[1]})",
                ]
            )
    print_markdown(["Set", "Whole", "`--max-size 2MB`", "Cost", "fastText `.ftz`"], rows)


def long_tailed(texts: list[str], labels: list[str], seed: int) -> tuple[list[str], list[str]]:
    """The labels in a random order, with rows falling evenly on a log scale from 180 to 3."""
    random, kept = np.random.default_rng(seed), []
    names = random.permutation(sorted(set(labels)))
    for name, count in zip(names, np.geomspace(180, 3, len(names)), strict=True):
        kept += random.permutation(np.flatnonzero(np.array(labels) == name))[
            : round(count)
        ].tolist()
    return [texts[row] for row in kept], [labels[row] for row in kept]


def unequal() -> None:
    train, (texts, labels) = read_split("banking77")
    samples = [long_tailed(*train, seed) for seed in range(3)]
    models = {
        "Default": tg.Classifier(),
        "`--optimise macro-f1`": tg.Classifier(optimise="macro-f1"),
        "Balanced SVM, bigrams": svm_pipeline(class_weight="balanced"),
        "Balanced SVM, with characters": svm_pipeline(characters=True, class_weight="balanced"),
    }
    scores = [
        np.mean(
            [
                f1_score(labels, model.fit(*sample).predict(texts), average="macro")
                for sample in samples
            ]
        )
        for model in models.values()
    ]
    print_markdown(
        ["", *models], [["Macro-F1, long-tailed banking77", *(f"{s:.3f}" for s in scores)]]
    )


def multilabel() -> None:
    rows = []
    for name, measure in best_peer.MULTILABEL.items():
        folder, reading = data_folder() / name, {"label_separator": ","}
        seconds, model = timed(
            lambda f=folder, r=reading: tg.Classifier().fit(tg.read(f / "train.tsv.xz", **r))
        )
        result = tg.evaluate(model, tg.read(folder / "test.tsv.xz", like=model, **reading))
        figures = getattr(result, measure), best_peer.best(name)[0] / 100
        rows.append([name, measure, *(f"{figure:.3f}" for figure in figures), f"{seconds:.0f} s"])
    print_markdown(["Set", "Measure", "Tallygram", "SVM", "Training"], rows)


if __name__ == "__main__":
    every = accuracy, speed, plain_fasttext, size, unequal, multilabel
    parts = {part.__name__: part for part in every}
    for wanted in sys.argv[1:] or parts:
        parts[wanted]()
