"""KenLM's Python interface: `from tallygram.compat import kenlm`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial, total_ordering
from typing import Any, NamedTuple

import numpy as np

from tallygram.compat.kenlm_kernels import id_of, score_last, score_sentence
from tallygram.lm.kenlm.probing import ProbingTables
from tallygram.lm.kenlm.trie import TrieTables
from tallygram.lm.kenlm.vocabulary import HashedVocabulary
from tallygram.lm.model import NgramModel
from tallygram.lm.tables.base import NO_BOUNDARY, Matches, back_off
from tallygram.lm.tables.hashed import HashTables
from tallygram.lm.vocabulary import BOS, EOS, UNK
from tallygram.loading import load
from tallygram.runtime.errors import InputError
from tallygram.runtime.jit.direct import direct
from tallygram.runtime.jit.kernel import Function

_ID_BYTES = 4


class LoadMethod:
    """The values of `Config.load_method`.

    Examples
    --------
    >>> from tallygram.compat import kenlm
    >>> config = kenlm.Config()
    >>> config.load_method = kenlm.LoadMethod.LAZY
    """

    LAZY, POPULATE_OR_LAZY, POPULATE_OR_READ, READ, PARALLEL_READ = range(5)


class ARPALoadComplain:
    """The values of `Config.arpa_complain`.

    Examples
    --------
    >>> from tallygram.compat import kenlm
    >>> config = kenlm.Config()
    >>> config.arpa_complain = kenlm.ARPALoadComplain.NONE
    """

    ALL, EXPENSIVE, NONE = range(3)


@dataclass
class Config:
    """How KenLM would load a model. Here a binary is always read through once, to check it.

    Attributes
    ----------
    load_method, show_progress, arpa_complain
        Accepted and ignored.

    Examples
    --------
    >>> from tallygram.compat import kenlm
    >>> config = kenlm.Config()
    >>> config.load_method = kenlm.LoadMethod.LAZY
    """

    load_method: int = LoadMethod.POPULATE_OR_READ
    show_progress: bool = True
    arpa_complain: int = ARPALoadComplain.ALL


class FullScoreReturn(NamedTuple):
    """One word's score.

    Attributes
    ----------
    log_prob : float
        In log10.
    ngram_length : int
        Of the n-gram matched.
    oov : bool
        Whether the word is unknown.

    Examples
    --------
    >>> from tallygram.compat import kenlm
    >>> tg.LanguageModel(order=2).fit(tg.Corpus("examples/sentences.txt")).save("model.arpa")
    >>> model = kenlm.Model("model.arpa")
    >>> model.BaseFullScore(kenlm.State(), "the", kenlm.State())
    FullScoreReturn(log_prob=-..., ngram_length=1, oov=False)
    """

    log_prob: float
    ngram_length: int
    oov: bool


@total_ordering
class State:
    """The last words that matter to a model. Equal states give equal scores from then on.

    Examples
    --------
    >>> from tallygram.compat import kenlm
    >>> kenlm.State() == kenlm.State()
    True
    """

    _ids = b""  # Oldest first.
    _model_shape = (0, 0)  # Its model's words and order. Another model may lack these ids.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and self._ids == other._ids

    def __lt__(self, other: "State") -> bool:
        return (len(self._ids), self._ids) < (len(other._ids), other._ids)

    def __hash__(self) -> int:
        return hash(self._ids)


class Model:
    """A language model, with KenLM's methods.

    Parameters
    ----------
    path : path
        An ARPA file, a KenLM binary or a Tallygram model.
    config : Config, optional
        Accepted and ignored.

    Attributes
    ----------
    order : int
    path : bytes
    model : NgramModel
        The same model, as `tg.load` gives it.

    Examples
    --------
    >>> from tallygram.compat import kenlm
    >>> tg.LanguageModel(order=2).fit(tg.Corpus("examples/sentences.txt")).save("model.arpa")
    >>> model = kenlm.Model("model.arpa")
    >>> model.order, "train" in model
    (2, True)
    """

    def __init__(self, path: str | bytes | os.PathLike[str], config: Config | None = None) -> None:
        self.path = os.path.abspath(os.fsencode(path))
        try:
            model = load(os.fsdecode(path))
        except (InputError, OSError) as error:
            raise OSError(f"Cannot read model '{os.fsdecode(path)}' ({error})") from error
        if not isinstance(model, NgramModel):
            raise OSError(f"Cannot read model '{os.fsdecode(path)}' (it is a classifier)")
        self.model, self.order = model, model.order
        self._has_words = not isinstance(model.lexicon, HashedVocabulary)
        self._shape = len(model.lexicon), model.order

    def __repr__(self) -> str:
        return f"<Model from {os.path.basename(self.path)!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)

    def _bound(self, kernel: Function, fixed: tuple[Any, ...], *examples: Any) -> Function:
        """A kernel with the tables and `fixed` filled in, for further arguments like `examples`."""
        tables: Any = self.model.tables
        kinds = HashTables, ProbingTables, TrieTables
        first = *(tables.arrays if isinstance(tables, kind) else None for kind in kinds), self.order
        return partial(direct(kernel, *first, *fixed, *examples), *first, *fixed)

    @cached_property
    def _score(self) -> Function:
        if self._has_words:
            return self._bound(score_sentence, (self.model.lexicon.arrays,), b"", True, True)
        return lambda *asked: float(self._match(*asked)[1].log_prob.sum(dtype=np.float64))

    @cached_property
    def _score_last(self) -> Function:
        return self._bound(score_last, (), b"")

    @cached_property
    def _id_of(self) -> Function:
        words = self.model.lexicon
        if self._has_words:
            return partial(direct(id_of, words.arrays, b""), words.arrays)
        return lambda word: int(words.ids(word)[0]) if word.split() == [word] != [b"\0"] else UNK

    def _match(self, sentence: bytes, bos: bool, eos: bool) -> tuple[np.ndarray, Matches]:
        """The ids that are predicted, and their matches."""
        model = self.model
        words = model.lexicon.ids(sentence)
        first = int(bool(bos))
        tokens = np.empty(first + len(words) + bool(eos), np.uint32)
        tokens[:first], tokens[first:], tokens[first : first + len(words)] = BOS, EOS, words
        length, log_prob, backoff = model.tables.find(tokens, self.order, NO_BOUNDARY)
        back_off(length, log_prob, backoff)
        return tokens[first:], Matches(length[first:], log_prob[first:], backoff[:, first:])

    def score(self, sentence: str | bytes, bos: bool = True, eos: bool = True) -> float:
        """The log10 probability of a sentence.

        Parameters
        ----------
        sentence : str or bytes
            Words, separated by white space.
        bos, eos : bool
            Whether `<s>` comes before them, and `</s>` is scored after them.

        Returns
        -------
        float

        Examples
        --------
        >>> from tallygram.compat import kenlm
        >>> tg.LanguageModel(order=2).fit(tg.Corpus("examples/sentences.txt")).save("model.arpa")
        >>> model = kenlm.Model("model.arpa")
        >>> model.score("the train was late") > model.score("late was train the")
        True
        """
        return self._score(
            sentence.encode() if type(sentence) is str else _bytes(sentence), bos, eos
        )

    def perplexity(self, sentence: str | bytes) -> float:
        """The perplexity of a sentence, counting `</s>` and unknown words.

        Parameters
        ----------
        sentence : str or bytes
            Words, separated by white space.

        Returns
        -------
        float

        Examples
        --------
        >>> from tallygram.compat import kenlm
        >>> tg.LanguageModel(order=2).fit(tg.Corpus("examples/sentences.txt")).save("model.arpa")
        >>> model = kenlm.Model("model.arpa")
        >>> model.perplexity("the train was late") < model.perplexity("zebra")
        True
        """
        return 10.0 ** (-self.score(sentence) / (len(_bytes(sentence).split()) + 1))

    def full_scores(
        self, sentence: str | bytes, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """The score of each word of a sentence.

        Parameters
        ----------
        sentence : str or bytes
            Words, separated by white space.
        bos, eos : bool
            Whether `<s>` comes before them, and `</s>` is scored after them.

        Returns
        -------
        iterator of (float, int, bool)
            The log10 probability, the length of the n-gram matched, and if the word is unknown.

        Examples
        --------
        >>> from tallygram.compat import kenlm
        >>> tg.LanguageModel(order=2).fit(tg.Corpus("examples/sentences.txt")).save("model.arpa")
        >>> model = kenlm.Model("model.arpa")
        >>> list(model.full_scores("the zebra", eos=False))
        [(-..., 2, False), (-..., 1, True)]
        """
        tokens, (length, log_prob, _) = self._match(_bytes(sentence), bos, eos)
        yield from zip(log_prob.tolist(), length.tolist(), (tokens == UNK).tolist(), strict=True)

    def BeginSentenceWrite(self, state: State) -> None:
        """Set a state to the start of a sentence.

        Parameters
        ----------
        state : State

        Examples
        --------
        >>> from tallygram.compat import kenlm
        >>> tg.LanguageModel(order=2).fit(tg.Corpus("examples/sentences.txt")).save("model.arpa")
        >>> model = kenlm.Model("model.arpa")
        >>> model.BeginSentenceWrite(state := kenlm.State())
        >>> state == kenlm.State()
        False
        """
        state._ids, state._model_shape = (
            BOS.to_bytes(_ID_BYTES, "little") * (self.order > 1),
            self._shape,
        )

    def NullContextWrite(self, state: State) -> None:
        """Set a state to no context at all.

        Parameters
        ----------
        state : State

        Examples
        --------
        >>> from tallygram.compat import kenlm
        >>> tg.LanguageModel(order=2).fit(tg.Corpus("examples/sentences.txt")).save("model.arpa")
        >>> model = kenlm.Model("model.arpa")
        >>> model.NullContextWrite(state := kenlm.State())
        >>> state == kenlm.State()
        True
        """
        state._ids = b""

    def BaseScore(self, in_state: State, word: str, out_state: State) -> float:
        """The log10 probability of one word after a state.

        Parameters
        ----------
        in_state : State
        word : str
            Or `</s>`, to end the sentence.
        out_state : State
            Receives the state after the word.

        Returns
        -------
        float

        Examples
        --------
        >>> from tallygram.compat import kenlm
        >>> tg.LanguageModel(order=2).fit(tg.Corpus("examples/sentences.txt")).save("model.arpa")
        >>> model = kenlm.Model("model.arpa")
        >>> alone = model.BaseScore(kenlm.State(), "the", kenlm.State())
        >>> alone == model.score("the", bos=False, eos=False)
        True
        """
        return self._advance(in_state, self._id_of(_bytes(word)), out_state)[0]

    def BaseFullScore(self, in_state: State, word: str, out_state: State) -> FullScoreReturn:
        """`BaseScore`, with the length of the match and whether the word is unknown.

        Parameters
        ----------
        in_state : State
        word : str
            Or `</s>`, to end the sentence.
        out_state : State
            Receives the state after the word.

        Returns
        -------
        FullScoreReturn

        Examples
        --------
        >>> from tallygram.compat import kenlm
        >>> tg.LanguageModel(order=2).fit(tg.Corpus("examples/sentences.txt")).save("model.arpa")
        >>> model = kenlm.Model("model.arpa")
        >>> model.BaseFullScore(kenlm.State(), "zebra", kenlm.State()).oov
        True
        """
        number = self._id_of(_bytes(word))
        return FullScoreReturn(*self._advance(in_state, number, out_state), number == UNK)

    def _advance(self, before: State, word: int, after: State) -> tuple[float, int]:
        if before._model_shape != self._shape and before._ids:
            raise InputError("This State belongs to another model.")
        ids = before._ids + word.to_bytes(_ID_BYTES, "little")
        log_prob, matched, kept = self._score_last(ids)
        after._ids, after._model_shape = ids[len(ids) - _ID_BYTES * kept :], self._shape
        return log_prob, matched

    def __contains__(self, word: str | bytes) -> bool:
        return self._id_of(_bytes(word)) != UNK


LanguageModel = Model


def _bytes(text: str | bytes) -> bytes:
    if isinstance(text, str):
        return text.encode()
    if isinstance(text, bytes):
        return text
    raise TypeError(f"Cannot convert {type(text)} to string")
