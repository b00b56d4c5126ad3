"""What each endpoint says about a list of texts or rows."""

from typing import Any

import numpy as np
import pyarrow as pa

from tallygram.classify.analyse.highlight import highlight_row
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
    }


def classify(model: Predictor, items: list[Any], query: ClassifyQuery) -> Answers:
    multilabel, top_k = model.decision_.multilabel, query.top_k
    ranks = MAX_TOP_K if multilabel else top_k
    decided = model.decide(_table(model, items), ranks, query.threshold, query.precision)
    rows = zip(
        model.classes_[decided.indices].tolist(),
        decided.probabilities.tolist(),
        decided.accepted.tolist(),
        decided.familiar.tolist(),
        strict=True,
    )
    answers = []
    for labels, probabilities, accepted, familiar in rows:
        answer = {
            "label": labels[0],
            "probability": probabilities[0],
            "needs_review": not accepted[0],
            "familiar": familiar,
        }
        if multilabel:
            answer["labels"] = labels[: sum(accepted)]
        if top_k:
            ranked = zip(labels[:top_k], probabilities, strict=False)
            answer["top"] = [{"label": label, "probability": p} for label, p in ranked]
        answers.append(answer)
    if top_k and (thresholds := _thresholds(model, query)) is not None:
        for answer, own in zip(answers, thresholds[decided.indices].tolist(), strict=True):
            for entry, threshold in zip(answer["top"], own, strict=False):
                entry["threshold"] = threshold
    return answers


def _thresholds(model: Predictor, query: ClassifyQuery) -> np.ndarray | None:
    """The probability that each class needs under this query, if any."""
    rule = model.decision_
    asked = rule.cutoffs(None, query.threshold, query.precision)
    if asked is None or asked.whole_rows:
        return np.array(rule.thresholds) if rule.multilabel else None
    width = len(model.classes_)
    return np.broadcast_to(asked.for_labels(np.arange(width)), width)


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
        details = {
            "shares": [share._asdict() for share in found.shares],
            "highlights": {c["name"]: c.pop("pieces") for c in columns if c["kind"] == "text"},
            "columns": columns,
        }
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
