"""The labelled rows of several tables, as blocks with one set of columns."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, numbers_of
from tallygram.io.conforming import convert, is_list, strings, text_column
from tallygram.io.infer.columns import guess_label, other_texts
from tallygram.io.infer.values import kind_of_cells
from tallygram.io.labels import label_key, split_labels, trimmed
from tallygram.io.lines import Fault
from tallygram.io.names import find_name, is_position_name, listed, match_name
from tallygram.io.roles import Roles
from tallygram.io.tables.folders import table_paths
from tallygram.io.tables.one_hot import holds_yes_or_no, one_hot_labels
from tallygram.io.tables.opening import open_table
from tallygram.io.tables.plain import FolderTable
from tallygram.io.tables.select import Binding, Columns, assign, bind, with_suffix
from tallygram.io.tables.table import FileOptions, Table
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform
from tallygram.runtime.parallel import ordered_map


class Labels(NamedTuple):
    """The rows' labels one after another, as positions in `spellings`."""

    spellings: list[str]
    codes: np.ndarray
    counts: dict[str, int]
    sizes: np.ndarray | None  # How many each row has, unless every row has one.

    def per_row(self) -> np.ndarray:
        return np.ones(len(self.codes), np.int64) if self.sizes is None else self.sizes

    @property
    def are_several(self) -> bool:
        return self.sizes is not None and bool(self.sizes.max(initial=0) > 1)


@dataclass(frozen=True)
class LabelledBlock:
    source: str
    unit: str
    batch: Batch  # Conformed to the roles, and numbered as in a spreadsheet.
    labels: Labels
    groups: pa.Array | None
    times: np.ndarray | None
    unlabelled: np.ndarray  # The numbers of the rows that were left out.
    files: list[tuple[str, int]]  # Each file that the rows are from, and how many in a run.


@dataclass(frozen=True)
class _Reader:
    """Turns the chunks of one table into labelled blocks, on any thread."""

    binding: Binding
    label: str
    one_hot: Sequence[str]  # A column for each label, in place of `label`.
    separator: str | None
    group: str | None
    time: Binding | None
    unnamed: Sequence[str]  # Columns with no heading that follow all those with one.

    @property
    def columns(self) -> list[str]:
        time = self.time.columns.values() if self.time else ()
        names = [*self.binding.columns.values(), self.label, *self.one_hot, self.group]
        names += [*time, *self.unnamed]
        return [name for name in dict.fromkeys(names) if name is not None]

    def block(self, chunk: Any) -> LabelledBlock:
        table = self.binding.table
        batch = table.parse(chunk, self.columns).batch
        coded, cells = (
            one_hot_labels(table, batch, self.one_hot)
            if self.one_hot
            else self._label_cells(batch.columns[self.label])
        )
        if self.unnamed:
            self._check_spill(batch)
        unlabelled, repeats_header = batch.rows[:0], [self.label] in cells
        if repeats_header or None in cells:
            labelled = np.array([cell is not None for cell in cells], bool)[coded]
            left = np.flatnonzero(~labelled)
            unlabelled = batch.rows[left[table.are_filled(chunk, left)]]
            if repeats_header:
                labelled &= ~self._are_headers(batch)
            batch, coded = batch.take(np.flatnonzero(labelled)), coded[labelled]
        groups = self.group and convert(
            batch.columns[self.group], "category", None, self.group, batch.rows
        )
        rows, files = table.shown_rows(chunk, batch.rows), [(table.name, len(batch))]
        if isinstance(table, FolderTable):
            files = [(str(table.files[row - 1]), 1) for row in rows]
            rows = np.ones_like(rows)
        return LabelledBlock(
            table.name,
            table.unit,
            Batch(self.binding.conform(batch).columns, rows),
            _labels(coded, cells),
            groups if self.group else None,
            self._times(self.time, batch) if self.time else None,
            unlabelled,
            files,
        )

    def _label_cells(self, column: pa.Array) -> tuple[np.ndarray, list[list[str] | None]]:
        """Distinct cells as lists of labels, or None where blank, and each row's cell."""
        cells: list[list[str] | None]
        if is_list(column.type):
            lists = column.cast(pa.large_list(pa.large_string())).to_pylist()
            cells = [c if c is None else [s for s in c if s and trimmed(s)] for c in lists]
            if self.binding.table.format == "fasttext":  # It has no way to say "none of them".
                cells = [cell or None for cell in cells]
            return np.arange(len(cells)), cells
        column = text_column(column, self.label)
        coded = column.dictionary_encode(null_encoding="encode")
        cells = [_labels_in(cell, self.separator) for cell in coded.dictionary.to_pylist()]
        return numbers_of(coded.indices), cells

    def _are_headers(self, batch: Batch) -> np.ndarray:
        """Files joined end to end repeat their header."""
        names = [name if name not in self.unnamed else "" for name in batch.columns]
        return np.array([list(row) == names for row in _rows(batch)], bool)

    def _check_spill(self, batch: Batch) -> None:
        """A delimiter in an unquoted text pushes the rest of its row into unnamed columns."""
        table = self.binding.table
        spill = [strings(batch.columns[name]).to_pylist() for name in self.unnamed]
        rows = [row for row, cells in enumerate(zip(*spill, strict=True)) if any(cells)]
        if not rows:
            return
        labels = [label_key(cell) for cell in batch.columns[self.label].to_pylist()]
        usual = set(np.delete(np.array(labels, object), rows)) - {""}
        for row in rows:
            if labels[row] not in usual and any(label_key(c[row]) in usual for c in spill):
                reason = "its label has slipped to the right. Put quotes around its text."
                raise Fault(int(batch.rows[row]), reason).error(table.path, table.unit)
        message = "here and perhaps below, cells under no heading are not read."
        table.note_once("spill", int(batch.rows[rows[0]]), message)

    def _times(self, time: Binding, batch: Batch) -> np.ndarray:
        ((name, column),) = time.conform(batch).columns.items()
        if column.null_count:
            line = int(batch.rows[column.to_pylist().index(None)])
            reason = f"the --time column {name!r} is empty."
            raise Fault(line, reason).error(time.table.path, time.table.unit)
        return numbers_of(column if column.type == pa.float64() else column.view(pa.int64())) * 1.0


