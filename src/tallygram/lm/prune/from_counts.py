"""Pruning while estimating, shard by shard, so that the whole model is never built.

| Stage | For each shard |
|---|---|
| expect | Smooth it, and find its expected counts |
| rank | Rank its n-grams by worth |
| send, receive | Raise the rank of each prefix, which is in another shard, to that of its n-gram |
| keep | Drop the n-grams at or below the cut |
| sum, fit | Fit the others; then `pipeline.index_all` takes over |

Each step is a function of a `Part`, and serves the shared n-grams too. What shards find about
their copies of those is gathered, and handed to the step when it runs on the shared ones.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tallygram.lm.estimate.backoff_exchange import (
    RecordSender,
    SentRecords,
    as_records,
    records_for,
    send_records,
)
from tallygram.lm.estimate.count import Level, Shard
from tallygram.lm.estimate.interpolate import Interpolated, log10, smooth
from tallygram.lm.estimate.ngram_hash import EMPTY_HASH, KeyIndex, extend_hashes
from tallygram.lm.estimate.pipeline import CorpusCounts, Estimate, index_all
from tallygram.lm.estimate.smoothers import OrderSmoothing
from tallygram.lm.estimate.spill import Spillable, SpillSlice, SpillStore, discard
from tallygram.lm.estimate.workspace import Workspace
from tallygram.lm.prune.expected_counts import ExpectedCounts, expect, raise_ranks, ranks_by_worth
from tallygram.lm.prune.refit import normalise, refit, sums_for_suffixes
from tallygram.lm.prune.target import Target, count_ranks
from tallygram.lm.tables.build import build_tables
from tallygram.lm.tables.hashed import HashTables
from tallygram.lm.tables.shards import ROOT, SHARED, follow_all
from tallygram.lm.vocabulary import BOS

Arrays = list[np.ndarray]  # By order, from 1.
_NEW_DOCUMENTS = 0.4
_MOST_HISTORY_DISCOUNT = 0.95
_REBUILT = 2_000_000  # Up to so many n-grams, fewer shards make a noticeably smaller .tgm.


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


class Part(NamedTuple):
    """The n-grams of one shard, or the shared ones, which have no copies."""

    levels: list[Level]
    copies: Arrays
    store: SpillStore


def _on_shard(
    step: Callable[..., Any], store: SpillStore, with_continuation: bool, task: tuple[Any, ...]
) -> Any:
    shard, *arguments = task
    levels = list(shard.levels(with_continuation))
    return step(Part(levels, [rows[:] for rows in shard.copies], store), *arguments)


class _Stages:
    """Runs a step on the shards, or on the shared n-grams."""

    def __init__(self, counts: CorpusCounts, space: Workspace) -> None:
        self.counts, self.space = counts, space
        self.shared = Part(
            counts.shared, [np.empty(0, np.uint32)] * len(counts.shared), space.store
        )

    def run(
        self, name: str, step: Any, *arguments: Iterable[Any], smooths: bool = False
    ) -> Iterator[Any]:
        shards, task = self.counts.shards, partial(_on_shard, step, self.space.store, smooths)
        return self.space.stage(name, task, zip(shards, *arguments, strict=True), len(shards))

    def of_copies(self, values: Arrays) -> Iterator[Arrays]:
        return (self.counts.of_copies(s, values) for s in range(len(self.counts.shards)))

    def gather(self, results: Iterable[tuple[Any, Arrays]], totals: Arrays, join: Any) -> list[Any]:
        """Join each shard's values for its copies into `totals`. Returns its other results."""
        others = []
        for shared_rows, (other, values) in zip(self.counts.shared_rows, results, strict=True):
            others.append(other)
            for total, rows, value in zip(totals, shared_rows, values, strict=True):
                total[..., rows[:]] = join(total[..., rows[:]], value)
        return others

    def zeros(self, dtype: type, *shape: int) -> Arrays:
        return [np.zeros((*shape, len(level.raw)), dtype) for level in self.counts.shared]


