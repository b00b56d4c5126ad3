"""The wrong predictions that a model was surest of, with what misled it."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tallygram.classify.analyse.highlight import HighlightedColumn, excerpt, highlight_row
from tallygram.classify.analyse.results import Evaluation
from tallygram.classify.analyse.stages import cascade_stages
from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.from_files import row_files
from tallygram.classify.metrics.measures import has_label
from tallygram.classify.predictor import Explanation, Predictor
from tallygram.runtime.errors import InputError

_EXCERPT = 500


class Mistake(NamedTuple):
    probability: float  # Of the surest wrong label; 0 if labels were only missed.
    row: int
    file: str | None  # Without its folder, since a report is passed around.
    labels: list[Any]
    given: dict[Any, float]  # Every label that the model gave, with its probability.
    explanation: Explanation  # Of the surest wrong label, or else of a missed one.
    columns: list[HighlightedColumn]
    stage: str | None  # The one that answered, in a cascade.


def confident_mistakes(
    model: Predictor, data: Dataset, result: Evaluation, count: int
) -> list[Mistake]:
    """Rows that were given a wrong label, the surest first; then rows that only lack one."""
    if count < 0:
        raise InputError(f"mistakes must be zero or more; got {count}")
    wrong = np.flatnonzero(~result.correct)
    confidence = _surest_wrong_label(result, wrong)
    found, files = [], row_files(data)
    for rank in np.argsort(-confidence, kind="stable")[:count].tolist():
        at = int(wrong[rank])
        row, own, chosen = data.batch.slice(at, at + 1), data.labels[[at]], result.chosen[[at]]
        probabilities = model.predict_proba(row)[0].tolist()
        ranked = sorted(chosen.indices.tolist(), key=lambda c: -probabilities[c])
        surplus = [c for c in ranked if c not in own.indices]
        missed = [c for c in own.indices if c not in ranked and c < len(probabilities)]
        subject = result.classes[(surplus or missed or ranked or [np.argmax(probabilities)])[0]]
        explanation = model.explain(row, subject)
        columns = [
            column._replace(pieces=excerpt(column.pieces, _EXCERPT))
            for column in highlight_row(explanation, model.scorer_.roles, row)
        ]
        mistake = Mistake(
            float(confidence[rank]),
            int(row.rows[0]),
            None if files is None else Path(files[at]).name,
            [result.classes[c] for c in own.indices],
            {result.classes[c]: probabilities[c] for c in ranked},
            explanation,
            columns,
            None if (stages := cascade_stages(model, row)) is None else str(stages[0]),
        )
        found.append(mistake)
    return found


def _surest_wrong_label(result: Evaluation, rows: np.ndarray) -> np.ndarray:
    """For each of these rows, the highest probability of a label that it was wrongly given."""
    classes = result.outcomes.classes[rows]
    pairs = np.repeat(rows, classes.shape[1]), classes.ravel()
    wrongly_given = has_label(result.chosen, *pairs) & ~has_label(result.labels, *pairs)
    return (result.outcomes.probabilities[rows] * wrongly_given.reshape(classes.shape)).max(axis=1)
