"""Learning what is ordinary from the training texts and the held-out rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.duplicates import word_counts
from tallygram.classify.familiarity.rule import Familiarity, Limits, Link, novelty_angle
from tallygram.classify.familiarity.word_filter import (
    BITS_PER_KEY,
    Novelty,
    count_novelty,
    word_filter,
)
from tallygram.classify.scorer import Scores, word_tokens
from tallygram.io.batch import Batch
from tallygram.io.frames import blocks
from tallygram.runtime.parallel import ordered_map
from tallygram.text.ngrams import SEVERAL

FILTER_BYTES = 1 << 18  # It stays in a core's cache. More keys did not tell texts apart better.

# The shares of ordinary rows that each limit may catch: together, about one row in seventy.
_TOO_NEW, _TOO_SHORT, _TOO_LONG, _BRIEF_AND_IN_DOUBT = 0.007, 0.01, 0.005, 0.007
_ENOUGH_ROWS = 2000  # To place such limits. Training rows make up what the held-out ones lack.
_ROWS_OF_PRIOR = 20  # A label's mean novelty starts as that of this many average rows.
# The least that real data sets show. Few or repetitive rows would give less, and flag too much.
_LEAST_VARIANCES, _LEAST_DEVIATIONS = (0.003, 0.05), 2.1
_OFTEN_NO_KNOWN_WORD, _FEWEST_WITH_NO_KNOWN_WORD = 0.02, 20
_BLOCK_BYTES, _BLOCK_ROWS = 1 << 17, 1 << 13


@dataclass(frozen=True, eq=False)
class TrainingWords:
    """The words of the training texts, and the word pairs that at least two of them have."""

    data: Dataset
    threads: int | None
    filter_bytes: int = FILTER_BYTES

    @cached_property
    def filters(self) -> tuple[np.ndarray, np.ndarray]:
        """The filter; and the filter as a training row would find it, had it been left out."""
        data, keys, counts = self.data, [], []
        distinct = data.positions[np.unique(data.near_duplicates, return_index=True)[1]]
        for name in data.roles.text:
            own = word_counts(data, name)
            count = own.frequencies(distinct) - (own.keys & SEVERAL).astype(np.int32)
            keys.append(own.keys[count > 0])
            counts.append(count[count > 0])
        key, count = np.concatenate(keys), np.concatenate(counts)
        most = (1 << self.filter_bytes.bit_length() - 1) * 8 // BITS_PER_KEY - 1
        too_few = np.partition(count, -most - 1)[-most - 1] if len(count) > most else 0
        return word_filter(key[count > too_few]), word_filter(key[count > too_few + 1])

    def novelty(self, rows: Dataset) -> Novelty:
        """Of rows that are all training rows, or none."""
        data = self.data
        trained = rows.source is data.source and np.isin(rows.positions[:1], data.positions).any()
        words = self.filters[bool(trained)]

        def count(batch: Batch) -> Novelty:
            return count_novelty(words, word_tokens(batch, data.roles), len(batch))

        parts = ordered_map(count, blocks(rows.batch, _BLOCK_BYTES, _BLOCK_ROWS), self.threads)
        return Novelty(*map(np.concatenate, zip(*parts, strict=True)))


def fit_familiarity(
    training: TrainingWords, held_out: Dataset, scores: Scores, link: Link, keep_best: bool
) -> tuple[Familiarity, Scores]:
    """Also the held-out rows' scores as it adjusts them."""
    data, own = training.data, training.novelty(held_out)
    novelty, labels = own, _first_labels(held_out)
    if (lacking := min(_ENOUGH_ROWS - len(held_out), len(data))) > 0:
        more = data.select(np.linspace(0, len(data) - 1, lacking).astype(np.intp))
        novelty = Novelty(*map(np.append, own, training.novelty(more)))
        labels = np.r_[labels, _first_labels(more)]
    means, limits = _limits(novelty, labels, len(data.classes))
    limits = replace(limits, needs_words=limits.needs_words or not data.roles.features)
    prior = (data.class_counts + 0.5) / (len(data) + (1 if data.multilabel else len(means) / 2))
    rule = Familiarity(training.filters[0], prior, means, limits)
    rule = replace(rule, limits=replace(limits, brief=_brief(rule, own.words, scores, link)))
    adjusted = rule.adjust(scores, own, link, keep_best)
    share = round(1 - float(adjusted.known.mean()), 4)
    return replace(rule, limits=replace(rule.limits, unfamiliar_share=share)), adjusted


def _first_labels(rows: Dataset) -> np.ndarray:
    """A label of each row. For a row with none, any will do."""
    return np.append(rows.labels.indices, 0)[rows.labels.indptr[:-1]]


def _limits(novelty: Novelty, labels: np.ndarray, classes: int) -> tuple[np.ndarray, Limits]:
    """Each label's mean angle, and the limits that ordinary rows rarely pass."""
    worded = _worded(novelty.words)
    shortest, longest = np.quantile(novelty.words[worded], [_TOO_SHORT, 1 - _TOO_LONG]).tolist()
    angles, labels = novelty_angle(novelty)[worded], labels[worded]
    sums = np.bincount(labels, angles, classes) + _ROWS_OF_PRIOR * angles.mean()
    means = sums / (np.bincount(labels, minlength=classes) + _ROWS_OF_PRIOR)
    residuals = angles - means[labels]
    # Iteratively reweighted least squares, for variance = between + within / words.
    terms = np.c_[np.ones(len(angles)), 1 / novelty.words[worded].clip(1)]
    variances = np.ones(len(angles))
    for _ in range(3):
        fitted = np.linalg.lstsq(terms / variances[:, None], residuals**2 / variances, None)[0]
        between, within = np.maximum(fitted, _LEAST_VARIANCES).tolist()
        variances = terms @ (between, within)
    deviations = float(np.quantile(residuals / np.sqrt(variances), 1 - _TOO_NEW))
    all_new = int(((novelty.new_words == novelty.words) & (novelty.words > 0)).sum())
    often = max(_FEWEST_WITH_NO_KNOWN_WORD, _OFTEN_NO_KNOWN_WORD * len(angles))
    return means, Limits(
        round(between, 4),
        round(within, 4),
        round(max(deviations, _LEAST_DEVIATIONS), 4),
        shortest,
        max(longest, 1.0),
        brief=shortest,
        needs_known_word=all_new < often,
        needs_words=int((novelty.words == 0).sum()) < often,
    )


def _worded(words: np.ndarray) -> np.ndarray:
    """The rows that have words, if any do. The others say nothing of a text's ordinary length."""
    return (words > 0) | ~words.any()


def _brief(rule: Familiarity, words: np.ndarray, scores: Scores, link: Link) -> float:
    """The greatest length under which few ordinary rows are left in doubt.

    Where even short rows are decisive, as a customer's request is, it reaches well into them, and
    catches small talk of known words.
    """
    median = np.median(words[_worded(words)])
    short = np.flatnonzero((words > 0) & (words < median))
    logits = rule.scaled_logits(scores.values[short], words[short], link)
    in_doubt = np.sort(words[short][~rule.is_decisive(link.probabilities(logits))])
    allowed = int(_BRIEF_AND_IN_DOUBT * len(words))
    brief = in_doubt[allowed] if allowed < len(in_doubt) else median
    return max(float(brief), rule.limits.shortest)
