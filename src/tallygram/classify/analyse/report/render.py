"""An evaluation as one HTML page, with no script and no outside asset."""

from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined

from tallygram import __version__
from tallygram.classify.analyse.report import charts
from tallygram.classify.analyse.report.mistakes import Mistake
from tallygram.classify.analyse.results import TARGET_PRECISIONS, Evaluation, threshold_text
from tallygram.classify.data.dataset import Dataset
from tallygram.classify.predictor import Predictor
from tallygram.io.atomic import PathLike, atomic_output

_MATRIX_CLASSES = 80
_CONFUSIONS = 10


def write_report(
    path: PathLike,
    result: Evaluation,
    data: Dataset,
    info: Mapping[str, Any],
    mistakes: list[Mistake],
    model: Predictor | None = None,
) -> None:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        percent="{:.1%}".format, number="{:,}".format, threshold=threshold_text
    )
    template = files(__package__).joinpath("report.html").read_text("utf-8")
    page = environment.from_string(template).render(
        result=result,
        model=info.get("model", info["kind"]),
        version=__version__,
        automation=list(map(result.automation, TARGET_PRECISIONS)),
        commonest=result.counts.support.max() / result.rows,
        labels=sorted(result.per_class.items(), key=lambda item: item[1]["f1"]),
        confusions=result.confusions(_CONFUSIONS),
        matrix=_matrix(result),
        coverage=charts.coverage_chart(result),
        calibration=charts.calibration_chart(result),
        learning=_learning_charts(info),
        mistakes=mistakes,
    )
    with atomic_output(path) as file:
        file.write(page.encode("utf-8", "replace"))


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