def estimate_within(
    target: Target, counts: CorpusCounts, rules: list[OrderSmoothing], space: Workspace
) -> Estimate | HashTables:
    """The model of the n-grams worth most. Every unigram stays, as do prefixes and suffixes."""
    stages, discounts = _Stages(counts, space), _history_discounts(counts)
    probs, owns = _smoothed(stages.shared, rules, np.array([1 / counts.words]), None)
    excess, step = stages.zeros(float), partial(_expect, rules, discounts)
    results = stages.run("Smoothing", step, stages.of_copies(probs), smooths=True)
    expected = stages.gather(results, excess, np.add)
    shared = _expected_counts(stages.shared, discounts, probs, owns, excess)[0]
    del probs, owns

    marginals, needed = [level.marginals() for level in shared], stages.zeros(np.uint16)
    results = stages.run(
        "Ranking", partial(_rank, discounts), expected, stages.of_copies(marginals)
    )
    ranks = stages.gather(results, needed, np.maximum)
    ranks.insert(
        SHARED, _rank(discounts, stages.shared, [e.counts for e in shared], None, needed)[0]
    )

    def routes_for(ngrams: int) -> np.ndarray | None:
        return None if ngrams <= _REBUILT else counts.routes

    send = partial(_send_prefixes, counts.routes, target.lowest_cut(_above(ranks), routes_for))
    sent = [send(stages.shared, ranks[SHARED]), *stages.run("Linking", send, ranks[1:])]
    received = (records_for(s + 1, sent) for s in range(len(counts.shards)))
    before = ranks
    ranks = stages.gather(stages.run("Linking", _receive, before[1:], received), needed, np.maximum)
    ranks.insert(
        SHARED, _receive(stages.shared, before[SHARED], records_for(SHARED, sent), needed)[0]
    )
    discard(records for records, _ in sent)
    discard(rank for part in before for rank in part)
    del sent, before

    above, build = _above(ranks), partial(_fit_above, stages, discounts, shared, expected, ranks)
    return target.meet(above, target.lowest_cut(above, routes_for), build)


def _above(ranks: list[list[Spillable]]) -> np.ndarray:
    return sum(count_ranks(rank[:] for rank in part[1:]) for part in ranks)  # type: ignore[return-value]


def _history_discounts(counts: CorpusCounts) -> np.ndarray:
    """By length: how much less often than in the corpus a context is met in as much new text.

    They never fall with the length, so a context has the histories of all the longer ones.
    """
    once, twice = counts.counts_of_counts[:-1, 0, 1:3].T
    discounts = np.minimum(once / np.maximum(once + 2 * twice, 1), _MOST_HISTORY_DISCOUNT)
    return np.maximum.accumulate(np.append(0, discounts))


def _with_histories(part: Part, discounts: np.ndarray, counts: list[Any]) -> list[ExpectedCounts]:
    """Contexts of copies get no histories: theirs are dealt with among the shared n-grams."""
    expected = []
    for level, copies, discount, own in zip(
        part.levels, part.copies, discounts, counts, strict=True
    ):
        histories = np.bincount(level.context, level.raw) - discount
        histories[level.context[copies]] = 0
        own = own[:].astype(float, copy=False)
        expected.append(ExpectedCounts(level.suffix, level.context, own, histories))
    return expected


def _smoothed(
    part: Part, rules: list[OrderSmoothing], below: np.ndarray, known: Arrays | None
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
    part: Part, discounts: np.ndarray, probs: Arrays, owns: Arrays, excess: Arrays
) -> tuple[list[ExpectedCounts], Arrays]:
    """Also returns the excess of the copies."""
    expected, of_copies = _with_histories(part, discounts, excess), list[np.ndarray]()
    for k in reversed(range(len(expected))):
        of_copies.insert(0, excess[k][part.copies[k]])
        excess[k][part.copies[k]] = 0
        expect(expected[k], probs[k], owns[k], excess[k - 1] if k else np.zeros(1))
    return expected, of_copies


def _expect(
    rules: list[OrderSmoothing], discounts: np.ndarray, part: Part, known: Arrays
) -> tuple[list[Spillable], Arrays]:
    probs, owns = _smoothed(part, rules, np.ones(1), known)
    excess = [np.zeros(len(prob)) for prob in probs]
    expected, of_copies = _expected_counts(part, discounts, probs, owns, excess)
    return part.store.put(*(level.counts.astype(np.float32) for level in expected)), of_copies


