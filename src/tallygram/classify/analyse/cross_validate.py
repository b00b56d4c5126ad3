"""Estimating how a learner will do on new rows, from its training rows alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone

from tallygram.classify.analyse.options import FOLDS, MISTAKES
from tallygram.classify.analyse.report.mistakes import Mistake, confident_mistakes
from tallygram.classify.analyse.results import Evaluation, Outcomes, outcomes_of
from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.from_files import reading_notes
from tallygram.classify.decision import Decision
from tallygram.classify.learner import Learner, require_learner
from tallygram.classify.validation import out_of_fold, split
from tallygram.io.atomic import PathLike, check_output
from tallygram.io.names import listed
from tallygram.io.output_names import check_name
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note, recorded_notes

# Above these, several fits at once would take too much memory.
_SIDE_BY_SIDE_BYTES = 1 << 26
_SIDE_BY_SIDE_SCORES = 1 << 23


def cross_validate(
    learner: Learner,
    X: Any,
    y: Any = None,
    *,
    folds: int = FOLDS,
    groups: Any = None,
    dev: Any = None,
    report: PathLike | None = None,
    mistakes: int = MISTAKES,
) -> Evaluation:
    """Measure each row with a copy of `learner` that was fitted on the other folds.

    Folds are stratified, follow the learner's seed, and keep duplicate texts together.

    Parameters
    ----------
    learner : Learner
        Such as `Classifier()`. It is left unfitted.
    X : texts, table or Dataset
        The training rows.
    y : labels, optional
        One for each row, or a list for each. A `Dataset` brings its own.
    folds : int, default 10
        The number of folds.
    groups : sequence, optional
        A value for each row. Rows that share one stay in the same fold.
    dev : (X, y) or Dataset, optional
        Other rows, on which every fold is tuned.
    report, mistakes
        As in `evaluate`.

    Returns
    -------
    Evaluation
        Of all the held-out predictions together.

    Examples
    --------
    >>> result = tg.cross_validate(tg.MaxEnt(), tg.read("examples/tickets.csv"), folds=3)
    >>> len(result.fold_accuracies), result.accuracy > 0.7
    (3, True)
    """
    if report is not None:
        check_name(report, ".html", ".htm")
        check_output(report)
    with recorded_notes() as notes:
        data = training_rows(learner, X, y, groups)
        numbers = checked_split(data, folds, learner.seed)
    quoted: list[Mistake] = []
    infos: dict[int, dict[str, Any]] = {}

    def collect(model: Learner, held_out: Dataset, outcomes: Outcomes) -> None:
        part = Evaluation(data.classes.tolist(), held_out.labels, outcomes, data.multilabel)
        quoted.extend(confident_mistakes(model, held_out, part, mistakes))
        infos[int(held_out.positions[0])] = model.info()

    result = evaluate_folds(learner, data, numbers, dev, None if report is None else collect)
    result = replace(result, notes=(*reading_notes(data), *notes))
    if report is not None:
        from tallygram.classify.analyse.report.render import write_report

        quoted.sort(key=lambda mistake: (-mistake.probability, mistake.row))
        write_report(report, result, data, infos[min(infos)], quoted[:mistakes])
    return result


def training_rows(learner: Learner, X: Any, y: Any, groups: Any) -> Dataset:
    require_learner(learner)
    return learner.dataset(X, y, groups=groups)


def checked_split(data: Dataset, folds: int, seed: int) -> np.ndarray:
    """Each row's fold, with notes on what will make the result differ from expectations."""
    if not isinstance(folds, Integral) or folds < 2:
        raise InputError(f"folds must be a whole number, at least 2; got {folds!r}")
    if (groups := len(np.unique(data.groups))) < 2:
        raise InputError(
            "There is nothing to hold out: folds need two labelled rows or more "
            "that differ in their text and, if there are groups, in their group."
        )
    numbers = split(data, folds, seed)
    if data.times is not None:
        note(f"The rows have times, so there is one fold: the newest {(numbers == 0).sum():,}.")
        return numbers
    if groups < folds:
        note(f"There are only {groups} different texts or groups, so there are {groups} folds.")
    owners = np.repeat(numbers, np.diff(data.labels.indptr))
    in_folds = np.bincount(np.unique(data.labels.indices * np.int64(folds) + owners) // folds)
    if lone := data.classes[np.flatnonzero(in_folds == 1)].tolist():
        note(
            "These labels occur in one fold only, so they are never learned when they are tested "
            f"and their rows count as errors: {listed(lone, 5)}."
        )
    return numbers


def evaluate_folds(
    learner: Learner,
    data: Dataset,
    folds: np.ndarray,
    dev: Any = None,
    observe: Callable[[Learner, Dataset, Outcomes], None] | None = None,
) -> Evaluation:
    rules: dict[int, Decision] = {}

    def measure(model: Learner, held_out: Dataset) -> Outcomes:
        rules[folds[np.argmax(data.positions == held_out.positions[0])]] = model.decision_
        outcomes = outcomes_of(model, held_out)
        if observe is not None:
            observe(model, held_out, outcomes)
        return outcomes

    outcomes, tested = Outcomes(*fit_folds(learner, data, folds, measure, dev)), folds >= 0
    labels = data.select(tested).labels
    in_order = tuple(rules[fold] for fold in sorted(rules))
    return Evaluation(
        data.classes.tolist(), labels, outcomes, data.multilabel, folds[tested], _rules=in_order
    )


def fit_folds(
    learner: Learner,
    data: Dataset,
    folds: np.ndarray,
    use: Callable[[Learner, Dataset], Sequence[np.ndarray]],
    dev: Any = None,
) -> list[np.ndarray]:
    """`use(model, held_out)` for each fold, with a copy of the learner fitted on the rest."""

    def work(train: Dataset, held_out: Dataset, threads: int) -> Sequence[np.ndarray]:
        return use(clone(learner).set_params(threads=threads).fit(train, dev=dev), held_out)

    size = sum(column.nbytes for column in data.source.batch.columns.values())
    small = size < _SIDE_BY_SIDE_BYTES and len(data) * len(data.classes) < _SIDE_BY_SIDE_SCORES
    # PyTorch's thread pool and random state belong to the whole process.
    side_by_side = small and not hasattr(learner, "device")
    return out_of_fold(data, folds, work, learner.threads, side_by_side=side_by_side, notes=True)
