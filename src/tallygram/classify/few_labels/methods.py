"""The ways to make a model from some of a sample's labelled rows, which folds can then compare."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.embedding.frozen import FrozenEncoder
from tallygram.classify.ensemble.policy import FEWEST_HELD_OUT_ROWS
from tallygram.classify.few_labels.rows import Sample, one_label_each, together
from tallygram.classify.few_labels.self_training import (
    SelfTraining,
    can_self_train,
    fit_with_guesses,
    regression,
    scores_of,
)
from tallygram.classify.few_labels.space import EncoderSpace, encoder_space
from tallygram.classify.learner import FitResult, Learner, plain_decision
from tallygram.classify.linear.shrink import shrink
from tallygram.classify.neural.encoder.scorer import EncoderScorer
from tallygram.classify.predictor import Predictor
from tallygram.classify.scorer import Scores
from tallygram.classify.tuning import HeldOut
from tallygram.classify.validation import FOLDS, silenced, tuning_folds
from tallygram.io.roles import Roles

# From here on, the learner's n-grams and tuning may gain more than the unlabelled rows do.
_ROWS_FOR_ORDINARY, _ROWS_A_LABEL_FOR_ORDINARY = 200, 10
_ENOUGH_HELD_OUT_ROWS = 1500
_STUDENT_FOLDS = 3


class Method(ABC):
    self_trains = False
    is_serial = False  # Whether it uses one thread, so that folds should run side by side.

    def folds(self, people: Dataset, seed: int) -> np.ndarray:
        return tuning_folds(people, seed, _ENOUGH_HELD_OUT_ROWS)

    @abstractmethod
    def fit(self, people: Dataset) -> tuple[FitResult, Dataset]:
        """The model, and all the rows that it learned from."""

    @abstractmethod
    def held_out_scores(self, people: Dataset, others: Dataset) -> Scores:
        """The scores that the model of `people` gives to other rows of the sample."""


@dataclass(eq=False)
class Ordinary(Method):
    """The learner's own training, with the names as further rows."""

    learner: Learner
    sample: Sample

    def folds(self, people: Dataset, seed: int) -> np.ndarray:
        most = 1 if getattr(self.learner, "fine_tune", False) else FOLDS
        return tuning_folds(people, seed, _ENOUGH_HELD_OUT_ROWS, most)

    def fit(self, people: Dataset) -> tuple[FitResult, Dataset]:
        return self.fit_rows(together(people, self.sample.names))

    def fit_rows(self, rows: Dataset) -> tuple[FitResult, Dataset]:
        with silenced():  # Its notes on held-out rows would be of the wrong ones.
            result = self.learner.train(self.learner.weighted(rows), None)
        if size := getattr(self.learner, "max_size", None):
            whole = Predictor.of(result.scorer, rows.classes, plain_decision(rows), {})
            result = replace(result, scorer=shrink(whole, size).scorer_)
        return result, rows

    def held_out_scores(self, people: Dataset, others: Dataset) -> Scores:
        return HeldOut.of(self.fit(people)[0].scorer, others, self.learner.threads).scores


@dataclass(eq=False)
class EncoderHead(Method):
    """Logistic regression on a frozen encoder; with `training`, on its own guesses too."""

    learner: Learner
    sample: Sample
    encoder: FrozenEncoder
    space: EncoderSpace
    training: SelfTraining | None = None

    is_serial = True

    def __post_init__(self) -> None:
        self.self_trains = self.training is not None

    def _weights(self, people: Dataset) -> tuple[np.ndarray, Dataset]:
        rows = together(people, self.sample.names)
        weights = regression(self.space, self.learner.weighted(rows))
        if self.training is None:
            return weights, rows
        guesses = self.training.guesses(people, weights)
        rows = together(rows, guesses)
        return fit_with_guesses(self.space, self.learner.weighted(rows), len(guesses)), rows

    def fit(self, people: Dataset) -> tuple[FitResult, Dataset]:
        weights, rows = self._weights(people)
        head, roles = self.space.head(weights), Roles(people.roles.text)
        return FitResult(EncoderScorer(self.encoder.embedder, head, roles)), rows

    def held_out_scores(self, people: Dataset, others: Dataset) -> Scores:
        values = scores_of(self.space, self._weights(people)[0], others)
        return Scores(values, self.encoder.embed(others).known)


