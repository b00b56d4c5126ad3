"""Which stage of a cascade answers a row, for the report and the server."""

from typing import Any

import numpy as np

from tallygram.classify.predictor import Predictor


def cascade_stages(model: Predictor, rows: Any) -> np.ndarray | None:
    """The name of the stage that answers each row, or None if the model has only one."""
    return model.stages(rows) if model.scorer_.kind == "cascade" else None
