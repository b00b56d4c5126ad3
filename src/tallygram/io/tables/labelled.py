"""The labelled rows of several tables, as blocks with one set of columns."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, numbers_of
from tallygram.io.conforming import convert
from tallygram.io.infer.columns import guess_label, guess_optional_label, other_texts
from tallygram.io.infer.values import kind_of_cells
from tallygram.io.labels import UNLABELLED, label_key
from tallygram.io.lines import Fault, is_rereadable
from tallygram.io.names import find_name, is_position_name, listed, match_name, repeats_of
from tallygram.io.roles import Roles
from tallygram.io.tables.folders import table_paths
from tallygram.io.tables.hugging_face import NO_LABEL, label_names
from tallygram.io.tables.label_columns import Cell, LabelColumns, Labels, holds_yes_or_no
from tallygram.io.tables.opening import open_table
from tallygram.io.tables.plain import FolderTable
from tallygram.io.tables.select import Binding, Columns, assign, bind, with_suffix
from tallygram.io.tables.table import FileOptions, Table
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform, note
from tallygram.runtime.parallel import ordered_map


@dataclass(frozen=True)
class LabelledBlock:
    source: str
    unit: str
    batch: Batch  # Conformed to the roles, and numbered as in a spreadsheet.
    labels: Labels
    groups: pa.Array | None
    times: np.ndarray | None
    left_out: dict[str, np.ndarray]  # The numbers of rows, by what they lack.
    files: list[tuple[str, int]]  # Each file that the rows are from, and how many in a run.


@dataclass(frozen=True)
class _Reader:
    """Turns the chunks of one table into labelled blocks, on any thread."""

    binding: Binding
    labels: LabelColumns | None
    group: str | None
    time: Binding | None
    keeps_unlabelled: bool

    @property
    def columns(self) -> list[str]:
        time = self.time.columns.values() if self.time else ()
        labels = self.labels.columns if self.labels else ()
        names = [*self.binding.columns.values(), *labels, self.group, *time]
        return [name for name in dict.fromkeys(names) if name is not None]

    def block(self, chunk: Any) -> LabelledBlock:
        table = self.binding.table
        batch = table.parse(chunk, self.columns).batch
        positions = np.flatnonzero(~table.repeated_headers(chunk, batch))
        if len(positions) < len(batch):
            batch = batch.take(positions)
        blank: tuple[np.ndarray, list[Cell]] = np.zeros(len(batch), np.int32), [None]
        coded, cells = self.labels.read(batch) if self.labels else blank
        textless, left_out = self.binding.are_missing(batch, or_blank=False), {}
        if None in cells or textless.any():
            labelled = np.array([cell is not None for cell in cells], bool)[coded]
            wanted = labelled & ~textless
            if self.keeps_unlabelled:
                wanted |= ~labelled & ~self.binding.are_missing(batch, or_blank=True)
                cells = [[UNLABELLED] if cell is None else cell for cell in cells]
            else:
                left = np.flatnonzero(~labelled)
                left_out["label"] = batch.rows[left[table.are_filled(chunk, positions[left])]]
            left_out["text"] = batch.rows[labelled & textless]
            kept = np.flatnonzero(wanted)
            batch, coded = batch.take(kept), coded[kept]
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
            Labels.of(coded, cells),
            groups if self.group else None,
            self._times(self.time, batch) if self.time else None,
            left_out,
            files,
        )

    def _times(self, time: Binding, batch: Batch) -> np.ndarray:
        ((name, column),) = time.conform(batch).columns.items()
        if column.null_count:
            line = int(batch.rows[column.to_pylist().index(None)])
            reason = f"the --time column {name!r} is empty."
            raise Fault(line, reason).error(time.table.path, time.table.unit)
        return numbers_of(column if column.type == pa.float64() else column.view(pa.int64())) * 1.0


class Precedent(NamedTuple):
    """The columns and labels of a model or a data set, which later files are to have."""

    roles: Roles
    classes: list[Any]
    multilabel: bool
    separator: str | None
    label_names: Sequence[str] | None  # What its files' numbers stood for.


class OptionalLabels(NamedTuple):
    """A request for the rows with no label too, and for files with no label column."""

    known: Sequence[Any] = ()  # Labels that give away the column that holds them.
    all_known: bool = False  # Whether a column that has none of them holds something else.
    first_has_column: bool = False  # Whether the first file is known to have labels.


class LabelledTables:
    """The first table decides the roles, unless a model brings its own."""

    roles: Roles
    label: str  # Empty until a table has had labels.
    optional_labels: OptionalLabels | None = None

    def __init__(
        self,
        paths: PathLike | Iterable[PathLike],
        columns: Columns,
        separator: str | None,
        options: FileOptions,
        like: Precedent | None,
        threads: int | None,
    ) -> None:
        self.paths = table_paths(paths, options=options)
        if not self.paths:
            raise InputError("Name at least one file to read.")
        self._columns, self._separator, self._options = columns, separator, options
        self._given = like.roles if like else None
        self._classes = like.classes if like else []
        self.is_one_hot = self.is_one_question_a_row = False
        self._threads = threads
        self.names: list[str] = []  # The first table's columns.
        self.label_names = like.label_names if like else None
        self.vector_width: int | None = None  # Where labels have only their positions for names.

    def blocks(self) -> Iterator[LabelledBlock]:
        for path in self.paths:
            with self.open(path) as table:
                reader = self._reader(table)
                yield from ordered_map(reader.block, table.chunks(reader.columns), self._threads)
        self._options = replace(self._options, quiet=True)

    def open(self, path: PathLike) -> AbstractContextManager[Table]:
        expected = self._columns.names + (self._given.names if self._given else [])
        may_be_lines = self._may_lack_labels(path is self.paths[0]) and is_rereadable(path)
        return open_table(path, self._options, expected + self._headings(), may_be_lines)

    def _may_lack_labels(self, is_first: bool) -> bool:
        optional = self.optional_labels
        return optional is not None and not (is_first and optional.first_has_column)

    def _headings(self) -> list[str]:
        return [name for name in self.names if not is_position_name(name)]

    def _reader(self, table: Table) -> _Reader:
        if not any(table.sample.values()):
            raise InputError(f"{table.name} has no rows.")
        named = label_names(table.path, table.metadata)
        table.label_columns = [*table.label_columns, *(n for n in named if n in table.names)]
        found = None
        if self._may_lack_labels(not self.names):
            binding, found = self._optional_label(table)
            if found is None:
                return self._reader_without_labels(binding)
        _check_labelled(table)
        columns, one_hot = self._columns, self._one_hot(table)
        binding, label = self._select(table, one_hot, found)
        by_position = [str(given).isdecimal() for given in columns.labels] == [True]
        names = one_hot or [label, *([] if by_position else repeats_of(table.names, label))]
        labels = LabelColumns.of(table, names, self._separator, bool(one_hot))
        labels = self._with_names(labels, named.get(label))
        self.is_one_hot |= bool(one_hot)
        self.is_one_question_a_row |= labels.is_one_question_a_row
        if not self.names:
            self.names, self.label = table.names, label
            self.roles, self._first_has_own_names = (
                self._given or binding.roles,
                _has_own_names(table),
            )
            if self._given is None:
                _announce(table, self.roles, labels.columns)
                _suggest_columns(table, self.roles, names, bool(columns.texts))
            elif not columns.labels and len(table.names) > 2:
                inform(f"Reading the labels of {table.name} from {listed(names)}.")
        self.label = self.label or label
        return self._reader_of(binding, labels)

    def _reader_of(self, binding: Binding, labels: LabelColumns | None) -> _Reader:
        table = binding.table
        group, time = (
            None if given is None else find_name(table.names, given, table.name)
            for given in (self._columns.group, self._columns.time)
        )
        timing = None if time is None else _time_binding(table, time)
        return _Reader(binding, labels, group, timing, self.optional_labels is not None)

    def _optional_label(self, table: Table) -> tuple[Binding, str | None]:
        """The table's columns, and that of its labels if it has one. `--label none` says not."""
        assert self.optional_labels is not None
        asked = [str(name) for name in self._columns.labels]
        if self.names:
            binding = bind(table, self.roles, taken=[*asked, self.label])
        else:
            roles, _ = assign(table, replace(self._columns, label=None), labelled=False)
            binding = bind(table, roles, list(roles.text))
        if asked == ["none"] and not match_name(table.names, "none"):
            return binding, None
        if asked and (not self.names or (asked[0].isdecimal() and len(table.names) > 1)):
            return binding, find_name(table.names, asked[0], table.name)
        if self.names and (found := match_name(table.names, asked[0] if asked else self.label)):
            return binding, found
        taken, (known, all_known, _) = list(binding.columns.values()), self.optional_labels
        return binding, guess_optional_label(
            table.sample, taken, table.name, known, all_known, table.label_columns
        )

    def _reader_without_labels(self, binding: Binding) -> _Reader:
        table = binding.table
        if not self.names:
            self.names, self.label, self.roles = table.names, "", binding.roles
            self._first_has_own_names = _has_own_names(table)
            _announce(table, self.roles, [])
            _suggest_columns(table, self.roles, [], bool(self._columns.texts))
        else:
            inform(f"{table.name} has no column of labels, so its rows are unlabelled.")
        return self._reader_of(binding, None)

    def _select(
        self, table: Table, one_hot: Sequence[str], found_label: str | None
    ) -> tuple[Binding, str]:
        """A table's columns and its label: as a model has them, as asked, or as in the first."""
        columns, label = self._columns, None
        if self._given is not None:
            text = [with_suffix(table, given)[0] for given in columns.texts]
            if given := one_hot or columns.labels:
                label = find_name(table.names, given[0], table.name)
            binding = bind(table, self._given, text, [label or "", *one_hot])
        elif not self.names:
            roles, label = assign(table, replace(columns, label=columns.labels or found_label))
            binding = bind(table, roles, list(roles.text))
        else:
            label = self._joined(table, self.label) if self.label else found_label
            text = [found for name in self.roles.text if (found := self._joined(table, name))]
            binding = bind(table, self.roles, text, [label or ""])
        taken, declared = list(binding.columns.values()), table.label_columns
        return binding, label or guess_label(
            table.sample, taken, table.name, self._classes, declared
        )

    def _with_names(self, labels: LabelColumns, own: Sequence[str] | None) -> LabelColumns:
        """Numbered labels get the file's `own` names, or else those of the model's files."""
        if labels.one_hot:
            return labels
        names, classes = own or self.label_names or (), set(map(label_key, self._classes))
        if labels.width:
            if len(names) == labels.width:
                return labels.with_names(names)
            self.vector_width = labels.width
            return labels
        numbers = set(map(str, range(len(names))))
        if own and classes and not self.label_names:
            # A model that learned from the numbers, as those of 0.1 did, is given numbers.
            if len(classes & numbers) >= max(1, len(classes & set(map(label_key, own)))):
                return labels.with_names(list(map(str, range(len(own)))))
        elif own:
            self.label_names = self.label_names or own
        if names and not (own and labels.table.metadata):  # The names are from elsewhere.
            found = {label_key(label) for cell in labels.sample() for label in cell or ()}
            if not found <= numbers | {NO_LABEL} or (
                not own and found <= set(map(label_key, names))
            ):
                return labels
        return labels.with_names(names) if names else labels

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
        if asked is not None and len(table.names) == len(self.names) and not named:
            return table.names[self.names.index(name)]
        return None


