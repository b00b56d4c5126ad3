"""Pruning while estimating, shard by shard, so that the whole model is never built.

| Stage | For each shard |
|---|---|
| expect | Smooth it, and find its expected counts |
| rank | Rank its n-grams by worth |
| send, receive | Raise the rank of each prefix, which is in another shard, to that of its n-gram |

`sharded_refit` then drops the n-grams of low rank, and fits the others.
"""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from tallygram.lm.estimate.backoff_exchange import (
    SentRecords,
    as_records,
    records_for,
    send_records,
)
from tallygram.lm.estimate.interpolate import smooth
from tallygram.lm.estimate.key_index import KeyIndex
from tallygram.lm.estimate.ngram_hash import EMPTY_HASH, extend_hashes
from tallygram.lm.estimate.pipeline import CorpusCounts, Estimate
from tallygram.lm.estimate.smoothers import OrderSmoothing
from tallygram.lm.estimate.spill import Spillable, SpillSlice, discard
from tallygram.lm.estimate.workspace import Workspace
from tallygram.lm.prune.expected_counts import ExpectedCounts, expect, raise_ranks, ranks_by_worth
from tallygram.lm.prune.sharded_refit import REBUILT, fit_above
from tallygram.lm.prune.stages import (
    Arrays,
    ShardLevels,
    Stages,
    history_discounts,
    marginals_of,
    with_histories,
)
from tallygram.lm.prune.target import Target, count_ranks
from tallygram.lm.tables.hashed import HashTables
from tallygram.lm.tables.shards import ROOT, SHARED, follow_all
from tallygram.lm.vocabulary import BOS

_NEW_DOCUMENTS = 0.4  # The share of what a rare n-gram has left that is discounted too.


def for_new_documents(rules: list[OrderSmoothing]) -> list[OrderSmoothing]:
    """Larger discounts from trigrams up, for a smoother whose discounts nobody can set.

    Counts of counts foretell another sentence of the same documents. A rare phrase comes back less
    often in other documents, and room spent on it is taken from an n-gram that does.
    """

    def raised(rule: OrderSmoothing) -> OrderSmoothing:
        if rule.constant is not None or rule.unseen_only or not any(rule.discounts):
            return rule
        discounts = (d + _NEW_DOCUMENTS * (c - d) for c, d in enumerate(rule.discounts, 1))
        return rule._replace(discounts=tuple(discounts))

    return [*rules[:2], *map(raised, rules[2:])]


def estimate_within(
    target: Target, counts: CorpusCounts, rules: list[OrderSmoothing], space: Workspace
) -> Estimate | HashTables:
    """The model of the n-grams worth most. Every unigram stays, as do prefixes and suffixes."""
    stages, discounts = Stages(counts, space), history_discounts(counts)

    def routes_for(ngrams: int) -> np.ndarray | None:
        return None if ngrams <= REBUILT else counts.routes

    shared, expected = _expect_all(stages, rules, discounts)
    ranks = _rank_all(stages, discounts, shared, expected)
    # Raising ranks can only move the cut up, so what is below this one will never be kept.
    ranks = _with_prefixes_raised(stages, ranks, target.lowest_cut(_above(ranks), routes_for))
    above, build = _above(ranks), partial(fit_above, stages, discounts, shared, expected, ranks)
    return target.meet(above, target.lowest_cut(above, routes_for), build)


def _expect_all(
    stages: Stages, rules: list[OrderSmoothing], discounts: np.ndarray
) -> tuple[list[ExpectedCounts], list[list[Spillable]]]:
    """The expected counts of the shared n-grams, and each shard's C."""
    probs, owns = _smoothed(stages.shared, rules, np.array([1 / stages.counts.words]), None)
    excess, step = stages.zeros(float), partial(_expect, rules, discounts)
    results = stages.run("Smoothing", step, stages.of_copies(probs), smooths=True)
    expected = stages.gather(results, excess, np.add)
    return _expected_counts(stages.shared, discounts, probs, owns, excess)[0], expected


def _rank_all(
    stages: Stages,
    discounts: np.ndarray,
    shared: list[ExpectedCounts],
    expected: list[list[Spillable]],
) -> list[list[Spillable]]:
    """By shard from 0, and by order."""
    marginals, needed = [level.marginals() for level in shared], stages.zeros(np.uint16)
    step = partial(_rank, discounts)
    results = stages.run("Ranking", step, expected, stages.of_copies(marginals))
    ranks = stages.gather(results, needed, np.maximum)
    return [step(stages.shared, [level.counts for level in shared], None, needed)[0], *ranks]


def _with_prefixes_raised(
    stages: Stages, ranks: list[list[Spillable]], cut: int
) -> list[list[Spillable]]:
    """This uses up `ranks`."""
    send, needed = partial(_send_prefixes, stages.counts.routes, cut), stages.zeros(np.uint16)
    sent = [send(stages.shared, ranks[SHARED]), *stages.run("Linking", send, ranks[1:])]
    received = (records_for(shard, sent) for shard in range(1, len(ranks)))
    raised = stages.gather(stages.run("Linking", _receive, ranks[1:], received), needed, np.maximum)
    first = _receive(stages.shared, ranks[SHARED], records_for(SHARED, sent), needed)[0]
    discard(records for records, _ in sent)
    discard(rank for part in ranks for rank in part)
    return [first, *raised]


def _above(ranks: list[list[Spillable]]) -> np.ndarray:
    """`count_ranks` of all the shards."""
    return reduce(np.add, (count_ranks(rank[:] for rank in part[1:]) for part in ranks))