def _rows(batch: Batch) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in batch.columns.values()), strict=True)


def _labels(coded: np.ndarray, cells: Sequence[list[str] | None]) -> Labels:
    """The labels of rows that each have the cell `cells[coded[row]]`."""
    uses = np.bincount(coded, minlength=len(cells)).tolist()
    lists = [cell if cell and used else [] for cell, used in zip(cells, uses, strict=True)]
    counts: dict[str, int] = defaultdict(int)
    for labels, used in zip(lists, uses, strict=True):
        for label in labels:
            counts[label] += used
    numbers = {label: number for number, label in enumerate(counts)}
    flat = np.array([numbers[label] for label in chain(*lists)], np.int32)
    lengths = np.array(list(map(len, lists)), np.int64)
    starts = np.cumsum(lengths) - lengths
    if all(len(labels) == 1 for labels, used in zip(lists, uses, strict=True) if used):
        return Labels(list(counts), np.append(flat, np.int32(0))[starts].take(coded), counts, None)
    sizes = lengths[coded]
    picks = np.repeat(starts[coded] - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
    return Labels(list(counts), flat[picks], counts, sizes)


@lru_cache(maxsize=4096)
def _labels_in(cell: str | None, separator: str | None) -> list[str] | None:
    if cell is None or not trimmed(cell):
        return None
    several = split_labels(cell, separator)
    return [cell] if several is None else [label for label in several if trimmed(label)]


class LabelledTables:
    """The first table decides the roles, unless a model brings its own."""

    def __init__(
        self,
        paths: PathLike | Iterable[PathLike],
        columns: Columns,
        separator: str | None,
        options: FileOptions,
        roles: Roles | None,
        classes: Sequence[Any],
        threads: int | None,
    ) -> None:
        self.paths = table_paths(paths)
        if not self.paths:
            raise InputError("Name at least one file to read.")
        self._columns, self._separator, self._options = columns, separator, options
        self._given, self._classes, self._threads = roles, classes, threads
        self._first_names: list[str] = []
        self.one_hot: list[str] = []

    def blocks(self) -> Iterator[LabelledBlock]:
        expected = self._columns.names + (self._given.names if self._given else [])
        for path in self.paths:
            with open_table(path, self._options, expected + self._headings()) as table:
                reader = self._reader(table)
                yield from ordered_map(reader.block, table.chunks(reader.columns), self._threads)
        self._options = replace(self._options, quiet=True)

    def _headings(self) -> list[str]:
        return [name for name in self._first_names if not is_position_name(name)]

    def _reader(self, table: Table) -> _Reader:
        _check_labelled(table)
        columns, label, one_hot = self._columns, None, self._one_hot(table)
        if self._given is not None:
            text = [with_suffix(table, given)[0] for given in columns.texts]
            if given := one_hot or columns.labels:
                label = find_name(table.names, given[0], table.name)
            binding = bind(table, self._given, text, [label or "", *one_hot])
            if not self._first_names:
                self.roles = self._given
        elif not self._first_names:
            roles, label = assign(table, columns)
            binding = bind(table, roles, list(roles.text))
            self.roles, self.label = binding.roles, label
            _announce(table, self.roles, one_hot or [label])
            if not columns.texts:
                _suggest_texts(table, self.roles, label)
        else:
            label = self._joined(table, self.label)
            text = [found for name in self.roles.text if (found := self._joined(table, name))]
            binding = bind(table, self.roles, text, [label or ""])
        taken = list(binding.columns.values())
        label = label or guess_label(table.sample, taken, table.name, self._classes)
        if not self._first_names:
            self._first_names, self.label, self.one_hot = table.names, label, one_hot
            self._first_has_own_names = _has_own_names(table)
            if self._given is not None and not columns.labels and len(table.names) > 2:
                inform(f"Reading the labels of {table.name} from {listed(one_hot or [label])}.")
        group, time = (
            None if given is None else find_name(table.names, given, table.name)
            for given in (columns.group, columns.time)
        )
        last = max((i for i, name in enumerate(table.headings) if name.strip()), default=0)
        spare = table.names[last + 1 :] if table.format == "delimited" else []
        unnamed = [name for name in spare if name not in (*taken, label, *one_hot, group, time)]
        timing = None if time is None else _time_binding(table, time)
        return _Reader(binding, label, one_hot, self._separator, group, timing, unnamed)

    def _one_hot(self, table: Table) -> list[str]:
        """A column for each label: as asked, or where every class of the model has one."""
        if given := self._columns.labels:
            names = [find_name(table.names, name, table.name) for name in given]
        else:
            names = [match_name(table.names, str(name)) or "" for name in self._classes]
            if not all(name and holds_yes_or_no(table, name) for name in names):
                return []
        return list(dict.fromkeys(names)) if len(set(names)) > 1 else []

    def _joined(self, table: Table, name: str) -> str | None:
        """A later file's column for one of the first's. None where it must be worked out."""
        if table.has_header and (found := match_name(table.names, name)):
            return found
        named = _has_own_names(table)
        if named and self._first_has_own_names:
            raise InputError(
                f"Files are joined by column name, but {table.name} has no column {name!r}. "
                f"It has {listed(table.names)}."
            )
        asked = self._columns.label if name == self.label else self._columns.text
        if asked is not None and len(table.names) == len(self._first_names) and not named:
            return table.names[self._first_names.index(name)]
        return None


def _has_own_names(table: Table) -> bool:
    return table.has_header and table.format not in ("fasttext", "folder")


def _check_labelled(table: Table) -> None:
    if not any(table.sample.values()):
        raise InputError(f"{table.name} has no rows.")
    if len(table.names) < 2:
        raise InputError(
            f"{table.name} has only one column, so there are no labels. Put a tab or a comma "
            "between label and text, or name another separator with --delimiter."
        )


def _time_binding(table: Table, name: str) -> Binding:
    kind = kind_of_cells(str(cell) for cell in table.sample[name] if cell is not None)
    return bind(table, Roles({}, {name: "number" if kind == "number" else "date"}))


def _announce(table: Table, roles: Roles, labels: Sequence[str]) -> None:
    parts = [f"text from {listed(list(roles.text))}", f"labels from {listed(labels)}"]
    if roles.features:
        kinds = ", ".join(f"{name!r} ({kind})" for name, kind in roles.features.items())
        parts.append(f"features from {kinds}")
    used = [*roles.names, *labels]
    used += [name.partition(".")[0] for name in used if table.format == "jsonl"]
    unused = [name for name in table.names if name not in used]
    unused = [name for name in unused if any(table.sample[name]) and table.format != "folder"]
    inform(
        f"Reading {'; '.join(parts)}." + f" Not learned from: {listed(unused, 8)}." * bool(unused)
    )


def _suggest_texts(table: Table, roles: Roles, label: str) -> None:
    if more := other_texts(table.sample, [*roles.names, label]):
        names = [name for name in table.names if name in (*roles.text, *more)]
        flags = " ".join(f"--text {shlex.quote(name)}" for name in names)
        inform(f"To learn from {listed(more)} too, add: {flags}")
