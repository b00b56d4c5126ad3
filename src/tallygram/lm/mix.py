"""Merging models into one, by linear interpolation."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from tallygram.io.corpus import text_blocks
from tallygram.lm.model import NgramModel
from tallygram.lm.tables.base import Entries, find_rows, last_word_log_probs
from tallygram.lm.tables.build import build_tables
from tallygram.lm.tables.linked import link, normalised
from tallygram.lm.vocabulary import BOS, MARKERS, UNK, Vocabulary
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform, note

_LOW_OVERLAP = 0.5
_ONLY_BY_CASE = 0.03


class _MixedModel(NamedTuple):
    model: NgramModel
    to_union: np.ndarray  # The union's id for each of its words.
    from_union: np.ndarray  # UNK for a word that it lacks.

    def knows(self, ids: np.ndarray) -> np.ndarray:
        return (self.from_union[ids] != UNK) | (ids == UNK)

    def probs(self, rows: np.ndarray) -> np.ndarray:
        log_probs = last_word_log_probs(self.model.tables, self.from_union[rows])
        return 10.0 ** log_probs.astype(np.float64) * self.knows(rows[:, -1])

    def lacks(self, rows: np.ndarray) -> np.ndarray:
        stored = find_rows(self.model.tables, self.from_union[rows])[0]
        return ~(stored & self.knows(rows).all(axis=1))


def mix(
    models: Sequence[NgramModel],
    weights: Sequence[float] | None = None,
    dev: Any = None,
    threads: int | None = None,
) -> NgramModel:
    """One model, exact on the union of their n-grams. A word gets 0 from a model that lacks it.

    Weights are given, or tuned on `dev` text, or else equal. The result has them as `weights_`.
    """
    _check(models, weights, dev)
    union = Vocabulary()
    to_union = [union.add(model.lexicon.spelling) for model in models]
    from_union = [model.lexicon.ids(union.spelling) for model in models]
    members = list(map(_MixedModel, models, to_union, from_union))
    _note_overlap(members)
    if dev is not None:
        weights = _tuned_weights(members, union, dev)
        inform(f"Tuned the weights on the dev text: {','.join(f'{w:.3g}' for w in weights)}")
    shares = np.ones(len(models)) if weights is None else np.array(weights, float)
    shares /= shares.sum()

    def section(order: int) -> Iterator[Entries]:
        for i, member in enumerate(members):
            for entries in (
                member.model.entries(order) if order <= member.model.tables.order else ()
            ):
                rows = member.to_union[entries.words]
                for earlier in members[:i]:
                    rows = rows[earlier.lacks(rows)]
                prob = sum(share * m.probs(rows) for share, m in zip(shares, members, strict=True))
                with np.errstate(divide="ignore"):
                    log_prob = np.minimum(np.log10(prob), 0).astype(np.float32)
                yield Entries(rows, log_prob, np.zeros_like(log_prob))

    sections = [section(k + 1) for k in range(max(model.tables.order for model in models))]
    levels = link(build_tables(sections, sum(sum(m.counts) for m in models), threads), threads)
    mixed = NgramModel(models[0].splitter, union, normalised(levels, threads), threads)
    mixed.weights_ = shares.tolist()
    return mixed


def _check(models: Sequence[NgramModel], weights: Sequence[float] | None, dev: Any) -> None:
    if len(models) < 2 or not all(isinstance(model, NgramModel) for model in models):
        raise InputError("Mixing takes two or more language models.")
    for number, model in enumerate(models[1:], 2):
        if model.splitter != models[0].splitter:
            first, other = (m.splitter.to_json() for m in (models[0], model))
            raise InputError(
                f"Models 1 and {number} split text differently ({first} and {other}), "
                "so their words do not match. Train them with the same options."
            )
    if weights is not None and dev is not None:
        raise InputError("Give either weights or dev text to tune them on, not both.")
    if weights is not None and (
        len(weights) != len(models) or not all(0 <= w < np.inf for w in weights) or not sum(weights)
    ):
        raise InputError(
            f"Give a weight for each of the {len(models)} models, none negative and not all 0; "
            f"got {list(weights)}"
        )


def _note_overlap(members: list[_MixedModel]) -> None:
    """Words are weighed by their unigram probabilities, since rare ones never overlap much."""
    for (i, one), (j, other) in combinations(enumerate(members, 1), 2):
        shared, by_case = [], []
        for a, b in ((one, other), (other, one)):
            mass = a.probs(a.to_union[:, None])
            mass[: len(MARKERS)] = 0
            mass /= mass.sum() or 1
            known = b.knows(a.to_union)
            folded = {word.lower() for word in b.model.lexicon.words}
            alike = np.array([word.lower() in folded for word in a.model.lexicon.words])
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


def _tuned_weights(members: list[_MixedModel], union: Vocabulary, dev: Any) -> list[float]:
    """Expectation maximisation. Words that no model knows say nothing about the weights."""
    columns = [np.empty((len(members), 0))]
    for block in text_blocks(dev):
        ids = members[0].model.splitter.encode(block, union)[0]
        log_probs = np.array([m.model.match(m.from_union[ids]).log_prob for m in members], float)
        columns.append((10.0**log_probs * [m.knows(ids) for m in members])[:, ids > BOS])
    probs = np.hstack(columns)
    probs = probs[:, probs.any(axis=0)]
    if not probs.size:
        raise InputError("The dev text is empty.")
    weights = np.full(len(members), 1 / len(members))
    for _ in range(500):
        before, weights = weights, weights * (probs / (weights @ probs)).mean(axis=1)
        if np.abs(weights - before).max() < 1e-6:
            break
    return np.maximum(weights, 1e-4).tolist()  # So that no model's own words become impossible.
