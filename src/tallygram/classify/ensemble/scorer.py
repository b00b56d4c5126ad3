"""A linear model and a pretrained encoder whose scores add up."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tallygram.classify.linear import scorer as linear
from tallygram.classify.scorer import Contributions, Scorer, Scores, Share
from tallygram.io.batch import Batch
from tallygram.io.container import Stored, require

_PREFIX = "encoder."


@dataclass(eq=False)
class BlendedScorer(Scorer):
    linear: Scorer
    encoder: Scorer

    kind = "blended"
    has_own_threads = True

    def __post_init__(self) -> None:
        self.roles, self.width = self.linear.roles, self.linear.width

    def scores(self, batch: Batch, threads: int) -> Scores:
        first, second = self.linear.scores(batch, threads), self.encoder.scores(batch, threads)
        return Scores(first.values + second.values, first.known | second.known)

    def contributions(self, row: Batch, label: int) -> Contributions:
        first, second = (
            self.linear.contributions(row, label),
            self.encoder.contributions(row, label),
        )
        merged: dict[Share, float] = {}
        for share in first.shares + second.shares:
            word = share._replace(share=0.0)
            merged[word] = merged.get(word, 0.0) + share.share
        shares = [word._replace(share=total) for word, total in merged.items()]
        return Contributions(first.bias + second.bias, shares)

    def strongest(self, count: int) -> list[list[tuple[str, float]]]:
        return self.linear.strongest(count)

    def describe(self) -> dict[str, Any]:
        return self.linear.describe() | {"encoder": self.encoder.describe()}

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        (settings, arrays), (own_settings, own) = self.linear.stored(), self.encoder.stored()
        own_settings["roles"] = self.encoder.roles.to_json()
        arrays |= {_PREFIX + name: array for name, array in own.items()}
        return settings | {"encoder": own_settings}, arrays


def restore(stored: Stored) -> BlendedScorer:
    from tallygram.classify.neural.encoder import scorer as encoder

    settings = stored.settings["encoder"] | {"classes": stored.settings["classes"]}
    arrays = {n.removeprefix(_PREFIX): a for n, a in stored.arrays.items() if n.startswith(_PREFIX)}
    scorer = BlendedScorer(
        linear.restore(stored), encoder.restore(Stored("encoder", settings, arrays))
    )
    require(scorer.encoder.roles.text == scorer.roles.text, "its two parts read different columns")
    return scorer
