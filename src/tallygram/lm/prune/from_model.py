"""Pruning a finished model, which has no counts: it is asked what they would be."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from tallygram.io.atomic import PathLike
from tallygram.lm.estimate.interpolate import log10
from tallygram.lm.formats import FileFormat
from tallygram.lm.model import NgramModel
from tallygram.lm.prune.candidates import LinkedNgrams, keep_rows, likeliest_ngrams
from tallygram.lm.prune.expected_counts import ExpectedCounts, expect, raise_ranks, ranks_by_worth
from tallygram.lm.prune.refit import normalise, refit, sums_for_suffixes
from tallygram.lm.prune.target import Target, check_limits, count_ranks
from tallygram.lm.tables.base import Entries
from tallygram.lm.tables.build import build_tables
from tallygram.lm.tables.hashed import HashTables
from tallygram.lm.vocabulary import BOS, EOS
from tallygram.runtime.notes import note
from tallygram.runtime.parallel import ordered_map

# Only so many of the likeliest n-grams are looked at: for each one to keep, and besides.
_CANDIDATES_EACH, _MORE_CANDIDATES = 2, 3_000_000
_FOR_FREQUENCIES = 2_000_000  # Bigrams and trigrams.
_PIECE = 1 << 17


def prune(
    model: NgramModel, size: str | int | None, ngrams: int | None, path: PathLike, form: FileFormat
) -> NgramModel:
    """Every unigram stays, and so do the prefix and suffix of every n-gram that does."""
    check_limits(size, ngrams)
    target = Target(size, ngrams, form, path, model.splitter, model.lexicon, model.threads)
    tables, wanted = model.hash_tables(), target.most_ngrams(model.tables.order)
    if target.holds(tables):
        note("The model is within that size already, so nothing is pruned.")
        return NgramModel(model.splitter, model.lexicon, tables, model.threads)
    levels = _candidates(tables, _CANDIDATES_EACH * wanted + _MORE_CANDIDATES, model.threads)
    expected = stationary_counts(levels)
    ranks = _ranks(levels, expected)
    above = count_ranks(ranks)
    build = partial(_tables_above, levels, expected, ranks, model.threads)
    pruned = target.meet(above, target.lowest_cut(above), build)
    return NgramModel(model.splitter, model.lexicon, pruned, model.threads)


def _candidates(tables: HashTables, count: int, threads: int | None) -> list[LinkedNgrams]:
    """Kneser-Ney's unigrams are flatter than the words' frequencies, so those are found first."""
    if sum(tables.counts) <= count:
        return likeliest_ngrams(tables, count, threads)
    frequencies = stationary_counts(likeliest_ngrams(tables, _FOR_FREQUENCIES, threads, 3))[
        0
    ].counts
    return likeliest_ngrams(tables, count, threads, log_frequencies=log10(frequencies))


def stationary_counts(levels: list[LinkedNgrams]) -> list[ExpectedCounts]:
    """Expected counts for each token of the model's own text.

    Start from the unigrams. The counts after one word are the histories of the next, so each
    round makes the histories one word longer, and a round more than the order settles them.
    """
    probs, owns = [_probs(levels[0])], [np.zeros(len(levels[0].prefix))]
    probs[0] /= probs[0].sum()
    for level in levels[1:]:
        prob, below = _probs(level), probs[-1].take(level.suffix)
        below *= normalise(level.prefix, len(probs[-1]), prob, below).take(level.prefix)
        probs.append(prob)
        owns.append(np.subtract(prob, below, out=below))
    counts = [probs[0].copy()]
    for _ in range(len(levels) + 1):
        histories, expected = [np.ones(1), *counts[: len(levels) - 1]], list[ExpectedCounts]()
        if len(histories) > 1:
            histories[1][[BOS, EOS]] = histories[1][EOS], 0  # The next sentence starts.
        counts = [np.zeros(len(prob)) for prob in probs[: len(histories)]]
        for k in reversed(range(len(counts))):
            expected.insert(
                0, ExpectedCounts(levels[k].suffix, levels[k].prefix, counts[k], histories[k])
            )
            expect(expected[0], probs[k], owns[k], counts[k - 1] if k else np.zeros(1))
    return expected


def _probs(level: LinkedNgrams) -> np.ndarray:
    log_prob = np.nan_to_num(np.minimum(level.log_prob, 0), nan=-np.inf, neginf=-np.inf)
    return np.exp(np.multiply(log_prob, np.log(10), dtype=np.float64))


def _ranks(levels: list[LinkedNgrams], expected: list[ExpectedCounts]) -> list[np.ndarray]:
    """From order 2: each n-gram's rank by worth, or that of any n-gram that needs it."""
    ranks, marginals = [], pairwise(map(ExpectedCounts.marginals, expected))
    for level, counts, (lower, own) in zip(levels[1:], expected[1:], marginals, strict=True):
        ranks.append(ranks_by_worth(counts, own, lower, level.oldest))
    for k in range(len(levels) - 1, 1, -1):
        for links in (levels[k].prefix, levels[k].suffix):
            raise_ranks(ranks[k - 2], links, ranks[k - 1])
    return ranks


def _tables_above(
    levels: list[LinkedNgrams],
    expected: list[ExpectedCounts],
    ranks: list[np.ndarray],
    threads: int | None,
    cut: int,
) -> HashTables:
    rows = [np.arange(len(levels[0].prefix)), *(np.flatnonzero(rank > cut) for rank in ranks)]
    levels, contexts = keep_rows(list(levels), rows), [np.zeros(1, int), *rows]
    kept = [
        ExpectedCounts(level.suffix, level.prefix, whole.counts[own], whole.histories[histories])
        for level, whole, own, histories in zip(levels, expected, rows, contexts, strict=False)
    ]

    def fit(k: int) -> np.ndarray:
        if k + 1 == len(kept):
            return refit(kept[k], np.zeros((3, len(rows[k]))))
        return refit(kept[k], sums_for_suffixes(kept[k + 1], kept[k].marginals()))

    probs, backoffs = list(ordered_map(fit, range(len(kept)), threads)), []
    for level, prob, below in zip(levels[1:], probs[1:], probs, strict=False):
        backoffs.append(log10(normalise(level.prefix, len(below), prob, below[level.suffix])))
    backoffs.append(np.zeros(len(probs[-1]), np.float32))
    log_probs = [np.minimum(log10(prob), 0) for prob in probs]
    log_probs[0][BOS] = 0  # As KenLM has it.
    kept.clear()
    probs.clear()
    sections = [_entries(levels[: k + 1], log_probs[k], backoffs[k]) for k in range(len(levels))]
    return build_tables(sections, sum(map(len, rows)), threads)


def _entries(
    levels: list[LinkedNgrams], log_prob: np.ndarray, backoff: np.ndarray
) -> Iterator[Entries]:
    """The n-grams of the last level, spelled out in pieces."""
    for start in range(0, len(log_prob), _PIECE):
        rows = piece = np.arange(start, min(start + _PIECE, len(log_prob)))
        words = np.empty((len(rows), len(levels)), np.uint32)
        for column, level in enumerate(reversed(levels)):
            words[:, column], rows = level.oldest.take(rows), level.suffix.take(rows)
        yield Entries(words, log_prob[piece], backoff[piece])
