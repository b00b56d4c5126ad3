"""What each endpoint says about a list of texts or rows."""

from typing import Any

import numpy as np
import pyarrow as pa

from tallygram.classify.analyse.highlight import highlight_row
from tallygram.classify.analyse.stages import cascade_stages
from tallygram.classify.decision import Cutoffs, Decision, Decisions
from tallygram.classify.predictor import Predictor
from tallygram.io.batch import Batch, list_column, number_column, string_column
from tallygram.io.roles import Roles
from tallygram.io.tables.cells import text_of
from tallygram.io.utf8 import Utf8
from tallygram.lm.model import NgramModel
from tallygram.runtime.errors import InputError
from tallygram.serve.schema import MAX_TOP_K, ClassifyQuery, ExplainQuery, ModelInfo, ScoreQuery

# An answer with an entry per word is some fifty times the size of its text.
MAX_DETAILED_CHARACTERS = 200_000

_PRECISIONS = (0.8, 0.9, 0.95, 0.99)  # Offered where a model can reach them.

Answers = list[dict[str, Any]]
ServedModel = Predictor | NgramModel


class TooLargeError(InputError):
    """A request is past a limit."""


def kind_of(model: ServedModel) -> str:
    return "language model" if isinstance(model, NgramModel) else "classifier"


def describe(name: str, model: ServedModel) -> ModelInfo:
    """Only what a client needs: nothing here comes from the training text."""
    if isinstance(model, NgramModel):
        about: ModelInfo = {"name": name, "kind": "language model", "endpoints": ["score"]}
        return about | {"order": model.order, "ngrams": model.counts, "unit": model.splitter.unit}
    roles = model.scorer_.roles
    return {
        "name": name,
        "kind": model.scorer_.kind,
        "endpoints": ["classify", "explain"],
        "classes": model.classes_.tolist(),
        "multilabel": model.decision_.multilabel,
        "columns": {**dict.fromkeys(roles.text, "text"), **roles.features},
        "precisions": [p for p in _PRECISIONS if model.decision_.shared_threshold(p) is not None],
    }


def classify(model: Predictor, items: list[Any], query: ClassifyQuery) -> Answers:
    rule, table = model.decision_, _table(model, items)
    # A multi-label model ranks all its labels, which a row's confidence depends on.
    ranks = None if rule.multilabel else query.top_k
    decided = model.decide(table, ranks, query.threshold, query.precision)
    rows = zip(
        decided.classes[decided.indices[:, 0]].tolist(),
        decided.probabilities[:, 0].tolist(),
        decided.accepted[:, 0].tolist(),
        decided.familiar.tolist(),
        strict=True,
    )
    answers = [
        {"label": label, "probability": p, "needs_review": not accepted, "familiar": familiar}
        for label, p, accepted, familiar in rows
    ]
    further: dict[str, list[Any]] = {}
    if rule.multilabel:
        given = zip(decided.indices, decided.accepted, strict=True)
        further["labels"] = [decided.classes[own[ok][:MAX_TOP_K]].tolist() for own, ok in given]
    if query.top_k or query.precision:
        cutoffs = rule.cutoffs(None, query.threshold, query.precision)
        if query.top_k:
            further["top"] = _top(decided, query.top_k, _thresholds(rule, cutoffs, decided))
        if cutoffs is not None and cutoffs.whole_rows:
            further |= _confidence(rule, cutoffs, decided)
    if (stages := cascade_stages(model, table)) is not None:
        further["stage"] = stages.tolist()
    for name, cells in further.items():
        for answer, cell in zip(answers, cells, strict=True):
            answer[name] = cell
    return answers


def _top(decided: Decisions, count: int, thresholds: np.ndarray | None) -> list[Answers]:
    indices = decided.indices[:, :count]
    columns = {"label": decided.classes[indices], "probability": decided.probabilities[:, :count]}
    if thresholds is not None:
        columns["threshold"] = thresholds[indices]
    return [
        [dict(zip(columns, entry, strict=True)) for entry in zip(*row, strict=True)]
        for row in zip(*(column.tolist() for column in columns.values()), strict=True)
    ]


