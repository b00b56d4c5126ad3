"""Labelled rows, ready for any learner."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import csr_array

from tallygram.io.batch import Batch
from tallygram.io.roles import Roles

T = TypeVar("T")


@dataclass(eq=False)
class Source:
    """All the rows that were read. Every selection of them shares this, and what is kept in it."""

    batch: Batch  # Conformed to the roles.
    groups: np.ndarray | None = None  # A whole number per row, from the user's group column.
    kept: dict[Hashable, Any] = field(default_factory=dict)
    lock: Any = field(default_factory=threading.RLock)


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled rows, as `tg.read` gives them. `fit`, `predict` and `tg.evaluate` take one.

    Attributes
    ----------
    classes : ndarray of shape (classes,)
        The labels. A selection keeps every one, even those that it lacks.
    labels : scipy.sparse.csr_array of shape (rows, classes)
        A 1 for each label of each row.
    multilabel : bool
        Whether a row may have any number of labels.
    weights : ndarray of shape (rows,), or None
        How much each row counts.

    Examples
    --------
    >>> rows = tg.read("examples/tickets.csv")
    >>> len(rows), rows.multilabel
    (233, False)
    """

    source: Source
    positions: np.ndarray  # Of the selected rows in the source.
    roles: Roles
    classes: np.ndarray
    labels: csr_array  # Rows by classes, of ones.
    multilabel: bool = False
    weights: np.ndarray | None = None
    times: np.ndarray | None = None  # A number per row that rises with time.
    indicator: bool = False  # Whether the labels were given as a matrix of zeros and ones.
    label_separator: str | None = None  # What a file's labels were split on.
    label_names: Sequence[str] | None = None  # What the numbers in a file's labels stood for.

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def y(self) -> np.ndarray:
        """Each row's class number, where rows have one label."""
        return self.labels.indices

    def row_labels(self) -> list[Any]:
        """Each row's label.

        Returns
        -------
        list
            A label for each row or, if rows may have several, a list of them.

        Examples
        --------
        >>> rows = tg.read("examples/tickets.csv")
        >>> set(rows.row_labels()) == set(rows.classes)
        True
        """
        names = self.classes[self.labels.indices].tolist()
        return [names[a:b] for a, b in pairwise(self.labels.indptr)] if self.multilabel else names

    @cached_property
    def batch(self) -> Batch:
        """The selected rows. Work that folds can share should go through `shared` instead."""
        whole = np.array_equal(self.positions, np.arange(len(self.source.batch)))
        return self.source.batch if whole else self.source.batch.take(self.positions)

    @cached_property
    def class_counts(self) -> np.ndarray:
        """The number of rows with each of the `classes`."""
        return np.bincount(self.labels.indices, minlength=len(self.classes))

    @property
    def near_duplicates(self) -> np.ndarray:
        """A number per row. Rows with the same text, or nearly, share it."""
        from tallygram.classify.data.duplicates import near_duplicate_numbers

        key = "near-duplicates", *self.roles.text
        return self.shared(key, lambda _: near_duplicate_numbers(self))[self.positions]

    @cached_property
    def groups(self) -> np.ndarray:
        """A number per row. Near-duplicates share it, as do rows of one of the user's groups."""
        from tallygram.classify.data.duplicates import merged_groups

        if self.source.groups is None:
            return self.near_duplicates
        return merged_groups(self.near_duplicates, self.source.groups[self.positions])

    def select(self, rows: np.ndarray) -> "Dataset":
        """Some of the rows. Their texts are not copied.

        Parameters
        ----------
        rows : ndarray
            Their positions, or a mask that is true for them.

        Returns
        -------
        Dataset
            Those rows, with all the classes.

        Examples
        --------
        >>> rows = tg.read("examples/tickets.csv")
        >>> len(rows.select(rows.y == 0)) == int(rows.class_counts[0])
        True
        """
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(
            self,
            positions=self.positions[rows],
            labels=self.labels[rows],
            weights=None if self.weights is None else self.weights[rows],
            times=None if self.times is None else self.times[rows],
        )

    def shared(self, key: Hashable, compute: Callable[[Batch], T]) -> T:
        """`compute(all the source's rows)`, done once for all folds. Index it by `positions`.

        It must learn nothing from the rows, or held-out ones would leak into training.
        """
        with self.source.lock:
            if key not in self.source.kept:
                self.source.kept[key] = compute(self.source.batch)
            return self.source.kept[key]