def _smoothed(
    part: ShardLevels, rules: list[OrderSmoothing], below: np.ndarray, known: Arrays | None
) -> tuple[Arrays, Arrays]:
    """Each n-gram's probability and its own share of that. The copies' are `known`."""
    probs, owns = [], []
    for k, (level, rule) in enumerate(zip(part.levels, rules, strict=True)):
        prob, backoff = smooth(level, rule, below)
        if known:
            prob[part.copies[k]] = known[k]
        elif k == 0:
            prob[level.oldest == BOS] = 0
        owns.append(prob - backoff.take(level.context) * below.take(level.suffix))
        probs.append(below := prob)
    return probs, owns


def _expected_counts(
    part: ShardLevels, discounts: np.ndarray, probs: Arrays, owns: Arrays, excess: Arrays
) -> tuple[list[ExpectedCounts], Arrays]:
    """Also returns the excess of the copies."""
    expected, of_copies = with_histories(part, discounts, excess), list[np.ndarray]()
    for k in reversed(range(len(expected))):
        of_copies.insert(0, excess[k][part.copies[k]])
        excess[k][part.copies[k]] = 0
        expect(expected[k], probs[k], owns[k], excess[k - 1] if k else np.zeros(1))
    return expected, of_copies


def _expect(
    rules: list[OrderSmoothing], discounts: np.ndarray, part: ShardLevels, known: Arrays
) -> tuple[list[Spillable], Arrays]:
    """A shard's C, and its copies' excess, given their `known` probabilities."""
    probs, owns = _smoothed(part, rules, np.ones(1), known)
    excess = [np.zeros(len(prob)) for prob in probs]
    expected, of_copies = _expected_counts(part, discounts, probs, owns, excess)
    return part.store.put(*(level.counts.astype(np.float32) for level in expected)), of_copies


def _rank(
    discounts: np.ndarray,
    part: ShardLevels,
    counts: list[Any],
    known: Arrays | None,
    needed: Arrays | None = None,
) -> tuple[list[Spillable], Arrays]:
    """From C and the copies' `known` marginals. Returns what `_with_suffixes_raised` does."""
    expected = with_histories(part, discounts, counts)
    marginals, ranks = (
        marginals_of(part, expected, known),
        [np.zeros(len(part.levels[0].raw), np.uint16)],
    )
    for k, level in enumerate(part.levels[1:], 1):
        ranks.append(ranks_by_worth(expected[k], marginals[k], marginals[k - 1], level.oldest))
        ranks[k][part.copies[k]] = 0
    return _with_suffixes_raised(part, ranks, needed)


def _with_suffixes_raised(
    part: ShardLevels, ranks: Arrays, needed: Arrays | None
) -> tuple[list[Spillable], Arrays]:
    """The ranks, at least as high as `needed`, with 0 for copies; and the copies' own."""
    ranks = list(map(np.maximum, ranks, needed)) if needed else ranks
    for k in range(len(ranks) - 1, 1, -1):
        raise_ranks(ranks[k - 1], part.levels[k].suffix, ranks[k])
    of_copies = list(map(np.take, ranks, part.copies))
    for rank, copies in zip(ranks, part.copies, strict=True):
        rank[copies] = 0
    return part.store.put(*ranks), of_copies


def _send_prefixes(
    routes: np.ndarray, cut: int, part: ShardLevels, ranks: list[Spillable]
) -> SentRecords:
    """A record for every prefix of two words or more, of each n-gram that may be kept."""
    records, places = [], []
    for k in range(2, len(ranks)):
        best = np.zeros(len(part.levels[k].example), np.uint16)
        raise_ranks(best, part.levels[k].context, ranks[k][:])
        contexts = np.flatnonzero(best > cut)
        rows, words = part.levels[k].example[contexts], []
        for level in part.levels[k:0:-1]:
            words.append(level.oldest[rows])
            rows = level.suffix[rows]
        every = np.arange(len(contexts), dtype=np.uint32)
        for last in range(1, k):
            hashes = extend_hashes(EMPTY_HASH, every * 0, words[last])
            place = np.full(len(every), ROOT, np.int32)
            for older in words[last - 1 :: -1]:
                hashes, place = (
                    extend_hashes(hashes, every, older),
                    follow_all(routes, place, older),
                )
            records.append(as_records(hashes, best[contexts]))
            places.append(place)
    return send_records(part.store, routes, records, places)


def _receive(
    part: ShardLevels,
    stored: list[Spillable],
    received: list[SpillSlice],
    needed: Arrays | None = None,
) -> tuple[list[Spillable], Arrays]:
    """Raise the n-grams that the records name. Returns what `_with_suffixes_raised` does."""
    ranks, hashes = np.concatenate([rank[:] for rank in stored]), [EMPTY_HASH]
    for level in part.levels[:-1]:
        hashes.append(extend_hashes(hashes[-1], level.suffix, level.oldest))
    index, every = KeyIndex(), np.concatenate([EMPTY_HASH[:0], *hashes[1:]])
    rows = np.empty(len(every), np.uint32)
    rows[index.add(every)] = np.arange(len(every))
    for batch in _batches(received):
        found = rows[index.find(batch["hash"].copy())]
        raise_ranks(ranks, found, batch["value"].astype(np.uint16))
    ends = np.cumsum([rank.shape[0] for rank in stored[:-1]], dtype=int)
    return _with_suffixes_raised(part, np.split(ranks, ends), needed)


def _batches(received: list[SpillSlice], size: int = 1 << 18) -> Iterator[np.ndarray]:
    waiting, count = [], 0
    for number, (records, start, stop) in enumerate(received, 1):
        waiting.append(records[start:stop])
        count += stop - start
        if count >= size or number == len(received):
            yield np.concatenate(waiting)
            waiting, count = [], 0
