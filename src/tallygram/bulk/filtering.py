"""Keeping the records that several models accept, in one pass."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from tallygram.bulk.conditions import Condition, parse_conditions
from tallygram.bulk.job import ChunkResult, Job, LazyModel, RunReport, Style
from tallygram.bulk.loop import Plan
from tallygram.bulk.running import Paths, run_job
from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, number_column
from tallygram.io.lines import is_rereadable
from tallygram.io.tables.table import Cells
from tallygram.runtime.cluster import Mapper
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform

# A percentile is exact for data up to this size on disk, and otherwise from a sample as large.
SAMPLE_BYTES = 32 << 20
_SAMPLE_FILES = 32
_DRIFT = 0.02  # The share of records that a resumed run's percentile may misplace.


def filter_files(
    data: Paths | None,
    keep: str | Iterable[str],
    output: PathLike | None = None,
    *,
    scores: bool = False,
    sentencepiece: PathLike | None = None,
    **options: Any,
) -> RunReport:
    """Copy the records that meet every condition, such as `"lid.176.ftz:en>0.8"`.

    The report's `counts` has the records that each condition dropped, of those that the ones
    before it kept. `scores` adds each condition's score. The rest is as for `predict_files`.
    """
    spellings = list(dict.fromkeys([keep] if isinstance(keep, str) else keep))
    if not spellings:
        raise InputError("Give at least one condition with --keep.")
    job = _Filter(parse_conditions(spellings, sentencepiece), scores)
    report = run_job(job, data, output, job.find_percentiles, **options)
    report.counts = Counter({spelling: report.counts[spelling] for spelling in spellings})
    return report


@dataclass
class _Filter(Job):
    conditions: list[Condition]
    scores: bool
    copies_rows = True

    def __post_init__(self) -> None:
        self.models: list[LazyModel] = list(
            dict.fromkeys(model for c in self.conditions for model in c.measure.models)
        )

    def settings(self) -> dict[str, Any]:
        conditions = [condition.spelling for condition in self.conditions]
        return {"command": "filter", "conditions": conditions, "scores": self.scores}

    def names(self, style: Style) -> list[str]:
        return [condition.measure.name for condition in self.conditions] * self.scores

    def apply(self, batches: Sequence[Batch], readable: np.ndarray, style: Style) -> ChunkResult:
        kept, counts, columns = np.flatnonzero(readable), Counter[str](), list[np.ndarray]()
        for condition in self.conditions:
            scores = self._measure(condition, batches, kept)
            passed = condition.holds(scores)
            counts[condition.spelling] = int((~passed).sum())
            kept, columns = kept[passed], [column[passed] for column in [*columns, scores]]
        added: list[Cells] = [number_column(column) for column in columns] if self.scores else []
        return ChunkResult(added, kept, counts)

    def _measure(
        self, condition: Condition, batches: Sequence[Batch], rows: np.ndarray
    ) -> np.ndarray:
        batch = batches[self.models.index(condition.measure.model)]
        if not len(rows):
            return np.empty(0)
        return condition.measure(batch if len(rows) == len(batch) else batch.take(rows))

    def find_percentiles(
        self,
        plan: Plan,
        inputs: Sequence[PathLike],
        map_tasks: Mapper,
        earlier: dict[str, Any] | None,
    ) -> dict[str, Any]:
        """Each is among the records that the conditions before it keep."""
        limits = dict(earlier or {})
        for index, condition in enumerate(self.conditions):
            if condition.percentile is None:
                continue
            if not all(map(is_rereadable, inputs)):
                raise InputError("A percentile takes a first look at the data, so it needs files.")
            files = inputs[:: math.ceil(len(inputs) / _SAMPLE_FILES)]
            stride = math.ceil(sum(map(os.path.getsize, files)) / SAMPLE_BYTES) or 1
            quiet = replace(plan, options=replace(plan.options, quiet=True))
            sample = partial(self._sample, quiet, index, stride)
            scores = np.concatenate(list(map_tasks(sample, files)))
            fitting = _percentile(scores, condition.percentile)
            condition.limit = limits.setdefault(condition.spelling, fitting)
            if ((scores <= condition.limit) != (scores <= fitting)).sum() > _DRIFT * len(scores):
                raise InputError(
                    f"The inputs have changed, so {condition.spelling} now means scores up to "
                    f"{fitting:.6g}, but the finished outputs kept those up to "
                    f"{condition.limit:.6g}. Remove the output folder, or name another."
                )
            inform(f"{condition.spelling} keeps scores up to {condition.limit:.6g}.")
        return limits

    def _sample(self, plan: Plan, index: int, stride: int, path: PathLike) -> np.ndarray:
        earlier, parts = replace(self, conditions=self.conditions[:index]), [np.empty(0)]
        with plan.open(path) as table:
            if table.is_empty:
                return parts[0]
            reader = plan.reader(table)
            for chunk in islice(table.chunks(reader.columns), 0, None, stride):
                _, batches, readable = reader.read(chunk)
                rows = earlier.apply(batches, readable, "flat").kept
                parts.append(self._measure(self.conditions[index], batches, rows))  # type: ignore[arg-type]
        return np.concatenate(parts)


def _percentile(scores: np.ndarray, percent: float) -> float:
    """Records with no score rank last."""
    ranked = np.sort(scores[~np.isnan(scores)])
    count = min(len(ranked), max(1, round(len(scores) * percent / 100)))
    return float(ranked[count - 1]) if count and percent < 100 else math.inf
