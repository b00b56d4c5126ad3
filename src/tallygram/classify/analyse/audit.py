"""Finding what is wrong with labelled data."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tallygram.classify.analyse.cross_validate import checked_split, fit_folds, training_rows
from tallygram.classify.analyse.evaluate import aligned_rows
from tallygram.classify.analyse.options import QUICK_FOLDS
from tallygram.classify.catalogue import DEFAULT_MODEL, make_learner
from tallygram.classify.train.dataset import Dataset
from tallygram.classify.train.groups import duplicate_numbers
from tallygram.classify.train.learner import Learner
from tallygram.classify.train.reading import row_files
from tallygram.io.batch import Batch

_BLOCK_SCORES = 1 << 22


class Finding(NamedTuple):
    """A row to look at. `row` is a file's line, or a position from 0 in data from Python."""

    problem: str
    file: str | None
    row: int
    label: Any  # A list, where rows have several.
    text: str
    suggested: Any = None
    doubt: float | None = None  # From 0 to 1: how much likelier the suggestion is.
    other_file: str | None = None
    other_row: int | None = None
    other_label: Any = None


@dataclass(frozen=True, repr=False)
class Audit:
    rows: int
    suspects: list[Finding]  # Rows whose label is probably wrong, the likeliest first.
    conflicts: list[Finding]  # Rows with the text of another row, but not its label.
    shared: list[Finding]  # Test rows with the text of a training row.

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
    learner = make_learner(DEFAULT_MODEL) if learner is None else learner
    data = training_rows(learner, X, y, groups)
    shared = []
    if test is not None:
        given = (test, None) if isinstance(test, Dataset) else test
        shared = _shared(data, aligned_rows(data.classes, data.roles, *given))
    return Audit(len(data), _suspects(learner, data, folds), _conflicts(data), shared)


def _suspects(learner: Learner, data: Dataset, folds: int) -> list[Finding]:
    numbers = checked_split(data, folds, learner.seed)
    doubts, classes = fit_folds(learner, data, numbers, _doubts)
    order = np.argsort(-doubts, kind="stable")[: (doubts > 0).sum()]
    found, names = [], data.classes.tolist()
    rows = _findings("suspect label", data, np.flatnonzero(numbers >= 0)[order])
    for row, doubt, number in zip(rows, doubts[order].tolist(), classes[order], strict=True):
        suggested = names[number]
        if data.multilabel:
            suggested = [name for name in row.label if name != suggested] + [suggested] * (
                suggested not in row.label
            )
        found.append(row._replace(suggested=suggested, doubt=doubt))
    return found


def _doubts(model: Learner, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the class to switch to (or on, or off), and its lead in probability."""
    step, doubts, classes = max(1, _BLOCK_SCORES // len(data.classes)), [], []
    for start in range(0, len(data), step):
        scores = model.scores(data.batch.slice(start, start + step))
        probabilities = model.decision_.probabilities(scores.values)
        given = data.labels[start : start + step].toarray() != 0
        if data.multilabel:
            # Reweighted so that each label's threshold lies at one half.
            cuts = np.array(model.decision_.thresholds)
            yes, no = probabilities * (1 - cuts), (1 - probabilities) * cuts
            leads = np.where(given, no - yes, yes - no) / (yes + no)
        else:
            leads = probabilities - probabilities[given][:, None]
        doubts.append(leads.max(axis=1) * scores.known)
        classes.append(leads.argmax(axis=1))
    return np.concatenate(doubts), np.concatenate(classes)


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
