"""Rows of which some or none have labels, with the names and corrections that go with them."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from tallygram.classify.data.dataset import Dataset, Source
from tallygram.classify.data.duplicates import source_keys
from tallygram.classify.data.from_files import read_partly_labelled, source_tables, source_times
from tallygram.classify.data.from_python import cells_of, labelled
from tallygram.classify.few_labels.corrections import Correction, filled_sheets
from tallygram.classify.few_labels.names import LabelName, Names, label_names
from tallygram.classify.few_labels.sheets import GIVEN_TABLE
from tallygram.classify.metrics.measures import one_hot
from tallygram.classify.predictor import class_array
from tallygram.io.batch import Batch, string_column
from tallygram.io.conforming import conform
from tallygram.io.frames import is_missing, roles_of, to_batch
from tallygram.io.labels import unify_labels
from tallygram.io.names import listed
from tallygram.io.tables.labelled import OptionalLabels
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note

# The most unlabelled texts that are compared with each other. More teach a head next to nothing.
SAMPLE_ROWS = 20_000


class Sample(NamedTuple):
    """Three selections of one new source, so that nothing is worked out for any other row."""

    labelled: Dataset
    names: Dataset
    unlabelled: Dataset

    @property
    def everything(self) -> Dataset:
        """In the order of the source."""
        return together(*self)


@dataclass(frozen=True, eq=False)
class PartlyLabelled:
    labelled: Dataset  # By people. Its classes include those that have only a name.
    at_random: np.ndarray  # Which of those rows are ordinary ones, not chosen for being hard.
    names: list[LabelName]

    def unlabelled(self, seed: int) -> Dataset:
        """A row for each other text, in the order of a random draw from all the rows."""
        data, keys = self.labelled, source_keys(self.labelled)
        rows = np.flatnonzero((keys != 0) & ~np.isin(keys, keys[data.positions]))
        rows = np.random.default_rng([seed, len(data)]).permutation(rows)
        return _without_labels(data, rows[np.sort(np.unique(keys[rows], return_index=True)[1])])

    def sample(self, unlabelled: Dataset) -> Sample:
        """The labelled rows, the names as rows, and these unlabelled ones."""
        data, count = self.labelled, len(self.names)
        batch = data.source.batch.take(
            np.r_[data.positions, np.zeros(count, int), unlabelled.positions]
        )
        start, stop = len(data), len(data) + count
        names = batch.slice(start, stop).emptied(np.ones(count, bool))
        texts = dict.fromkeys(data.roles.text, string_column([name.text for name in self.names]))
        parts = batch.slice(0, start), Batch({**names.columns, **texts}, names.rows)
        groups = data.source.groups
        if groups is not None:
            groups = np.r_[groups[data.positions], groups.max() + 1 + np.arange(len(batch) - start)]
        source = Source(Batch.join([*parts, batch.slice(stop, len(batch))]), groups)
        own = replace(data, source=source, positions=np.arange(start))
        numbers = {label: number for number, label in enumerate(data.classes.tolist())}
        named = label_matrix([[numbers[name.label]] for name in self.names], len(numbers))
        return Sample(
            own,
            replace(_without_labels(own, np.arange(start, stop)), labels=named),
            _without_labels(own, np.arange(stop, len(batch))),
        )


def partly_labelled(
    X: Any,
    y: Any,
    names: Names | None,
    corrections: Any,
    reading: dict[str, Any],
    threads: int | None,
    to_train: bool = False,
) -> PartlyLabelled:
    """From files, a `Dataset`, or texts and labels. `reading` has the options of `tg.read`.

    `to_train` with no names and no corrections, the first file must have a column of labels.
    """
    named, sheets = label_names(names, reading.get("encoding", "utf-8")), filled_sheets(corrections)
    if _are_paths(X) or isinstance(X, Dataset):
        if y is not None:
            raise InputError("Files and a Dataset bring their own labels. Leave out y.")
        known = [name.label for name in named] + [k for s in sheets for k in s.known_labels()]
        optional = OptionalLabels(
            known, bool(named), first_has_column=to_train and not (named or sheets)
        )
        is_read = isinstance(X, Dataset)
        data = X if is_read else read_partly_labelled(X, optional, **reading, threads=threads)
    else:
        data = _from_python(to_batch(X), y, **reading)
    if not (named or sheets or data.roles.text):
        return PartlyLabelled(data, np.ones(len(data), bool), [])
    if not data.roles.text:
        raise InputError("Names and corrections need a text column.")
    found: dict[int, Correction] = {}
    for sheet in sheets:  # The later sheet wins, but a row that was drawn at random stays so.
        column = getattr(source_tables(data), "label", None)
        own = sheet.corrections(data.roles, source_keys(data), column, data.label_separator)
        for key, (labels, at_random) in own.items():
            found[key] = Correction(labels, at_random or (key in found and found[key].at_random))
    return _corrected(data, named, found, bool(reading.get("exact_labels")))


def _are_paths(given: Any) -> bool:
    """A list of strings is a list of texts."""
    if isinstance(given, list | tuple):
        return bool(given) and isinstance(given[0], os.PathLike)
    return isinstance(given, str | os.PathLike)


def _from_python(
    batch: Batch, y: Any, text: Any = None, features: Any = None, cross: Any = ()
) -> Dataset:
    """The labelled rows. A missing label is no mistake here, so it is not noted."""
    roles = roles_of(batch, text, features, cross, y)
    if getattr(y, "ndim", 1) != 1:
        return labelled(batch, roles, y)
    cells = [None] * len(batch) if y is None else cells_of(y)
    if len(cells) != len(batch):
        raise InputError(f"There are {len(batch):,} rows but {len(cells):,} labels.")
    rows = np.flatnonzero([not is_missing(cell) for cell in cells])
    data = labelled(batch.take(rows), roles, [cells[row] for row in rows])
    source = Source(conform(batch, roles), kept={GIVEN_TABLE: batch})
    return replace(data, source=source, positions=rows[data.positions])


def _corrected(
    data: Dataset, names: list[LabelName], corrections: dict[int, Correction], exact: bool
) -> PartlyLabelled:
    """A correction relabels every labelled row with its text, or else labels one row."""
    if not (names or corrections):
        return PartlyLabelled(data, np.ones(len(data), bool), [])
    classes, names, spelled = _with_new_labels(data.classes.tolist(), names, corrections, exact)
    keys, wanted = source_keys(data), np.fromiter(corrections, np.uint64, len(corrections))
    replaced = np.isin(keys[data.positions], wanted)
    fresh = np.flatnonzero(np.isin(keys, np.setdiff1d(wanted, keys[data.positions][replaced])))
    fresh = fresh[np.unique(keys[fresh], return_index=True)[1]]
    changed = np.r_[data.positions[replaced], fresh]
    given = [corrections[key] for key in keys[changed].tolist()]
    numbers = {label: number for number, label in enumerate(classes)}
    new = label_matrix([{numbers[spelled[s]] for s in c.labels} for c in given], len(classes))
    old = data.labels[np.flatnonzero(~replaced)]
    old.resize(old.shape[0], len(classes))
    labels, positions = vstack([old, new], "csr"), np.r_[data.positions[~replaced], changed]
    at_random = np.ones(len(positions), bool)
    at_random[len(data) :] = [correction.at_random for correction in given[replaced.sum() :]]

    # A label that has lost all its rows, such as a misspelt one, is gone unless it is named.
    is_used = np.bincount(labels.indices, minlength=len(classes)) > 0
    is_used[[numbers[name.label] for name in names]] = True
    kept = np.flatnonzero(is_used | data.indicator).tolist()
    kept.sort(key=lambda number: (isinstance(classes[number], str), classes[number]))
    times, weights = source_times(data), data.weights
    if weights is not None:
        weights = np.r_[weights[~replaced], weights[replaced], np.ones(len(fresh))]
    labels, order = csr_array(labels[:, kept]), np.argsort(positions)
    labels.sort_indices()
    result = replace(
        data,
        positions=positions,
        classes=class_array([classes[number] for number in kept]),
        labels=labels,
        multilabel=data.multilabel or any(len(correction.labels) != 1 for correction in given),
        weights=weights,
        times=None if times is None else times[positions],
    )
    return PartlyLabelled(result.select(order), at_random[order], names)


def _with_new_labels(
    classes: list[Any], names: list[LabelName], corrections: dict[int, Correction], exact: bool
) -> tuple[list[Any], list[LabelName], dict[str, Any]]:
    """All the classes, the names as those spell them, and the class of each corrected spelling."""
    unified = unify_labels(Counter(str(name.label) for name in names), classes, exact)
    as_given = {str(name.label): name.label for name in names}
    unified = {s: c if c in classes else as_given.get(c, c) for s, c in unified.items()}
    names = [name._replace(label=unified[str(name.label)]) for name in names]
    named = dict.fromkeys(name.label for name in names)
    if named and (nameless := [label for label in classes if label not in named]):
        note(f"These labels of the data are not among the names: {listed(nameless, 8)}.")
    known = dict.fromkeys([*classes, *named])
    counts = Counter(label for correction in corrections.values() for label in correction.labels)
    spelled = unify_labels(counts, list(known), exact)
    new = [label for label in dict.fromkeys(spelled.values()) if label not in known]
    if known and new:
        note(f"The corrections bring new labels: {listed(new, 8)}.")
    return [*known, *new], names, spelled


def label_matrix(rows: Sequence[Any], width: int) -> csr_array:
    """Rows by classes, from each row's class numbers."""
    numbers = np.array([number for row in rows for number in sorted(row)], np.int32)
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return csr_array((np.ones(len(numbers), np.float32), numbers, offsets), (len(rows), width))


def one_label_each(rows: Dataset, numbers: np.ndarray) -> Dataset:
    return replace(rows, labels=one_hot(numbers, len(rows.classes)))


def first_rows(rows: Dataset, most: int) -> Dataset:
    return rows.select(np.arange(min(most, len(rows))))


def _without_labels(like: Dataset, positions: np.ndarray) -> Dataset:
    empty = csr_array((len(positions), len(like.classes)), dtype=np.float32)
    return replace(like, positions=positions, labels=empty, weights=None, times=None)


def together(people: Dataset, *others: Dataset) -> Dataset:
    """Selections of one source as one. The `others` count as older than any of the first's rows."""
    extra, weights, times = sum(map(len, others)), people.weights, people.times
    return replace(
        people,
        positions=np.concatenate([part.positions for part in (people, *others)]),
        labels=csr_array(vstack([part.labels for part in (people, *others)], "csr")),
        weights=None if weights is None else np.r_[weights, np.ones(extra)],
        times=None if times is None else np.r_[times, np.full(extra, times.min(initial=0) - 1)],
    )
