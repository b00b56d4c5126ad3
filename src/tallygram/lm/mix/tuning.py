"""The weights that give the merged model its lowest perplexity on dev text.

The merged model is not the plain sum of its parts: where no part stores an n-gram, it backs off by

    backoff(h) = (1 - the sum of P(w | h)) / (1 - the sum of P(w | h')), over the stored hw

Both sums are linear in the weights. So one pass over the parts finds each part's share of them, for
the dev text's contexts, and then any weights can be tried without merging anything.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from tallygram.lm.estimate.key_index import KeyIndex
from tallygram.lm.estimate.ngram_hash import EMPTY_HASH, extend_hashes
from tallygram.lm.mix.parts import MixPart, new_ngrams, pieces
from tallygram.lm.prune.refit import backoff_weights
from tallygram.lm.tables.base import Entries
from tallygram.lm.vocabulary import BOS
from tallygram.runtime.parallel import ordered_map

_MOST_TOKENS = 300_000
_LEAST_WEIGHT = 1e-4  # So that no model's own words become impossible.


class _BackingOff(NamedTuple):
    """The contexts of one length that the dev text backs off from."""

    uses: np.ndarray
    stored_mass: np.ndarray  # By part and context: the sum of P(w | h), and then of P(w | h').
    stored_mass_below: np.ndarray


def tuned_weights(parts: list[MixPart], ids: np.ndarray, threads: int | None) -> np.ndarray:
    """`ids` are the dev text's sentences. Unknown words count, as they do in any perplexity."""
    at = np.flatnonzero(ids != BOS)
    at = at[:: len(at) // _MOST_TOKENS + 1]
    reach = at + 1 - np.maximum.accumulate(np.arange(len(ids)) * (ids == BOS))[at]
    probs, backing_off = np.zeros((len(parts), len(at))), []
    unmatched = np.ones(len(at), bool)
    for order in range(max(part.model.tables.order for part in parts), 0, -1):
        tokens = np.flatnonzero(unmatched & (reach >= order))
        rows = ids[at[tokens, None] + np.arange(1 - order, 1)]
        found, stored = zip(*(part.look_up(rows) for part in parts), strict=True)
        matched = np.any(stored, axis=0)
        probs[:, tokens[matched]], unmatched[tokens[matched]] = np.array(found)[:, matched], False
        if order > 1 and not matched.all():
            backing_off.append(_backing_off(parts, rows[~matched], threads))
    probs = probs[:, probs.any(axis=0)]

    def weights_at(logs: np.ndarray) -> np.ndarray:
        return np.exp(logs) / np.exp(logs).sum()

    def cross_entropy(logs: np.ndarray) -> float:
        weights = weights_at(logs)
        total = np.log(weights @ probs).sum()
        for uses, stored_mass, below in backing_off:
            total += uses @ np.log(backoff_weights(weights @ stored_mass, weights @ below))
        return float(-total / len(at))

    bounds = [(np.log(_LEAST_WEIGHT), 0)] * len(parts)
    best = minimize(cross_entropy, np.full(len(parts), -1.0), bounds=bounds, tol=1e-10)
    return weights_at(best.x)


def _context_hashes(rows: np.ndarray) -> np.ndarray:
    hashes, every = EMPTY_HASH.repeat(len(rows)), np.arange(len(rows), dtype=np.uint32)
    for words in rows.T[:-1]:
        hashes = extend_hashes(hashes, every, words.copy())
    return hashes


def _backing_off(parts: list[MixPart], rows: np.ndarray, threads: int | None) -> _BackingOff:
    """For the contexts of these n-grams, which no part stores."""
    contexts = KeyIndex()
    uses = np.bincount(contexts.add(_context_hashes(rows)))
    sums = np.zeros((2, len(parts), len(uses)))
    task = partial(_after_contexts, parts, contexts)
    for numbers, probs in ordered_map(task, pieces(parts, rows.shape[1]), threads):
        for total, values in zip(sums.reshape(-1, len(uses)), probs, strict=True):
            np.add.at(total, numbers, values)
    return _BackingOff(uses, *sums)


def _after_contexts(
    parts: list[MixPart], contexts: KeyIndex, piece: tuple[int, Entries]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """For a piece's new n-grams in these contexts: the context, each P(w | h), each P(w | h')."""
    number, entries = piece
    wanted = contexts.find(_context_hashes(parts[number].to_union.take(entries.words))) >= 0
    rows, probs = new_ngrams(parts, number, entries.take(wanted & (entries.words[:, -1] != BOS)))
    below = [part.look_up(rows[:, 1:])[0] for part in parts]
    return contexts.find(_context_hashes(rows)), [*probs, *below]
