"""Why a text got its label."""

from dataclasses import dataclass
from typing import Any

from tallygram.classify.scorer import Share
from tallygram.runtime.tabular import Columns, Tabular, html_table


@dataclass(frozen=True)
class Explanation(Tabular):
    """Why a text got a label. The bias and the shares add up to the score.

    `to_frame` gives a row for each share. A notebook shows the largest first.

    Attributes
    ----------
    label : label
        The label that is explained.
    probability : float
        Its probability.
    score : float
        Its raw score.
    bias : float
        The part of the score that no word accounts for.
    shares : list of Share
        Each word's part, in the order of the text, and then that of any other feature.
    familiar : bool
        False for a text unlike those that the model learned from.

    Examples
    --------
    >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
    >>> explanation = model.explain("good film")
    >>> explanation.label, explanation.to_frame()["name"].tolist()
    ('yes', ['good', 'film'])
    """

    label: Any
    probability: float
    score: float
    bias: float
    shares: list[Share]
    familiar: bool = True

    def _columns(self) -> Columns:
        return {name: [getattr(share, name) for share in self.shares] for name in Share._fields}

    def _repr_html_(self) -> str:
        largest = sorted(self.shares, key=lambda share: -abs(share.share))
        names = ["name", "share", *["column"] * (len({share.column for share in largest}) > 1)]
        caption = f"{self.label}, with probability {self.probability:.3f}."
        caption += " The text is unfamiliar." * (not self.familiar)
        return html_table({name: [getattr(s, name) for s in largest] for name in names}, caption)
