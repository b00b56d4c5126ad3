"""What `filter` makes of a record's score: whether to keep it, and in which folder."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np

from tallygram.bulk.measures import Measure

_COMPARE = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


@dataclass
class Rule(ABC):
    """Compares a measure with limits, which are given or else are percentiles of the data."""

    spelling: str
    measure: Measure
    limits: list[float] = field(default_factory=list, kw_only=True)
    percentiles: list[float] = field(default_factory=list, kw_only=True)

    @abstractmethod
    def outcomes(self, scores: np.ndarray, limits: list[float]) -> np.ndarray:
        """What becomes of each record, under these limits."""

    @abstractmethod
    def limits_in(self, scores: np.ndarray) -> list[float]:
        """The scores at this rule's percentiles."""

    @abstractmethod
    def describe(self, limits: list[float]) -> str:
        """What its percentiles have come to."""


@dataclass
class Condition(Rule):
    """Has one limit. A percentile is the share to keep, and a record with no score ranks last."""

    comparison: str

    def outcomes(self, scores: np.ndarray, limits: list[float]) -> np.ndarray:
        return _COMPARE[self.comparison](scores, limits[0])

    def limits_in(self, scores: np.ndarray) -> list[float]:
        sign = 1 if self.comparison[0] == "<" else -1
        ranked, (percent,) = np.sort(sign * scores[~np.isnan(scores)]), self.percentiles
        count = min(len(ranked), max(1, round(len(scores) * percent / 100)))
        return [sign * (float(ranked[count - 1]) if count and percent < 100 else math.inf)]

    def describe(self, limits: list[float]) -> str:
        return f"scores {'up' if self.comparison[0] == '<' else 'down'} to {limits[0]:.6g}"


@dataclass
class Buckets(Rule):
    """Ranges of a score, from the lowest up, with a limit between each two."""

    folders: list[str]

    def outcomes(self, scores: np.ndarray, limits: list[float]) -> np.ndarray:
        """Each record's bucket, or -1 if it has no score. A limit starts the next bucket."""
        return np.where(np.isnan(scores), -1, np.searchsorted(limits, scores, "right"))

    def limits_in(self, scores: np.ndarray) -> list[float]:
        ranked = np.append(np.sort(scores[~np.isnan(scores)]), math.inf)
        return [float(ranked[round((len(ranked) - 1) * p / 100)]) for p in self.percentiles]

    def describe(self, limits: list[float]) -> str:
        bounded = (
            f"{name}<{limit:.6g}," for name, limit in zip(self.folders, limits, strict=False)
        )
        return "".join(bounded) + self.folders[-1]
