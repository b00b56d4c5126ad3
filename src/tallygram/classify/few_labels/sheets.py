"""The sheets on which people give labels: the input's own columns, and a `label` to fill in."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.from_files import row_files, source_tables
from tallygram.io.atomic import PathLike, check_output, is_own_output
from tallygram.io.batch import python_values, string_column
from tallygram.io.lines import is_rereadable, source_name
from tallygram.io.names import match_name, name_key
from tallygram.io.output_names import descriptor_of
from tallygram.io.tables.cells import text_of, values
from tallygram.io.tables.opening import open_table
from tallygram.io.tables.table import FileOptions, Table
from tallygram.io.tables.write import Form, check_table_name, save_table
from tallygram.runtime.errors import InputError

LABEL, SUGGESTED, CURRENT_LABEL = "label", "suggested", "current_label"
PICKED, AT_RANDOM, TO_TEACH = "picked", "at random", "to teach"
OWN_PREFIX = "input_"  # For a column of the input whose name the sheet needs.

GIVEN_TABLE = "given table"  # Where a source keeps all the columns of a table from Python.

Cells = dict[str, list[Any]]  # By column.


def own_columns(*selections: Dataset) -> Cells:
    """For each selection's rows in turn, all that their files say of them but their labels.

    Where a file cannot be read again, they have the columns that a model reads.
    """
    parts = [_columns_of(rows) for rows in selections]
    columns: Cells = {name: [] for part in parts for name in part}
    for rows, part in zip(selections, parts, strict=True):
        for name, cells in columns.items():
            cells += part.get(name, [None] * len(rows))
    return columns


def _columns_of(rows: Dataset) -> Cells:
    given = rows.source.kept.get(GIVEN_TABLE)
    columns = {
        name: python_values(column)
        for name, column in (given.take(rows.positions) if given else rows.batch).columns.items()
        if rows.roles.features.get(name) != "vector"
    }
    tables, files = source_tables(rows), row_files(rows)
    if tables is None or files is None:
        return columns
    read: Cells = {}
    for path in filter(is_rereadable, tables.paths):
        places = np.flatnonzero(files == source_name(path))
        if len(places) and Path(path).is_file():
            with tables.open(path) as table:
                for name, cells in _cells_of(table, rows.batch.rows[places]).items():
                    column = read.setdefault(name, [None] * len(rows))
                    for place, cell in zip(places.tolist(), cells, strict=True):
                        column[place] = cell
    read.pop(tables.label, None)
    # The texts are those that the model read, so that corrections find them again.
    return read | {n: c for n, c in columns.items() if n in rows.roles.text or n not in read}


def _cells_of(table: Table, numbers: np.ndarray) -> Cells:
    """Of the rows with these numbers, in their order."""
    found: dict[int, tuple[Any, ...]] = {}
    for chunk in table.chunks(table.names):
        shown = table.shown_rows(chunk, table.parse(chunk, table.names[:1]).batch.rows)
        if len(wanted := np.flatnonzero(np.isin(shown, numbers))):
            columns = table.originals(chunk)
            for at in wanted.tolist():
                found[int(shown[at])] = tuple(values(cells[at : at + 1])[0] for cells in columns)
    if not found.keys() >= set(numbers.tolist()):
        raise InputError(f"{table.name} has changed since it was read.")
    rows = [found[number] for number in numbers.tolist()]
    return {name: [row[at] for row in rows] for at, name in enumerate(table.names)}


def beside(own: Cells, added: Cells) -> Cells:
    """The input's columns, renamed where they would be taken for the sheet's, and then those."""
    reserved = set(map(name_key, [*added, LABEL, SUGGESTED, CURRENT_LABEL, PICKED]))
    columns: Cells = {}
    for name, cells in own.items():
        free = name
        while name_key(free) in reserved or (free != name and free in own):
            free = OWN_PREFIX + free
        columns[free] = cells
    return columns | added


def text_column_of(names: Sequence[str], text: str) -> str | None:
    """Which of a sheet's columns is the input's column `text`."""
    return match_name(names, OWN_PREFIX + text) or match_name(names, text)


def check_sheet_output(path: PathLike, inputs: Sequence[PathLike] = ()) -> None:
    """Refuse a name that is no table's, and a file whose rows or labels would be lost."""
    check_table_name(path)
    check_output(path, inputs)
    if descriptor_of(path) is not None or not Path(path).is_file() or is_own_output(path):
        return
    try:
        with open_table(path, FileOptions(quiet=True), [SUGGESTED, LABEL], scoring=True) as table:
            if table.is_empty:
                return
            if {SUGGESTED, LABEL} <= set(table.names):
                filled = (python_values(b.columns[LABEL]) for b in table.batches([LABEL]))
                if not any(cell not in (None, "") for cells in filled for cell in cells):
                    return
    except InputError:
        pass
    raise InputError(
        f"{path} holds labels or other data, which the new sheet would replace. "
        "Choose another name for the output."
    )


def save_sheet(
    path: PathLike, columns: Mapping[str, list[Any]], classes: Sequence[Any], texts: Sequence[str]
) -> None:
    check_sheet_output(path)
    wide = [found for name in texts if (found := text_column_of(list(columns), name))]
    form = Form(LABEL, list(map(str, classes)), wide)
    save_table(path, {name: _of_one_type(cells) for name, cells in columns.items()}, form)


def _of_one_type(cells: list[Any]) -> Any:
    """Parquet needs that. An empty column is one of texts."""
    kinds = {type(cell) for cell in cells if cell is not None}
    is_typed = len(kinds) == 1 or kinds == {int, float}
    return cells if is_typed else string_column(list(map(text_of, cells)))
