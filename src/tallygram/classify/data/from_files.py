"""A `Dataset` from labelled files, all at once or block by block."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from tallygram.classify.data.classes import (
    LabelCoding,
    check_label_count,
    file_coding,
    is_label,
    note_skipped,
    only_label,
    separator_of,
)
from tallygram.classify.data.dataset import Dataset, Source
from tallygram.classify.predictor import Predictor, class_array
from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, BatchBuilder, numbers_of
from tallygram.io.infer.labels import SEPARATOR_ESCAPES, refuse_misread
from tallygram.io.infer.records import DEV_SPLITS, TEST_SPLITS, TRAINING_SPLITS
from tallygram.io.infer.tools import guess_tool
from tallygram.io.labels import NONE_APPLIES, label_key
from tallygram.io.lines import is_rereadable, source_name
from tallygram.io.names import listed
from tallygram.io.roles import Roles
from tallygram.io.tables.labelled import LabelledBlock, LabelledTables, OptionalLabels, Precedent
from tallygram.io.tables.select import Columns
from tallygram.io.tables.table import FileOptions
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform, progress, recorded_notes

Paths = PathLike | Iterable[PathLike]

_SOURCES, _NOTES, _TABLES, _TIMES = "files", "notes", "tables", "times"


def read(paths: Paths, **options: Any) -> Dataset:
    """Labelled rows from files or a folder, for `fit`, `evaluate` and the rest.

    The format, the header and the columns are worked out. Where two readings are plausible, an
    `InputError` names the option that decides, as the command line spells it.

    Parameters
    ----------
    paths : path or iterable of paths
        Tables, which are joined by column name, folders of them, or a folder per class.
    **options
        Those of `LabelledFiles`, such as `text`, `label` and `like`.

    Returns
    -------
    Dataset
        All the rows that have a label, in memory.

    Examples
    --------
    >>> train = tg.read("examples/tickets.csv")
    >>> "billing" in train.classes
    True
    >>> test = tg.read("examples/tickets-test.csv", like=train)
    >>> test.classes.tolist() == train.classes.tolist()
    True
    """
    with recorded_notes() as notes:
        data = LabelledFiles(paths, **options).dataset()
    data.source.kept[_NOTES] = notes
    return data


def read_partly_labelled(paths: Paths, optional: OptionalLabels, **options: Any) -> Dataset:
    """The labelled rows, which may be none. The other rows of their source have no label."""
    files = LabelledFiles(paths, **options)
    files._tables.optional_labels = optional
    return files.dataset()


class LabelledFiles:
    """Files of labelled rows, to be read whole or, by `fit_streamed`, block by block.

    Columns are named in any case or spacing, or numbered from 1.

    Parameters
    ----------
    paths : path or iterable of paths
        Tables, which are joined by column name, folders of them, or a folder per class.
    text : column, list of columns, or dict of weights, optional
        The texts. `"title:2"` doubles one's weight. By default one is worked out.
    label : column or list of columns, optional
        By default it is worked out. Several are a label each, which 1 or `yes` gives to a row.
    features : column or list of columns, optional
        Other columns to learn from. `"zip:category"` fixes the kind of one.
    cross : list of pairs of columns, optional
        Conjunctions to learn from.
    group : column, optional
        Rows that share its value stay together in every split.
    time : column, optional
        A date or number. The newest rows are the held-out ones.
    label_separator : str, optional
        What stands between several labels in a cell, or `"none"` if each cell is one label.
    exact_labels : bool
        Keep apart labels that differ in case or spacing, and accept those that look misread.
    like : classifier or Dataset, optional
        Whose columns and classes these files are to have, as for test or dev rows.
    threads : int, optional
        By default, all cores.
    **file_options
        `encoding`, `delimiter`, `header`, `header_rows`, `sheet`, `split`, `decimal` and `dates`,
        as the flags of those names.

    Attributes
    ----------
    classes : ndarray
        After any reading, every class.
    class_counts : ndarray
        The rows of each class.
    row_count : int
        The labelled rows.

    Examples
    --------
    >>> files = tg.LabelledFiles("examples/tickets.csv", text="text")
    >>> len(files.dataset()) == files.row_count
    True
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
        precedent = None if like is None else _precedent(like)
        self._given_classes = precedent.classes if precedent else []
        self._multilabel = bool(precedent and precedent.multilabel)
        for character, escape in SEPARATOR_ESCAPES.items():
            label_separator = character if label_separator == escape else label_separator
        self._exact = exact_labels
        self._separator = label_separator or (precedent.separator if precedent else None)
        self._is_split = self._separator is not None  # Whether the reader splits the cells.
        self._tables = LabelledTables(
            paths,
            Columns(text, label, features, cross, group, time),
            self._separator,
            FileOptions(**file_options, usual_splits=_usual_splits(like)),
            precedent,
            threads,
        )
        self._coding: LabelCoding | None = None

    def dataset(self) -> Dataset:
        """Read all the rows, in one pass.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> data = tg.LabelledFiles("examples/tickets.csv").dataset()
        >>> data.multilabel
        False
        """
        size = sum(os.path.getsize(path) for path in self._tables.paths if is_rereadable(path))
        rows, blocks = BatchBuilder(size), []
        for block in self._survey():
            rows.append(block.batch, self._tables.roles.text)
            blocks.append(replace(block, batch=Batch({}, np.empty(0, np.int64))))
        data = self._dataset(rows.finish(), blocks)
        may_have_several = self._multilabel or not self._given_classes
        if self._tables.is_one_question_a_row and may_have_several:
            data = _with_answers_merged(data)
        return data

    def survey(self) -> None:
        """Read once, holding no rows, for `classes`, `class_counts` and `row_count`.

        Examples
        --------
        >>> files = tg.LabelledFiles("examples/tickets.csv")
        >>> files.survey()
        >>> int(files.class_counts.sum()) == files.row_count
        True
        """
        if streams := [source_name(p) for p in self._tables.paths if not is_rereadable(p)]:
            raise InputError(f"This reads its data twice, so it needs a file, not {streams[0]}.")
        for _ in self._survey():
            pass

    def datasets(self) -> Iterator[Dataset]:
        """Read the files anew, block by block.

        Returns
        -------
        iterator of Dataset
            One for each block of about 1 MB. Each has every class.

        Examples
        --------
        >>> files = tg.LabelledFiles("examples/tickets.csv")
        >>> sum(len(block) for block in files.datasets()) == files.row_count
        True
        """
        if self._coding is None:
            self.survey()
        return filter(len, (self._dataset(b.batch, [b]) for b in self._tables.blocks()))

    def _survey(self) -> Iterator[LabelledBlock]:
        """Every block. After the last, the classes are known."""
        counts, left_out, first = Counter[str](), Counter[str](), dict[str, str]()
        self.row_count, has_text = 0, False
        with progress("Reading"):
            for block in self._tables.blocks():
                counts.update(block.labels.counts)
                check_label_count(len(counts), self._tables.label)
                self.row_count += len(block.batch)
                roles = self._tables.roles
                has_text = has_text or any(
                    np.ptp(block.batch.text(name).offsets) for name in roles.text
                )
                self._multilabel |= block.labels.sizes is not None
                for lack, rows in block.left_out.items():
                    if len(rows):
                        left_out[lack] += len(rows)
                        first.setdefault(lack, f"{block.source}, {block.unit} {rows[0]}")
                yield block
        needs_none = self._tables.optional_labels or (counts and self._given_classes)
        if not (any(map(is_label, counts)) or left_out["text"] or needs_none):
            withheld = " Hugging Face marks a withheld label with -1." * bool(
                self._tables.label_names
            )
            raise InputError(f"No row has a label in the column {self._tables.label!r}.{withheld}")
        if not (has_text or roles.features):
            raise InputError(f"No row has any text in {listed(roles.names)}. Name it with --text.")
        for lack, count in left_out.items():
            note_skipped(count, f"with no {lack}", first.get(lack))
        self._name_classes(counts)

    def _name_classes(self, counts: Mapping[str, int]) -> None:
        tables, classes = self._tables, self._given_classes
        if width := tables.vector_width:  # As for a matrix, a label is known by its position.
            classes, self._multilabel = list(range(width)), True
        elif not self._is_split:
            self._separator = separator_of(counts, classes, guess_tool(tables.names).separators)
        self._multilabel |= tables.is_one_hot and NONE_APPLIES in counts
        late = None if self._is_split else self._separator
        self._coding, self._multilabel = file_coding(
            counts, classes, late, self._multilabel, self._exact
        )
        self.roles: Roles = tables.roles
        self.classes = class_array(self._coding.classes)
        if len(self._given_classes) == width:
            self.classes = class_array(self._given_classes)
        self.class_counts = np.zeros(len(self.classes), np.int64)
        for spelling, numbers in self._coding.numbers.items():
            self.class_counts[list(numbers or ())] += counts[spelling]
            self.row_count -= counts[spelling] * (numbers is None)
        if not (self._exact or width or self._separator == "none"):
            known = len(classes)
            found = dict(
                zip(self._coding.classes[known:], self.class_counts[known:].tolist(), strict=True)
            )
            refuse_misread(found, self.row_count, self._multilabel, tables.names)

    def _dataset(self, batch: Batch, blocks: Sequence[LabelledBlock]) -> Dataset:
        assert self._coding is not None
        labels, kept = self._coding.matrix([block.labels for block in blocks])
        groups = [block.groups for block in blocks if block.groups is not None]
        times = [block.times for block in blocks if block.times is not None]
        source = Source(batch, _group_numbers(pa.concat_arrays(groups)) if groups else None)
        source.kept[_SOURCES] = [run for block in blocks for run in block.files]
        source.kept |= {_TABLES: self._tables, _TIMES: np.concatenate(times) if times else None}
        data = Dataset(
            source,
            np.arange(len(batch)),
            self.roles,
            self.classes,
            labels,
            self._multilabel,
            times=source.kept[_TIMES],
            indicator=bool(self._tables.vector_width),
            label_separator=self._separator,
            label_names=self._tables.label_names,
        )
        return data if kept is None else data.select(kept)


