"""A fitted classifier: a scorer, the classes and a decision rule."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

import numpy as np

from tallygram.classify.decision import Decision, Decisions
from tallygram.classify.scorer import Scorer, Scores, Share
from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch
from tallygram.io.conforming import conform
from tallygram.io.container import Stored, require, write_model
from tallygram.io.frames import blocks, to_batch
from tallygram.runtime.errors import InputError
from tallygram.runtime.parallel import ordered_map, thread_count

T = TypeVar("T")

# A block's text, features and scores should stay in a core's cache.
_BLOCK_BYTES = 1 << 18
_BLOCK_SCORES = 1 << 17


@dataclass(frozen=True)
class Explanation:
    """Why a text got a label. The bias and the shares add up to the score."""

    label: Any
    probability: float
    score: float
    bias: float
    shares: list[Share]


class Predictor:
    """All that a fitted classifier does, except train.

    `X` is any iterable of texts, a column, or a table with the columns it was trained on.
    """

    scorer_: Scorer
    classes_: np.ndarray
    decision_: Decision
    summary_: dict[str, Any]  # JSON facts about its training.
    threads: int | None
    file_name: str | None = None  # Without its folder, if the model was loaded from a file.

    @staticmethod
    def of(
        scorer: Scorer,
        classes: np.ndarray,
        decision: Decision,
        summary: dict[str, Any],
        threads: int | None = None,
    ) -> "Predictor":
        model = Predictor()
        model.scorer_, model.classes_, model.decision_ = scorer, classes, decision
        model.summary_, model.threads = summary, threads
        return model

    def predict(self, X: Any) -> Any:
        """An array with each row's label or, from a multi-label model, a list of lists."""
        if self.decision_.multilabel:
            chosen = self.decision_.chosen(self.predict_proba(X))
            if self.summary_.get("indicator"):
                return chosen.astype(np.int64)
            return [self.classes_[row].tolist() for row in chosen]
        return self.classes_[np.concatenate(self._map(lambda s: s.values.argmax(axis=1), X))]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Rows by classes, in the order of `classes_`."""
        return np.concatenate(self._map(lambda s: self.decision_.probabilities(s.values), X))

    def scores(self, X: Any) -> Scores:
        """Each class's raw score, and whether the model knows anything in each row."""
        return Scores(*map(np.concatenate, zip(*self._map(lambda s: s, X), strict=True)))

    def decide(
        self,
        X: Any,
        top_k: int | None = None,
        threshold: float | None = None,
        precision: float | None = None,
    ) -> Decisions:
        """Each row's best classes, and which of them are sure enough to act on.

        `top_k` defaults to one class, or to all for a multi-label model. `precision` takes the
        threshold from the rows that were held out in training.
        """
        if top_k is None:
            top_k = len(self.classes_) if self.decision_.multilabel else 1
        threshold = self.decision_.checked_threshold(top_k, threshold, precision)
        parts = self._map(lambda scores: self.decision_.decide(scores, top_k, threshold), X)
        return Decisions(*map(np.concatenate, zip(*parts, strict=True)))

    def explain(self, text: Any, label: Any = None) -> Explanation:
        """Each word's share of the score of `label`, by default the likeliest one.

        For a model of several columns, give one row: a dict of cells, or a table.
        """
        if isinstance(text, dict):
            text = {name: [cell] for name, cell in text.items()}
        row = self._batch([text] if isinstance(text, str) else text)
        if len(row) != 1:
            raise InputError(f"explain takes one text or row; got {len(row)}.")
        probabilities = self.predict_proba(row)[0]
        classes = self.classes_.tolist()
        if label is not None and label not in classes:
            raise InputError(f"The model has no label {label!r}.")
        index = int(probabilities.argmax()) if label is None else classes.index(label)
        bias, shares = self.scorer_.contributions(row, index)
        score = bias + math.fsum(share.share for share in shares)
        return Explanation(classes[index], float(probabilities[index]), score, bias, shares)

    def strongest_features(self, count: int = 10) -> dict[Any, list[tuple[str, float]]]:
        """For each label, the features that speak for it most, with their weights."""
        return dict(zip(self.classes_.tolist(), self.scorer_.strongest(count), strict=True))

    def info(self) -> dict[str, Any]:
        """What the model is, what it reads and how it was trained."""
        return {
            "kind": self.scorer_.kind,
            "classes": self.classes_.tolist(),
            "multilabel": self.decision_.multilabel,
            "columns": self.scorer_.roles.to_json(),
            **self.scorer_.describe(),
            **self.summary_,
        }

    def save(self, path: PathLike) -> None:
        """Write a `.tgm` file, whole or not at all."""
        write_model(path, self.stored())

    def stored(self) -> Stored:
        settings, arrays = self.scorer_.stored()
        common = {
            "roles": self.scorer_.roles.to_json(),
            "classes": self.classes_.tolist(),
            "decision": asdict(self.decision_),
            "summary": self.summary_,
        }
        return Stored(self.scorer_.kind, settings | common, arrays)

    @staticmethod
    def restore(stored: Stored, scorer: Scorer, threads: int | None) -> "Predictor":
        classes, rule = class_array(stored.settings["classes"]), stored.settings["decision"]
        decision = Decision(
            rule["link"],
            float(rule["temperature"]),
            tuple(map(float, rule["thresholds"])),
            tuple((float(reached), float(at)) for reached, at in rule["precision_curve"]),
        )
        require(classes.shape == (scorer.width,) and scorer.width, "its labels do not fit it")
        require(len(decision.thresholds) in (0, scorer.width), "its thresholds do not fit it")
        require(1e-9 < decision.temperature < 1e9, "its temperature is out of range")
        return Predictor.of(scorer, classes, decision, dict(stored.settings["summary"]), threads)

    def _batch(self, rows: Any) -> Batch:
        return conform(to_batch(rows), self.scorer_.roles)

    def _map(self, finish: Callable[[Scores], T], rows: Any) -> list[T]:
        """Score block by block, and reduce each block's scores in the thread that made them."""
        scorer = self.scorer_
        if type(rows) is list and len(rows) == 1 and type(rows[0]) is str:
            return [finish(scorer.text_scores(rows[0]))]
        threads = thread_count(self.threads)
        outer, inner, scale = (
            (1, threads, 64) if scorer.has_own_threads else (threads, 1, scorer.block_share)
        )
        parts = blocks(rows, int(scale * _BLOCK_BYTES), int(scale * _BLOCK_SCORES / scorer.width))
        return list(
            ordered_map(lambda b: finish(scorer.scores(self._batch(b), inner)), parts, outer)
        )


def class_array(labels: list[Any]) -> np.ndarray:
    """Numbers and truth values as a typed array; strings as objects, so that they stay `str`."""
    plain = len({type(label) for label in labels}) == 1 and not isinstance(labels[0], str)
    return np.array(labels) if plain else np.array(labels, dtype=object)
