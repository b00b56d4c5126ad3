"""An evaluation as one HTML page, with no script and no outside asset."""

import os
import re
from collections.abc import Mapping
from datetime import date
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from tallygram import __version__
from tallygram.classify.analyse.highlight import shared_style
from tallygram.classify.analyse.report import charts
from tallygram.classify.analyse.report.mistakes import Mistake
from tallygram.classify.analyse.results import (
    TARGET_PRECISIONS,
    Evaluation,
    threshold_text,
    weakest_first,
)
from tallygram.classify.analyse.stages import cascade_stages
from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.from_files import row_files
from tallygram.classify.predictor import Predictor
from tallygram.io.atomic import PathLike, atomic_output

_MATRIX_CLASSES = 80
_CONFUSIONS = 10
_NAMED_FILES = 3
# Part of a name that stays on one line: up to a separator, or 20 characters if there is none.
_UNBROKEN = re.compile(r"[^\s_./:]{1,20}[\s_./:]*|[\s_./:]")


def write_report(
    path: PathLike,
    result: Evaluation,
    data: Dataset,
    info: Mapping[str, Any],
    mistakes: list[Mistake],
    model: Predictor | None = None,
) -> None:
    """`info` describes the model. After cross-validation it is one fold's, and `model` is None."""
    paths = [] if (by_row := row_files(data)) is None else list(dict.fromkeys(by_row))
    automation = list(map(result.automation, TARGET_PRECISIONS))
    headline = automation[1] if automation[1]["coverage"] else automation[0]
    page = _template().render(
        style=Markup(shared_style() + _source("report.css")),
        result=result,
        model=info.get("model", info["kind"]),
        version=__version__,
        sources={
            "Model file": model and model.file_name,
            "Data": _file_names(paths),
            "Date": date.today().isoformat(),
        },
        notes=[_without_folders(note, paths) for note in result.notes],
        automation=automation,
        headline=headline,
        commonest=result.counts.support.max() / result.rows,
        labels=weakest_first(result),
        given_from=_given_from(model),
        automated_from=_automated_from(headline, info["classes"]),
        stages=_stages(model, data, result),
        confusions=result.confusions(_CONFUSIONS),
        matrix=_matrix(result),
        coverage=charts.coverage_chart(result),
        calibration=charts.calibration_chart(result),
        learning=_learning_charts(info),
        mistakes=mistakes,
    )
    with atomic_output(path) as file:
        file.write(page.encode("utf-8", "replace"))


def _source(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _template() -> Any:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        percent="{:.1%}".format,
        whole_percent="{:.0%}".format,
        number="{:,}".format,
        short=lambda count: count if count < 10_000 else f"{count / 1000:.0f}k",
        threshold=threshold_text,
        breakable=lambda name: Markup("<wbr>").join(_UNBROKEN.findall(str(name))),
    )
    return environment.from_string(_source("report.html"))


def _file_names(paths: list[str]) -> str:
    names = ", ".join(map(os.path.basename, paths[:_NAMED_FILES]))
    more = len(paths) - _NAMED_FILES
    return f"{names} and {more:,} more" if more > 0 else names


def _without_folders(note: str, paths: list[str]) -> str:
    """A report is passed around, and where its maker keeps files is no part of it."""
    for folder in sorted(set(map(os.path.dirname, paths)) - {"", os.sep}, key=len, reverse=True):
        note = note.replace(folder + os.sep, "")
    return note


def _given_from(model: Predictor | None) -> dict[Any, str]:
    """The thresholds at which a multi-label model gives each label."""
    if model is None:
        return {}
    thresholds = map(threshold_text, model.decision_.thresholds)
    return dict(zip(model.classes_.tolist(), thresholds, strict=False))


def _automated_from(point: Mapping[str, Any], labels: list[Any]) -> dict[Any, str]:
    """Each label's threshold for one precision, if some labels have their own."""
    if not (own := point["label_thresholds"]):
        return {}
    thresholds = {label: own.get(str(label), point["threshold"]) for label in labels}
    return {
        label: "never" if at is None else threshold_text(at) for label, at in thresholds.items()
    }


def _stages(
    model: Predictor | None, data: Dataset, result: Evaluation
) -> list[tuple[str, int, float]]:
    """Each stage of a cascade, with the number of rows that it answered and its accuracy."""
    if model is None or (stages := cascade_stages(model, data.batch)) is None:
        return []
    rows = {name: stages == name for name in sorted(set(stages.tolist()), reverse=True)}
    return [(name, own.sum(), result.correct[own].mean()) for name, own in rows.items()]


def _matrix(result: Evaluation) -> list[tuple[Any, list[tuple[int, float]]]]:
    """For each label shown, its counts and their shares of its rows."""
    counts = result.counts
    errors = counts.support + counts.predicted - 2 * counts.correct
    present = np.flatnonzero(counts.present)
    shown = np.sort(present[np.argsort(-errors[present], kind="stable")[:_MATRIX_CLASSES]])
    cells = result.confusion[shown][:, shown].toarray()
    shares = np.minimum(cells / np.maximum(counts.support[shown], 1)[:, None], 1)
    return [
        (result.classes[label], list(zip(row.tolist(), share.tolist(), strict=True)))
        for label, row, share in zip(shown, cells, shares, strict=True)
    ]


def _learning_charts(info: Mapping[str, Any]) -> dict[str, str]:
    """A chart per measure: the curves `train_loss` and `dev_loss` share one."""
    measures: dict[str, dict[str, list[float]]] = {}
    for name, values in info.get("curves", {}).items():
        part, _, measure = name.partition("_")
        if values:
            measures.setdefault((measure or part).replace("_", " ").capitalize(), {})[part] = values
    return {
        name: charts.learning_chart(name, series, info.get("best_epoch"))
        for name, series in measures.items()
    }
