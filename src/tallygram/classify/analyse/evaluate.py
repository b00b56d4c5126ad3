"""Measuring a fitted model on test rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tallygram.classify.analyse.options import MISTAKES
from tallygram.classify.analyse.report.mistakes import confident_mistakes
from tallygram.classify.analyse.results import Evaluation, outcomes_of
from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.from_python import labelled
from tallygram.classify.predictor import Predictor, class_array
from tallygram.io.atomic import PathLike, check_output
from tallygram.io.frames import to_batch
from tallygram.io.names import listed
from tallygram.io.roles import Roles
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note


def evaluate(
    model: Predictor,
    X: Any,
    y: Any = None,
    *,
    report: PathLike | None = None,
    mistakes: int = MISTAKES,
) -> Evaluation:
    """Measure a classifier on texts or a table and their labels, or on a `Dataset`.

    A row whose label the model lacks counts as an error. `report` names an HTML page to write,
    which quotes up to `mistakes` rows.
    """
    if not isinstance(model, Predictor):
        raise InputError(f"Expected a Tallygram classifier; got a {type(model).__name__}.")
    if report is not None:
        check_output(report)
    data = aligned_rows(model.classes_, model.scorer_.roles, X, y)
    multilabel = data.multilabel or model.decision_.multilabel
    result = Evaluation(data.classes.tolist(), data.labels, outcomes_of(model, data), multilabel)
    _note_unknown_labels(model, data)
    if report is not None:
        from tallygram.classify.analyse.report.render import write_report

        write_report(
            report, result, model.info(), confident_mistakes(model, data, result, mistakes)
        )
    return result


def aligned_rows(classes: np.ndarray, roles: Roles, X: Any, y: Any) -> Dataset:
    """Labelled rows whose classes begin with these, in this order."""
    names = classes.tolist()
    if not isinstance(X, Dataset):
        data = labelled(to_batch(X), roles, y, classes=names)
    elif y is None:
        data = X
    else:
        raise InputError("A Dataset brings its own labels.")
    if not len(data):
        raise InputError("There are no labelled rows to evaluate.")
    if data.indicator:
        if len(data.classes) != len(names):
            raise InputError(f"The labels have {len(data.classes)} columns, not {len(names)}.")
        return replace(data, classes=classes)
    numbers = {name: at for at, name in enumerate(dict.fromkeys(names + data.classes.tolist()))}
    moved = np.array([numbers[name] for name in data.classes.tolist()], np.int32)
    cells = data.labels.data.copy(), moved[data.labels.indices], data.labels.indptr
    labels = csr_array(cells, (len(data), len(numbers)))
    labels.sort_indices()
    return replace(data, classes=class_array(list(numbers)), labels=labels)


def _note_unknown_labels(model: Predictor, data: Dataset) -> None:
    width = len(model.classes_)
    unknown = data.classes[width:][data.class_counts[width:] > 0].tolist()
    if not unknown:
        return
    rows = int((np.diff(data.labels[:, width:].indptr) > 0).sum())
    subject = "1 row counts as an error" if rows == 1 else f"{rows:,} rows count as errors"
    note(f"{subject}, because the model has no label {listed(unknown, 5)}.")
    if type(unknown[0]) is not type(model.classes_.tolist()[0]):
        note(f"Its labels are of another type, such as {model.classes_.tolist()[0]!r}.")
