"""Which stage of a cascade answers a row."""

from typing import Any

import numpy as np

from tallygram.classify.predictor import Predictor
from tallygram.io.conforming import conform
from tallygram.io.frames import to_batch
from tallygram.runtime.parallel import thread_count


def cascade_stages(model: Predictor, rows: Any) -> np.ndarray | None:
    """The name of the stage that answers each row, or None if the model has only one."""
    if (scorer := model.scorer_).kind != "cascade":
        return None
    return scorer.stages(conform(to_batch(rows), scorer.roles), thread_count(model.threads))
