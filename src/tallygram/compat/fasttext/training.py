"""`train_supervised`'s arguments and files, turned into a Tallygram classifier."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

import tallygram
from tallygram.classify.fasttext.scorer import WORD
from tallygram.classify.predictor import Predictor
from tallygram.io.atomic import PathLike
from tallygram.io.labels import LABEL_PREFIX
from tallygram.io.lines import read_blocks
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note
from tallygram.runtime.options import parse_size

DEFAULTS: dict[str, Any] = {
    "input": None,
    "lr": 0.1,
    "dim": 100,
    "ws": 5,
    "epoch": 5,
    "minCount": 1,
    "minCountLabel": 0,
    "minn": 0,
    "maxn": 0,
    "neg": 5,
    "wordNgrams": 1,
    "loss": "softmax",
    "bucket": 2000000,
    "thread": 0,
    "lrUpdateRate": 100,
    "t": 1e-4,
    "label": LABEL_PREFIX,
    "verbose": 2,
    "pretrainedVectors": "",
    "seed": 0,
    "autotuneValidationFile": "",
    "autotuneMetric": "f1",
    "autotunePredictions": 1,
    "autotuneDuration": 300,
    "autotuneModelSize": "",
}
_ALIASES = {
    "min_count": "minCount",
    "word_ngrams": "wordNgrams",
    "lr_update_rate": "lrUpdateRate",
    "label_prefix": "label",
    "pretrained_vectors": "pretrainedVectors",
}
_USED = {"input", "minCountLabel", "loss", "thread", "label", "verbose", "seed"}
_USED |= {"autotuneValidationFile", "autotuneModelSize"}


def bind_arguments(positional: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
    """Every setting, by fastText's name for it."""
    given: dict[str, Any] = {}
    for spelling, value in chain(zip(DEFAULTS, positional, strict=False), named.items()):
        name = _ALIASES.get(spelling, spelling)
        if name not in DEFAULTS:
            raise TypeError(f"unexpected keyword argument '{spelling}'")
        if name in given:
            raise TypeError(f"multiple values for argument '{spelling}'")
        given[name] = value
    if "input" not in given:
        raise TypeError("train_supervised needs `input`, the file to learn from")
    settings = DEFAULTS | {name: value for name, value in given.items() if value is not None}
    if settings["loss"] not in ("softmax", "hs", "ns", "ova"):
        raise InputError(f"loss must be softmax, hs, ns or ova; got {settings['loss']!r}")
    unused = [name for name in given if name not in _USED and settings[name] != DEFAULTS[name]]
    if unused and settings["verbose"]:
        note(f"Tallygram chooses its own features and settings, and ignores {', '.join(unused)}.")
    return settings


def labelled_lines(path: PathLike, prefix: str) -> Iterator[tuple[list[str], list[list[str]]]]:
    """In blocks, each line's text and its labels: the words that start with `prefix`."""
    if not os.path.exists(path):
        raise InputError(f"{path} cannot be opened: there is no such file.")
    gaps = " \t\v\f\r\0"
    # The prefix leads, so that the search can skip to it; the look back finds a word's start.
    label = re.compile(f"({re.escape(prefix)}(?<![^{gaps}].{{{len(prefix)}}})[^{gaps}]*) *")
    for block in read_blocks(path):
        lines = [label.split(line) for line in block.data.decode().split("\n")[:-1]]
        yield ["".join(parts[::2]).strip(gaps) for parts in lines], [parts[1::2] for parts in lines]


def _examples(path: PathLike, prefix: str, least: int) -> tuple[list[str], list[list[str]]]:
    rows = [row for block in labelled_lines(path, prefix) for row in zip(*block, strict=True)]
    counts = Counter(label for _, labels in rows for label in labels)
    names = {label: label.removeprefix(prefix) for label in counts if counts[label] >= least}
    kept = [(text, [*{names[x]: 0 for x in labels if x in names}]) for text, labels in rows]
    if not any(labels for _, labels in kept):
        raise InputError(f"{path} has no labels to use. A label is a word that starts {prefix}")
    return [text for text, labels in kept if labels], [labels for _, labels in kept if labels]


def train(settings: dict[str, Any]) -> Predictor:
    """A line with several labels makes the model multi-label, whatever `loss` says."""
    prefix, size = settings["label"], settings["autotuneModelSize"]
    if not WORD.fullmatch(prefix):
        raise InputError(f"label must be a prefix with no white space; got {prefix!r}")
    max_size = parse_size(size) if size else None
    texts, labels = _examples(settings["input"], prefix, settings["minCountLabel"])
    several = any(len(row) > 1 for row in labels)

    def targets(rows: list[list[str]]) -> list[Any]:
        return rows if several else [row[0] for row in rows]

    dev = None
    if settings["autotuneValidationFile"]:
        dev_texts, dev_labels = _examples(settings["autotuneValidationFile"], prefix, 0)
        dev = dev_texts, targets(dev_labels)
    learner = tallygram.Classifier(seed=settings["seed"], threads=settings["thread"] or None)
    model = learner.fit(texts, targets(labels), dev=dev)
    model.summary_["label_prefix"] = prefix
    return tallygram.shrink(model, max_size) if max_size else model
