"""The options of the linear learners: defaults, help and ranges. Standard library only."""

from dataclasses import dataclass
from typing import Any

from tallygram.runtime.options import option
from tallygram.text.options import ColumnOptions, NgramOptions


@dataclass(eq=False, repr=False, kw_only=True)
class LearnerOptions(ColumnOptions):
    class_weight: str | Any = option(None, "`balanced` gives each label the same total weight.")
    seed: int = option(0, "Seed of every random choice.", low=0, high=2**32 - 1, flag=False)
    threads: int | None = option(None, "Threads; by default the usable cores.", low=1, flag=False)


@dataclass(eq=False, repr=False, kw_only=True)
class MaxEntOptions(LearnerOptions, NgramOptions):
    pass
