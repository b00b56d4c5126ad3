"""Finding what is wrong with labelled data."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tallygram.classify.analyse.cross_validate import checked_split, fit_folds, training_rows
from tallygram.classify.analyse.evaluate import aligned_rows
from tallygram.classify.analyse.options import AUDIT_MODEL, QUICK_FOLDS
from tallygram.classify.catalogue import make_learner
from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.duplicates import duplicate_numbers
from tallygram.classify.data.from_files import row_files
from tallygram.classify.learner import Learner
from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch
from tallygram.runtime.errors import InputError

_BLOCK_SCORES = 1 << 22


class Finding(NamedTuple):
    """A row to look at. `row` is numbered as in a spreadsheet, or from 0 in data from Python."""

    problem: str
    file: str | None
    row: int
    label: Any  # A list, where rows have several.
    text: str
    suggested: Any = None
    probability: float | None = None  # That the model gives a suspect label.
    other_file: str | None = None
    other_row: int | None = None
    other_label: Any = None


@dataclass(frozen=True, repr=False)
class Audit:
    rows: int
    suspects: list[Finding]  # Rows whose label is probably wrong, the likeliest first.
    conflicts: list[Finding]  # Rows with the text of another row, but not its label.
    shared: list[Finding]  # Test rows with the text of a training row.

    def save(self, path: PathLike) -> None:
        """Write every finding as CSV, TSV, JSON, JSONL, Parquet or a workbook, by the suffix."""
        from tallygram.io.tables.write import save_table

        rows = [*self.suspects, *self.conflicts, *self.shared]
        save_table(path, {name: [getattr(row, name) for row in rows] for name in Finding._fields})

    def __repr__(self) -> str:
        found = (
            f"{len(getattr(self, name))} {name}" for name in ("suspects", "conflicts", "shared")
        )
        return f"<Audit of {self.rows} rows: {', '.join(found)}>"


def audit(
    X: Any,
    y: Any = None,
    *,
    test: Any = None,
    learner: Learner | None = None,
    folds: int = QUICK_FOLDS,
    groups: Any = None,
) -> Audit:
    """List suspect labels, duplicates whose labels conflict, and texts shared with `test`.

    A label is suspect if a `learner` that never saw its row prefers another. `test` is a pair
    `(X, y)` or a `Dataset`. Texts that differ only in case and spacing are the same.
    """
    learner = make_learner(AUDIT_MODEL) if learner is None else learner
    data = training_rows(learner, X, y, groups)
    shared = []
    if test is not None:
        given = (test, None) if isinstance(test, Dataset) else test
        if not isinstance(given, tuple | list) or len(given) != 2:
            raise InputError("Give `test` as a pair (X, y), or as the result of tg.read.")
        shared = _shared(data, aligned_rows(data.classes, data.roles, *given))
    return Audit(len(data), _suspects(learner, data, folds), _conflicts(data), shared)


def _suspects(learner: Learner, data: Dataset, folds: int) -> list[Finding]:
    """Ranked by the label's own probability, which finds more wrong labels than its rival's lead:
    the model is often torn between two right-looking labels, and rarely rules out the true one."""
    numbers = checked_split(data, folds, learner.seed)
    disputed, belief, classes = fit_folds(learner, data, numbers, _disputes)
    order = np.flatnonzero(disputed)[np.argsort(belief[disputed], kind="stable")]
    rows = _findings("suspect label", data, np.flatnonzero(numbers >= 0)[order])
    found, names = [], data.classes[classes[order]].tolist()
    for row, probability, name in zip(rows, belief[order].tolist(), names, strict=True):
        if data.multilabel:
            name = [own for own in row.label if own != name] + [name] * (name not in row.label)
        found.append(row._replace(suggested=name, probability=probability))
    return found


def _disputes(model: Learner, data: Dataset) -> list[np.ndarray]:
    """For each row: whether the model disagrees, its belief in the label, and the class to switch
    to (or, among several labels, on or off)."""
    step, parts = max(1, _BLOCK_SCORES // len(data.classes)), []
    for start in range(0, len(data), step):
        scores = model.scores(data.batch.slice(start, start + step))
        probabilities = model.decision_.probabilities(scores.values)
        given = data.labels[start : start + step].toarray() != 0
        if data.multilabel:
            # Reweighted so that each label's threshold lies at one half.
            cuts = np.array(model.decision_.thresholds)
            yes, no = probabilities * (1 - cuts), (1 - probabilities) * cuts
            beliefs = np.where(given, yes, no) / (yes + no)
            belief, classes = beliefs.min(axis=1), beliefs.argmin(axis=1)
            disputed = belief < 0.5
        else:
            belief, classes = probabilities[given], probabilities.argmax(axis=1)
            disputed = belief < probabilities.max(axis=1)
        parts.append((disputed & scores.known, belief, classes))
    return list(map(np.concatenate, zip(*parts, strict=True)))


def _conflicts(data: Dataset) -> list[Finding]:
    """Each copy of a text, beside the first copy that is labelled otherwise."""
    first = duplicate_numbers(data.batch, data.roles)
    differs = np.diff((data.labels != data.labels[first]).indptr) > 0
    dissenter = np.full(len(data), len(data))
    np.minimum.at(dissenter, first[differs], np.flatnonzero(differs))
    rows = np.flatnonzero(dissenter[first] < len(data))
    rows = rows[np.argsort(first[rows], kind="stable")]
    others = np.where(differs[rows], first[rows], dissenter[first[rows]])
    return _paired(_findings("conflicting labels", data, rows), _findings("", data, others))


def _shared(data: Dataset, test: Dataset) -> list[Finding]:
    both = [
        Batch({n: d.batch.columns[n] for n in data.roles.text}, d.batch.rows) for d in (data, test)
    ]
    first = duplicate_numbers(Batch.join(both), data.roles)[len(data) :]
    rows = np.flatnonzero(first < len(data))
    return _paired(_findings("also in training", test, rows), _findings("", data, first[rows]))


def _paired(rows: list[Finding], others: list[Finding]) -> list[Finding]:
    return [
        row._replace(other_file=other.file, other_row=other.row, other_label=other.label)
        for row, other in zip(rows, others, strict=True)
    ]


def _findings(problem: str, data: Dataset, rows: np.ndarray) -> list[Finding]:
    if not len(rows):
        return []
    chosen = data.select(rows)
    files, names = row_files(chosen), chosen.classes[chosen.y].tolist()
    ends = chosen.labels.indptr.tolist()
    texts = [chosen.batch.columns[name].to_pylist() for name in data.roles.text]
    return [
        Finding(
            problem,
            None if files is None else files[at],
            number,
            names[ends[at] : ends[at + 1]] if data.multilabel else names[at],
            "\n".join(column[at] or "" for column in texts),
        )
        for at, number in enumerate(chosen.batch.rows.tolist())
    ]
