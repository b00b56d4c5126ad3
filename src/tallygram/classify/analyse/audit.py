"""Finding what is wrong with labelled data."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tallygram.classify.analyse.cross_validate import checked_split, fit_folds, training_rows
from tallygram.classify.analyse.evaluate import aligned_rows
from tallygram.classify.analyse.label_noise import own_probabilities, wrong_label_chances
from tallygram.classify.analyse.options import AUDIT_MODEL, QUICK_FOLDS
from tallygram.classify.catalogue import make_learner
from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.duplicates import (
    first_alike,
    near_duplicates_in,
    text_numbers,
)
from tallygram.classify.data.from_files import row_files
from tallygram.classify.few_labels import sheets
from tallygram.classify.learner import Learner
from tallygram.io.atomic import PathLike
from tallygram.runtime.errors import InputError
from tallygram.runtime.tabular import Columns, Tabular, html_table

_BLOCK_SCORES = 1 << 22
_WORTH_READING = 0.25  # The least chance that a label is wrong.
_ROWS_SHOWN = 10  # Of each kind, in a notebook.


class Finding(NamedTuple):
    """A row that an audit asks you to look at.

    Attributes
    ----------
    problem : str
        "suspect label", "conflicting labels", "also in training" or "near-duplicate".
    file : str or None
        The row's file, if it came from one.
    row : int
        Numbered as in a spreadsheet, or from 0 in data from Python.
    label : label or list of labels
        What the row is labelled.
    text : str
        Its text columns, a line each.
    suggested : label, list of labels or None
        What the model would give a suspect row.
    probability : float or None
        The probability that the model gives to a suspect label.
    other_file, other_row, other_label
        The row that has the same text, or nearly, if there is one.

    Examples
    --------
    >>> finding = tg.audit(tg.read("examples/tickets.csv")).suspects[0]
    >>> finding.problem, finding.label != finding.suggested
    ('suspect label', True)
    """

    problem: str
    file: str | None
    row: int
    label: Any
    text: str
    suggested: Any = None
    probability: float | None = None
    other_file: str | None = None
    other_row: int | None = None
    other_label: Any = None


class Findings(list[Finding], Tabular):
    """A list of findings of one kind. `to_frame` gives a row for each.

    Examples
    --------
    >>> suspects = tg.audit(tg.read("examples/tickets.csv")).suspects
    >>> suspects.to_frame()["row"].tolist() == [finding.row for finding in suspects]
    True
    """

    def _columns(self) -> Columns:
        return {name: [getattr(finding, name) for finding in self] for name in Finding._fields}

    def _repr_html_(self) -> str:
        filled = {
            name: cells
            for name, cells in self._columns().items()
            if name != "problem" and any(cell is not None for cell in cells)
        }
        caption = f"{self[0].problem.capitalize()}: {len(self):,}" if self else "No findings."
        return html_table(filled, caption, _ROWS_SHOWN)


@dataclass(frozen=True, repr=False)
class Audit(Tabular):
    """What `audit` found. `to_frame` gives a row for each finding.

    Attributes
    ----------
    rows : int
        The number of rows audited.
    suspects : Findings
        Rows whose label is probably wrong, the likeliest first.
    conflicts : Findings
        Rows with the text of another row, but not its label.
    shared : Findings
        Test rows with the text of a training row, or nearly.
    near_duplicates : Findings
        Rows whose text is nearly that of an earlier row, as when a ticket is sent again.
    worth_reading : int or None
        How many of the first suspects have a chance of one in four or more of being wrong. Where
        rows have several labels there is no estimate.
    likely_wrong : int or None
        About how many of those are wrong.

    Examples
    --------
    >>> found = tg.audit(tg.read("examples/tickets.csv"))
    >>> len(found.suspects) < found.rows, found.conflicts
    (True, [])
    """

    rows: int
    suspects: Findings
    conflicts: Findings
    shared: Findings
    near_duplicates: Findings
    worth_reading: int | None = None
    likely_wrong: int | None = None
    _own: sheets.Cells = field(default_factory=dict)  # The input's columns, for each finding.
    _classes: list[Any] = field(default_factory=list)
    _texts: list[str] = field(default_factory=list)

    def save(self, path: PathLike) -> None:
        """Write every finding to a sheet, to be filled in and handed back as corrections.

        It has the input's own columns, each row's `current_label`, and an empty `label`.

        Parameters
        ----------
        path : str or path
            Its suffix chooses CSV, TSV, JSON, JSONL, Parquet or a workbook.

        Examples
        --------
        >>> tg.audit(tg.read("examples/tickets.csv")).save("findings.csv")
        """
        found, sure = dict(self._columns()), self.worth_reading
        count = len(found.pop("text"))
        added = {sheets.CURRENT_LABEL: found.pop("label"), sheets.SUGGESTED: found.pop("suggested")}
        added |= {sheets.LABEL: [None] * count, "problem": found.pop("problem")}
        worth = [] if sure is None else [row < sure for row in range(len(self.suspects))]
        added["worth_reading"] = worth + [None] * (count - len(worth))
        sheets.save_sheet(path, sheets.beside(self._own, added | found), self._classes, self._texts)

    def _columns(self) -> Columns:
        return Findings(
            [*self.suspects, *self.conflicts, *self.shared, *self.near_duplicates]
        )._columns()

    def _repr_html_(self) -> str:
        kinds = filter(None, (self.suspects, self.conflicts, self.shared, self.near_duplicates))
        return "".join(kind._repr_html_() for kind in kinds) or self.suspects._repr_html_()

    def __repr__(self) -> str:
        found = (
            f"{len(getattr(self, name))} {name}"
            for name in ("suspects", "conflicts", "shared", "near_duplicates")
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
    """List suspect labels, conflicting duplicates, near-duplicates, and texts shared with `test`.

    A label is suspect if a model that never saw its row prefers another. Texts that differ only
    in case and spacing are the same.

    Parameters
    ----------
    X : texts, table or Dataset
        The training rows.
    y : labels, optional
        One for each row, or a list for each. A `Dataset` brings its own.
    test : (X, y) or Dataset, optional
        Test rows to look for among the training rows.
    learner : Learner, optional
        The model that judges the labels. By default, `MaxEnt()`.
    folds : int, default 5
        The number of cross-validation folds.
    groups : sequence, optional
        A value for each row. Rows that share one stay in the same fold.

    Returns
    -------
    Audit

    Examples
    --------
    >>> texts = [f"{colour} item {n}" for n in range(20) for colour in ("red", "blue")]
    >>> labels = ["red", "blue"] * 20
    >>> labels[6] = "blue"
    >>> [(row.row, row.suggested) for row in tg.audit(texts, labels).suspects]
    [(6, 'red')]
    """
    learner = make_learner(AUDIT_MODEL) if learner is None else learner
    data = training_rows(learner, X, y, groups)
    shared = _Found([], data.select(np.zeros(0, np.intp)))
    if test is not None:
        given = (test, None) if isinstance(test, Dataset) else test
        if not isinstance(given, tuple | list) or len(given) != 2:
            raise InputError("Give `test` as a pair (X, y), or as the result of tg.read.")
        shared = _shared(data, aligned_rows(data.classes, data.roles, *given))
    suspects, chances = _suspects(learner, data, folds)
    conflicts, near = _conflicts(data), _near_duplicates(data)
    worth = None if chances is None else chances[chances >= _WORTH_READING]
    return Audit(
        len(data),
        Findings(suspects.findings),
        Findings(conflicts.findings),
        Findings(shared.findings),
        Findings(near.findings),
        worth_reading=None if worth is None else len(worth),
        likely_wrong=None if worth is None else round(worth.sum()),
        _own=sheets.own_columns(suspects.rows, conflicts.rows, shared.rows, near.rows),
        _classes=data.classes.tolist(),
        _texts=list(data.roles.text),
    )


class _Found(NamedTuple):
    findings: list[Finding]
    rows: Dataset  # One for each.


def _suspects(learner: Learner, data: Dataset, folds: int) -> tuple[_Found, np.ndarray | None]:
    """Rows where the model disagrees, ranked by the probability that it gives their own label.

    That finds more wrong labels than ranking by the margin to the predicted label: a model is
    often torn between two plausible labels, but rarely rules out the true one. Each row's chance
    of being wrong comes too, where rows have one label.
    """
    numbers = checked_split(data, folds, learner.seed)
    disagrees, confidence, classes, sharpened = fit_folds(learner, data, numbers, _disagreements)
    order = np.flatnonzero(disagrees)[np.argsort(confidence[disagrees], kind="stable")]
    places = np.flatnonzero(numbers >= 0)[order]
    rows = _findings("suspect label", data, places)
    found, names = [], data.classes[classes[order]].tolist()
    for row, probability, name in zip(rows, confidence[order].tolist(), names, strict=True):
        if data.multilabel:
            name = [own for own in row.label if own != name] + [name] * (name not in row.label)
        found.append(row._replace(suggested=name, probability=probability))
    chances = None if data.multilabel else wrong_label_chances(sharpened, len(data.classes))[order]
    return _Found(found, data.select(places)), chances


def _disagreements(model: Learner, data: Dataset) -> list[np.ndarray]:
    """For each row: whether the model disagrees, its confidence in the label, and a class.

    The class is the one to switch to or, where rows have several labels, to add or remove. Last
    come the `own_probabilities`.
    """
    step, parts = max(1, _BLOCK_SCORES // len(data.classes)), []
    for start in range(0, len(data), step):
        scores = model.adjusted_scores(data.batch.slice(start, start + step))
        probabilities = model.decision_.probabilities(scores.values)
        given = data.labels[start : start + step].toarray() != 0
        if data.multilabel:
            # Reweighted so that each label's threshold lies at one half.
            thresholds = np.array(model.decision_.thresholds)
            yes, no = probabilities * (1 - thresholds), (1 - probabilities) * thresholds
            by_class = np.where(given, yes, no) / (yes + no)
            confidence, classes = by_class.min(axis=1), by_class.argmin(axis=1)
            disagrees, sharpened = confidence < 0.5, np.zeros((len(given), 0))
        else:
            confidence, classes = probabilities[given], probabilities.argmax(axis=1)
            disagrees = confidence < probabilities.max(axis=1)
            sharpened = own_probabilities(probabilities, given.argmax(axis=1))
        parts.append((disagrees & scores.known, confidence, classes, sharpened))
    return list(map(np.concatenate, zip(*parts, strict=True)))


def _conflicts(data: Dataset) -> _Found:
    """Each copy of a text, beside the first copy that is labelled otherwise."""
    first = text_numbers(data)
    differs = np.diff((data.labels != data.labels[first]).indptr) > 0
    first_differing = np.full(len(data), len(data))
    np.minimum.at(first_differing, first[differs], np.flatnonzero(differs))
    rows = np.flatnonzero(first_differing[first] < len(data))
    rows = rows[np.argsort(first[rows], kind="stable")]
    others = np.where(differs[rows], first[rows], first_differing[first[rows]])
    return _paired("conflicting labels", data, rows, _findings("", data, others))


def _near_duplicates(data: Dataset) -> _Found:
    """Each text that was changed a little, beside the first of its kind."""
    first, exact = first_alike(data.near_duplicates), text_numbers(data)
    rows = np.flatnonzero(exact != exact[first])
    rows = rows[np.argsort(first[rows], kind="stable")]
    return _paired("near-duplicate", data, rows, _findings("", data, first[rows]))


def _shared(data: Dataset, test: Dataset) -> _Found:
    first = near_duplicates_in(data, test)
    rows = np.flatnonzero(first >= 0)
    return _paired("also in training", test, rows, _findings("", data, first[rows]))


def _paired(problem: str, data: Dataset, rows: np.ndarray, others: list[Finding]) -> _Found:
    found = [
        row._replace(other_file=other.file, other_row=other.row, other_label=other.label)
        for row, other in zip(_findings(problem, data, rows), others, strict=True)
    ]
    return _Found(found, data.select(rows))


def _findings(problem: str, data: Dataset, rows: np.ndarray) -> list[Finding]:
    if not len(rows):
        return []
    chosen = data.select(rows)
    files, labels = row_files(chosen), chosen.row_labels()
    texts = [chosen.batch.columns[name].to_pylist() for name in data.roles.text]
    return [
        Finding(
            problem,
            None if files is None else files[at],
            number,
            labels[at],
            "\n".join(column[at] or "" for column in texts),
        )
        for at, number in enumerate(chosen.batch.rows.tolist())
    ]
