"""Finding the n-grams of held-out text among the counts, with no tables built."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from tallygram.io.utf8 import Utf8
from tallygram.lm.estimate.backoff_exchange import Contexts
from tallygram.lm.estimate.count import Level, Shard
from tallygram.lm.estimate.interpolate import smooth
from tallygram.lm.estimate.key_index import KeyIndex
from tallygram.lm.estimate.ngram_hash import EMPTY_HASH, extend_hashes
from tallygram.lm.estimate.pipeline import CorpusCounts
from tallygram.lm.estimate.smoothers import OrderSmoothing
from tallygram.lm.estimate.workspace import Workspace
from tallygram.lm.tables.shards import ROOT, follow_all
from tallygram.lm.tokenise import Splitter
from tallygram.lm.vocabulary import BOS, Vocabulary

COUNT, TOTAL, TYPES = range(3)


class Wanted(NamedTuple):
    """By order and token, the hashes of the n-gram and of its context. 0 asks for nothing."""

    ngrams: np.ndarray
    contexts: np.ndarray


def _rows_of(stored: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted hash is among those stored, or -1."""
    index = KeyIndex()
    ids = index.add(wanted)
    rows = np.full(len(index.keys) + 1, -1)
    rows[index.find(stored)] = np.arange(len(stored))
    return rows[ids]


