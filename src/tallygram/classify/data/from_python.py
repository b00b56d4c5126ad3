"""A `Dataset` from rows and labels as Python users hold them."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tallygram.classify.data.dataset import Dataset, Source
from tallygram.classify.predictor import class_array
from tallygram.io.batch import Batch
from tallygram.io.conforming import conform
from tallygram.io.frames import is_missing
from tallygram.io.roles import Roles
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note

MAX_LABELS = 50_000

_SEVERAL = (list, tuple, set, frozenset, np.ndarray)


def labelled(
    batch: Batch,
    roles: Roles,
    labels: Any,
    *,
    classes: Sequence[Any] = (),
    weights: Any = None,
    groups: Any = None,
    times: Any = None,
) -> Dataset:
    """Label each row with a label, a collection of labels, or a row of a 0/1 matrix.

    `classes` come first, in their order, and other labels after them. Rows with no label are
    counted in a note and left out.
    """
    labels = _as_array(labels)
    indicator = _is_indicator(labels)
    if indicator:
        ones = csr_array(labels)
        classes = range(ones.shape[1])
        cells: list[Any] = np.split(ones.nonzero()[1], np.cumsum((ones != 0).sum(axis=1))[:-1])
    else:
        cells = _cells(labels)
    if len(cells) != len(batch):
        raise InputError(f"There are {len(batch):,} rows but {len(cells):,} labels.")
    multilabel = any(issubclass(kind, _SEVERAL) for kind in set(map(type, cells)))
    rows = [cell if isinstance(cell, _SEVERAL) else [cell] for cell in cells] if multilabel else []
    flat = list(chain.from_iterable(rows)) if multilabel else cells
    names = _class_names(flat, list(classes))
    numbers = dict.fromkeys(flat, -1) | {name: number for number, name in enumerate(names)}
    columns = np.fromiter(map(numbers.__getitem__, flat), np.int32, len(flat))
    owners = np.repeat(np.arange(len(cells)), list(map(len, rows)) if multilabel else 1)
    present = columns >= 0
    entries = np.ones(present.sum(), bool), (owners[present], columns[present])
    matrix = csr_array(entries, shape=(len(cells), len(names))).astype(np.float32)

    if groups is not None:
        seen: dict[Any, int] = {}
        own = (object() if is_missing(cell) else cell for cell in _cells(groups))
        groups = _per_row("groups", [seen.setdefault(g, len(seen)) for g in own], batch, np.int64)
    weights = _per_row("weights", weights, batch, np.float64)
    if weights is not None and not (np.isfinite(weights).all() and weights.min(initial=0) >= 0):
        raise InputError("Sample weights must be finite, and zero or more.")
    if weights is not None and not weights.any():
        raise InputError("Every sample weight is zero.")
    source, times = (
        Source(conform(batch, roles), groups),
        _per_row("times", times, batch, np.float64),
    )
    everything = np.arange(len(batch))
    data = Dataset(
        source, everything, roles, class_array(names), matrix, multilabel, weights, times, indicator
    )
    if unlabelled := np.unique(owners[~present]).tolist():
        unlabelled = [row for row in unlabelled if matrix.indptr[row] == matrix.indptr[row + 1]]
        note(f"Skipped {len(unlabelled):,} row{'s' * (len(unlabelled) != 1)} with no label.")
        return data.select(np.delete(everything, unlabelled))
    return data


def _as_array(labels: Any) -> Any:
    """An array, for what only converts to one and for a 0/1 matrix that is a list of its rows."""
    if hasattr(labels, "__array__") and not isinstance(labels, Iterable):
        return np.asarray(labels)
    rows = labels if isinstance(labels, list | tuple) else []
    ordered = rows and all(isinstance(row, list | tuple | np.ndarray) for row in rows)
    if ordered and len(rows[0]) > 1 and all(len(row) == len(rows[0]) for row in rows):
        return np.array(rows) if all(cell in (0, 1) for row in rows for cell in row) else labels
    return labels


def _is_indicator(labels: Any) -> bool:
    shape: Sequence[int] = getattr(labels, "shape", ())
    if len(shape) != 2 or shape[1] < 2:
        return False
    return hasattr(labels, "nnz") or bool(np.isin(np.asarray(labels), (0, 1)).all())


def _cells(column: Any) -> list[Any]:
    if isinstance(column, str | bytes) or not isinstance(column, Iterable):
        raise InputError(f"Expected a label for each row; got {column!r:.60}.")
    if len(getattr(column, "shape", ())) == 2:
        table = np.asarray(column)
        return (table[:, 0] if table.shape[1] == 1 else table).tolist()
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(column, method):
            return getattr(column, method)()
    return list(column)


def _class_names(labels: list[Any], first: list[Any]) -> list[Any]:
    found = [label for label in set(labels) - set(first) if not is_missing(label)]
    plain = [label.item() if isinstance(label, np.generic) else label for label in found]
    for label in plain:
        if not isinstance(label, str | int | float) or label in (np.inf, -np.inf):
            raise InputError(f"A label must be a string, a number or a truth value; got {label!r}.")
    if len(plain) > MAX_LABELS:
        raise InputError(
            f"There are {len(plain):,} different labels, and the limit is {MAX_LABELS:,}. "
            "Is the label column an id?"
        )
    return first + sorted(plain, key=lambda label: (isinstance(label, str), label))


def _per_row(name: str, values: Any, batch: Batch, dtype: Any) -> np.ndarray | None:
    if values is None:
        return None
    array = np.asarray(values).astype(dtype)
    if array.shape != (len(batch),):
        raise InputError(f"There are {len(batch):,} rows but {array.size:,} {name}.")
    return array
