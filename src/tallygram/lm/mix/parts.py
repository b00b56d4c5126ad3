"""The models of a mix, seen through the union of their vocabularies."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from tallygram.lm.model import NgramModel
from tallygram.lm.tables.base import NO_BOUNDARY, Entries, back_off
from tallygram.lm.vocabulary import MARKERS, UNK, Vocabulary
from tallygram.runtime.notes import note

_LOW_OVERLAP = 0.5
_ONLY_BY_CASE = 0.03


class MixPart(NamedTuple):
    """Rows of ids are n-grams in the union's vocabulary."""

    model: NgramModel
    to_union: np.ndarray  # The union's id for each of its words.
    from_union: np.ndarray  # UNK for a word that it lacks.
    knows: np.ndarray  # For each word of the union.

    @classmethod
    def all_of(cls, models: Sequence[NgramModel], union: Vocabulary) -> "list[MixPart]":
        """This adds their words to `union`."""
        to_union = [union.add(model.lexicon.spelling) for model in models]
        from_union = [model.lexicon.ids(union.spelling) for model in models]
        knows = [(ids != UNK) | (np.arange(len(ids)) == UNK) for ids in from_union]
        return list(map(cls, models, to_union, from_union, knows))

    def look_up(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probability of each row's last word, 0 if it lacks that; and if it stores the row."""
        tables, order = self.model.tables, min(rows.shape[1], self.model.tables.order)
        matches = tables.find(self.from_union.take(rows[:, -order:]).ravel(), order, NO_BOUNDARY)
        back_off(*matches)
        stored = matches.length[order - 1 :: order] == rows.shape[1]
        stored[stored] = self.knows.take(rows[stored]).all(axis=1)
        return as_probs(matches.log_prob[order - 1 :: order]) * self.knows[rows[:, -1]], stored


def as_probs(log_probs: np.ndarray) -> np.ndarray:
    return np.exp(np.multiply(log_probs, np.log(10), dtype=np.float64))


def pieces(parts: list[MixPart], order: int) -> Iterator[tuple[int, Entries]]:
    """Every part's n-grams of one order, in pieces, each with the number of its part."""
    for number, part in enumerate(parts):
        if order <= part.model.tables.order:
            for entries in part.model.entries(order):
                yield number, entries


def new_ngrams(
    parts: list[MixPart], number: int, entries: Entries
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of a piece that no earlier part stores, and their probabilities under each part."""
    rows, probs = (
        parts[number].to_union.take(entries.words),
        np.empty((len(parts), len(entries.words))),
    )
    probs[number] = as_probs(entries.log_prob)
    for other, part in enumerate(parts):
        if other != number:
            probs[other], stored = part.look_up(rows)
            if other < number:
                rows, probs = rows[~stored], probs[:, ~stored]
    return rows, probs


def note_overlap(parts: list[MixPart]) -> None:
    """Words are weighed by their unigram probabilities, since rare ones never overlap much."""
    for (i, one), (j, other) in combinations(enumerate(parts, 1), 2):
        shared, by_case = [], []
        for a, b in ((one, other), (other, one)):
            mass = a.look_up(a.to_union[:, None])[0]
            mass[: len(MARKERS)] = 0
            mass /= mass.sum() or 1
            known = b.knows[a.to_union]
            lower_case = {word.lower() for word in b.model.lexicon.words}
            alike = np.array([word.lower() in lower_case for word in a.model.lexicon.words])
            shared.append(mass[known].sum())
            by_case.append(mass[alike & ~known].sum())
        if max(by_case) > _ONLY_BY_CASE:
            note(
                f"Models {i} and {j} have a low vocabulary overlap, because they differ in upper "
                f"and lower case: {max(by_case):.0%} of one's words match the other's only if case "
                "is ignored. Train both on text in the same case."
            )
        elif max(shared) < _LOW_OVERLAP:
            note(
                f"Models {i} and {j} have a low vocabulary overlap: {max(shared):.0%} by frequency."
            )