def _marginals(part: Part, expected: list[ExpectedCounts], known: Arrays | None) -> Arrays:
    marginals = [level.marginals() for level in expected]
    for values, copies, of_copies in zip(marginals, part.copies, known or (), strict=False):
        values[copies] = of_copies
    return marginals


def _rank(
    discounts: np.ndarray,
    part: Part,
    counts: list[Any],
    known: Arrays | None,
    needed: Arrays | None = None,
) -> tuple[list[Spillable], Arrays]:
    expected = _with_histories(part, discounts, counts)
    marginals, ranks = (
        _marginals(part, expected, known),
        [np.zeros(len(part.levels[0].raw), np.uint16)],
    )
    for k, level in enumerate(part.levels[1:], 1):
        ranks.append(ranks_by_worth(expected[k], marginals[k], marginals[k - 1], level.oldest))
        ranks[k][part.copies[k]] = 0
    return _with_suffixes_raised(part, ranks, needed)


def _with_suffixes_raised(
    part: Part, ranks: Arrays, needed: Arrays | None
) -> tuple[list[Spillable], Arrays]:
    """The ranks, at least as high as `needed`, with 0 for copies; and the copies' own."""
    ranks = list(map(np.maximum, ranks, needed)) if needed else ranks
    for k in range(len(ranks) - 1, 1, -1):
        raise_ranks(ranks[k - 1], part.levels[k].suffix, ranks[k])
    of_copies = list(map(np.take, ranks, part.copies))
    for rank, copies in zip(ranks, part.copies, strict=True):
        rank[copies] = 0
    return part.store.put(*ranks), of_copies


def _send_prefixes(routes: np.ndarray, cut: int, part: Part, ranks: list[Spillable]) -> SentRecords:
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
    part: Part, stored: list[Spillable], received: list[SpillSlice], needed: Arrays | None = None
) -> tuple[list[Spillable], Arrays]:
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


def _fit_above(
    whole: _Stages,
    discounts: np.ndarray,
    shared: list[ExpectedCounts],
    expected: list[list[Spillable]],
    ranks: list[list[Spillable]],
    cut: int,
) -> Estimate | HashTables:
    """This leaves the counts as they are, so that another cut can be tried."""
    kept = [(rank[:] > cut) | (k == 0) for k, rank in enumerate(ranks[SHARED])]
    levels, values = _kept_levels(whole.shared, shared, kept)
    new_rows = [np.where(mask, np.cumsum(mask) - 1, -1) for mask in kept]
    step = partial(_keep, discounts, cut)
    results = whole.run("Pruning", step, expected, ranks[1:], whole.of_copies(new_rows))
    shards, shared_rows, stored = map(list, zip(*results, strict=True))
    del results, new_rows
    counts = replace(whole.counts, shared=levels, shards=shards, shared_rows=shared_rows)
    stages, space = _Stages(counts, whole.space), whole.space

    marginals = _marginals(stages.shared, _restored(stages.shared, values), None)
    sums = stages.zeros(float, 3)
    stages.gather(stages.run("Fitting", _sum, stored, stages.of_copies(marginals)), sums, np.add)
    fit = partial(_fit, counts.routes)
    first, probs = fit(stages.shared, values, None, None, sums)
    results = stages.run("Fitting", fit, stored, *map(stages.of_copies, (marginals, probs)))
    interpolated = [first, *(part for part, _ in results)]
    discard(array for arrays in stored for array in arrays)
    del stages
    found = index_all(counts, probs[0], interpolated, np.zeros(len(levels) - 1, np.float32), space)
    if sum(found.counts) > _REBUILT:
        return found
    sections = [(listing() for listing in found.listings(k + 1)) for k in range(found.order)]
    return build_tables(sections, sum(found.counts), space.threads)


