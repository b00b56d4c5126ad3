"""What the default classifier asks of each part of its blend."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from tallygram.classify.ensemble.stacking import Blend
from tallygram.classify.scorer import Scorer, Scores
from tallygram.classify.validation import Validation


class Member(Protocol):
    """One or more models that read the same features, so that their sum is one scorer.

    Scores have a column for each class. Two classes of single-label data share one column: the
    second's score less the first's.
    """

    @property
    def optional(self) -> bool:
        """Whether the member is dropped unless it lowers the held-out loss."""

    @property
    def prior_weights(self) -> Mapping[str, float]:
        """Each model's name, and its weight in the blend before any held-out row is seen."""

    def held_out_scores(self, validation: Validation, threads: int) -> Scores:
        """The scores of `validation.held_out`, as rows by models by columns."""

    def refit(self, blend: Blend, threads: int) -> Scorer:
        """Train on all the rows. The scorer gives what `blend` makes of these models' scores."""


def split_blend(blend: Blend, members: list[Member]) -> list[tuple[Member, Blend]]:
    """Each member that has any weight, with its part of the blend. The first takes the bias."""
    ends = np.cumsum([len(member.prior_weights) for member in members])
    parts: list[tuple[Member, Blend]] = []
    for member, weights in zip(members, np.split(blend.weights, ends[:-1]), strict=True):
        if weights.any():
            bias = np.zeros_like(blend.bias) if parts else blend.bias
            parts.append((member, blend._replace(weights=weights, bias=bias)))
    return parts
