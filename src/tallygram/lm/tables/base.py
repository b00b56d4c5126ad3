"""What tables of n-grams offer, and the one routine that applies back-off to what they find."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from tallygram.runtime.jit.kernel import kernel

NO_BOUNDARY = -1


class Matches(NamedTuple):
    """For each token, the longest stored n-gram that ends with it. Weights are log10."""

    length: np.ndarray  # int32
    log_prob: np.ndarray  # float32
    backoff: np.ndarray  # float32; [k, i] is of the (k + 1)-gram that ends at i, if k < length[i].

    @classmethod
    def empty(cls, tokens: int, order: int) -> "Matches":
        weights = np.empty((order + 1, tokens), np.float32)
        return cls(np.empty(tokens, np.int32), weights[0], weights[1:])


class Entries(NamedTuple):
    """N-grams of one order, as an ARPA file lists them."""

    words: np.ndarray  # uint32, a row of ids for each, oldest first.
    log_prob: np.ndarray  # float32
    backoff: np.ndarray  # float32

    def take(self, rows: np.ndarray | slice) -> "Entries":
        return Entries(*(column[rows] for column in self))

    @staticmethod
    def join(parts: "list[Entries]", order: int) -> "Entries":
        none = Entries(np.empty((0, order), np.uint32), *np.empty((2, 0), np.float32))
        return Entries(*map(np.concatenate, zip(none, *parts, strict=True)))


Listing = Callable[[], Entries]  # Lists some n-grams, on whichever thread calls it.


class Tables(Protocol):
    """Finds n-grams. Those that can also list them have `entries(order)`, which yields Entries."""

    @property
    def order(self) -> int: ...

    @property
    def counts(self) -> list[int]:
        """The number of n-grams of each order."""

    def find(self, tokens: np.ndarray, order: int, boundary: int) -> Matches:
        """Match up to `order` tokens. The token `boundary` matches only as a unigram."""


@kernel
def back_off(length: np.ndarray, log_prob: np.ndarray, backoff: np.ndarray) -> None:
    """Add to each probability the back-offs of the contexts that were longer than its match."""
    for k in range(len(backoff) - 1):
        for i in range(len(length) - 1):
            paid = backoff[k, i]
            log_prob[i + 1] += paid if (length[i + 1] <= k + 1) & (k < length[i]) else np.float32(0)


def last_word_log_probs(tables: Tables, rows: np.ndarray) -> np.ndarray:
    """For each row of ids, the log10 probability of its last word after the others."""
    order = min(rows.shape[1], tables.order)
    matches = tables.find(np.ascontiguousarray(rows[:, -order:]).ravel(), order, NO_BOUNDARY)
    back_off(*matches)
    return matches.log_prob[order - 1 :: order]


def find_rows(tables: Tables, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row of ids is a stored n-gram, and its log10 back-off if so."""
    order = rows.shape[1]
    matches = tables.find(np.ascontiguousarray(rows).ravel(), order, NO_BOUNDARY)
    stored = matches.length[order - 1 :: order] == order
    return stored, np.where(stored, matches.backoff[-1, order - 1 :: order], np.float32(0))