def _with_answers_merged(data: Dataset) -> Dataset:
    """One row for each text, with every label that was accepted for it, if any text has two."""
    from tallygram.classify.data.duplicates import text_numbers

    if only_label(data.classes.tolist()) is not None:  # A yes and a no are a disagreement.
        return data
    firsts, rows = text_numbers(data), np.arange(len(data))
    by_text = csr_array((np.ones(len(data), np.float32), (firsts, rows)), (len(data),) * 2)
    merged = (by_text @ data.labels).sign().tocsr()
    if np.diff(merged.indptr).max(initial=0) < 2:
        return data
    merged.sort_indices()
    inform("Some texts were accepted for several labels, so each text's answers are one row.")
    return replace(data, labels=merged, multilabel=True).select(firsts == rows)


def _usual_splits(like: Predictor | Dataset | None) -> tuple[str, ...]:
    """Rows like a data set's are its dev rows, and rows like a model's are there to test it."""
    if like is None:
        return TRAINING_SPLITS
    return DEV_SPLITS if isinstance(like, Dataset) else TEST_SPLITS


def _precedent(like: Predictor | Dataset) -> Precedent:
    if isinstance(like, Dataset):
        labels = like.multilabel, like.label_separator, like.label_names
        return Precedent(like.roles, like.classes.tolist(), *labels)
    facts = like.summary_
    labels = like.decision_.multilabel, facts.get("label_separator"), facts.get("label_names")
    return Precedent(like.scorer_.roles, like.classes_.tolist(), *labels)


def row_files(data: Dataset) -> np.ndarray | None:
    """The name of each row's file, if it came from one. `data.batch.rows` has its row there."""
    if _SOURCES not in data.source.kept:
        return None
    names, counts = zip(*data.source.kept[_SOURCES], strict=True)
    return np.repeat(np.array(names, object), counts)[data.positions]


def source_tables(data: Dataset) -> LabelledTables | None:
    """The files that the rows came from, if they did."""
    return data.source.kept.get(_TABLES)


def source_times(data: Dataset) -> np.ndarray | None:
    """The time of every row of the source, selected or not, if files were read with one."""
    return data.source.kept.get(_TIMES)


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
