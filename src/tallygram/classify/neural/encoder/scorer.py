"""The scorer of a pretrained encoder with a linear head."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tallygram.classify.embedding.embedder import Embedder
from tallygram.classify.embedding.head import Head
from tallygram.classify.embedding.ragged import Ragged
from tallygram.classify.embedding.release_0_1 import restore_embedder
from tallygram.classify.embedding.texts import joined, placed
from tallygram.classify.embedding.transformer.model import stored_floats
from tallygram.classify.neural.scorer import NeuralScorer
from tallygram.classify.scorer import Contributions
from tallygram.io.batch import Batch
from tallygram.io.container import Stored, require
from tallygram.io.roles import Roles
from tallygram.runtime.errors import require_extra
from tallygram.text.tokeniser import words

_ROWS_AT_ONCE = 1 << 14  # Their embeddings take about 50 MB.


@dataclass(eq=False)
class EncoderScorer(NeuralScorer):
    embedder: Embedder
    head: Head
    roles: Roles

    kind = "encoder"
    has_own_threads = reads_unseen_words = True

    def __post_init__(self) -> None:
        self.width = len(self.head.bias)

    def encode(self, batch: Batch) -> Ragged:
        return self.embedder.subwords.encode(joined(batch, self.roles))

    def known(self, rows: Ragged) -> np.ndarray:
        return self.embedder.subwords.known(rows)

    def values(self, rows: Ragged, threads: int) -> np.ndarray:
        parts = np.array_split(np.arange(len(rows)), len(rows) // _ROWS_AT_ONCE + 1)
        embedded = (self.embedder.embed(rows.take(part), threads) for part in parts)
        return np.concatenate([self.head.row_scores(embeddings) for embeddings in embedded])

    def contributions(self, row: Batch, label: int) -> Contributions:
        """Each token's states are scored as if they were the embedding, and weighed as in a mean.

        That is exact for mean pooling. With any other, the bias takes up the difference.
        """
        embedder, text = self.embedder, joined(row, self.roles).column()[0].as_py()
        ids, spans = embedder.subwords.with_spans(text)
        windows, _ = embedder.windows(Ragged(ids, np.array([0, len(ids)])))
        shares = [np.zeros(0)]
        for window in np.split(windows.ids, windows.offsets[1:-1]) if len(ids) else ():
            parts = embedder.pooling.parts(embedder.transformer.states(window[None]))
            states = np.concatenate([layer[0] for layer, _ in parts], axis=1)
            own = states[len(embedder.subwords.before) : len(window) - len(embedder.subwords.after)]
            each = (own - self.head.centre) * self.head.scale @ self.head.weights[:, label]
            shares.append(each / len(windows.ids))
        found = words(text)
        # A subword belongs to the last word that starts before its end.
        owners = np.searchsorted([word.start for word in found], spans[:, 1])
        by_word = np.bincount(owners, np.concatenate(shares), len(found) + 1)[1:].tolist()
        score = float(self.scores(row, 1).values[0, label])
        return Contributions(score - sum(by_word), placed(row, self.roles, found, by_word))

    @cached_property
    def module(self) -> Any:
        """A copy in PyTorch, in full precision. Changing it does not change the model."""
        require_extra("neural", "torch")
        from tallygram.classify.neural.encoder.network import EncoderNetwork

        return EncoderNetwork(self.embedder, self.head).eval()

    def on(self, device: str) -> "EncoderScorer":
        return replace(self, embedder=embedder_on(self.embedder, device))

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings, arrays = self.embedder.stored()
        centre, scale, weights, bias = self.head
        head = {"centre": centre, "scale": scale, "output.weight": weights.T, "output.bias": bias}
        return settings, arrays | head

    def describe(self) -> dict[str, Any]:
        return self.embedder.describe()


def embedder_on(embedder: Embedder, device: str | None) -> Embedder:
    """On the CPU it runs on ONNX Runtime, and anywhere else in PyTorch."""
    if device in (None, "cpu"):
        return embedder
    require_extra("neural", "torch")
    from tallygram.classify.neural.encoder.network import transformer_on

    return replace(embedder, transformer=transformer_on(embedder.transformer, device))


def restore(stored: Stored) -> EncoderScorer:
    roles, classes = Roles.from_json(stored.settings["roles"]), len(stored.settings["classes"])
    require(roles.text, "it reads no text")
    from_0_1 = "transformer" in stored.settings
    embedder = restore_embedder(stored) if from_0_1 else Embedder.restore(stored)
    head = Head(
        stored_floats(stored, "centre", embedder.size),
        stored_floats(stored, "scale", embedder.size),
        stored_floats(stored, "output.weight", classes, embedder.size).T,
        stored_floats(stored, "output.bias", classes),
    )
    return EncoderScorer(embedder, head, roles)
