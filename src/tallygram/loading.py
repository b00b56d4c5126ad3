"""Opening a model, whatever its name says it is."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from tallygram.io.atomic import PathLike
from tallygram.io.container import DamageError, Stored, is_container, read_model
from tallygram.io.snapshot import unchanging
from tallygram.runtime.errors import InputError

if TYPE_CHECKING:
    from tallygram.classify.predictor import Predictor
    from tallygram.lm.model import NgramModel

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

# How another tool's file starts: the module whose `open_file(path, threads)` reads it.
_FOREIGN = {
    (793712314).to_bytes(4, "little"): "tallygram.classify.fasttext.scorer",
    b"mmap lm ": "tallygram.lm.kenlm.binary",
}


def load(
    path: PathLike,
    threads: int | None = None,
    sentencepiece: PathLike | None = None,
    device: str | None = None,
) -> "Predictor | NgramModel":
    """Open a classifier or a language model. The file's content tells which, not its name.

    Parameters
    ----------
    path : path
        A `.tgm` file, a fastText classifier (`.bin` or `.ftz`), an ARPA file or a KenLM binary.
    threads : int, optional
        Threads for the model to use; by default the usable cores.
    sentencepiece : path, optional
        The SentencePiece model that split a language model's training text.
    device : str, optional
        Where a neural model or an encoder predicts: `cpu` (the default), `cuda`, `cuda:1`, `mps`.

    Returns
    -------
    Predictor or NgramModel
        A model that is ready to use. It cannot be trained further.

    Examples
    --------
    >>> tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"]).save("films.tgm")
    >>> tg.load("films.tgm").predict(["so good"]).tolist()
    ['yes']
    """
    if sentencepiece is not None:
        from tallygram.lm.pieces import reading_pieces

        return reading_pieces(load(path, threads, device=device), sentencepiece)
    model = _open(path, threads)
    if device not in (None, "cpu"):
        if not hasattr(model, "scorer_"):
            raise InputError("A language model runs only on the CPU. Leave out the device.")
        model.scorer_ = model.scorer_.on(str(device))
    if hasattr(model, "file_name"):
        model.file_name = os.path.basename(path)
    return model


def _open(path: PathLike, threads: int | None) -> "Predictor | NgramModel":
    with unchanging(path) as file:
        return _open_by_start(path, file.read(64), threads)


def _open_by_start(path: PathLike, start: bytes, threads: int | None) -> "Predictor | NgramModel":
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


def _restore(stored: Stored, threads: int | None) -> "Predictor | NgramModel":
    if stored.kind in ("ngram", "kenlm"):
        return import_module("tallygram.lm.model").restore(stored, threads)
    from tallygram.classify.predictor import Predictor

    return Predictor.restore(stored, threads)
