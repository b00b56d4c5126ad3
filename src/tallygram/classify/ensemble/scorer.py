"""A sum of any number of scorers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallygram.classify.linear.scorer import LinearScorer, merged
from tallygram.classify.scorer import Contributions, Scorer, Scores, Share, stored_parts
from tallygram.io.batch import Batch
from tallygram.io.container import Stored, require


@dataclass(eq=False)
class SumScorer(Scorer):
    """The first part reads every column that the others do, and names the strongest features."""

    parts: Sequence[Scorer]

    kind = "blended"

    def __post_init__(self) -> None:
        self.roles, self.width = self.parts[0].roles, self.parts[0].width
        self.has_own_threads = any(part.has_own_threads for part in self.parts)
        self.reads_unseen_words = any(part.reads_unseen_words for part in self.parts)
        self.block_share = min(part.block_share for part in self.parts)

    def scores(self, batch: Batch, threads: int) -> Scores:
        values, known = zip(*(part.scores(batch, threads) for part in self.parts), strict=True)
        return Scores(np.sum(values, axis=0), np.any(known, axis=0))

    def contributions(self, row: Batch, label: int) -> Contributions:
        return summed_contributions((1.0, part.contributions(row, label)) for part in self.parts)

    def on(self, device: str) -> "SumScorer":
        return SumScorer([p if isinstance(p, LinearScorer) else p.on(device) for p in self.parts])

    def strongest(self, count: int) -> list[list[tuple[str, float]]]:
        return self.parts[0].strongest(count)

    def describe(self) -> dict[str, Any]:
        return self.parts[0].describe() | {part.kind: part.describe() for part in self.parts[1:]}

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return stored_parts(self.parts)


def summed_contributions(terms: Iterable[tuple[float, Contributions]]) -> Contributions:
    """Each is multiplied by its factor, and the shares of one word become one."""
    bias, totals = 0.0, dict[Share, float]()
    for factor, own in terms:
        bias += factor * own.bias
        for share in own.shares:
            word = share._replace(share=0.0)
            totals[word] = totals.get(word, 0.0) + factor * share.share
    return Contributions(bias, [word._replace(share=total) for word, total in totals.items()])


def sum_of(scorers: list[Scorer]) -> Scorer:
    """One scorer for the sum, in which the linear ones are one model. This empties the list."""
    linear = [scorer for scorer in scorers if isinstance(scorer, LinearScorer)]
    parts = [scorer for scorer in scorers if not isinstance(scorer, LinearScorer)]
    scorers.clear()
    if linear:
        parts.insert(0, merged(linear))
    return parts[0] if len(parts) == 1 else SumScorer(parts)


def restore(stored: Stored, first: Scorer, *others: Scorer) -> SumScorer:
    for other in others:
        reads = other.roles
        alike = reads == first.roles or (reads.text == first.roles.text and not reads.features)
        require(alike, "its parts read different columns")
        require(other.width == first.width, "its parts have different labels")
    return SumScorer([first, *others])
