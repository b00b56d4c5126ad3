"""`Classifier`: tries its members on held-out rows, blends them, and trains them on everything."""

from dataclasses import replace
from typing import Any

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.ensemble import policy
from tallygram.classify.ensemble.members import Member, split_blend
from tallygram.classify.ensemble.ngram_members import NgramMember
from tallygram.classify.ensemble.scorer import sum_of
from tallygram.classify.ensemble.selection import choose_blend, favour_rare_labels, prior_blend
from tallygram.classify.ensemble.stacking import Blend
from tallygram.classify.learner import FitResult
from tallygram.classify.linear.learner import LinearLearner
from tallygram.classify.metrics.folds import scarce_classes
from tallygram.classify.options import AutoOptions
from tallygram.classify.scorer import Scorer, Scores
from tallygram.classify.tuning import HeldOut
from tallygram.classify.validation import Validation
from tallygram.io.names import listed
from tallygram.runtime.errors import InputError, require_extra
from tallygram.runtime.notes import note, progress
from tallygram.runtime.options import lists_options
from tallygram.runtime.parallel import blas_threads, ordered_map, thread_count


@lists_options
class Classifier(AutoOptions, LinearLearner):
    """The default: chooses its features, regularisation and blend of linear models by itself.

    Its probabilities are calibrated, and `summary_` has the blend and an estimate of accuracy on
    new rows.

    Examples
    --------
    >>> model = tg.Classifier().fit(tg.read("examples/tickets.csv"))
    >>> model.predict(["I was charged twice"]).tolist()
    ['billing']
    """

    name = "auto"
    gives_estimate = True

    def train(self, data: Dataset, dev: Dataset | None) -> FitResult:
        self._check_encoder(data)
        if data.weights is not None:  # The members' costs suit rows that weigh about 1.
            data = replace(data, weights=data.weights / (data.weights.mean() or 1))
        if dev is not None and (absent := _absent_labels(data, dev)):
            note(
                f"The dev rows lack {listed(absent, 5)}, which the model would "
                "learn never to give. It is tuned on folds of the training rows instead."
            )
            dev = None
        elif dev is not None and len(dev) < policy.FEWEST_HELD_OUT_ROWS <= len(data):
            note(
                f"{len(dev)} dev rows are too few to tune on. Folds of the training rows are used."
            )
            dev = None
        with blas_threads(1):  # Its sums differ between thread counts, and idle threads spin.
            return self._train(data, dev, thread_count(self.threads))

    def _train(self, data: Dataset, dev: Dataset | None, threads: int) -> FitResult:
        groups = policy.feature_groups(data, threads)
        validation = Validation.of(
            data, dev, lambda: policy.affordable_folds(data, groups, self.seed)
        )
        members: list[Member] = [NgramMember(group, data, self.seed) for group in groups]
        linear = self._blend(members, validation, threads)
        if not self.pretrained:
            return linear
        from tallygram.classify.ensemble.pretrained import add_encoder

        return add_encoder(linear, validation, self)

    def _check_encoder(self, data: Dataset) -> None:
        """Before any training. The encoder that this opens is kept with the data."""
        if self.pretrained:
            if self.max_size:
                raise InputError("A model with a pretrained encoder cannot be shrunk to max_size.")
            if self.fine_tune:
                require_extra("neural", "torch")
            from tallygram.classify.embedding.frozen import FrozenEncoder

            FrozenEncoder.of(self.pretrained, data, self.threads)
        elif self.fine_tune or self.device not in (None, "cpu"):
            name = "fine_tune (--fine-tune)" if self.fine_tune else "device (--device)"
            raise InputError(f"{name} applies only to an encoder. Add --pretrained english.")

    def _blend(self, members: list[Member], validation: Validation, threads: int) -> FitResult:
        data, held_out = validation.data, validation.held_out
        if len(held_out) < policy.FEWEST_HELD_OUT_ROWS:
            estimates = ", or to estimate accuracy" * (validation.dev is None)
            note(f"There are too few distinct rows to tune the model{estimates}.")
            return FitResult(refit_blend(members, prior_blend(members), data, threads))
        scores, known = held_out_scores(members, validation, threads)
        choice = choose_blend(members, scores, held_out, self.seed, threads)
        if self.optimise == "macro-f1" and not data.multilabel:
            choice = favour_rare_labels(choice, held_out, data.class_counts)
        shares = {name: round(share, 3) for name, share in choice.shares.items() if share}
        scorer = refit_blend(members, choice.blend, data, threads)
        return FitResult(scorer, HeldOut(held_out, Scores(choice.scores, known)), {"blend": shares})


def held_out_scores(members: list[Member], validation: Validation, threads: int) -> Scores:
    """All scores, as models by rows by columns; and which rows the first member knows."""
    outer, inner = policy.share_threads(threads, validation.data)
    at_once = max(1, outer // validation.count)  # Threads that the folds leave idle.
    each = max(inner, threads // at_once)
    parts = list(ordered_map(lambda m: m.held_out_scores(validation, each), members, at_once))
    values = np.concatenate([part.values.transpose(1, 0, 2) for part in parts])
    return Scores(np.ascontiguousarray(values), parts[0].known)


def refit_blend(members: list[Member], blend: Blend, data: Dataset, threads: int) -> Scorer:
    """The blend of the members, each trained on all the rows."""
    outer, inner = policy.share_threads(threads, data)
    parts, scorers = split_blend(blend, members), []
    with progress("Training on all rows", len(parts)) as advance:
        for scorer in ordered_map(lambda part: part[0].refit(part[1], inner), parts, outer):
            scorers.append(scorer)
            advance(1)
    return sum_of(scorers)


def _absent_labels(data: Dataset, dev: Dataset) -> list[Any]:
    """Common ones. Any other mix of labels may be the one that the user expects to meet."""
    scarce = scarce_classes(data.class_counts, dev.class_counts)
    return data.classes[scarce[dev.class_counts[scarce] == 0]].tolist()
