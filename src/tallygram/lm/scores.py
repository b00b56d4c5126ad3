"""What scoring returns: for a token, for each of many texts, and for a corpus."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tallygram.io.utf8 import Utf8
from tallygram.lm.tables.base import Matches
from tallygram.lm.tokenise import Splitter
from tallygram.lm.unknown_words import count_unknown, effect_on_perplexity, unknown_note
from tallygram.lm.vocabulary import BOS, UNK, Vocabulary
from tallygram.runtime.errors import InputError
from tallygram.runtime.jit.kernel import kernel
from tallygram.runtime.notes import note


class TokenScore(NamedTuple):
    """How a language model scored one token.

    Attributes
    ----------
    token : str
        As the text has it, even if it is unknown.
    log_prob : float
        The log10 probability of the matched n-gram, plus the `backoffs`.
    order : int
        The length of the longest stored n-gram that ends with the token.
    backoffs : tuple of float
        The log10 back-off of each longer context, the longest first.
    oov : bool
        Whether the token is unknown to the model.

    Examples
    --------
    >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
    >>> last = lm.score_tokens("we took the zebra")[3]
    >>> last.token, round(last.log_prob, 2), last.order, len(last.backoffs), last.oov
    ('zebra', -3.31, 1, 2, True)
    """

    token: str
    log_prob: float
    order: int
    backoffs: tuple[float, ...]
    oov: bool


def token_scores(
    words: list[str], written: np.ndarray, starts: np.ndarray, matches: Matches, oov: np.ndarray
) -> list[list[TokenScore]]:
    """For each text. `written` gives each token's place in `words`, and `starts` each text's."""
    lengths, log_probs, unknown = matches.length.tolist(), matches.log_prob.tolist(), oov.tolist()
    backoffs, spelled = matches.backoff[:-1].T.tolist(), written.tolist()

    def at(i: int) -> TokenScore:
        paid = tuple(backoffs[i - 1][lengths[i] - 1 : lengths[i - 1]][::-1])
        return TokenScore(words[spelled[i]], log_probs[i], lengths[i], paid, unknown[i])

    spans = pairwise(starts.tolist())
    return [[at(i) for i in range(start, stop) if spelled[i] != BOS] for start, stop in spans]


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
        """From the log probability of each token, and where each text starts among them."""
        texts = len(starts) - 1
        scores = cls(*np.empty((2, texts)), *np.empty((2, texts), np.int64))
        _pool(tokens, log_probs, starts, *scores)
        return scores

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
    """How well a language model predicts a corpus.

    Attributes
    ----------
    perplexity : float
        Over every token. An unknown one is scored as `<unk>`.
    perplexity_without_oov : float
        Over the tokens that the model knows.
    tokens : int
        Each `</s>` counts, and no `<s>`.
    oov : int
        The tokens that the model does not know.

    Examples
    --------
    >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
    >>> result = lm.evaluate(["we took the zebra"])
    >>> round(result.perplexity, 1), result.tokens, result.oov
    (63.0, 5, 1)
    """

    perplexity: float
    perplexity_without_oov: float
    tokens: int
    oov: int


class BlockTotal(NamedTuple):
    """The scores of a block of texts as one row, and what its unknown words are."""

    scores: TextScores
    unknown: Counter[str]

    @classmethod
    def of(
        cls, splitter: Splitter, vocabulary: Vocabulary, block: Utf8, scores: TextScores
    ) -> "BlockTotal":
        total = scores.total()
        return cls(total, count_unknown(splitter, vocabulary, block, *total.tokens, *total.oov))


def corpus_perplexity(
    splitter: Splitter, vocabulary: Vocabulary, blocks: Iterable[BlockTotal]
) -> Perplexity:
    """With a note if many words are unknown."""
    parts = list(blocks)
    total = TextScores.join([part.scores for part in parts]).total()
    tokens, oov = int(total.tokens[0]), int(total.oov[0])
    if not tokens:
        raise InputError("There is no text to measure perplexity on.")
    with_oov, without = total.perplexity[0], total.perplexity_without_oov[0]
    unknown = sum((part.unknown for part in parts), Counter[str]())
    if message := unknown_note(splitter, vocabulary, unknown):
        note(f"{message} {effect_on_perplexity(with_oov, without)}")
    return Perplexity(float(with_oov), float(without), tokens, oov)


@kernel
def _pool(
    tokens: np.ndarray,
    log_probs: np.ndarray,
    starts: np.ndarray,
    known_log_prob: np.ndarray,
    oov_log_prob: np.ndarray,
    token_count: np.ndarray,
    oov_count: np.ndarray,
) -> None:
    """For each text, sum the log probabilities of its known and unknown tokens, and count them."""
    for text in range(len(starts) - 1):
        known, unknown, predicted, oov = 0.0, 0.0, 0, 0
        for i in range(np.uint64(starts[text]), np.uint64(starts[text + 1])):
            if tokens[i] > BOS:
                known += log_probs[i]
            elif tokens[i] == UNK:
                unknown += log_probs[i]
                oov += 1
            predicted += tokens[i] != BOS
        known_log_prob[text], oov_log_prob[text] = known, unknown
        token_count[text], oov_count[text] = predicted, oov