def _kept_levels(
    part: Part, expected: list[ExpectedCounts], kept: Arrays
) -> tuple[list[Level], Arrays]:
    """The kept rows. Also returns, by order, their C and their contexts' M, as two rows."""
    levels, values, renumbered = [], [], np.zeros(1, np.uint32)
    for level, counts, mask in zip(part.levels, expected, kept, strict=True):
        rows = np.flatnonzero(mask)
        suffix, raw, context = renumbered[level.suffix[rows]], level.raw[rows], level.context[rows]
        values.append(np.array([counts.counts[rows], counts.histories[context]]))
        _, example, context = np.unique(context, return_index=True, return_inverse=True)
        links = context.astype(np.uint32), example.astype(np.uint32)
        levels.append(Level(suffix, level.oldest[rows], raw, raw, *links))
        renumbered = np.cumsum(mask, dtype=np.uint32) - mask
    return levels, values


def _keep(
    discounts: np.ndarray,
    cut: int,
    part: Part,
    counts: list[Spillable],
    ranks: list[Spillable],
    shared_rows: Arrays,
) -> tuple[Shard, list[Spillable], list[Spillable]]:
    """The shard's kept n-grams, its copies' `shared_rows` (given as -1 if dropped), and C and M."""
    kept, copies, put = [rank[:] > cut for rank in ranks], [], part.store.put
    for mask, rows, shared in zip(kept, part.copies, shared_rows, strict=True):
        mask[rows] = shared >= 0
        copies.append(np.cumsum(mask, dtype=np.uint32)[rows[shared >= 0]] - np.uint32(1))
    levels, values = _kept_levels(part, _with_histories(part, discounts, counts), kept)
    links = put(*(level.suffix for level in levels), *(level.oldest for level in levels), *copies)
    order, raw = len(levels), put(*(level.raw for level in levels))
    shard = Shard(links[:order], links[order : 2 * order], links[2 * order :], raw)
    return shard, put(*(rows[rows >= 0].astype(np.uint32) for rows in shared_rows)), put(*values)


def _restored(part: Part, values: list[Any]) -> list[ExpectedCounts]:
    """From what `_kept_levels` returned."""
    return [
        ExpectedCounts(level.suffix, level.context, counts, histories[level.example])
        for level, (counts, histories) in zip(part.levels, (v[:] for v in values), strict=True)
    ]


def _sums(part: Part, expected: list[ExpectedCounts], known: Arrays | None) -> Arrays:
    """Copies add nothing, since they have neither counts nor histories."""
    sums = map(sums_for_suffixes, expected[1:], _marginals(part, expected, known))
    return [*sums, np.zeros((3, len(expected[-1].counts)))]


def _sum(part: Part, values: list[Spillable], marginals: Arrays) -> tuple[None, Arrays]:
    sums = _sums(part, _restored(part, values), marginals)
    return None, [own[:, copies] for own, copies in zip(sums, part.copies, strict=True)]


def _fit(
    routes: np.ndarray,
    part: Part,
    values: list[Any],
    marginals: Arrays | None,
    known: Arrays | None,
    from_shards: Arrays | None = None,
) -> tuple[Interpolated, Arrays]:
    """As `interpolate.interpolate`. The copies have these `marginals` and `known` probabilities."""
    expected, sender = _restored(part, values), RecordSender(routes, part.levels[0])
    sums = _sums(part, expected, marginals)
    probs = list(map(refit, expected, map(np.add, sums, from_shards) if from_shards else sums))
    log_probs = []
    for k, (level, prob, copies) in enumerate(zip(part.levels, probs, part.copies, strict=True)):
        if k:
            backoff = normalise(level.context, len(level.example), prob, probs[k - 1][level.suffix])
            own = np.setdiff1d(np.arange(len(backoff)), level.context[copies])
            sender.add(level, own, log10(backoff[own]))
            log_probs.append(np.minimum(log10(prob), 0))
            log_probs[-1][copies] = np.nan
        if known:
            prob[copies] = known[k]
    entries = [len(level.raw) - len(c) for level, c in zip(part.levels, part.copies, strict=True)]
    interpolated = Interpolated(part.store.put(*log_probs), entries[1:], sender.send(part.store))
    return interpolated, [] if known else probs
