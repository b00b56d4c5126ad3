"""A cache model (Kuhn and De Mori, 1990): an n-gram model that also learns from the text so far.

Each cache counts the n-grams of one order, and every count fades as tokens go by. With `hits` the
count of the context followed by w, and `total` that of the context followed by anything:

    p(w) = (p_static(w) + Σ weight·hits / (total + prior)) / (1 + Σ weight·total / (total + prior))

So a cache that has not seen the context takes no part. `docs/completing.md` gives the rest.
"""

import functools
from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import Any, NamedTuple

import numpy as np

from tallygram.io.utf8 import Utf8
from tallygram.lm.complete import TypedText, complete, tokens_of
from tallygram.lm.estimate.key_index import KeyIndex, pair_keys
from tallygram.lm.model import NgramModel, blocks_of
from tallygram.lm.scores import BlockTotal, Perplexity, TextScores, corpus_perplexity
from tallygram.lm.vocabulary import BOS, MARKERS, UNK, Vocabulary
from tallygram.runtime.errors import InputError
from tallygram.runtime.jit.kernel import kernel

U64 = np.uint64


class Cache(NamedTuple):
    order: int
    half_life: int  # In tokens.
    prior: float
    weight: float  # Without dev text. Fitted on PTB, Brown and English novels.


CACHES = (
    Cache(1, 100, 3.0, 0.10),
    Cache(1, 8000, 3.0, 0.04),
    Cache(2, 200, 3.0, 0.24),
    Cache(2, 8000, 0.5, 0.09),
    Cache(3, 8000, 0.5, 0.15),
)
_ORDERS, _HALF_LIVES, _PRIORS, _ = map(np.array, zip(*CACHES, strict=True))
_HALF_LIVES_KEPT = 20  # After these, a count has faded to a millionth.
_REMEMBERED = _HALF_LIVES_KEPT * int(_HALF_LIVES.max())  # Tokens.
_TUNED_TOKENS = 1 << 20
_LOG_WEIGHTS = -9.0, 5.0


@kernel
def _faded_counts(
    keys: np.ndarray,
    asked: np.ndarray,
    counted: np.ndarray,
    log_fading: float,
    counts: np.ndarray,
    times: np.ndarray,
    out: np.ndarray,
) -> None:
    """At each token, the faded count so far of the key `asked` there. Then count its own key.

    `counts` starts as zeros, and holds each key's count as it was at `times`.
    """
    for i in range(len(keys)):
        wanted, key = U64(asked[i]), U64(keys[i])
        out[i] = counts[wanted] * np.exp(log_fading * (i - times[wanted]))
        if counted[i]:
            before = (
                out[i] if key == wanted else counts[key] * np.exp(log_fading * (i - times[key]))
            )
            counts[key], times[key] = before + 1, i


