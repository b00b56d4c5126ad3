"""What a fitted model has to provide. The `Predictor` does the rest."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from tallygram.io.batch import Batch
from tallygram.io.conforming import conform
from tallygram.io.frames import to_batch
from tallygram.io.roles import Roles
from tallygram.runtime.errors import InputError


class Scores(NamedTuple):
    values: np.ndarray  # Rows by classes, before temperature and the softmax or sigmoid.
    known: np.ndarray  # Whether the model knows any feature of the row.


class Share(NamedTuple):
    """One word's part in a score. `start` and `end` count characters of the column's text.

    What has no place in a text, such as a category or the text's length, has neither.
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

    kind: str  # Its name in a stored model, and in `loading`.
    roles: Roles
    width: int  # The number of classes.

    # A scorer with threads of its own is given large blocks, one at a time.
    has_own_threads = False
    # Else each thread takes blocks, of this share of the usual size: slow work needs small ones.
    block_share = 1.0

    @abstractmethod
    def scores(self, batch: Batch, threads: int) -> Scores: ...

    def text_scores(self, text: str) -> Scores:
        """One text, as one row. Override this to skip Arrow."""
        return self.scores(conform(to_batch([text]), self.roles), 1)

    @abstractmethod
    def contributions(self, row: Batch, label: int) -> Contributions:
        """What makes up the score of class `label` in a batch of one row."""

    def strongest(self, count: int) -> list[list[tuple[str, float]]]:
        """For each class, the features that speak for it most, with their weights."""
        raise InputError(f"A {self.kind} model has no strongest features. Give a text to explain.")

    @abstractmethod
    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """JSON settings and arrays, for `restore(stored)` in the scorer's module.

        The settings `roles`, `classes`, `decision` and `summary` are added by the predictor.
        """

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """A few JSON facts for `info`, with no vocabulary."""
