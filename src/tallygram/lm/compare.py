"""Held-out perplexity of every smoother and order, and Church and Gale's table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tallygram.io.batch import number_column
from tallygram.io.corpus import Blocks, text_blocks
from tallygram.io.utf8 import Utf8
from tallygram.lm.estimate.corpus_ids import CorpusIds, load_chunks, read_tokens
from tallygram.lm.estimate.held_out import DevNgrams
from tallygram.lm.estimate.key_index import pair_keys
from tallygram.lm.estimate.pipeline import count
from tallygram.lm.estimate.smoothers import SMOOTHERS
from tallygram.lm.estimate.workspace import workspace
from tallygram.lm.options import SMOOTHER_NAMES, CountingOptions
from tallygram.lm.unknown_words import count_unknown, unknown_note
from tallygram.lm.vocabulary import BOS, EOS, UNK
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note
from tallygram.runtime.options import check_options


class HeldOutCount(NamedTuple):
    """A row of Church and Gale's table. The halves of the corpus are alternate sentences.

    Attributes
    ----------
    count, bigrams : int
        So many `bigrams` occur `count` times in one half.
    mean_in_other_half : float or None
        Their mean count in the other half, or None if there are none.

    Examples
    --------
    >>> tg.compare_smoothers(["a a a", "a a b"], ["a"], order=2).church_gale[1]
    HeldOutCount(count=1, bigrams=2, mean_in_other_half=0.5)
    """

    count: int  # type: ignore[assignment]
    bigrams: int
    mean_in_other_half: float | None


@dataclass(frozen=True)
class SmootherComparison:
    """What `compare_smoothers` found.

    Attributes
    ----------
    perplexity : dict of str to list of float
        For each smoother, by order from 1.
    tokens, oov : int
        The tokens of the held-out text, and how many of them are unknown.
    church_gale : list of HeldOutCount
        Church and Gale's table, for bigram counts from 0 to 9.

    Examples
    --------
    >>> result = tg.compare_smoothers(tg.Corpus("examples/sentences.txt"), order=2)
    >>> len(result.perplexity["katz"]), result.church_gale[1].count
    (2, 1)
    """

    perplexity: dict[str, list[float]]
    tokens: int
    oov: int
    church_gale: list[HeldOutCount]


def compare_smoothers(
    corpus: Any,
    test: Any = None,
    dev: Any = None,
    smoothers: Sequence[str] = SMOOTHER_NAMES,
    **options: Any,
) -> SmootherComparison:
    """Held-out perplexity of each smoother at each order, from one counting pass.

    Parameters
    ----------
    corpus : iterable of str, column or Corpus
        Each line of a text is a sentence.
    test : iterable of str, column or Corpus, optional
        The text to measure on. By default, every tenth text of the corpus is held out.
    dev : iterable of str, column or Corpus, optional
        Held-out text on which to tune the smoothers' constants.
    smoothers : sequence of str
        By default, all.
    **options
        Those of `LanguageModel` that say what is counted, such as `order` and `min_count`.

    Returns
    -------
    SmootherComparison

    Examples
    --------
    >>> result = tg.compare_smoothers(tg.Corpus("examples/sentences.txt"), order=3)
    >>> result.perplexity["kneser-ney"][2] < result.perplexity["add-k"][2]
    True
    """
    check_options(chosen := CountingOptions(**options))
    if not smoothers or not set(smoothers) <= set(SMOOTHERS):
        raise InputError(f"Smoothers must be among {', '.join(SMOOTHERS)}; got {list(smoothers)}")
    test_blocks = [] if test is None else list(text_blocks(test))
    if test is None:
        corpus = _without_every_tenth(corpus, test_blocks)
    texts = [test_blocks] if dev is None else [test_blocks, list(text_blocks(dev))]
    orders = range(1, chosen.order + 1)
    with workspace(chosen.order, chosen.threads) as space:
        tokens = read_tokens(corpus, chosen, space)
        if not all(texts):
            raise InputError(
                "The held-out text is empty. Give some, or a corpus of ten lines or more."
            )
        church_gale, counts = _church_gale(tokens), count(tokens, chosen.order, space)
        held_out, *tuning = (
            DevNgrams(text, tokens.splitter, tokens.vocabulary, counts) for text in texts
        )
        models = [(SMOOTHERS[name], n) for name in smoothers for n in orders]
        constants = {}
        if tuning:
            from tallygram.lm.estimate.tuning import tune

            evidence = tuning[0].evidence(space)
            constants = {(s, n): tune(s, n, tuning[0], evidence) for s, n in models if s.constant}
        candidates = [s.rules(counts.statistics(n), constants.get((s, n))) for s, n in models]
        with np.errstate(divide="ignore"):
            table = np.exp(-np.log(held_out.probs(candidates, space)).mean(axis=1))
    size, oov = len(held_out.tokens), int(np.count_nonzero(held_out.tokens == UNK))
    lexicon = tokens.splitter, tokens.vocabulary
    if message := unknown_note(*lexicon, count_unknown(*lexicon, test_blocks[0], size, oov)):
        note(message)
    perplexity = dict(zip(smoothers, table.reshape(len(smoothers), -1).tolist(), strict=True))
    return SmootherComparison(perplexity, size, oov, church_gale)


def _without_every_tenth(corpus: Any, held_out: list[Utf8]) -> Blocks:
    def kept() -> Iterator[Utf8]:
        seen = 0
        for block in text_blocks(corpus):
            column = block.column()
            tenth, seen = np.arange(seen, seen + len(column)) % 10 == 9, seen + len(column)
            rest, held = (column.take(number_column(np.flatnonzero(m))) for m in (~tenth, tenth))
            held_out.extend(text_blocks(held))
            yield Utf8.of_column(rest)

    return Blocks(kept())


def _church_gale(tokens: CorpusIds) -> list[HeldOutCount]:
    """The halves are alternate sentences, cut to the same number of bigrams."""
    ids = load_chunks(tokens.chunks, tokens.limited)
    is_odd = np.logical_xor.accumulate(ids[:-1] == BOS)
    bigrams, inside = pair_keys(ids[:-1], ids[1:]), ids[:-1] != EOS
    halves = [bigrams[inside & (is_odd == odd)] for odd in (True, False)]
    size = min(map(len, halves))
    (seen, counts), (others, other_counts) = (
        np.unique(h[:size], return_counts=True) for h in halves
    )
    _, here, there = np.intersect1d(seen, others, assume_unique=True, return_indices=True)
    kinds = np.bincount(counts.clip(max=10), minlength=10).tolist()
    totals = np.bincount(counts[here].clip(max=10), other_counts[there], 10)
    kinds[0], totals[0] = (len(tokens.vocabulary) - 1) ** 2 - len(seen), size - totals.sum()
    return [
        HeldOutCount(c, kinds[c], float(totals[c] / kinds[c]) if kinds[c] else None)
        for c in range(10)
    ]