def _joined(
    routes: np.ndarray, levels: list[Level], wanted: Wanted
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each level, the row of each wanted n-gram and the number of its context, or -1."""
    hashes, contexts = EMPTY_HASH, Contexts(routes, levels[0])
    for k, level in enumerate(levels):
        hashes = extend_hashes(hashes, level.suffix, level.oldest)
        if k:
            contexts.advance(level)
        yield _rows_of(hashes, wanted.ngrams[k]), _rows_of(contexts.hashes, wanted.contexts[k])


def _pick(values: np.ndarray, rows: np.ndarray, otherwise: float | np.ndarray) -> np.ndarray:
    """`values[rows]`, or `otherwise` where the row is -1."""
    return np.where(rows >= 0, values[rows] if len(values) else 0, otherwise)


def _evidence(routes: np.ndarray, task: tuple[list[Level] | Shard, Wanted]) -> np.ndarray:
    """One shard's part of `DevNgrams.evidence`."""
    source, wanted = task
    levels = list(source.levels()) if isinstance(source, Shard) else source
    found = np.zeros((len(levels), 2, 3, wanted.ngrams.shape[1]), np.float32)
    for level, out, (rows, contexts) in zip(
        levels, found, _joined(routes, levels, wanted), strict=True
    ):
        for kind, counts in enumerate((level.raw, level.continuation)):
            out[kind, COUNT] = _pick(counts, rows, 0)
            out[kind, TOTAL] = _pick(np.bincount(level.context, counts), contexts, 0)
            out[kind, TYPES] = _pick(np.bincount(level.context, counts > 0), contexts, 0)
    return found


def _advance(
    levels: list[Level],
    joins: list[tuple[np.ndarray, np.ndarray]],
    rules: list[OrderSmoothing],
    lower: np.ndarray,
    token_probs: np.ndarray,
    copies: Iterable[tuple[np.ndarray, np.ndarray]],
) -> list[np.ndarray]:
    """Smooth the levels, and back off through them in `token_probs`. Returns their own."""
    probs = [lower]
    for level, (rows, contexts), rule, (copied, known) in zip(
        levels, joins, rules, copies, strict=False
    ):
        prob, backoff = smooth(level, rule, probs[-1])
        prob[copied] = known
        token_probs[:] = _pick(prob, rows, token_probs * _pick(backoff, contexts, 1))
        probs.append(prob)
    return probs[1:]


def _finish(
    routes: np.ndarray,
    candidates: list[list[OrderSmoothing]],
    task: tuple[Shard, Wanted, list[list[np.ndarray]], np.ndarray],
) -> np.ndarray:
    """Carry the tokens' probabilities on from the shared n-grams through those of their shard."""
    shard, wanted, shared_probs, token_probs = task
    levels, copies = list(shard.levels()), [rows[:] for rows in shard.copies]
    joins = list(_joined(routes, levels, wanted))
    for rules, known, probs in zip(candidates, shared_probs, token_probs, strict=True):
        _advance(levels, joins, rules, np.ones(1), probs, zip(copies, known, strict=False))
    return token_probs


class DevNgrams:
    """The n-grams that end at each token of held-out text, to be found among the counts.

    A token's shorter n-grams are shared, and all its longer ones are in one shard.
    """

    def __init__(
        self, blocks: list[Utf8], splitter: Splitter, vocabulary: Vocabulary, counts: CorpusCounts
    ) -> None:
        ids = np.concatenate([splitter.encode(block, vocabulary)[0] for block in blocks])
        at, order = np.flatnonzero(ids != BOS), len(counts.shared)
        self.tokens, self.counts = ids[at], counts
        # The length of each token's longest n-gram, which reaches back to BOS.
        self.reach = at + 1 - np.maximum.accumulate(np.arange(len(ids)) * (ids == BOS))[at]
        every, places = np.arange(len(at), dtype=np.uint32), np.full(len(at), ROOT, np.int32)
        ngrams, contexts = np.full((2, order, len(at)), EMPTY_HASH[0])
        self._is_shared = np.ones((order, len(at)), bool)
        for k in range(order):
            older = ids.take(at - k, mode="wrap")
            ngrams[k] = extend_hashes(ngrams[max(k - 1, 0)], every, older)
            if k:
                contexts[k] = extend_hashes(contexts[k - 1], every, older)
                places = follow_all(counts.routes, places, older)
                self._is_shared[k] = places <= 0
        self._hashes = ngrams, contexts
        self._by_shard = [np.flatnonzero(places == s + 1) for s in range(len(counts.shards))]

    def _wanted(self, rows: np.ndarray | None) -> Wanted:
        """Of these tokens from their shard, or of all from the shared n-grams."""
        if rows is None:
            return Wanted(*(hashes * self._is_shared for hashes in self._hashes))
        outside = ~self._is_shared[:, rows]
        return Wanted(*(np.ascontiguousarray(hashes[:, rows] * outside) for hashes in self._hashes))

    def evidence(self, space: Workspace) -> np.ndarray:
        """The counts that smoothing needs, as an array of orders by 2 by 3 by tokens.

        The second axis is raw and continuation counts. The third is the n-gram's COUNT, and its
        context's TOTAL count and number of TYPES.
        """
        counts, task = self.counts, partial(_evidence, self.counts.routes)
        found = task((counts.shared, self._wanted(None)))
        tasks = zip(counts.shards, map(self._wanted, self._by_shard), strict=True)
        parts = space.stage("Tuning", task, tasks, len(counts.shards))
        for rows, part in zip(self._by_shard, parts, strict=True):
            found[..., rows] += part
        return found

    def probs(self, candidates: list[list[OrderSmoothing]], space: Workspace) -> np.ndarray:
        """Each token's probability under each candidate, whose rules may stop at a lower order."""
        counts, found = self.counts, np.ones((len(candidates), len(self.tokens)))
        joins = list(_joined(counts.routes, counts.shared, self._wanted(None)))
        uniform, none = np.array([1 / counts.words]), (np.empty(0, int), np.empty(0))
        shared_probs = [
            _advance(counts.shared, joins, rules, uniform, probs, [none] * len(rules))
            for rules, probs in zip(candidates, found, strict=True)
        ]
        tasks = (
            (
                shard,
                self._wanted(rows),
                [counts.of_copies(s, p) for p in shared_probs],
                found[:, rows],
            )
            for s, (shard, rows) in enumerate(zip(counts.shards, self._by_shard, strict=True))
        )
        task = partial(_finish, counts.routes, candidates)
        parts = space.stage("Smoothing", task, tasks, len(counts.shards))
        for rows, part in zip(self._by_shard, parts, strict=True):
            found[:, rows] = part
        return found
