"""`Classifier`: tries the members on held-out folds, blends them, and trains them on everything."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.ensemble.ngram_members import Group, Trainer, groups_for
from tallygram.classify.ensemble.selection import Choice, choose, lean_to_rare
from tallygram.classify.ensemble.stacking import Blend
from tallygram.classify.estimate import fit_and_evaluate_decision
from tallygram.classify.learner import FitResult
from tallygram.classify.linear.fit import Linear, columns_for, linear_scorer, tallies_of
from tallygram.classify.linear.learner import LinearLearner
from tallygram.classify.metrics.folds import scarce_classes
from tallygram.classify.options import AutoOptions
from tallygram.classify.scorer import Scorer, Scores
from tallygram.classify.validation import (
    NEVER_HELD_OUT,
    NEWEST_SHARE,
    out_of_fold,
    single_fold,
    split,
    tuning_rows,
)
from tallygram.io.names import listed
from tallygram.runtime.errors import InputError, require_extra
from tallygram.runtime.notes import note, progress
from tallygram.runtime.parallel import blas_threads, ordered_map, thread_count
from tallygram.text.featuriser import Featuriser
from tallygram.text.fit import FittedFeatures, NoFeaturesError

_FOLDS = 5
_ROWS_MIXED = 1 << 14
_TOO_FEW_ROWS = 30  # To learn a blend from.
_NEEDED_ROWS = 1500
# Past those, folds are left out at any of these: held-out rows, their scores, and weights visited.
_ENOUGH_ROWS, _ENOUGH_SCORES, _ENOUGH_WORK = 12_000, 1 << 21, 4e8
_ENOUGH_FOR_THRESHOLDS = 50_000  # Rows: a rare label's threshold needs some dozens of its own.


class Classifier(AutoOptions, LinearLearner):
    """The default: chooses its features, regularisation and blend of linear models by itself."""

    name = "auto"

    def train(self, data: Dataset, dev: Dataset | None) -> FitResult:
        if data.weights is not None:  # The members' costs suit rows that weigh about 1.
            data = replace(data, weights=data.weights / (data.weights.mean() or 1))
        if dev is not None and (absent := _absent_labels(data, dev)):
            note(
                f"The dev rows lack {listed(absent, 5)}, which the model would "
                "learn never to give. It is tuned on folds of the training rows instead."
            )
            dev = None
        with blas_threads(1):  # Its sums differ between thread counts, and idle threads spin.
            return self._train(data, dev)

    def _train(self, data: Dataset, dev: Dataset | None) -> FitResult:
        threads, encoder = thread_count(self.threads), None
        if self.pretrained:
            if self.max_size:
                raise InputError("A model with a pretrained encoder cannot be shrunk to max_size.")
            require_extra("neural", "torch", "transformers")
            from tallygram.classify.ensemble.pretrained import EncoderMember

            encoder = EncoderMember(self.pretrained, data, threads)
        groups = groups_for(data, threads)
        folds = _folds(data, groups, self.seed) if dev is None else np.zeros(0)
        held_out = data.select(folds >= 0) if dev is None else dev
        if len(held_out) < _TOO_FEW_ROWS:
            note("There are too few distinct rows to tune the model, or to estimate accuracy.")
            usual = [member.usual for group in groups for member in group.members]
            choice = Choice(
                Blend(np.array(usual + [1.0] * bool(encoder)), np.zeros(1)),
                np.zeros(0),
                np.zeros(0),
            )
            decision, summary = None, dict[str, Any]()
        else:
            members, known = self._held_out_scores(groups, data, folds, dev)
            if encoder:
                members = np.concatenate([members, encoder.held_out_scores(folds, dev)[None]])
                known |= encoder.known(held_out)
            choice = choose(groups, members, held_out, self.seed, threads)
            if self.optimise == "macro-f1" and not data.multilabel:
                choice = lean_to_rare(choice, held_out, data.class_counts)
            decision, summary = fit_and_evaluate_decision(Scores(choice.scores, known), held_out)
            names = [f"{group.name}, {member}" for group in groups for member in group.members]
            shares = zip([*names, "pretrained encoder"], choice.say.tolist(), strict=False)
            summary = {"blend": {name: round(say, 3) for name, say in shares if say}} | summary
        scorer = self._refitted(groups, choice.blend, data)
        if encoder and choice.blend.weights[-1]:
            scorer = encoder.beside(scorer, choice.blend)
        return FitResult(scorer, decision, summary)

    def _held_out_scores(
        self, groups: Sequence[Group], data: Dataset, folds: np.ndarray, dev: Dataset | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Members by rows by columns, and whether each row has a known word."""

        def work(train: Dataset, held_out: Dataset, threads: int) -> list[np.ndarray]:
            def scores(group: Group) -> tuple[np.ndarray, np.ndarray]:
                try:
                    return Trainer.of(group, train, self.seed, inner).scores(held_out)
                except NoFeaturesError:
                    shape = len(held_out), len(group.members), columns_for(data)
                    return np.zeros(shape, np.float32), np.zeros(len(held_out), bool)

            outer, inner = _shared_out(threads, data)
            parts, known = zip(*ordered_map(scores, groups, outer), strict=True)
            return [np.concatenate(parts, axis=1), known[0]]

        if dev is None:
            # Many classes keep the threads busy within a fold, which takes less memory.
            together = _shared_out(2, data)[0] > 1
            scores, known = out_of_fold(data, folds, work, self.threads, side_by_side=together)
        else:
            scores, known = work(data, dev, thread_count(self.threads))
        return np.ascontiguousarray(scores.transpose(1, 0, 2)), known

    def _refitted(self, groups: Sequence[Group], blend: Blend, data: Dataset) -> Scorer:
        outer, inner = _shared_out(thread_count(self.threads), data)
        weights = np.split(blend.weights, np.cumsum([len(group.members) for group in groups]))
        used = [(group, own) for group, own in zip(groups, weights, strict=False) if own.any()]
        trainers = list(
            ordered_map(lambda pair: Trainer.of(pair[0], data, self.seed, inner), used, outer)
        )
        fitted = _side_by_side(trainers)
        model = Linear.zeros(fitted.size, columns_for(data))
        matrices = np.split(model.matrix, np.cumsum([trainer.fitted.size for trainer in trainers]))
        biases = np.zeros((len(used), len(model.bias)), np.float32)
        with progress("Training on all rows", len(used)) as advance:
            for _ in ordered_map(
                lambda n: trainers[n].add_blend(used[n][1], matrices[n], biases[n]),
                range(len(used)),
                outer,
            ):
                advance(1)
        model.bias[:] = blend.mixed(biases.sum(axis=0)) + blend.bias
        if blend.mixing is not None:
            for rows in np.array_split(model.matrix, fitted.size // _ROWS_MIXED + 1):
                rows[:] = blend.mixed(rows)
        if len(model.bias) > 1 and not data.multilabel:
            # The softmax ignores what all classes share, and explanations should too.
            np.subtract(model.matrix, model.matrix.mean(axis=1, keepdims=True), out=model.matrix)
            model.bias[:] -= model.bias.mean()
        return linear_scorer(fitted, model, len(data.classes))


def _absent_labels(data: Dataset, dev: Dataset) -> list[Any]:
    """Common ones. Any other mix of labels may be the one that the user expects to meet."""
    scarce = scarce_classes(data.class_counts, dev.class_counts)
    return data.classes[scarce[dev.class_counts[scarce] == 0]].tolist()


def _shared_out(threads: int, data: Dataset) -> tuple[int, int]:
    """Threads for groups and, within each, for sixteen classes at a time."""
    return (
        (1, threads)
        if columns_for(data) > 32
        else (threads, 1 + (threads > 1 and columns_for(data) > 16))
    )


def _folds(data: Dataset, groups: Sequence[Group], seed: int) -> np.ndarray:
    """Each row's fold. Large data holds out only as much as it takes to choose well."""
    columns = columns_for(data)
    if data.times is None:
        folds = split(data, _FOLDS, seed)
    else:
        folds = single_fold(tuning_rows(data, NEWEST_SHARE, seed))
    if folds.min() == folds.max():
        return np.full(len(data), NEVER_HELD_OUT)
    enough = _ENOUGH_FOR_THRESHOLDS if data.multilabel else _ENOUGH_ROWS
    rows = min(enough, max(_NEEDED_ROWS, _ENOUGH_SCORES // columns))
    tallies = [t for group in groups for t in tallies_of(data, group.families, 1)]
    work = (
        sum(len(t.counted.ids) for t in tallies)
        * len(data)
        / len(data.source.batch)
        * (columns + 8)
    )
    needed = rows if data.multilabel else _NEEDED_ROWS  # Each label has a threshold to tune.
    affordable = max(math.ceil(needed * _FOLDS / len(data)), round(_ENOUGH_WORK / (work + 1)))
    wanted = min(math.ceil(rows * _FOLDS / len(data)), affordable)
    if len(data) > _FOLDS * rows and data.times is None:
        folds = split(data, len(data) // rows, seed)
    return np.where(folds < wanted, folds, NEVER_HELD_OUT)


def _side_by_side(trainers: Sequence[Trainer]) -> FittedFeatures:
    """One featuriser. Optional groups get no frequencies, so that the strongest are plain words."""
    parts = [trainer.fitted for trainer in trainers]
    blocks = tuple(block for part in parts for block in part.featuriser.blocks)
    return FittedFeatures(
        Featuriser(parts[0].featuriser.roles, blocks),
        np.concatenate([t.fitted.frequencies * (not t.group.optional) for t in trainers]),
        [tally for part in parts for tally in part.tallies],
        [numbers for part in parts for numbers in part.numbers],
    )
