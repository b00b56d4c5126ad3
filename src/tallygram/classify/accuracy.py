"""A classifier's `score`: its accuracy, on labels in any form that `fit` takes."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.from_python import labelled
from tallygram.classify.predictor import Predictor
from tallygram.io.frames import to_batch
from tallygram.runtime.errors import InputError


def accuracy(model: Predictor, X: Any, y: Any, sample_weight: Any) -> float:
    """The weighted share of rows whose predicted labels are exactly their own."""
    classes = model.classes_.tolist()
    if isinstance(X, Dataset) and y is None:
        y, sample_weight = X.row_labels(), X.weights if sample_weight is None else sample_weight
    data = labelled(to_batch(X), model.scorer_.roles, y, classes=classes, weights=sample_weight)
    if data.indicator and len(data.classes) != len(classes):
        raise InputError(f"y has {len(data.classes)} columns, for {len(classes)} labels.")
    if not len(data):
        raise InputError("There are no labelled rows to score.")
    unknown = data.classes.tolist()[len(classes) :]
    if unknown and isinstance(unknown[0], str) not in {isinstance(c, str) for c in classes}:
        raise InputError(f"y holds {unknown[0]!r}, but the model's labels are like {classes[0]!r}.")
    if model.decision_.multilabel:
        rows, columns = model.decision_.chosen(model.predict_proba(data.batch)).nonzero()
    else:
        rows, columns = np.arange(len(data)), model.decide(data.batch).indices[:, 0]
    predicted = csr_array((np.ones(len(rows)), (rows, columns)), shape=data.labels.shape)
    return float(np.average((predicted != data.labels).sum(axis=1) == 0, weights=data.weights))
