"""The CNN and the MLP beside plain PyTorch and scikit-learn.

python -m benchmarks.neural [cnn] [epochs] [mlp] [--sets mr 20ng banking77]
"""

import argparse
import pickle
import time
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

import tallygram as tg
from benchmarks.common import Labelled, print_markdown, read_split, timed
from benchmarks.plain_cnn import PlainCNN


@cache
def parts(name: str) -> tuple[Labelled, Labelled, Labelled]:
    """Training, dev and test rows. Every tenth of the official training rows is for dev."""
    (texts, labels), test = read_split(name)
    kept = [row for row in range(len(texts)) if row % 10 != 9]
    train = [texts[row] for row in kept], [labels[row] for row in kept]
    return train, (texts[9::10], labels[9::10]), test


def sample(train: Labelled) -> tuple[list[str], list[int]]:
    """Enough to load the compiled code before the clock starts."""
    return [text[:50] for text in train[0][:100]], [0, 1] * 50


def accuracy(predicted: np.ndarray, labels: list[str]) -> float:
    return 100 * float(np.mean(predicted == np.array(labels)))


class Plain:
    """The plain CNN on our model's word ids. Making them is not counted in its time."""

    def __init__(self, ours: Any, train: Labelled, seed: int = 0) -> None:
        torch.manual_seed(seed)
        self.ours, self.random = ours, np.random.default_rng(seed)
        self.network = PlainCNN(ours.info()["words"] + 1, len(ours.classes_))
        self.texts = self.ids(train[0])
        self.labels = torch.from_numpy(np.searchsorted(ours.classes_, train[1]))

    def ids(self, texts: list[str]) -> list[torch.Tensor]:
        rows = self.ours.scorer_.inputs(texts)
        return list(torch.from_numpy(rows.ids).split(rows.lengths.tolist()))

    def epoch(self) -> None:
        self.network.epoch(self.texts, self.labels, self.random)


def cnn_speed(name: str, threads: int) -> Iterator[list[Any]]:
    """Our times are whole calls of `fit` and `predict`, from strings. An epoch's is a mean."""
    train, _, (texts, _) = parts(name)
    epochs = 1 if name == "20ng" else 3
    model = tg.CNN(epochs=epochs, patience=0, threads=threads, device="cpu")
    model.fit(*sample(train)).predict(texts[:9])
    fitting = timed(partial(model.fit, *train))[0] / epochs
    plain = Plain(model, train)
    epoch = sum(timed(plain.epoch)[0] for _ in range(epochs)) / epochs
    yield [name, "epoch", f"{epoch:.2f}", f"{fitting:.2f}", f"{epoch / fitting:.1f}x"]
    theirs, _ = timed(partial(plain.network.predict, plain.ids(texts)), 1 if name == "20ng" else 5)
    first, _ = timed(partial(pickle.loads(pickle.dumps(model)).predict, texts))
    ours, _ = timed(partial(model.predict, texts), 6)
    yield [name, "prediction", f"{theirs:.3f}", f"{ours:.3f}", f"{theirs / ours:.1f}x"]
    yield [name, "first prediction", f"{theirs:.3f}", f"{first:.3f}", f"{theirs / first:.1f}x"]


def cnn_epochs(name: str, threads: int) -> Iterator[list[Any]]:
    """The plain version stops, as ours does, after three epochs without a gain."""
    train, dev, _ = parts(name)
    model = tg.CNN(threads=threads, device="cpu").fit(*train, dev=dev)
    ours = [100 * value for value in model.summary_["curves"]["dev_accuracy"]]
    plain, theirs = Plain(model, train), [0.0]
    while len(theirs) <= min(model.epochs, np.argmax(theirs) + model.patience):
        plain.epoch()
        theirs.append(accuracy(model.classes_[plain.network.predict(plain.ids(dev[0]))], dev[1]))
    best = max(theirs)
    reached = next((epoch for epoch, got in enumerate(ours, 1) if got >= best - 1e-3), "never")
    at = int(np.argmax(ours)) + 1
    yield [name, f"{best:.1f}", np.argmax(theirs), reached, f"{max(ours):.1f} at epoch {at}"]


def mlp(name: str, threads: int) -> Iterator[list[Any]]:
    """The same layer and features. The peer is timed only up to its best epoch on dev rows."""
    train, dev, test = parts(name)
    model = tg.MLP(threads=threads, device="cpu")
    model.fit(*sample(train))
    ours, _ = timed(partial(model.fit, *train, dev=dev), 2)
    features = tg.Features().fit(train[0])
    rows, held, unseen = (features.transform(part[0]) for part in (train, dev, test))
    peer, spent, epochs = MLPClassifier(model.hidden, random_state=0), 0.0, []
    while len(epochs) < 3 or max(epochs[-2:])[0] > max(epochs[:-2])[0]:
        start = time.perf_counter()
        peer.partial_fit(rows, train[1], classes=np.unique(train[1]))
        spent += time.perf_counter() - start
        on_dev, on_test = (
            accuracy(peer.predict(held), dev[1]),
            accuracy(peer.predict(unseen), test[1]),
        )
        epochs.append((on_dev, -spent, on_test))
    _, theirs, their_accuracy = max(epochs)
    yield [
        name,
        f"{-theirs:.1f} s, {their_accuracy:.1f}%",
        f"{ours:.1f} s, {accuracy(model.predict(test[0]), test[1]):.1f}%",
        f"{-theirs / ours:.1f}x",
    ]


TABLES = {
    "cnn": (cnn_speed, ["Set", "CNN", "Plain PyTorch, s", "Tallygram, s", "Ratio"]),
    "epochs": (
        cnn_epochs,
        ["Set", "Plain CNN's best dev accuracy", "Its epochs", "Our epochs", "Our best"],
    ),
    "mlp": (mlp, ["Set", "MLPClassifier", "tg.MLP", "Ratio"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"some of {', '.join(TABLES)}; by default all")
    parser.add_argument("--sets", nargs="+", default=["mr", "20ng", "banking77"])
    parser.add_argument("--threads", type=int, default=2)
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    with threadpool_limits(given.threads):
        for measure, header in map(TABLES.__getitem__, given.tables or TABLES):
            rows = (row for name in given.sets for row in measure(name, given.threads))
            print_markdown(header, rows)


if __name__ == "__main__":
    main()