def _thresholds(rule: Decision, cutoffs: Cutoffs | None, decided: Decisions) -> np.ndarray | None:
    """The probability that each class needs, if any."""
    if cutoffs is None or cutoffs.whole_rows:
        return np.array(rule.thresholds) if rule.multilabel else None
    return _needed(cutoffs, np.arange(len(decided.classes)))


def _confidence(rule: Decision, cutoffs: Cutoffs, decided: Decisions) -> dict[str, list[Any]]:
    """The chance that each row's whole set of labels is right, and the chance that it needs."""
    probabilities = np.empty_like(decided.probabilities)
    np.put_along_axis(probabilities, decided.indices, decided.probabilities, axis=1)
    return {
        "confidence": rule.confidence(probabilities).tolist(),
        "confidence_threshold": _needed(cutoffs, probabilities.argmax(axis=1)).tolist(),
    }


def _needed(cutoffs: Cutoffs, classes: np.ndarray) -> np.ndarray:
    """Infinite, and so null in JSON, for a class that is never accepted."""
    thresholds = np.broadcast_to(cutoffs.for_labels(classes), classes.shape)
    return np.where(thresholds > 1, np.inf, thresholds)


def explain(model: Predictor, items: list[Any], query: ExplainQuery) -> Answers:
    _check_detail(items)
    answers = []
    for item in items:
        row = _table(model, [item])
        found = model.explain(row, query.label)
        columns = [
            column._asdict() | {"pieces": [piece._asdict() for piece in column.pieces]}
            for column in highlight_row(found, model.scorer_.roles, row)
        ]
        details: dict[str, Any] = {
            "shares": [share._asdict() for share in found.shares],
            "highlights": {c["name"]: c.pop("pieces") for c in columns if c["kind"] == "text"},
            "columns": columns,
        }
        if (stages := cascade_stages(model, row)) is not None:
            details["stage"] = stages.tolist()[0]
        answers.append(vars(found) | details)
    return answers


def score(model: NgramModel, items: list[str], query: ScoreQuery) -> Answers:
    texts = Utf8.of_texts(items)
    scores = model.measure(texts)
    names = ("log_prob", "perplexity", "perplexity_without_oov", "tokens", "oov")
    columns = [getattr(scores, name).tolist() for name in names]
    answers = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    if query.per_token:
        _check_detail(items)
        for answer, tokens in zip(answers, model.measure_tokens(texts), strict=True):
            answer["per_token"] = [token._asdict() for token in tokens]
    return answers


def _table(model: Predictor, items: list[Any]) -> Any:
    roles = model.scorer_.roles
    if isinstance(items[0], str):
        if not roles.only_text:
            raise InputError(f"This model reads the columns {roles.names}: send `row` or `rows`.")
        return items
    for row in items:
        if missing := [name for name in roles.names if name not in row]:
            raise InputError(f"A row lacks the column {missing[0]!r}. Send null for an empty cell.")
        if wrong := [name for name in roles.text if not isinstance(row[name], str | None)]:
            raise InputError(f"The column {wrong[0]!r} must hold text.")
    if roles.only_text:
        return [row[roles.only_text] or "" for row in items]
    columns = {name: _column(roles, name, [row[name] for row in items]) for name in roles.names}
    return Batch(columns, np.arange(len(items)))


def _column(roles: Roles, name: str, cells: list[Any]) -> pa.Array:
    """Cells of mixed types become text, which the model reads as it would read a file's."""
    kind, types = roles.features.get(name), set(map(type, cells)) - {type(None)}
    if kind == "tokens" and types <= {list}:
        return list_column([cell or [] for cell in cells])
    if kind == "number" and types <= {int, float} and all(abs(c or 0) < 1e300 for c in cells):
        return number_column(np.array(cells, np.float64))
    return string_column(list(map(text_of, cells)))


def _check_detail(items: list[Any]) -> None:
    if sum(len(str(item)) for item in items) > MAX_DETAILED_CHARACTERS:
        raise TooLargeError(
            f"Word-by-word answers take at most {MAX_DETAILED_CHARACTERS:,} characters a request."
        )
