"""A `Dataset` from rows and labels as Python users hold them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tallygram.classify.data.classes import coding_of, note_skipped
from tallygram.classify.data.dataset import Dataset, Source
from tallygram.classify.predictor import class_array
from tallygram.io.batch import Batch
from tallygram.io.conforming import conform
from tallygram.io.frames import is_missing
from tallygram.io.infer.labels import find_joined, misreading, vector_positions, vector_width
from tallygram.io.labels import LABEL_PREFIX, NONE_APPLIES, labels_in
from tallygram.io.roles import Roles
from tallygram.io.tables.label_columns import Labels
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note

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
    cells, width = _label_cells(labels)
    if len(cells) != len(batch):
        raise InputError(f"There are {len(batch):,} rows but {len(cells):,} labels.")
    multilabel = any(issubclass(kind, _SEVERAL) for kind in set(map(type, cells)))
    first, coded = list(classes if width is None else range(width)), _coded(cells, multilabel)
    meanings = {spelling: _meaning(spelling, first) for spelling in coded.spellings}
    coding = coding_of(meanings, first)
    matrix, kept = coding.matrix([coded])
    if not first:
        _note_misread(coded.counts, len(cells))

    if groups is not None:
        seen: dict[Any, int] = {}
        own = (object() if is_missing(cell) else cell for cell in cells_of(groups))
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
    names, indicator = class_array(coding.classes), width is not None
    data = Dataset(source, everything, roles, names, matrix, multilabel, weights, times, indicator)
    if kept is None:
        return data
    note_skipped(int((~kept).sum()), "with no label")
    return data.select(kept)


def _label_cells(labels: Any) -> tuple[list[Any], int | None]:
    """Each row's label or labels, and the number of labels if they came as ones and zeros."""
    if hasattr(labels, "__array__") and not isinstance(labels, Iterable):
        labels = np.asarray(labels)
    if _is_indicator(labels):
        ones = csr_array(labels)
        ends = np.cumsum((ones != 0).sum(axis=1))[:-1]
        return np.split(ones.nonzero()[1], ends), ones.shape[1]
    cells = cells_of(labels)
    kinds = set(map(type, cells))
    if any(issubclass(kind, Mapping) for kind in kinds):
        return _from_objects(cells), None
    if (
        kinds <= {list, tuple, np.ndarray}
        and _holds_numbers(cells)
        and (width := vector_width(cells))
    ):
        return list(map(vector_positions, cells)), width
    return cells, None


def _holds_numbers(cells: list[Any]) -> bool:
    return not any(isinstance(item, str) for cell in cells[:1] for item in cell)


def _from_objects(cells: list[Any]) -> list[Any]:
    """Such as spaCy's scores by label. Rows have lists, unless every one has a single label."""
    found = [None if is_missing(cell) else labels_in(cell) for cell in cells]
    found = [[] if own == [NONE_APPLIES] else own for own in found]
    if all(own is None or len(own) == 1 for own in found):
        return [own and own[0] for own in found]
    return found


def _coded(cells: list[Any], multilabel: bool) -> Labels:
    rows = [cell if isinstance(cell, _SEVERAL) else [cell] for cell in cells] if multilabel else []
    flat = list(chain.from_iterable(rows)) if multilabel else cells
    try:
        counts = Counter(flat)
    except TypeError:
        raise _bad_label(next(label for label in flat if not isinstance(label, Hashable))) from None
    numbers = {label: number for number, label in enumerate(counts)}
    codes = np.fromiter(map(numbers.__getitem__, flat), np.int32, len(flat))
    sizes = np.fromiter(map(len, rows), np.int64, len(rows)) if multilabel else None
    return Labels(list(counts), codes, counts, sizes)


def _meaning(label: Any, classes: list[Any]) -> list[Any] | None:
    """None for a missing label. fastText's prefix does not keep a label from one of `classes`."""
    if is_missing(label):
        return None
    label = label.item() if isinstance(label, np.generic) else label
    if not isinstance(label, str | int | float) or label in (np.inf, -np.inf):
        raise _bad_label(label)
    if isinstance(label, str) and label.startswith(LABEL_PREFIX) and label not in classes:
        bare = label.removeprefix(LABEL_PREFIX)
        return [bare if bare in classes else label]
    return [label]


def _bad_label(label: Any) -> InputError:
    return InputError(f"A label must be a string, a number or a truth value; got {label!r:.60}.")


def _note_misread(counts: Mapping[Any, int], rows: int) -> None:
    """A program's labels are taken as given, but those read by pandas may be lists as strings."""
    names = {label: count for label, count in counts.items() if isinstance(label, str)}
    if reason := misreading(names, rows, False, ()):
        note(f"{reason} tg.read takes labels out of the cells of a file.")
    elif joined := find_joined(sorted(names), ()):
        note(
            f"Labels such as {joined.examples[0]!r} are each one class. "
            "If they are several, give each row a list."
        )


def _is_indicator(labels: Any) -> bool:
    shape: Sequence[int] = getattr(labels, "shape", ())
    if len(shape) != 2 or shape[1] < 2:
        return False
    return hasattr(labels, "nnz") or bool(np.isin(np.asarray(labels), (0, 1)).all())


def cells_of(column: Any) -> list[Any]:
    if isinstance(column, str | bytes) or not isinstance(column, Iterable):
        raise InputError(f"Expected a label for each row; got {column!r:.60}.")
    if len(getattr(column, "shape", ())) == 2:
        table = np.asarray(column)
        return (table[:, 0] if table.shape[1] == 1 else table).tolist()
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(column, method):
            return getattr(column, method)()
    return list(column)


def _per_row(name: str, values: Any, batch: Batch, dtype: Any) -> np.ndarray | None:
    if values is None:
        return None
    array = np.asarray(values).astype(dtype)
    if array.shape != (len(batch),):
        raise InputError(f"There are {len(batch):,} rows but {array.size:,} {name}.")
    return array
