"""A learner of linear models, which can be made to fit a size."""

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.dev_rows import OutOfScope
from tallygram.classify.learner import FitResult, Learner
from tallygram.classify.linear.scorer import LinearScorer
from tallygram.classify.linear.shrink import filter_room, shrink
from tallygram.classify.options import LinearOptions
from tallygram.classify.predictor import Predictor
from tallygram.classify.scorer import Scorer
from tallygram.classify.tuning import HeldOut, estimate, measured
from tallygram.classify.validation import SHRINKING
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

    def filter_bytes(self) -> int:
        most = super().filter_bytes()
        return min(most, filter_room(self.max_size)) if self.max_size else most

    def tune(
        self, result: FitResult, data: Dataset, dev: Dataset | None, out_of_scope: OutOfScope | None
    ) -> None:
        """Then shrink to `max_size`. Without dev rows, a twin trained on fewer shows the cost."""
        super().tune(result, data, dev, out_of_scope)
        if not self.max_size or stored_size(self.stored()) <= parse_size(self.max_size):
            return
        twin = self.twin(data, SHRINKING) if dev is None else (self.scorer_, dev)
        if twin is not None:
            self._tune_for_shrinking(*twin, data, out_of_scope)
        self.shrink_to_size()

    def shrink_to_size(self) -> None:
        small = shrink(self, self.max_size) if self.max_size else self
        self.scorer_, self.decision_, self.sketch_ = small.scorer_, small.decision_, small.sketch_

    def _tune_for_shrinking(
        self, twin: Scorer, rows: Dataset, data: Dataset, out_of_scope: OutOfScope | None
    ) -> None:
        """Take the decision rule and the cost that the shrunk twin shows on its held-out rows."""
        assert self.max_size
        small = shrink(Predictor.like(self, twin), self.max_size).scorer_
        whole, shrunk = (HeldOut.of(scorer, rows, self.threads) for scorer in (twin, small))
        before, after, size = measured(whole), measured(shrunk), stored_size(self.stored())
        self.learn_decision(small, shrunk, data, out_of_scope)
        cost = {name: before[name] - after[name] for name in ("accuracy", "macro_f1")}
        self.summary_ |= estimate(self.decision_, shrunk, out_of_scope)
        self.summary_ |= {"shrinking_cost": cost, "bytes_before": size}
