"""The wrong predictions that a model was surest of, with the words that misled it."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tallygram.classify.analyse.highlight import Highlight, excerpt, highlight, texts_of
from tallygram.classify.analyse.results import Evaluation
from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.from_files import row_files
from tallygram.classify.predictor import Predictor
from tallygram.runtime.errors import InputError

_EXCERPT = 500


class Mistake(NamedTuple):
    probability: float
    row: int
    file: str | None  # Without its folder, since a report is passed around.
    labels: list[Any]
    predicted: Any
    columns: dict[str, list[Highlight]]


def confident_mistakes(
    model: Predictor, data: Dataset, result: Evaluation, count: int
) -> list[Mistake]:
    """Rows whose likeliest label is not theirs, the surest first."""
    if count < 0:
        raise InputError(f"mistakes must be zero or more; got {count}")
    confidence = result.outcomes.probabilities[:, 0]
    wrong = np.flatnonzero(~result.likeliest_is_right)
    found, files = [], row_files(data)
    for at in wrong[np.argsort(-confidence[wrong], kind="stable")[:count]].tolist():
        row, predicted = (
            data.batch.slice(at, at + 1),
            result.classes[result.outcomes.classes[at, 0]],
        )
        texts = texts_of(model, {name: cells[0].as_py() for name, cells in row.columns.items()})
        marked = highlight(model.explain(row, predicted), texts)
        columns = {name: excerpt(pieces, _EXCERPT) for name, pieces in marked.items()}
        labels = [result.classes[label] for label in data.labels[[at]].indices]
        place = int(row.rows[0]), None if files is None else Path(files[at]).name
        found.append(Mistake(float(confidence[at]), *place, labels, predicted, columns))
    return found
