"""What a fitted model has to provide. The `Predictor` does the rest."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from tallygram.io.batch import Batch
from tallygram.io.conforming import conform
from tallygram.io.container import Stored, require
from tallygram.io.frames import to_batch
from tallygram.io.roles import Roles
from tallygram.runtime.errors import InputError
from tallygram.text.normalise import normalise
from tallygram.text.tokeniser import WORDS, Tokens, hash_tokens

# Stored kind: the module whose `restore(stored)` makes the scorer.
_SCORERS = {
    "linear": "tallygram.classify.linear.scorer",
    "blended": "tallygram.classify.ensemble.scorer",
    "cascade": "tallygram.classify.ensemble.cascade",
    "fasttext": "tallygram.classify.fasttext.scorer",
    "mlp": "tallygram.classify.neural.mlp.scorer",
    "cnn": "tallygram.classify.neural.cnn.scorer",
    "encoder": "tallygram.classify.neural.encoder.scorer",
}


class Scores(NamedTuple):
    """What a classifier computes for some rows, before it decides.

    Attributes
    ----------
    values : ndarray of shape (rows, classes)
        Before the temperature and the softmax or sigmoid.
    known : ndarray of shape (rows,)
        Whether the model knows any word of each row.

    Examples
    --------
    >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
    >>> values, known = model.scores(["good film", "qzx"])
    >>> known.tolist()
    [True, False]
    """

    values: np.ndarray
    known: np.ndarray


class Share(NamedTuple):
    """One word's or feature's part in a score.

    Attributes
    ----------
    name : str
        The word as it was written, or the feature's name.
    share : float
        What it adds to the score.
    column : str
        The column that it comes from.
    start, end : int or None
        Its place in the column's text, in characters. A category or a text's length has none.

    Examples
    --------
    >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
    >>> share = model.explain("Good film").shares[0]
    >>> share.name, share.start, share.end
    ('Good', 0, 4)
    """

    name: str
    share: float
    column: str
    start: int | None = None
    end: int | None = None


class Contributions(NamedTuple):
    bias: float
    shares: list[Share]


class Scorer(ABC):
    """Turns conformed batches into scores. It is picklable, and many threads may share it."""

    kind: str  # Its name in a stored model, and in `_SCORERS`.
    roles: Roles
    width: int  # The number of classes.

    # A scorer with threads of its own is given large blocks, one at a time.
    has_own_threads = False
    # Otherwise each thread takes blocks of this share of the default size. Slow work needs less.
    block_share = 1.0
    # True of a pretrained encoder, whose best label stays the best even for an unfamiliar text.
    reads_unseen_words = False

    @abstractmethod
    def scores(self, batch: Batch, threads: int) -> Scores: ...

    def text_scores(self, text: str) -> Scores:
        """One text, as one row. Override this to skip Arrow."""
        return self.scores(self._as_batch(text), 1)

    def scores_and_words(self, rows: Batch | str, threads: int) -> tuple[Scores, Iterable[Tokens]]:
        """Also each text column's word tokens. Override this to share the work of finding them."""
        batch = self._as_batch(rows)
        return self.scores(batch, threads), word_tokens(batch, self.roles)

    def _as_batch(self, rows: Batch | str) -> Batch:
        return conform(to_batch([rows]), self.roles) if isinstance(rows, str) else rows

    @abstractmethod
    def contributions(self, row: Batch, label: int) -> Contributions:
        """What makes up the score of class `label` in a batch of one row."""

    def strongest(self, count: int) -> list[list[tuple[str, float]]]:
        """For each class, the features that speak for it most, with their weights."""
        raise InputError(f"A {self.kind} model has no strongest features. Give a text to explain.")

    def stages(self, batch: Batch, threads: int) -> np.ndarray:
        """The kind of scorer that answers each row. Only in a cascade does it vary."""
        return np.full(len(batch), self.kind, object)

    def on(self, device: str) -> "Scorer":
        """The same scorer, predicting on this device: `cpu`, or one of PyTorch's."""
        if device != "cpu":
            raise InputError(f"A {self.kind} model runs only on the CPU. Leave out the device.")
        return self

    @abstractmethod
    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """JSON settings and arrays, for `restore(stored)` in the scorer's module.

        The settings `roles`, `classes`, `decision` and `summary` are added by the predictor.
        """

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """A few JSON facts for `info`, with no vocabulary."""


def word_tokens(batch: Batch, roles: Roles) -> Iterable[Tokens]:
    return (hash_tokens(normalise(batch.text(name)), WORDS) for name in roles.text)


def restore_scorer(stored: Stored) -> Scorer:
    require(stored.kind in _SCORERS, f"it holds an unknown kind of model, {stored.kind!r}")
    parts = map(restore_scorer, _parts_of(stored))
    return import_module(_SCORERS[stored.kind]).restore(stored, *parts)


def stored_parts(parts: Sequence[Scorer]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Settings and arrays that hold these scorers. They come back as the `*parts` of `restore`."""
    listed, arrays = [], dict[str, np.ndarray]()
    for number, part in enumerate(parts):
        settings, own = part.stored()
        listed.append({"kind": part.kind, "settings": settings | {"roles": part.roles.to_json()}})
        arrays |= {f"part.{number}.{name}": array for name, array in own.items()}
    return {"parts": listed}, arrays


def _parts_of(stored: Stored) -> list[Stored]:
    """What `stored_parts` put in a model; nothing, for a model of one piece."""

    def part(kind: str, settings: dict[str, Any], prefix: str) -> Stored:
        arrays = {
            n.removeprefix(prefix): a for n, a in stored.arrays.items() if n.startswith(prefix)
        }
        return Stored(kind, settings | {"classes": stored.settings["classes"]}, arrays)

    if stored.kind == "blended" and "parts" not in stored.settings:  # Format version 1.
        encoder = part("encoder", stored.settings["encoder"], "encoder.")
        return [part("linear", stored.settings, ""), encoder]
    return [
        part(about["kind"], about["settings"], f"part.{number}.")
        for number, about in enumerate(stored.settings.get("parts", ()))
    ]
