"""Opening a model, whatever its name says it is."""

import os
from importlib import import_module
from typing import Any

from tallygram.io.atomic import PathLike
from tallygram.io.container import DamageError, Stored, is_container, read_model
from tallygram.runtime.errors import InputError

# What reading well-checksummed nonsense can raise.
_MALFORMED = (
    DamageError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    OverflowError,
    RecursionError,
)

# Stored kind: the module whose `restore(stored)` makes the scorer.
_SCORERS = {
    "linear": "tallygram.classify.linear.scorer",
    "blended": "tallygram.classify.ensemble.scorer",
    "fasttext": "tallygram.classify.fasttext.scorer",
    "mlp": "tallygram.classify.neural.mlp.scorer",
    "cnn": "tallygram.classify.neural.cnn.scorer",
    "encoder": "tallygram.classify.neural.encoder.scorer",
}

# How another tool's file starts: the module whose `open_file(path, threads)` reads it.
_FOREIGN = {
    (793712314).to_bytes(4, "little"): "tallygram.classify.fasttext.scorer",
    b"mmap lm ": "tallygram.lm.kenlm.binary",
}


def load(path: PathLike, threads: int | None = None, sentencepiece: PathLike | None = None) -> Any:
    """Open a classifier (a `Predictor`) or a language model (an `NgramModel`).

    `sentencepiece` names the SentencePiece model that split a language model's training text.
    """
    if sentencepiece is not None:
        from tallygram.lm.pieces import reading_pieces

        return reading_pieces(load(path, threads), sentencepiece)
    model = _open(path, threads)
    if hasattr(model, "file_name"):
        model.file_name = os.path.basename(path)
    return model


def _open(path: PathLike, threads: int | None) -> Any:
    with open(path, "rb") as file:
        start = file.read(64)
    if not start:
        raise InputError(f"{path} is empty, so it is not a model.")
    try:
        if is_container(start):
            return _restore(read_model(path, threads), threads)
        for magic, module in _FOREIGN.items():
            if start.startswith(magic):
                return import_module(module).open_file(path, threads)
    except InputError:
        raise
    except _MALFORMED as error:
        cause = error if isinstance(error, DamageError) else "its contents are malformed"
        raise InputError(f"{path} is damaged: {cause}. Copy or train it again.") from error
    from tallygram.lm.arpa.read import load_arpa

    if model := load_arpa(path, threads):
        return model
    raise InputError(f"{path} is not a model that Tallygram can open, or its start is damaged.")


def _restore(stored: Stored, threads: int | None) -> Any:
    if stored.kind == "ngram":
        return import_module("tallygram.lm.model").restore(stored, threads)
    if stored.kind not in _SCORERS:
        raise DamageError(f"it holds an unknown kind of model, {stored.kind!r}")
    from tallygram.classify.predictor import Predictor

    scorer = import_module(_SCORERS[stored.kind]).restore(stored)
    return Predictor.restore(stored, scorer, threads)
