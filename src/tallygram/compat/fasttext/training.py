"""fastText's arguments to `train_supervised` and `quantize`, carried out by Tallygram."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

import tallygram
from tallygram.classify.fasttext.scorer import WORD, FastTextScorer
from tallygram.classify.fasttext.shrink import quantise
from tallygram.classify.predictor import Predictor
from tallygram.compat.fasttext.files import GAPS, as_utf8, label_pattern, line_blocks
from tallygram.io.atomic import PathLike
from tallygram.io.container import stored_size
from tallygram.io.labels import LABEL_PREFIX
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
_ROW_BYTES = 60  # What a quantised row takes in fastText's file, at its default dimension.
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


def _labelled_lines(path: PathLike, prefix: str) -> Iterator[tuple[str, list[str]]]:
    """Each line's text, and its labels: the words that start with `prefix`."""
    label_word = label_pattern(prefix.encode())
    for block in line_blocks(path):
        for parts in map(label_word.split, as_utf8(block.data).split(b"\n")[:-1]):
            yield b"".join(parts[::2]).strip(GAPS).decode(), [*map(bytes.decode, parts[1::2])]


def _examples(path: PathLike, prefix: str, least: int) -> tuple[list[str], list[list[str]]]:
    """The lines that have a label seen at least `least` times, and those labels."""
    rows = list(_labelled_lines(path, prefix))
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


def quantised(model: Predictor, cutoff: int, retrain: bool) -> Predictor:
    if cutoff < 0:
        raise InputError(f"cutoff cannot be negative; got {cutoff}")
    if isinstance(model.scorer_, FastTextScorer):
        if cutoff and retrain:
            note("A model that fastText trained is pruned without retraining.")
        return quantise(model, rows=cutoff or None)
    size = stored_size(model.stored())
    try:
        return tallygram.shrink(model, min(size // 3, cutoff * _ROW_BYTES or size))
    except InputError as error:  # A tiny model is mostly header.
        note(f"The model stays as it is, at {size:,} bytes. {error}")
        return model
