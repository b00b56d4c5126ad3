"""A pretrained encoder as it was published, and the embeddings of a data set's rows."""

import os
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.embedding.embedder import Embedder
from tallygram.classify.embedding.published import open_published
from tallygram.classify.embedding.texts import joined
from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch
from tallygram.io.roles import Roles
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import progress


class Embeddings(NamedTuple):
    vectors: np.ndarray  # Rows by `Embedder.size`, in float32.
    known: np.ndarray  # Whether the row has a subword that is neither unknown nor punctuation.


@dataclass(frozen=True)
class FrozenEncoder:
    """It is opened, and each row is embedded, once for all the selections of a data source."""

    embedder: Embedder
    threads: int | None

    @classmethod
    def of(cls, name: PathLike, data: Dataset, threads: int | None) -> "FrozenEncoder":
        """`name` is `english`, `multilingual`, a folder or a Hugging Face name."""
        if not data.roles.text:
            raise InputError("A pretrained encoder needs a text column.")
        key = "encoder", os.fspath(name)
        return cls(data.shared(key, lambda _: open_published(name).compressed()), threads)

    def embed(self, data: Dataset) -> Embeddings:
        """Only the text columns are read."""
        key = "embeddings", self.embedder, tuple(data.roles.text)
        vectors, known = data.shared(key, lambda batch: self.embed_batch(batch, data.roles))
        return Embeddings(vectors[data.positions], known[data.positions])

    def embed_batch(self, batch: Batch, roles: Roles) -> Embeddings:
        """Rows that are in no data set, with a progress bar. Nothing is kept."""
        rows = self.embedder.subwords.encode(joined(batch, roles))
        with progress("Encoding", len(rows.ids)) as advance:
            vectors = self.embedder.embed(rows, self.threads, advance)
        return Embeddings(vectors, self.embedder.subwords.known(rows))
