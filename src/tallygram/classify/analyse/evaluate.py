"""Measuring a fitted model on test rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tallygram.classify.analyse.options import MISTAKES
from tallygram.classify.analyse.report.mistakes import confident_mistakes
from tallygram.classify.analyse.results import Evaluation, outcomes_of
from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.from_files import reading_notes
from tallygram.classify.data.from_python import labelled
from tallygram.classify.predictor import Predictor, class_array
from tallygram.classify.sketch import row_hashes
from tallygram.io.atomic import PathLike, check_output
from tallygram.io.frames import to_batch
from tallygram.io.names import listed
from tallygram.io.output_names import check_name
from tallygram.io.roles import Roles
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note, recorded_notes


def evaluate(
    model: Predictor,
    X: Any,
    y: Any = None,
    *,
    report: PathLike | None = None,
    mistakes: int = MISTAKES,
) -> Evaluation:
    """Measure a fitted classifier on labelled rows.

    A row whose label the model lacks counts as an error, and a row with no label is left out.

    Parameters
    ----------
    model : Predictor
        A fitted or loaded classifier.
    X : texts, table or Dataset
        The test rows.
    y : labels, optional
        One for each row, or a list for each. A `Dataset` brings its own.
    report : str or path, optional
        An HTML page to write, with charts and the most confident mistakes.
    mistakes : int, default 20
        How many rows the report may quote.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> model = tg.MaxEnt().fit(tg.read("examples/tickets.csv"))
    >>> test = tg.read("examples/tickets-test.csv", like=model)
    >>> tg.evaluate(model, test, report="report.html").accuracy > 0.8
    True
    """
    if not isinstance(model, Predictor):
        raise InputError(f"Expected a Tallygram classifier; got a {type(model).__name__}.")
    if report is not None:
        check_name(report, ".html", ".htm")
        check_output(report)
    with recorded_notes() as notes:
        data = aligned_rows(model.classes_, model.scorer_.roles, X, y)
        outcomes = outcomes_of(model, data)
        _note_unknown_labels(model, data)
        trained_share = _note_trained_rows(model, data)
    result = Evaluation(
        data.classes.tolist(),
        data.labels,
        outcomes,
        data.multilabel or model.decision_.multilabel,
        notes=(*reading_notes(data), *notes),
        trained_share=trained_share,
        _rules=(model.decision_,),
    )
    if report is not None:
        from tallygram.classify.analyse.report.render import write_report

        quoted = confident_mistakes(model, data, result, mistakes)
        write_report(report, result, data, model.info(), quoted, model)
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


def _note_trained_rows(model: Predictor, data: Dataset) -> float:
    if model.sketch_ is None:
        return 0.0
    share = model.sketch_.trained_share(row_hashes(data.batch, model.scorer_.roles))
    if share:
        many = "most or all" if share > 0.75 else f"about {max(round(share, 1), 0.05):.0%}"
        note(
            f"{model.file_name or 'The model'} was trained on {many} of these rows, "
            "so its figures are too good. Test it on rows that it has not seen."
        )
    return share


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
