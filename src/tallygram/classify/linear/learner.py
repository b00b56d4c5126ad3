"""A learner of linear models, which can be made to fit a size."""

import numpy as np
from sklearn.base import clone

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.estimate import fit_and_evaluate_decision
from tallygram.classify.learner import Learner
from tallygram.classify.linear.scorer import LinearScorer
from tallygram.classify.linear.shrink import shrink
from tallygram.classify.options import LinearOptions
from tallygram.classify.predictor import Predictor
from tallygram.classify.validation import SHRINKING, silenced
from tallygram.io.container import Stored, stored_size
from tallygram.runtime.options import parse_size


class LinearLearner(LinearOptions, Learner):
    def _to_stored(self) -> tuple[Stored, dict[str, np.ndarray]]:
        frequencies = getattr(self.scorer_, "frequencies", None)  # `shrink` goes by them.
        return self.stored(), {} if frequencies is None else {"frequencies": frequencies}

    def _from_stored(self, stored: Stored, unsaved: dict[str, np.ndarray]) -> None:
        super()._from_stored(stored, unsaved)
        if isinstance(self.scorer_, LinearScorer) and self.scorer_.quantised is None:
            self.scorer_.frequencies = unsaved.get("frequencies")

    def finish(self, data: Dataset, dev: Dataset | None) -> None:
        """Shrink to `max_size`. Without dev rows, a twin trained on fewer rows shows the cost."""
        if not self.max_size or stored_size(self.stored()) <= parse_size(self.max_size):
            return
        if dev is not None:
            return self.fit_size(self, dev)
        if (sides := SHRINKING.split(data, self.seed)) is None:
            self.scorer_ = shrink(self, self.max_size).scorer_
            return
        twin = clone(self).set_params(max_size=None, class_weight=None)  # The rows are weighted.
        with silenced():
            twin.fit(sides[0])
        self.fit_size(twin, sides[1])

    def fit_size(self, twin: Predictor, held_out: Dataset) -> None:
        """Shrink, with the decision rule and the cost that `twin` shows on rows it has not seen."""
        assert self.max_size
        before = fit_and_evaluate_decision(twin.scores(held_out.batch), held_out)[1]["estimate"]
        self.decision_, after = fit_and_evaluate_decision(
            shrink(twin, self.max_size).scores(held_out.batch), held_out
        )
        cost = {name: before[name] - after["estimate"][name] for name in ("accuracy", "macro_f1")}
        self.summary_ |= after | {
            "shrinking_cost": cost,
            "bytes_before": stored_size(self.stored()),
        }
        self.scorer_ = shrink(self, self.max_size).scorer_