@dataclass(eq=False)
class Distilled(Method):
    """A linear model, taught by people's labels and by the teacher's for the other rows."""

    student: Ordinary
    teacher: Method

    @classmethod
    def of(cls, learner: Learner, sample: Sample, teacher: Method) -> "Distilled":
        linear = _changed(learner, pretrained=None, fine_tune=False, device=None)
        return cls(Ordinary(linear, sample), teacher)

    def folds(self, people: Dataset, seed: int) -> np.ndarray:
        """Fewer and larger ones, since each trains on the whole sample."""
        folds = self.teacher.folds(people, seed)
        return np.where(folds < 0, folds, folds % _STUDENT_FOLDS)

    def fit(self, people: Dataset) -> tuple[FitResult, Dataset]:
        sample = self.student.sample
        answers = self.teacher.held_out_scores(people, sample.unlabelled)
        return self._taught(people, sample, answers)

    def fit_whole(self, people: Dataset, whole: Sample) -> tuple[FitResult, Dataset]:
        """With more unlabelled rows than the teacher's sample has. No embedding is kept."""
        teacher, threads = self.teacher.fit(people)[0].scorer, self.student.learner.threads
        answers = HeldOut.of(teacher, whole.unlabelled, threads).scores
        return self._taught(whole.labelled, whole, answers)

    def _taught(
        self, people: Dataset, sample: Sample, answers: Scores
    ) -> tuple[FitResult, Dataset]:
        rows = one_label_each(sample.unlabelled, answers.values.argmax(axis=1))
        if rows.multilabel:
            rows = replace(rows, labels=csr_array(answers.values > 0, dtype=np.float32))
        return self.student.fit_rows(together(people, sample.names, rows.select(answers.known)))

    def held_out_scores(self, people: Dataset, others: Dataset) -> Scores:
        return HeldOut.of(self.fit(people)[0].scorer, others, self.student.learner.threads).scores


def suits_head(learner: Learner, people: Dataset) -> bool:
    """Whether a head on a frozen encoder is worth trying beside the learner's own training."""
    is_frozen = getattr(learner, "pretrained", None) and not getattr(learner, "fine_tune", False)
    return bool(is_frozen) and can_self_train(people)


def candidate_methods(learner: Any, sample: Sample, distil: bool) -> list[Method]:
    """The likeliest to be best comes first."""
    people = sample.labelled
    ordinary = Ordinary(_changed(learner, max_size=None) if distil else learner, sample)
    if not suits_head(learner, people):
        return [ordinary]
    encoder = FrozenEncoder.of(learner.pretrained, people, learner.threads)
    space = encoder_space(encoder, sample)
    if getattr(learner, "optimise", None) == "macro-f1" and learner.class_weight is None:
        learner = _changed(learner, class_weight="balanced")
    trainings = [SelfTraining(space, sample), None] if len(sample.unlabelled) else [None]
    heads: list[Method] = [EncoderHead(learner, sample, encoder, space, t) for t in trainings]
    enough = max(_ROWS_FOR_ORDINARY, _ROWS_A_LABEL_FOR_ORDINARY * len(people.classes))
    if len(people) < (FEWEST_HELD_OUT_ROWS if people.roles.features else enough):
        return heads
    return [*heads, ordinary] if len(sample.unlabelled) > len(people) else [ordinary, heads[0]]


def _changed(learner: Learner, **options: Any) -> Learner:
    return learner.__sklearn_clone__().set_params(**options)
