"""Finding in a table the columns that a user names, or that a model reads."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from tallygram.io.batch import Batch, numbers_of
from tallygram.io.conforming import BadCell, conform, is_string, strings
from tallygram.io.infer.columns import Column, guess_label, guess_text
from tallygram.io.infer.values import TWO_WAYS, Quantity, kind_of_cells, spelling_of
from tallygram.io.lines import Fault, is_rereadable
from tallygram.io.names import find_name, is_position_name, listed, match_name, repeats_of
from tallygram.io.roles import Kind, Roles
from tallygram.io.tables.delimited import DelimitedTable
from tallygram.io.tables.opening import open_table
from tallygram.io.tables.table import Table
from tallygram.io.utf8 import Utf8
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform

Name = str | int  # A heading, or a position counted from 1.

_KINDS = ("category", "number", "date", "tokens")


@dataclass(frozen=True)
class Columns:
    """As the user typed them. Whatever is missing is worked out or done without."""

    text: Name | Sequence[Name] | Mapping[str, float] | None = None
    label: Name | Sequence[Name] | None = None  # Several are one-hot columns.
    features: Name | Sequence[Name] | None = None
    cross: Sequence[str | tuple[str, str]] | None = None
    group: Name | None = None
    time: Name | None = None

    @property
    def texts(self) -> list[Name]:
        if isinstance(self.text, Mapping):
            return [f"{name}:{weight}" for name, weight in self.text.items()]
        return _several(self.text)

    @property
    def labels(self) -> list[Name]:
        return _several(self.label)

    @property
    def names(self) -> list[str]:
        """Every name that a header might hold."""
        given = [*self.texts, *self.labels, *_several(self.features), self.group, self.time]
        names = [str(name) for name in given if name is not None]
        return [
            n for n in [*names, *(n.rpartition(":")[0] for n in names)] if n and not n.isdigit()
        ]


class Assigned(NamedTuple):
    roles: Roles
    label: str


def _several(given: Any) -> list[Name]:
    return [] if given is None else [given] if isinstance(given, str | int) else list(given)


def with_suffix(table: Table, given: Name) -> tuple[str, str | None]:
    """The column and the suffix of `title:2`. A heading may hold a colon itself."""
    name, colon, suffix = str(given).rpartition(":")
    if colon and match_name(table.names, str(given)) is None:
        return find_name(table.names, name, table.name), suffix
    return find_name(table.names, given, table.name), None


def assign(table: Table, columns: Columns, labelled: bool = True) -> Assigned:
    """The roles of a training file's columns. Only a text and a label are ever taken unasked.

    Unless the file is `labelled`, no label is looked for, and its name may be empty.
    """
    text = {
        name: _weight(suffix) for name, suffix in (with_suffix(table, t) for t in columns.texts)
    }
    asked = dict(with_suffix(table, given) for given in _several(columns.features))
    crosses = tuple(_pair(table, pair) for pair in columns.cross or ())
    asked |= {name: None for pair in crosses for name in pair if name not in asked | text}
    others = [find_name(table.names, n, table.name) for n in (columns.group, columns.time) if n]
    labels = [find_name(table.names, given, table.name) for given in columns.labels]
    label = labels[0] if labels else ""
    if table.format in ("fasttext", "folder"):
        text, label = text or {"text": 1.0}, label or "label"
    if not text:
        taken = [*asked, *others, *labels, *table.label_columns]
        taken += [name for given in labels for name in repeats_of(table.names, given)]
        text = {guess_text(table.sample, taken, table.name): 1.0}
    if labelled and not label:
        taken = [*text, *asked, *others]
        label = guess_label(table.sample, taken, table.name, (), table.label_columns)
    if read := [name for name in (label, *labels) if name in text or name in asked]:
        raise InputError(f"The column {read[0]!r} is the label, so the model cannot read it too.")
    if both := [name for name in text if name in asked]:
        raise InputError(f"The column {both[0]!r} is either a --text or a --feature, not both.")
    features = {name: _kind(table.sample[name], suffix) for name, suffix in asked.items()}
    return Assigned(Roles(text, features, crosses, percent_as_fraction=True), label)


def _weight(suffix: str | None) -> float:
    try:
        weight = 1.0 if suffix is None else float(suffix)
    except ValueError:
        weight = math.nan
    if not 0 < weight < 1e6:
        raise InputError(f"A text's weight is a number above 0, as in title:2; got {suffix!r}.")
    return weight


def _pair(table: Table, pair: str | tuple[str, str]) -> tuple[str, str]:
    names = pair.split(",") if isinstance(pair, str) else pair
    if len(names) != 2:
        raise InputError(f"--cross takes two columns, as in speaker,party; got {pair!r}.")
    first, second = (find_name(table.names, name, table.name) for name in names)
    return first, second


def _kind(cells: Sequence[Any], asked: str | None) -> Kind:
    if asked is not None:
        if asked not in _KINDS:
            raise InputError(f"A feature's kind is one of {listed(_KINDS)}; got {asked!r}.")
        return cast(Kind, asked)
    if any(isinstance(cell, list) for cell in cells):
        return "tokens"
    return kind_of_cells(str(cell) for cell in cells if cell is not None)


@dataclass(frozen=True)
class Binding:
    table: Table
    roles: Roles
    columns: dict[str, str]  # The table's name for each of the model's columns.

    def conform(self, batch: Batch, faults: list[Fault] | None = None) -> Batch:
        """In a tolerant reading, a row with a bad cell is emptied and added to `faults`."""
        renamed = {name: batch.columns[source] for name, source in self.columns.items()}
        try:
            return conform(Batch(renamed, batch.rows), self.roles)
        except BadCell as bad:
            if faults is None or not self.table.options.tolerant:
                raise bad.fault.error(self.table.path, self.table.unit) from None
            if len(batch) == 1:
                faults.append(bad.fault)
                empty = {name: pa.nulls(1, pa.large_string()) for name in renamed}
                return conform(Batch(empty, batch.rows), self.roles)
        halves = batch.slice(0, len(batch) // 2), batch.slice(len(batch) // 2, len(batch))
        return Batch.join([self.conform(half, faults) for half in halves])

    def are_missing(self, batch: Batch, or_blank: bool) -> np.ndarray:
        """Which rows of the table's batch have no value in any of the model's columns."""
        missing = np.ones(len(batch), bool)
        for name in self.columns.values():
            column = batch.columns[name]
            if or_blank and is_string(column.type):
                missing &= _are_blank(batch.text(name))
            else:
                missing &= (
                    numbers_of(column.is_null().cast(pa.int8())) > 0 if column.null_count else False
                )
        return missing


def _are_blank(texts: Utf8) -> np.ndarray:
    """Only the few texts that start with a space or a control character are looked at whole."""
    data, offsets = texts
    blank = offsets[1:] == offsets[:-1]
    rows = np.flatnonzero(~blank)
    for row in rows[data[offsets[rows]] <= ord(" ")].tolist():
        blank[row] = data[offsets[row] : offsets[row + 1]].tobytes().isspace()
    return blank


def bind(
    table: Table, roles: Roles, text: Sequence[str | int] = (), taken: Sequence[str] = ()
) -> Binding:
    """`text` names the table's columns for the model's texts. None of `taken` is guessed."""
    if text and len(text) != len(roles.text):
        raise InputError(
            f"The model reads the texts {listed(list(roles.text))}. Give one --text for each."
        )
    columns = {
        name: find_name(table.names, given, table.name)
        for name, given in zip(roles.text, text, strict=False)
    }
    for name in roles.names:
        if name in columns:
            continue
        found = match_name(table.names, name)
        if roles.only_text and (found is None or is_position_name(name)):
            found = _only_text(table, name, found, taken)
        if found is None:
            raise InputError(
                f"The model reads a column {name!r}, but {table.name} has {listed(table.names)}."
                + " Name the one to use with --text." * (name in roles.text)
            )
        columns[name] = found
    spellings = dict(roles.spellings)
    for name, kind in roles.features.items():
        if kind == "number" or kind == "date":
            known = spellings.pop(name, None)
            if spelling := table.options.spellings[kind] or _spelling(
                table, columns[name], kind, known
            ):
                spellings[name] = spelling
    return Binding(table, replace(roles, spellings=spellings), columns)


def _only_text(table: Table, name: str, found: str | None, taken: Sequence[str]) -> str | None:
    """The text for a model that reads nothing else, and has no name for it that the table has."""
    if len(table.names) == 1:
        return table.names[0]
    guess = guess_text(table.sample, [*taken, *table.label_columns], table.name, found)
    # A subject does not stand in for the body that the model was trained on.
    vague = name == "text" or is_position_name(name) or is_position_name(guess)
    if not vague and not Column(guess, ()).is_named_as_body:
        return None
    if guess != found and not table.options.quiet:
        inform(f"Reading the text of {table.name} from {guess!r}.")
    return guess


def _spelling(table: Table, name: str, kind: Quantity, known: str | None) -> str | None:
    """What the column shows, however far down, or else what is `known` from training."""
    shown, open_cell = spelling_of((c for c in table.sample[name] if isinstance(c, str)), kind)
    if open_cell and not shown and is_rereadable(table.path):
        with open_table(table.path, replace(table.options, quiet=True), table.names) as again:
            cells = (strings(b.columns[name]).unique().drop_null() for b in again.batches([name]))
            shown = next(filter(None, (spelling_of(c.to_pylist(), kind)[0] for c in cells)), None)
    # Semicolons come from where a point groups thousands.
    semicolons = isinstance(table, DelimitedTable) and table.dialect.delimiter == ";"
    if open_cell and semicolons and not (shown or known):
        raise InputError(f"{table.name}: {open_cell!r} in column {name!r} {TWO_WAYS[kind]}")
    return shown or known
