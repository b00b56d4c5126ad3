"""Dropping the n-grams at or below a cut and fitting the others, shard by shard."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tallygram.lm.estimate.backoff_exchange import (
    RecordSender,
)
from tallygram.lm.estimate.count import Level, Shard
from tallygram.lm.estimate.interpolate import Interpolated, log10
from tallygram.lm.estimate.pipeline import Estimate, index_all
from tallygram.lm.estimate.spill import Spillable, discard
from tallygram.lm.prune.expected_counts import ExpectedCounts
from tallygram.lm.prune.refit import normalise, refit, sums_for_suffixes
from tallygram.lm.prune.stages import (
    Arrays,
    ShardLevels,
    Stages,
    marginals_of,
    with_histories,
)
from tallygram.lm.tables.build import build_tables
from tallygram.lm.tables.hashed import HashTables
from tallygram.lm.tables.shards import SHARED

REBUILT = 2_000_000  # Up to so many n-grams, fewer shards make a noticeably smaller .tgm.


def fit_above(
    whole: Stages,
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
    stages, space = Stages(counts, whole.space), whole.space

    marginals = marginals_of(stages.shared, _restored(stages.shared, values), None)
    sums = stages.zeros(float, 3)
    stages.gather(stages.run("Fitting", _sum, stored, stages.of_copies(marginals)), sums, np.add)
    fit = partial(_fit, counts.routes)
    first, probs = fit(stages.shared, values, None, None, sums)
    results = stages.run("Fitting", fit, stored, *map(stages.of_copies, (marginals, probs)))
    interpolated = [first, *(part for part, _ in results)]
    discard(array for arrays in stored for array in arrays)
    del stages
    found = index_all(counts, probs[0], interpolated, np.zeros(len(levels) - 1, np.float32), space)
    if sum(found.counts) > REBUILT:
        return found
    sections = [(listing() for listing in found.listings(k + 1)) for k in range(found.order)]
    return build_tables(sections, sum(found.counts), space.threads)


def _kept_levels(
    part: ShardLevels, expected: list[ExpectedCounts], kept: Arrays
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
    part: ShardLevels,
    counts: list[Spillable],
    ranks: list[Spillable],
    shared_rows: Arrays,
) -> tuple[Shard, list[Spillable], list[Spillable]]:
    """The shard's kept n-grams, its copies' `shared_rows` (given as -1 if dropped), and C and M."""
    kept, copies, put = [rank[:] > cut for rank in ranks], [], part.store.put
    for mask, rows, shared in zip(kept, part.copies, shared_rows, strict=True):
        mask[rows] = shared >= 0
        copies.append(np.cumsum(mask, dtype=np.uint32)[rows[shared >= 0]] - np.uint32(1))
    levels, values = _kept_levels(part, with_histories(part, discounts, counts), kept)
    links = put(*(level.suffix for level in levels), *(level.oldest for level in levels), *copies)
    order, raw = len(levels), put(*(level.raw for level in levels))
    shard = Shard(links[:order], links[order : 2 * order], links[2 * order :], raw)
    return shard, put(*(rows[rows >= 0].astype(np.uint32) for rows in shared_rows)), put(*values)


def _restored(part: ShardLevels, values: list[Any]) -> list[ExpectedCounts]:
    """From what `_kept_levels` returned."""
    return [
        ExpectedCounts(level.suffix, level.context, counts, histories[level.example])
        for level, (counts, histories) in zip(part.levels, (v[:] for v in values), strict=True)
    ]


def _sums(part: ShardLevels, expected: list[ExpectedCounts], known: Arrays | None) -> Arrays:
    """Copies add nothing, since they have neither counts nor histories."""
    sums = map(sums_for_suffixes, expected[1:], marginals_of(part, expected, known))
    return [*sums, np.zeros((3, len(expected[-1].counts)))]


def _sum(part: ShardLevels, values: list[Spillable], marginals: Arrays) -> tuple[None, Arrays]:
    sums = _sums(part, _restored(part, values), marginals)
    return None, [own[:, copies] for own, copies in zip(sums, part.copies, strict=True)]


def _fit(
    routes: np.ndarray,
    part: ShardLevels,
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
