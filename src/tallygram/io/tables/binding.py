"""Finding a model's columns in a table, whatever the table calls them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from tallygram.io.batch import Batch
from tallygram.io.conforming import BadCell, conform, strings
from tallygram.io.infer.columns import Column, guess_text
from tallygram.io.infer.values import TWO_WAYS, Quantity, spelling_of
from tallygram.io.lines import Fault, is_rereadable
from tallygram.io.names import TEXT_NAMES, find_name, is_position_name, listed, match_name
from tallygram.io.roles import Roles
from tallygram.io.tables.delimited import DelimitedTable
from tallygram.io.tables.open import open_table
from tallygram.io.tables.table import Table
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform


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
    guess = guess_text(table.sample, taken, table.name, found)
    # A subject does not stand in for the body that the model was trained on.
    vague = name == "text" or is_position_name(name) or is_position_name(guess)
    if not vague and Column(guess, ()).rank(TEXT_NAMES) >= 2:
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
