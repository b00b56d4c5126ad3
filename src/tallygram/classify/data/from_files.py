"""A `Dataset` from labelled files, all at once or block by block."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from tallygram.classify.data.dataset import Dataset, Source
from tallygram.classify.data.from_python import MAX_LABELS
from tallygram.classify.predictor import Predictor, class_array
from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, BatchBuilder, numbers_of
from tallygram.io.labels import fold_labels, label_key, refuse_joined_labels
from tallygram.io.lines import is_rereadable, source_name
from tallygram.io.names import listed
from tallygram.io.roles import Roles
from tallygram.io.tables.labelled import LabelledBlock, LabelledTables, Labels
from tallygram.io.tables.select import Columns
from tallygram.io.tables.table import FileOptions
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note, progress, recorded_notes

Paths = PathLike | Iterable[PathLike]

_SOURCES, _NOTES = "files", "notes"


def read(paths: Paths, **options: Any) -> Dataset:
    """Labelled rows from files or a folder, for `fit`, `evaluate` and the rest.

    The options are those of `LabelledFiles`.
    """
    with recorded_notes() as notes:
        data = LabelledFiles(paths, **options).dataset()
    data.source.kept[_NOTES] = notes
    return data


class LabelledFiles:
    """Files of labelled rows, joined by column name.

    Columns are named, or numbered from 1. `text` and `label` are worked out if not given.
    Several `label` columns are a label each, which a cell such as 1 or `yes` gives to a row.
    `text="title:2"` weights a text, `features="zip:category"` fixes a feature's kind, and
    `cross=[("a", "b")]` adds conjunctions. `like` is a model or a `Dataset` whose columns and
    classes these files are to have, as for test or dev rows. Other options are `FileOptions`.
    """

    def __init__(
        self,
        paths: Paths,
        *,
        text: str | int | Sequence[str | int] | Mapping[str, float] | None = None,
        label: str | int | Sequence[str | int] | None = None,
        features: str | Sequence[str | int] | None = None,
        cross: Sequence[str | tuple[str, str]] | None = None,
        group: str | int | None = None,
        time: str | int | None = None,
        label_separator: str | None = None,
        exact_labels: bool = False,
        like: Predictor | Dataset | None = None,
        threads: int | None = None,
        **file_options: Any,
    ) -> None:
        roles, self._given_classes, self._multilabel = None, [], False
        if isinstance(like, Dataset):
            roles, self._given_classes = like.roles, like.classes.tolist()
            self._multilabel = like.multilabel
            label_separator = label_separator or like.label_separator
        elif like is not None:
            roles, self._given_classes = like.scorer_.roles, like.classes_.tolist()
            self._multilabel = like.decision_.multilabel
            label_separator = label_separator or like.summary_.get("label_separator")
        self._tables = LabelledTables(
            paths,
            Columns(text, label, features, cross, group, time),
            label_separator,
            FileOptions(**file_options),
            roles,
            self._given_classes,
            threads,
        )
        self._exact, self._separator = exact_labels, label_separator
        self._numbers: dict[str, int] = {}  # The class of each spelling.

    def dataset(self) -> Dataset:
        """All the rows, in one pass."""
        size = sum(os.path.getsize(path) for path in self._tables.paths if is_rereadable(path))
        rows, blocks = BatchBuilder(size), []
        for block in self._survey():
            rows.append(block.batch, self._tables.roles.text)
            blocks.append(replace(block, batch=Batch({}, block.batch.rows)))
        return self._dataset(rows.finish(), blocks)

    def survey(self) -> None:
        """Read once, holding no rows, for `roles`, `classes`, `class_counts` and `row_count`."""
        if streams := [source_name(p) for p in self._tables.paths if not is_rereadable(p)]:
            raise InputError(f"This reads its data twice, so it needs a file, not {streams[0]}.")
        for _ in self._survey():
            pass

    def datasets(self) -> Iterator[Dataset]:
        """A `Dataset` with every class for each block of about 1 MB. It reads the files anew."""
        if not self._numbers:
            self.survey()
        return (self._dataset(b.batch, [b]) for b in self._tables.blocks() if len(b.batch))

    def _survey(self) -> Iterator[LabelledBlock]:
        counts: Counter[str] = Counter()
        self.row_count, unlabelled, first, has_text = 0, 0, "", False
        with progress("Reading"):
            for block in self._tables.blocks():
                counts.update(block.labels.counts)
                if len(counts) > MAX_LABELS:
                    raise InputError(
                        f"The column {self._tables.label!r} holds more than {MAX_LABELS:,} "
                        "different labels, which is the limit. If it is an id, name the labels "
                        "with --label."
                    )
                self.row_count += len(block.batch)
                roles = self._tables.roles
                has_text = has_text or any(
                    np.ptp(block.batch.text(name).offsets) for name in roles.text
                )
                self._multilabel |= block.labels.are_several or (
                    bool(self._tables.one_hot) and block.labels.sizes is not None
                )
                if len(block.unlabelled):
                    unlabelled += len(block.unlabelled)
                    first = first or f"{block.source}, {block.unit} {block.unlabelled[0]}"
                yield block
        if not counts:
            raise InputError(f"No row has a label in the column {self._tables.label!r}.")
        if not (has_text or roles.features):
            raise InputError(f"No row has any text in {listed(roles.names)}. Name it with --text.")
        if unlabelled:
            rows = f"{unlabelled:,} row{'s' * (unlabelled > 1)}"
            note(f"Skipped {rows} with no label ({'the first: ' * (unlabelled > 1)}{first}).")
        self._name_classes(counts)

    def _name_classes(self, counts: Mapping[str, int]) -> None:
        known = set(map(str, self._given_classes))
        if self._separator is None:
            refuse_joined_labels(sorted(counts.keys() - known), known)
        labels = fold_labels(counts, self._given_classes, self._exact)
        names = self._given_classes + sorted(set(labels.values()) - set(self._given_classes))
        positions = {name: number for number, name in enumerate(names)}
        self._numbers = {spelling: positions[label] for spelling, label in labels.items()}
        self.roles: Roles = self._tables.roles
        self.classes = class_array(names)
        self.class_counts = np.zeros(len(names), np.int64)
        np.add.at(self.class_counts, list(self._numbers.values()), list(counts.values()))

    def _dataset(self, batch: Batch, blocks: Sequence[LabelledBlock]) -> Dataset:
        columns = np.concatenate([self._class_numbers(block.labels) for block in blocks])
        offsets = np.arange(len(batch) + 1, dtype=np.int32)
        if uneven := any(block.labels.sizes is not None for block in blocks):
            sizes = np.concatenate([block.labels.per_row() for block in blocks])
            np.cumsum(sizes, out=offsets[1:])
            if not self._multilabel:
                row = batch.rows[sizes.argmin()]
                raise InputError(f"Row {row} has an empty list of labels, but no row has several.")
        entries = np.ones(len(columns), np.float32), columns, offsets
        labels = csr_array(entries, shape=(len(batch), len(self.classes)))
        if uneven:  # A row may name a label twice.
            labels.sum_duplicates()
            labels.data[:] = 1
        groups = [block.groups for block in blocks if block.groups is not None]
        times = [block.times for block in blocks if block.times is not None]
        source = Source(batch, _group_numbers(pa.concat_arrays(groups)) if groups else None)
        source.kept[_SOURCES] = [run for block in blocks for run in block.files]
        return Dataset(
            source,
            np.arange(len(batch)),
            self.roles,
            self.classes,
            labels,
            self._multilabel,
            times=np.concatenate(times) if times else None,
            label_separator=self._separator,
        )

    def _class_numbers(self, labels: Labels) -> np.ndarray:
        if not self._numbers.keys() >= set(labels.spellings):
            raise InputError("The files changed while they were being read.")
        return np.array([self._numbers[s] for s in labels.spellings], np.int32).take(labels.codes)


def row_files(data: Dataset) -> np.ndarray | None:
    """The name of each row's file, if it came from one. `data.batch.rows` has its row there."""
    if _SOURCES not in data.source.kept:
        return None
    names, counts = zip(*data.source.kept[_SOURCES], strict=True)
    return np.repeat(np.array(names, object), counts)[data.positions]


def reading_notes(data: Dataset) -> list[str]:
    """The notes that `read` made about these rows' files."""
    return data.source.kept.get(_NOTES, [])


def _group_numbers(cells: pa.Array) -> np.ndarray:
    """Spellings meet as labels do. A row with an empty cell is a group of its own."""
    coded, seen = cells.dictionary_encode(null_encoding="encode"), dict[str, int]()
    spellings = coded.dictionary.to_pylist()
    by_code = [-1 if s is None else seen.setdefault(label_key(s), len(seen)) for s in spellings]
    numbers = np.array(by_code, np.int64)[numbers_of(coded.indices)]
    lone = numbers < 0
    numbers[lone] = len(seen) + np.arange(lone.sum())
    return numbers
