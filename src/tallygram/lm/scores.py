"""What scoring returns: for a token, for each of many texts, and for a corpus."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tallygram.lm.vocabulary import BOS, UNK
from tallygram.runtime.jit.kernel import kernel
from tallygram.runtime.notes import note

_MANY_UNKNOWN = 0.05


class TokenScore(NamedTuple):
    """`log_prob` is that of the matched n-gram, `order` words long, plus the `backoffs` paid."""

    token: str
    log_prob: float
    order: int
    backoffs: tuple[float, ...]  # From the longest context down.
    oov: bool


def _perplexity(log_prob: Any, tokens: Any) -> Any:
    with np.errstate(all="ignore"):
        return np.power(10.0, -np.divide(log_prob, tokens))


class TextScores(NamedTuple):
    """A row for each text. Probabilities are log10; `tokens` counts each `</s>` but no `<s>`."""

    known_log_prob: np.ndarray
    oov_log_prob: np.ndarray
    tokens: np.ndarray
    oov: np.ndarray

    @classmethod
    def of(cls, tokens: np.ndarray, log_probs: np.ndarray, starts: np.ndarray) -> "TextScores":
        sums, counts = np.empty((2, len(starts) - 1)), np.empty((2, len(starts) - 1), np.int64)
        _pool(tokens, log_probs, starts, sums, counts)
        return cls(*sums, *counts)

    @property
    def log_prob(self) -> np.ndarray:
        return self.known_log_prob + self.oov_log_prob

    @property
    def perplexity(self) -> np.ndarray:
        return _perplexity(self.log_prob, self.tokens)

    @property
    def perplexity_without_oov(self) -> np.ndarray:
        return _perplexity(self.known_log_prob, self.tokens - self.oov)

    def total(self) -> "TextScores":
        """One row for all the texts."""
        return TextScores(*(column.sum(keepdims=True) for column in self))

    @staticmethod
    def join(parts: "list[TextScores]") -> "TextScores":
        none = TextScores(*np.empty((2, 0)), *np.empty((2, 0), np.int64))
        return TextScores(*map(np.concatenate, zip(none, *parts, strict=True)))


@dataclass(frozen=True)
class Perplexity:
    """How well a model predicts a corpus."""

    perplexity: float
    perplexity_without_oov: float
    tokens: int
    oov: int


def note_many_unknown(oov: int, tokens: int) -> None:
    if oov > _MANY_UNKNOWN * tokens:
        note(
            f"{oov / tokens:.1%} of the tokens are unknown to the model. That can flatter it: "
            "compare perplexities only between models with the same vocabulary."
        )


@kernel
def _pool(
    tokens: np.ndarray,
    log_probs: np.ndarray,
    starts: np.ndarray,
    sums: np.ndarray,
    counts: np.ndarray,
) -> None:
    for text in range(len(starts) - 1):
        known, unknown, predicted, oov = 0.0, 0.0, 0, 0
        for i in range(np.uint64(starts[text]), np.uint64(starts[text + 1])):
            if tokens[i] > BOS:
                known += log_probs[i]
            elif tokens[i] == UNK:
                unknown += log_probs[i]
                oov += 1
            predicted += tokens[i] != BOS
        sums[0, text], sums[1, text] = known, unknown
        counts[0, text], counts[1, text] = predicted, oov