def _running_shares(tokens: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cache and token: the target's hits, and the total, both over (total + prior)."""
    hits, totals = np.empty((2, len(CACHES), len(tokens)))
    contexts, counted = np.zeros(len(tokens), np.int64), tokens != BOS
    for order in range(1, _ORDERS.max() + 1):
        index = KeyIndex()
        ngrams = index.add(pair_keys(contexts, tokens))
        asked, differs = ngrams.copy(), np.flatnonzero(targets != tokens)
        absent = len(index.keys)  # The number of an n-gram that is not in the text.
        asked[differs] = index.find(pair_keys(contexts[differs], targets[differs])) % (absent + 1)
        for row in np.flatnonzero(order == _ORDERS):
            for keys, wanted, out in ((ngrams, asked, hits), (contexts, contexts, totals)):
                state = np.zeros((2, max(keys.max(), wanted.max()) + 1))
                _faded_counts(
                    keys, wanted, counted, np.log(0.5) / _HALF_LIVES[row], *state, out[row]
                )
        contexts = np.append(absent, ngrams[:-1])
    scale = 1 / (totals + _PRIORS[:, None])
    return hits * scale, totals * scale


def _last_shares(tokens: np.ndarray, weights: list[float], size: int) -> np.ndarray:
    """For each word to come after `tokens`: the sum of every cache's weighted share."""
    shares, end = np.zeros(size), len(tokens)
    followers = [np.flatnonzero(tokens != BOS)]  # By order: where the same context came before.
    for back in range(1, _ORDERS.max()):
        places = followers[-1][followers[-1].searchsorted(back) :]
        same = tokens[places - back] == tokens[end - back] if len(places) else []
        followers.append(places[same])
    for cache, weight in zip(CACHES, weights, strict=True):
        places = followers[cache.order - 1]
        places = places[places.searchsorted(end - _HALF_LIVES_KEPT * cache.half_life) :]
        faded = np.exp2((places - end) / cache.half_life)
        np.add.at(shares, tokens[places], faded * (weight / (faded.sum() + cache.prior)))
    return shares


class _Evidence(NamedTuple):
    """What decides the probability of each token of a text, given the caches' weights."""

    static: np.ndarray
    hits: np.ndarray
    totals: np.ndarray

    def probs(self, weights: np.ndarray) -> np.ndarray:
        return (self.static + weights @ self.hits) / (1 + weights @ self.totals)


def _tuned(parts: Sequence[_Evidence]) -> list[float]:
    """The weights that give these tokens the highest likelihood."""
    from scipy.optimize import minimize

    static, hits, totals = (np.concatenate(column, axis=-1) for column in zip(*parts, strict=True))
    static = np.maximum(static, 1e-100)

    def loss(log_weights: np.ndarray) -> tuple[float, np.ndarray]:
        weights = np.exp(log_weights)
        above, below = static + weights @ hits, 1 + weights @ totals
        gradient = weights * (totals @ (1 / below) - hits @ (1 / above))
        return np.log(below / above).mean(), gradient / len(static)

    start, bounds = np.log([cache.weight for cache in CACHES]), [_LOG_WEIGHTS] * len(CACHES)
    return np.exp(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x).tolist()


def _with_new_words(
    words: Sequence[str], ids: np.ndarray, known: int, learned: dict[str, int]
) -> np.ndarray:
    """The static model's ids for these words, with ids from `known` on for those that it lacks."""
    ids = ids.copy()
    for i in np.flatnonzero(ids == UNK).tolist():
        if words[i] != MARKERS[UNK]:
            ids[i] = learned.setdefault(words[i], known + len(learned))
    return ids


class _CachedText(TypedText):
    """What a cache model expects after some tokens, which it counts without keeping them."""

    def __init__(self, owner: "CacheModel", tokens: list[str]) -> None:
        super().__init__(owner.model.lexicon, owner.model.tables, tokens)
        self.known, self.weights, self.learned = self.size, owner.weights_, dict(owner._learned)
        own = _with_new_words(tokens, self.ids, self.known, self.learned)
        self.history = np.concatenate([owner._history, own])
        self.new_words, self.size = list(self.learned), self.known + len(self.learned)

    def word(self, number: int) -> str:
        return super().word(number) if number < self.known else self.new_words[number - self.known]

    def id_of(self, token: str) -> int:
        return self.learned.get(token) or int(
            self.vocabulary.ids(token.encode(errors="replace"))[0]
        )

    def starting_with(self, prefix: str) -> np.ndarray:
        new = [number for word, number in self.learned.items() if word.startswith(prefix)]
        return np.append(super().starting_with(prefix), np.array(new, np.uint32))

    def log_probs(self, further: Sequence[int], words: np.ndarray) -> np.ndarray:
        as_static = [UNK if number >= self.known else number for number in further]
        static = 10.0 ** super().log_probs(
            as_static, np.where(words < self.known, words, np.uint32(UNK))
        )
        static *= _unknown_share(words, self.known, len(self.learned))
        history = np.append(self.history, np.array(further, np.uint32))
        shares = _last_shares(history, self.weights, self.size)
        with np.errstate(divide="ignore"):
            return np.log10((static + shares[words]) / (1 + shares.sum()))


def _unknown_share(targets: np.ndarray, known: int, learned: Any) -> np.ndarray:
    """The static probability of `<unk>` is shared between itself and the words learned since.

    It is taken to stand for as many words as the model knows. Other targets get 1.
    """
    parts = np.where(targets == UNK, known, 1) / (known + learned)
    return np.where((targets == UNK) | (targets >= known), parts, 1)


class CacheModel:
    """A language model that learns from the text so far, new words included, with no retraining.

    Recent words and phrases become likelier, and fade as more text comes. The probabilities of the
    model's words and the new ones sum to one. To keep what it has learned, pickle it.

    Parameters
    ----------
    model : NgramModel
        Any language model. It is not changed.
    dev : iterable of str, column or Corpus, optional
        Text like that to come, on which to tune how much the caches count. It is not learned.

    Attributes
    ----------
    weights_ : list of float
        The weight of each cache, beside 1 for `model`.

    Examples
    --------
    >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
    >>> cached = tg.CacheModel(lm).add("we took the funicular .")
    >>> cached.complete("they took the fun", 1)[0][0]
    'funicular'
    """

    __module__ = "tallygram"  # Where pickle will look for it.

    def __init__(self, model: NgramModel, dev: Any = None) -> None:
        if not isinstance(model, NgramModel):
            raise InputError(f"A cache goes with a language model; got {type(model).__name__}.")
        self.model, self.weights_ = model, [cache.weight for cache in CACHES]
        self._history, self._learned = np.empty(0, np.uint32), dict[str, int]()
        if dev is not None:
            self.weights_ = _tuned(self._dev_evidence(dev))

    def __repr__(self) -> str:
        return f"<CacheModel of order {self.model.order}, with {len(self._learned):,} new words>"

    def _encode(self, block: Utf8, learned: dict[str, int]) -> tuple[np.ndarray, np.ndarray]:
        """The block's ids for the static model and for the caches. New words join `learned`."""
        seen, lexicon = Vocabulary(), self.model.lexicon
        written = self.model.splitter.encode(block, seen, grow=True)[0]
        ids = lexicon.ids(seen.spelling)
        return ids[written], _with_new_words(seen.words, ids, len(lexicon), learned)[written]

    def _read(self, texts: Any) -> Iterator[tuple[Utf8, np.ndarray, _Evidence]]:
        """Each block with its static ids and its evidence, learning as it goes but only for now."""
        history, learned, known = self._history, dict(self._learned), len(self.model.lexicon)
        for block in blocks_of(texts):
            greatest = known + len(learned) - 1
            ids, tokens = self._encode(block, learned)
            # Ids rise as words first appear, so this is the greatest that each token could have.
            before = np.maximum.accumulate(np.append(greatest, tokens))[:-1]
            targets = np.where(tokens > before, np.uint32(UNK), tokens)
            static = 10.0 ** self.model.match(ids).log_prob.astype(np.float64)
            static *= _unknown_share(targets, known, before + 1 - known)
            shares = _running_shares(np.append(history, tokens), np.append(history, targets))
            yield block, ids, _Evidence(static, *(each[:, len(history) :] for each in shares))
            history = np.append(history, tokens)[-_REMEMBERED:]

    def _dev_evidence(self, dev: Any) -> list[_Evidence]:
        parts, tokens = [], 0
        for _, ids, evidence in self._read(dev):
            kept = np.flatnonzero(ids != BOS)
            parts.append(_Evidence(*(column[..., kept] for column in evidence)))
            if (tokens := tokens + len(kept)) > _TUNED_TOKENS:
                break
        if not tokens:
            raise InputError("The dev text is empty.")
        return parts

    def add(self, texts: Any) -> "CacheModel":
        """Learn some sentences, in their order.

        Parameters
        ----------
        texts : str, iterable of str, column or Corpus
            Each line of a text is a sentence.

        Returns
        -------
        CacheModel
            Itself.

        Examples
        --------
        >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
        >>> cached = tg.CacheModel(lm).add(["we took the tram .", "the tram was late ."])
        >>> cached.prob("tram", "we took the") > cached.prob("train", "we took the")
        True
        """
        for block in blocks_of(texts):
            tokens = self._encode(block, self._learned)[1]
            self._history = np.append(self._history, tokens)[-_REMEMBERED:].copy()
        return self

    def prob(self, word: str, context: str | Sequence[str] = ()) -> float:
        """The probability of a token after what was added, and then a context.

        Parameters
        ----------
        word : str
            One token. One that was never seen gets the probability of `<unk>`.
        context : str or list of str
            Some text, or its tokens. It opens a sentence only if it begins with `<s>`. It counts
            as recent text for this call only.

        Returns
        -------
        float
            Between 0 and 1.

        Examples
        --------
        >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
        >>> cached = tg.CacheModel(lm).add("we took the bus .")
        >>> cached.prob("bus", "we took the") > lm.prob("bus", "we took the")
        True
        """
        splitter = self.model.splitter
        opens = isinstance(context, str) and context.split()[:1] == [MARKERS[BOS]]
        typed = _CachedText(self, tokens_of(splitter, context)[0 if opens else 1 :])
        target = typed.id_of(tokens_of(splitter, [word])[1])
        if splitter.tokenise and target == UNK and len(split := tokens_of(splitter, word)) == 2:
            target = typed.id_of(split[1])
        return 10.0 ** float(typed.log_probs((), np.array([target], np.uint32))[0])

    def complete(
        self,
        text: str | Sequence[str] = "",
        top_k: int = 10,
        *,
        ahead: int = 1,
        partial: bool = False,
    ) -> list[tuple[str, float]]:
        """The likeliest next words, or ways to finish a partly typed one.

        Parameters
        ----------
        text : str or list of str
            The start of a sentence, or its tokens. If a string stops inside a word, that word is
            finished. It is taken to do so where longer words are far likelier than its last one.
            End it with a space to be sure of the next word.
        top_k : int
            How many suggestions.
        ahead : int
            The tokens in each suggestion, unless the sentence ends first.
        partial : bool
            Finish the last word even if it could be whole, as a keyboard does.

        Returns
        -------
        list of (str, float)
            Each suggestion and its probability, the likeliest first. A finished word is given
            whole, with its probability among the words that start so. `</s>` ends the sentence.

        Examples
        --------
        >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
        >>> cached = tg.CacheModel(lm).add("we took the bus .")
        >>> cached.complete("we took the ", 1)[0][0]
        'bus'
        """
        read = functools.partial(_CachedText, self)
        return complete(self.model.splitter, read, text, top_k, ahead, partial)

    def evaluate(self, texts: Any) -> Perplexity:
        """The perplexity of some texts in their order, each token scored from those before it.

        They follow what was added, and are forgotten afterwards.

        Parameters
        ----------
        texts : iterable of str, column or Corpus
            Each line of a text is a sentence.

        Returns
        -------
        Perplexity
            Its unknown words are those of `model`, even once the cache has learned them.

        Examples
        --------
        >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
        >>> cached = tg.CacheModel(lm)
        >>> cached.evaluate(["the tram was late .", "the tram was late ."]).oov
        2
        """
        weights, reading = np.array(self.weights_), (self.model.splitter, self.model.lexicon)

        def total(block: Utf8, ids: np.ndarray, evidence: _Evidence) -> BlockTotal:
            with np.errstate(divide="ignore"):
                log_probs = np.log10(evidence.probs(weights))
            scores = TextScores.of(ids, log_probs, np.array([0, len(ids)]))
            return BlockTotal.of(*reading, block, scores)

        return corpus_perplexity(*reading, starmap(total, self._read(texts)))

    def perplexity(self, texts: Any) -> float:
        """The perplexity that `evaluate` gives, unknown words included.

        Parameters
        ----------
        texts : iterable of str, column or Corpus
            Each line of a text is a sentence.

        Returns
        -------
        float
            Lower is better.

        Examples
        --------
        >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
        >>> twice = ["the tram was late .", "the tram was late ."]
        >>> tg.CacheModel(lm).perplexity(twice) < lm.perplexity(twice)
        True
        """
        return self.evaluate(texts).perplexity