def _has_own_names(table: Table) -> bool:
    return table.has_header and table.format not in ("fasttext", "folder")


def _check_labelled(table: Table) -> None:
    if len(table.names) < 2 and table.format not in ("lines", "delimited"):
        raise InputError(
            f"{table.name} has only the column {table.names[0]!r}, so there are no labels."
        )
    if len(table.names) < 2:
        raise InputError(
            f"{table.name} has only one column, so there are no labels. Put a tab or a comma "
            "between label and text, or name another separator with --delimiter."
        )


def _time_binding(table: Table, name: str) -> Binding:
    kind = kind_of_cells(str(cell) for cell in table.sample[name] if cell is not None)
    return bind(table, Roles({}, {name: "number" if kind == "number" else "date"}))


def _announce(table: Table, roles: Roles, labels: Sequence[str]) -> None:
    parts = [f"text from {listed(list(roles.text))}"]
    parts.append(f"labels from {listed(labels)}" if labels else "no labels")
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


def _suggest_columns(table: Table, roles: Roles, labels: Sequence[str], named: bool) -> None:
    """Point out texts that are not read. If the user `named` some, only those of their headings."""
    for name in roles.names:
        if later := [n for n in repeats_of(table.names, name) if n not in roles.names]:
            note(
                f"Only the first of the columns called {name!r} is read. "
                f"The others are {listed(later, 5)}."
            )
    if not named and (more := other_texts(table.sample, [*roles.names, *labels])):
        names = [name for name in table.names if name in (*roles.text, *more)]
        flags = " ".join(f"--text {shlex.quote(name)}" for name in names)
        inform(f"To learn from {listed(more)} too, add: {flags}")
