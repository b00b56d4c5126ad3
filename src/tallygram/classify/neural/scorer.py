"""What the scorers of all the neural models share. It needs no PyTorch."""

from abc import abstractmethod
from typing import Any

import numpy as np

from tallygram.classify.embedding.ragged import Ragged
from tallygram.classify.scorer import Scorer, Scores, restore_scorer
from tallygram.io.batch import Batch
from tallygram.io.conforming import conform
from tallygram.io.container import Stored
from tallygram.io.frames import to_batch
from tallygram.runtime.errors import InputError


class NeuralScorer(Scorer):
    """`module(inputs(X))` gives the scores as a tensor, for those who want gradients."""

    module: Any

    def inputs(self, X: Any) -> Ragged:
        """Texts or a table, as `module` takes them."""
        return self.encode(conform(to_batch(X), self.roles))

    @abstractmethod
    def encode(self, batch: Batch) -> Ragged: ...

    @abstractmethod
    def known(self, rows: Ragged) -> np.ndarray: ...

    @abstractmethod
    def values(self, rows: Ragged, threads: int) -> np.ndarray:
        """Rows by classes."""

    def scores(self, batch: Batch, threads: int) -> Scores:
        rows = self.encode(batch)
        values = self.values(rows, threads)
        if not np.isfinite(values).all():
            raise InputError("The model's scores overflow, so it is damaged. Train it again.")
        return Scores(values, self.known(rows))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled as it is stored, so that it opens without a GPU."""
        settings, arrays = self.stored()
        common = {"roles": self.roles.to_json(), "classes": [None] * self.width}
        return restore_scorer, (Stored(self.kind, settings | common, arrays),)
