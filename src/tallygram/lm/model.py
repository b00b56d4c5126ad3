"""A language model that is ready to use."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from tallygram.io.atomic import PathLike
from tallygram.io.container import Stored
from tallygram.io.corpus import text_blocks
from tallygram.io.pickling import Picklable
from tallygram.io.utf8 import Utf8
from tallygram.lm.complete import TypedText, complete, last_line, typed_ids
from tallygram.lm.formats import FileFormat
from tallygram.lm.generate import check_number, sample_sentence
from tallygram.lm.scores import (
    BlockTotal,
    Perplexity,
    TextScores,
    TokenScore,
    corpus_perplexity,
    token_scores,
)
from tallygram.lm.storing import (
    KENLM_KIND,
    save_model,
    stored_binary,
    stored_hash_tables,
    stored_vocabulary,
)
from tallygram.lm.tables.base import Entries, Matches, Tables, back_off, last_word_log_probs
from tallygram.lm.tables.hashed import HashTables
from tallygram.lm.tokenise import Splitter
from tallygram.lm.vocabulary import BOS, MARKERS, UNK, Vocabulary
from tallygram.runtime.errors import InputError
from tallygram.runtime.parallel import ordered_map

_BLOCK_BYTES = 1 << 20


class NgramModel(Picklable):
    """An n-gram language model with back-off, as `tg.load` and `tg.mix` return it.

    Probabilities are log10, except those of `prob` and `complete`. Texts are any iterable of
    strings, a pandas, Polars or Arrow column, or a `Corpus` of files.

    Attributes
    ----------
    order : int
        The length of the longest n-grams.
    weights_ : list of float
        The weight of each part, in a model that `tg.mix` has just made.
    perplexities_ : dict
        Likewise, those of the parts and of the mix on any dev text.

    Examples
    --------
    >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
    >>> lm.save("sentences.tgm")
    >>> tg.load("sentences.tgm")
    <NgramModel of words, with n-grams [368, 1045, 1450]>
    """

    weights_: list[float]
    perplexities_: dict[str, Any]
    _internal = ("tables", "lexicon", "splitter")

    def __init__(
        self, splitter: Splitter, vocabulary: Vocabulary, tables: Tables, threads: int | None = None
    ) -> None:
        self.splitter, self.lexicon, self.tables = splitter, vocabulary, tables
        self.order, self.threads = tables.order, threads

    def __repr__(self) -> str:
        return f"<NgramModel of {self.splitter.unit}, with n-grams {self.counts}>"

    @property
    def vocabulary(self) -> list[str]:
        """Every word of the model.

        Returns
        -------
        list of str
            It starts with `<unk>`, `<s>` and `</s>`.

        Examples
        --------
        >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
        >>> lm.vocabulary[:5]
        ['<unk>', '<s>', '</s>', 'the', 'train']
        """
        return list(self.lexicon.words)

    @property
    def counts(self) -> list[int]:
        """The number of n-grams of each order.

        Returns
        -------
        list of int
            From the unigrams up.

        Examples
        --------
        >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
        >>> lm.counts
        [368, 1045, 1450]
        """
        return list(self.tables.counts)

    def info(self) -> dict[str, Any]:
        """What `tallygram info` prints.

        Returns
        -------
        dict
            The order, the n-grams of each order, and how text is split.

        Examples
        --------
        >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
        >>> lm.info()["order"]
        3
        """
        about = {"kind": "language model", "order": self.tables.order, "ngrams": self.counts}
        bits = getattr(self.tables, "quantisation", (0, 0))[0]
        return about | self.splitter.to_json() | ({"quantised_bits": bits} if bits else {})

    def match(self, tokens: np.ndarray) -> Matches:
        """What the tables hold for sentences of ids, with the back-offs added to `log_prob`."""
        matches = self.tables.find(tokens, self.tables.order, BOS)
        back_off(*matches)
        return matches

    def measure(self, texts: Utf8) -> TextScores:
        """Score one block of texts on this thread."""
        tokens, starts = self.splitter.encode(texts, self.lexicon)
        return TextScores.of(tokens, self.match(tokens).log_prob, starts)

    def score(self, texts: Any) -> Any:
        """The log10 probability of each text, with the ends of its sentences.

        Parameters
        ----------
        texts : str, iterable of str, column or Corpus
            Each line of a text is a sentence.

        Returns
        -------
        ndarray of shape (n_texts,), or float
            A number if `texts` is one string.

        Examples
        --------
        >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
        >>> lm.score(["we took the train", "train the took we"]).round(2).tolist()
        [-7.29, -12.75]
        """
        if isinstance(texts, str):
            return float(self.measure(Utf8.of_text(texts)).log_prob[0])
        parts = ordered_map(self.measure, blocks_of(texts), self.threads)
        return np.concatenate([[], *(part.log_prob for part in parts)])

    def evaluate(self, texts: Any) -> Perplexity:
        """The perplexity of all the texts together, with and without their unknown words.

        Parameters
        ----------
        texts : iterable of str, column or Corpus
            Each line of a text is a sentence.

        Returns
        -------
        Perplexity
            Both figures, and the numbers of tokens and of unknown ones.

        Examples
        --------
        >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
        >>> result = lm.evaluate(["we took the train"])
        >>> round(result.perplexity, 1), result.tokens, result.oov
        (28.6, 5, 0)
        """

        def total(block: Utf8) -> BlockTotal:
            return BlockTotal.of(self.splitter, self.lexicon, block, self.measure(block))

        totals = ordered_map(total, blocks_of(texts), self.threads)
        return corpus_perplexity(self.splitter, self.lexicon, totals)

    def perplexity(self, texts: Any) -> float:
        """The perplexity of all the texts together, unknown words included.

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
        >>> round(lm.perplexity(["we took the train"]), 1)
        28.6
        """
        return self.evaluate(texts).perplexity

    def score_tokens(self, text: str) -> list[TokenScore]:
        """Each token of a text with its probability, the order matched and the back-offs paid.

        Parameters
        ----------
        text : str
            Each line is a sentence.

        Returns
        -------
        list of TokenScore
            One for each token and each `</s>`.

        Examples
        --------
        >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
        >>> [(s.token, s.order) for s in lm.score_tokens("we took the zebra")]
        [('we', 2), ('took', 3), ('the', 3), ('zebra', 1), ('</s>', 1)]
        """
        return self.measure_tokens(Utf8.of_text(text))[0]

    def measure_tokens(self, texts: Utf8) -> list[list[TokenScore]]:
        """`score_tokens` for one block of texts."""
        seen = Vocabulary()  # Keeps the spelling of unknown words.
        written, starts = self.splitter.encode(texts, seen, grow=True)
        tokens = self.lexicon.ids(seen.spelling)[written]
        return token_scores(seen.words, written, starts, self.match(tokens), tokens == UNK)

    def _ids(self, text: str | Sequence[str]) -> np.ndarray:
        return typed_ids(self.splitter, self.lexicon, last_line(text))

    def prob(self, word: str, context: str | Sequence[str] = ()) -> float:
        """The probability of a token after a context.

        Parameters
        ----------
        word : str
            One token. An unknown one gets the probability of `<unk>`.
        context : str or list of str
            Some text, or its tokens. It opens a sentence only if it begins with `<s>`.

        Returns
        -------
        float
            Between 0 and 1.

        Examples
        --------
        >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
        >>> round(lm.prob("train", "we took the"), 3)
        0.076
        """
        opens = isinstance(context, str) and context.split()[:1] == [MARKERS[BOS]]
        target = self._ids([word])[1:]
        if self.splitter.tokenise and target[0] == UNK and len(split := self._ids(word)) == 2:
            target = split[1:]
        if target[0] == BOS:
            return 0.0
        row = np.append(self._ids(context)[0 if opens else 1 :], target)
        return 10.0 ** float(last_word_log_probs(self.tables, row[None])[0])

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
        >>> [word for word, _ in lm.complete("we took the ", 2)]
        ['train', 'bus']
        >>> lm.complete("we took the tr", 1)[0][0]
        'train'
        >>> lm.complete("the train lea", 1, ahead=2)[0][0]
        'leaves the'
        """
        read = functools.partial(TypedText, self.lexicon, self.tables)
        return complete(self.splitter, read, last_line(text), top_k, ahead, partial)

    def sample(
        self,
        count: int = 1,
        start: str = "",
        *,
        temperature: float = 1.0,
        max_tokens: int = 100,
        seed: int = 0,
    ) -> list[str]:
        """Sentences drawn at random. They never hold `<unk>`.

        Parameters
        ----------
        count : int
            How many sentences.
        start : str
            The text that each begins with.
        temperature : float
            Below 1 favours likely words, and 0 always takes the likeliest.
        max_tokens : int
            The most tokens to add to `start`.
        seed : int
            The same seed gives the same sentences.

        Returns
        -------
        list of str
            The sentences, `start` included.

        Examples
        --------
        >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
        >>> lm.sample(1, "we took", temperature=0)
        ['we took the train .']
        """
        for value, name in ((count, "count"), (max_tokens, "max_tokens"), (seed, "seed")):
            check_number(value, name, Integral, 0)
        check_number(temperature, "temperature", Real, 0)
        random, history, words = np.random.default_rng(seed), self._ids(start), self.lexicon.words
        draw = functools.partial(
            sample_sentence, self.tables, history, max_tokens, temperature, random
        )
        drawn = [[words[i] for i in draw()] for _ in range(count)]
        opening = start if self.splitter.unit == "characters" else " ".join(start.split())
        texts = [opening + self.splitter.join(line) for line in drawn]
        return texts if opening else [text.removeprefix(" ") for text in texts]

    def entries(self, order: int) -> Iterable[Entries]:
        """The n-grams of one order, in pieces."""
        if not hasattr(self.tables, "entries"):
            raise InputError(
                "This model holds only hashes of its n-grams, so they cannot be listed. "
                "Use the ARPA file that it was built from."
            )
        return self.tables.entries(order)

    def hash_tables(self) -> HashTables:
        """The n-grams in Tallygram's own tables, whatever holds them now."""
        if isinstance(self.tables, HashTables):
            return self.tables
        from tallygram.lm.tables.build import build_tables

        sections = [self.entries(order) for order in range(1, self.tables.order + 1)]
        return build_tables(sections, sum(self.counts), self.threads)

    def stored(self) -> Stored:
        return stored_hash_tables(self.splitter, self.lexicon, self.hash_tables())

    def _to_stored(self) -> tuple[Stored, dict[str, np.ndarray]]:
        """A KenLM binary is pickled as the file that it is: its hashes cannot be stored."""
        file = getattr(self.tables, "file", None)
        proto = getattr(self.splitter.prepare, "proto", b"")
        stored = self.stored() if file is None else stored_binary(self.splitter, file)
        return stored, {"sentencepiece": np.frombuffer(proto, np.uint8)} if proto else {}

    def _from_stored(self, stored: Stored, unsaved: dict[str, np.ndarray]) -> None:
        from tallygram.lm.pieces import PieceSplitter

        model = restore(stored, self.threads)
        self.splitter, self.lexicon, self.tables = model.splitter, model.lexicon, model.tables
        if "sentencepiece" in unsaved:
            pieces = PieceSplitter(unsaved["sentencepiece"].tobytes())
            self.splitter = replace(self.splitter, prepare=pieces)

    def save(
        self, path: PathLike, *, quantise: int | None = None, layout: str | None = None
    ) -> None:
        """Write the model in the format that the name asks for.

        Parameters
        ----------
        path : path
            An ending of `.arpa`, perhaps with `.gz` or the like, gives an ARPA file. One of
            `.binary`, `.bin` or `.klm` gives a KenLM binary, and `.tgm` Tallygram's own format.
        quantise : int, optional
            The bits in each weight, usually 8. This makes a `.tgm` or a KenLM trie several times
            smaller, and its scores slightly inexact.
        layout : {"trie", "probing"}, optional
            The tables of a KenLM binary: by default a trie. Probing tables are faster and larger.

        Examples
        --------
        >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
        >>> lm.save("sentences.binary", quantise=8)
        >>> round(tg.load("sentences.binary").score("we took the train"), 1)
        -7.3
        """
        self.save_as(path, FileFormat.of(path, quantise, layout))

    def save_as(self, path: PathLike, form: FileFormat) -> None:
        """`save` in this format, whatever the name."""
        from tallygram.lm.kenlm.write import is_in_format

        tables = (
            self.tables if is_in_format(self.tables, self.lexicon, form) else self.hash_tables()
        )
        save_model(path, form, self.splitter, self.lexicon, tables, self.threads)

    def pruned(
        self,
        *,
        size: str | int | None = None,
        ngrams: int | None = None,
        saved_as: PathLike = "model.tgm",
        quantise: int | None = None,
        layout: str | None = None,
    ) -> "NgramModel":
        """A smaller model, of the n-grams worth most, fitted to this one.

        Parameters
        ----------
        size : str or int, optional
            The most bytes in its file, such as "20MB".
        ngrams : int, optional
            In place of `size`, the most n-grams of all orders together.
        saved_as, quantise, layout : optional
            What `save` will be given. They decide the format in which `size` is measured.

        Returns
        -------
        NgramModel

        Examples
        --------
        >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
        >>> lm.pruned(size="20kB", saved_as="small.arpa").save("small.arpa")
        >>> sum(lm.pruned(ngrams=800).counts) <= 800
        True
        """
        from tallygram.lm.prune.from_model import prune

        return prune(self, size, ngrams, saved_as, FileFormat.of(saved_as, quantise, layout))


def blocks_of(texts: Any) -> Iterable[Utf8]:
    """A lone string is one text."""
    return [Utf8.of_text(texts)] if isinstance(texts, str) else text_blocks(texts, _BLOCK_BYTES)


def restore(stored: Stored, threads: int | None) -> NgramModel:
    if stored.kind == KENLM_KIND:
        from tallygram.lm.kenlm.binary import open_file

        binary = open_file(stored.array("file", np.uint8, None), threads)
        vocabulary, tables = binary.lexicon, binary.tables
    else:
        vocabulary = stored_vocabulary(stored)
        tables = HashTables.restore(stored, len(vocabulary))
    return NgramModel(
        Splitter.from_json(stored.settings, stored.arrays), vocabulary, tables, threads
    )
