"""Keeping the records that several models accept, and sorting them into folders, in one pass."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from tallygram.bulk.conditions import Buckets, Condition, Rule
from tallygram.bulk.job import ChunkResult, Job, LazyModel, RunReport, Style
from tallygram.bulk.loop import Plan
from tallygram.bulk.measures import LikeliestLabel
from tallygram.bulk.rule_parser import RuleParser
from tallygram.bulk.running import Paths, run_job
from tallygram.classify.drift import UNFAMILIAR, describe_drift
from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, number_column
from tallygram.io.lines import is_rereadable
from tallygram.io.tables.table import Cells
from tallygram.lm.unknown_words import unknown_note
from tallygram.runtime.cluster import Mapper
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform, note

UNSCORED = "_unscored"  # The folder of the records that are unfamiliar to a model.
# A percentile is exact for data up to this size on disk, and otherwise from a sample as large.
SAMPLE_BYTES = 32 << 20
_SAMPLE_FILES = 32
_DRIFT = 0.02  # The share of records that a percentile may misplace, unremarked.


def filter_files(
    data: Paths | None,
    keep: str | Iterable[str] = (),
    output: PathLike | None = None,
    *,
    sort_by: str | Iterable[str] = (),
    scores: bool = False,
    sentencepiece: PathLike | None = None,
    **options: Any,
) -> RunReport:
    """Copy the records that meet every condition, and sort them into folders if asked.

    Parameters
    ----------
    data : path, list of paths or None
        Files or folders. None reads standard input.
    keep : str or list of str
        Conditions, applied in order, such as ``"lid.176.ftz:en|de>0.8"`` or
        ``"quality.tgm:good in highest 10%"``.
    output : path, optional
        A file, or a folder for an output per input. By default the records are printed.
    sort_by : str or list of str
        A classifier's path, for a folder per predicted label, or buckets such as
        ``"wiki.tgm:perplexity in head,middle,tail"``. Each adds a level of folders.
    scores : bool
        Add a column with each condition's and each bucket's score.
    sentencepiece : path, optional
        The SentencePiece model that splits the text for the language models.
    **options
        Those of `predict_files`, but for `keep_columns`.

    Returns
    -------
    RunReport
        Its `counts` has the records that each condition dropped, of those that the ones before
        it kept, `unfamiliar` has those of them that its classifier could not judge, and `folders`
        has the records in each folder.

    Examples
    --------
    >>> tg.NaiveBayes().fit(tg.read("examples/tickets.csv")).save("queues.tgm")
    >>> keep = "queues.tgm:billing in highest 10%"
    >>> tg.filter_files("examples/tickets-test.csv", keep, "billing.csv").rows_written
    6
    >>> report = tg.filter_files("examples/tickets-test.csv", output="out/", sort_by="queues.tgm")
    >>> "billing" in report.folders
    True
    """
    parser, spellings, levels = RuleParser(sentencepiece), _distinct(keep), _distinct(sort_by)
    if not (spellings or levels):
        raise InputError("Give at least one condition with --keep, or --sort-by.")
    job = _Filter([*map(parser.condition, spellings)], [*map(parser.buckets, levels)], scores)
    report = run_job(job, data, output, job.find_percentiles, **options)
    job.note_drift(report.counts)
    for rule in job.rules:
        if rule.measure.model.is_classifier:
            report.unfamiliar[rule.spelling] = _seen_by(rule, report.counts)[UNFAMILIAR]
    report.counts = Counter({spelling: report.counts[spelling] for spelling in spellings})
    return report


def _seen_by(rule: Rule, counts: Counter[str]) -> Counter[str]:
    start = f"{rule.spelling}\n"
    return Counter(
        {key.removeprefix(start): n for key, n in counts.items() if key.startswith(start)}
    )


def _distinct(spellings: str | Iterable[str]) -> list[str]:
    several = [spellings] if isinstance(spellings, str | os.PathLike) else spellings
    return list(dict.fromkeys(map(os.fspath, several)))


@dataclass
class _Filter(Job):
    conditions: list[Condition]
    levels: list[Buckets]  # Of folders, the outermost first.
    scores: bool
    copies_rows = True

    def __post_init__(self) -> None:
        self.rules: list[Rule] = [*self.conditions, *self.levels]
        self.models: list[LazyModel] = list(
            dict.fromkeys(model for rule in self.rules for model in rule.measure.models)
        )
        self.sorts_rows = bool(self.levels)

    def settings(self) -> dict[str, Any]:
        keep, sort_by = ([r.spelling for r in rules] for rules in (self.conditions, self.levels))
        return {"command": "filter", "conditions": keep, "sort_by": sort_by, "scores": self.scores}

    def names(self, style: Style) -> list[str]:
        return [rule.measure.name for rule in self.rules if self._is_shown(rule)]

    def _is_shown(self, rule: Rule) -> bool:
        return self.scores and not isinstance(rule.measure, LikeliestLabel)

    def apply(self, batches: Sequence[Batch], readable: np.ndarray, style: Style) -> ChunkResult:
        kept, counts, columns = self._keep(self.conditions, batches, readable)
        folders = {"": np.arange(len(kept))}
        for level in self.levels:
            columns.append(self._measure(level, batches, kept, counts))
            buckets, names = level.outcomes(columns[-1], level.limits), [*level.folders, UNSCORED]
            folders = {
                f"{outer}/{names[bucket]}".lstrip("/"): rows[buckets[rows] == bucket]
                for outer, rows in folders.items()
                for bucket in np.unique(buckets[rows])
            }
        shown = zip(columns, map(self._is_shown, self.rules), strict=True)
        added: list[Cells] = [number_column(column) for column, wanted in shown if wanted]
        return ChunkResult(added, kept, counts, folders if self.levels else None)

    def _keep(
        self, conditions: list[Condition], batches: Sequence[Batch], readable: np.ndarray
    ) -> tuple[np.ndarray, Counter[str], list[np.ndarray]]:
        """The rows that pass, how many each condition dropped, and the passing rows' scores."""
        kept, counts, columns = np.flatnonzero(readable), Counter[str](), list[np.ndarray]()
        for condition in conditions:
            scores = self._measure(condition, batches, kept, counts)
            passed = condition.outcomes(scores, condition.limits)
            counts[condition.spelling] = int((~passed).sum())
            kept, columns = kept[passed], [column[passed] for column in [*columns, scores]]
        return kept, counts, columns

    def _measure(
        self, rule: Rule, batches: Sequence[Batch], rows: np.ndarray, counts: Counter[str]
    ) -> np.ndarray:
        """What the model saw goes in `counts`, by keys that start with the rule's spelling."""
        batch, seen = batches[self.models.index(rule.measure.model)], Counter[str]()
        if not len(rows):
            return np.empty(0)
        scores = rule.measure(batch if len(rows) == len(batch) else batch.take(rows), seen)
        counts.update({f"{rule.spelling}\n{key}": count for key, count in seen.items()})
        return scores

    def note_drift(self, counts: Counter[str]) -> None:
        """For each model, among the records that reached the first rule to use it."""
        for handle, rule in {rule.measure.model: rule for rule in reversed(self.rules)}.items():
            model, seen = handle.loaded, _seen_by(rule, counts)
            if handle.is_classifier:
                if drift := describe_drift(model, seen):
                    note(f"{handle.name}: {drift}")
            elif seen and (
                message := unknown_note(model.splitter, model.lexicon, seen, handle.name)
            ):
                note(message)

    def find_percentiles(
        self,
        plan: Plan,
        inputs: Sequence[PathLike],
        map_tasks: Mapper,
        earlier: dict[str, Any] | None,
    ) -> dict[str, Any]:
        """Each is among the records that the conditions before it keep."""
        limits = dict(earlier or {})
        for index, rule in enumerate(self.rules):
            if not rule.percentiles:
                continue
            if not all(map(is_rereadable, inputs)):
                raise InputError("A percentile takes a first look at the data, so it needs files.")
            files = inputs[:: math.ceil(len(inputs) / _SAMPLE_FILES)]
            stride = math.ceil(sum(map(os.path.getsize, files)) / SAMPLE_BYTES) or 1
            quiet = replace(plan, options=replace(plan.options, quiet=True))
            sample = partial(self._sample, quiet, index, stride)
            scores = np.concatenate(list(map_tasks(sample, files)))
            fitting = rule.limits_in(scores)
            rule.limits = limits.setdefault(rule.spelling, fitting)
            _check_limits(rule, fitting, scores)
        return limits

    def _sample(self, plan: Plan, index: int, stride: int, path: PathLike) -> np.ndarray:
        """The scores that rule number `index` gives, in every `stride`-th chunk of a file."""
        parts = [np.empty(0)]
        with plan.open(path) as table:
            if table.is_empty:
                return parts[0]
            reader = plan.reader(table)
            for chunk in islice(table.chunks(reader.columns), 0, None, stride):
                _, batches, readable = reader.read(chunk)
                rows, _, _ = self._keep(self.conditions[:index], batches, readable)
                parts.append(self._measure(self.rules[index], batches, rows, Counter()))
        return np.concatenate(parts)


def _check_limits(rule: Rule, fitting: list[float], scores: np.ndarray) -> None:
    """A resumed run keeps the limits that it started with, as long as they still fit the data."""
    moved = rule.outcomes(scores, rule.limits) != rule.outcomes(scores, fitting)
    if moved.sum() > _DRIFT * len(scores):
        raise InputError(
            f"The inputs have changed, so {rule.spelling} now means {rule.describe(fitting)}, but "
            f"for the finished outputs it meant {rule.describe(rule.limits)}. Name another output "
            "folder, or add --overwrite to do them all again."
        )
    inform(f"{rule.spelling} means {rule.describe(rule.limits)}.")
    tied = max(np.count_nonzero(scores == limit) for limit in rule.limits)
    if tied > 1 + _DRIFT * len(scores):
        note(
            f"{tied / len(scores):.0%} of the records have exactly the score at which "
            f"{rule.spelling} cuts. They stay together, so the shares are not as asked."
        )
