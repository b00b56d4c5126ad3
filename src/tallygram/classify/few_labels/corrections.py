"""Sheets as people hand them back, and the labels that they give to the rows with their texts."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tallygram.classify.data.duplicates import text_keys
from tallygram.classify.few_labels import sheets
from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, python_values, string_column
from tallygram.io.conforming import text_column
from tallygram.io.frames import is_missing, to_batch
from tallygram.io.infer.columns import guess_label, guess_text
from tallygram.io.labels import label_key, labels_in
from tallygram.io.names import listed, match_name
from tallygram.io.roles import Roles
from tallygram.io.tables.opening import open_table
from tallygram.io.tables.table import FileOptions
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform, note

_UNMATCHED_SHOWN = 10
_HEADINGS = sheets.LABEL, sheets.SUGGESTED, sheets.PICKED, sheets.CURRENT_LABEL


class Correction(NamedTuple):
    labels: list[str]
    at_random: bool  # Whether its row was drawn at random, and so can measure accuracy.


@dataclass(frozen=True)
class FilledSheet:
    name: str
    batch: Batch  # Numbered as a spreadsheet shows it.

    @classmethod
    def read(cls, path: PathLike) -> "FilledSheet":
        """The flags that say how to read the data do not apply: its format is its own."""
        try:
            with open_table(path, FileOptions(), _HEADINGS) as table:
                parts = []
                for chunk in table.chunks(table.names):
                    batch = table.parse(chunk, table.names).batch
                    kept = np.flatnonzero(~table.repeated_headers(chunk, batch))
                    parts.append(
                        Batch(batch.columns, table.shown_rows(chunk, batch.rows)).take(kept)
                    )
        except InputError as error:
            if "--encoding" not in str(error):
                raise
            advice = 'Save it as a workbook, or as "CSV UTF-8".'
            raise InputError(f"The corrections {path} are not in UTF-8. {advice}") from None
        return cls(table.name, Batch.join(parts) if parts else Batch({}, np.zeros(0, np.int64)))

    def cells(self, name: str) -> list[Any]:
        found = match_name(list(self.batch.columns), name)
        return python_values(self.batch.columns[found]) if found else [None] * len(self.batch)

    def known_labels(self) -> list[str]:
        """The labels that it mentions, which give away the label column of the data."""
        columns = map(self.cells, (sheets.LABEL, sheets.CURRENT_LABEL, sheets.SUGGESTED))
        return sorted({str(cell) for cells in columns for cell in cells if not is_missing(cell)})

    def corrections(
        self, roles: Roles, keys: np.ndarray, label: str | None, separator: str | None
    ) -> dict[int, Correction]:
        """By the key of the text, for the filled rows that have one of the data's `keys`.

        `label` is the data's label column, for a sheet that is a copy of the data.
        """
        texts, column = self._columns(roles, label) if len(self.batch) else ({}, sheets.LABEL)
        given = [None if is_missing(c) else labels_in(c, separator) for c in self.cells(column)]
        if not any(labels is not None for labels in given):
            note(f"{self.name} gives no labels: its column {column!r} is empty.")
            return {}
        own_keys = _matching_keys(Batch(texts, self.batch.rows), roles, keys)
        found: dict[int, Correction] = {}
        first_rows, unmatched = dict[int, int](), []
        rows = own_keys.tolist(), given, self.cells(sheets.PICKED), self.batch.rows.tolist()
        for key, labels, picked, row in zip(*rows, strict=True):
            if labels is None:
                continue
            if not key:
                unmatched.append(row)
                continue
            earlier = found.setdefault(
                key, Correction(labels, label_key(picked) == sheets.AT_RANDOM)
            )
            first_row = first_rows.setdefault(key, row)
            if set(map(label_key, earlier.labels)) != set(map(label_key, labels)):
                raise InputError(
                    f"Rows {first_row} and {row} of {self.name} have the same text, but the labels "
                    f"{listed(earlier.labels)} and {listed(labels)}. Keep one."
                )
        self._report(len(found), given.count(None), unmatched)
        return found

    def _columns(self, roles: Roles, label: str | None) -> tuple[dict[str, Any], str]:
        """The cells of each of the data's texts, and the name of the column of labels."""
        names = list(self.batch.columns)
        sample = {name: python_values(c[:1000]) for name, c in self.batch.columns.items()}
        ours = [found for name in _HEADINGS if (found := match_name(names, name))]
        texts = {}
        for name in roles.text:
            found = sheets.text_column_of(names, name)
            if found is None and len(roles.text) > 1:
                raise InputError(f"{self.name} has no column {name!r}. It has {listed(names)}.")
            texts[name] = found or guess_text(sample, ours, self.name)
        column = match_name(names, sheets.LABEL) or (label and match_name(names, label))
        if not column and ours:  # Any other column of such a sheet is the input's own.
            raise InputError(f"{self.name} has no column {sheets.LABEL!r}. It has {listed(names)}.")
        column = column or guess_label(sample, list(texts.values()), self.name)
        return {n: text_column(self.batch.columns[own], own) for n, own in texts.items()}, column

    def _report(self, applied: int, blank: int, unmatched: list[int]) -> None:
        if unmatched and not applied:
            raise InputError(f"No labelled row of {self.name} has the text of a row of the data.")
        left = f" {blank:,} of its rows had none." if blank else ""
        inform(f"Applied {applied:,} label{'s' * (applied != 1)} from {self.name}.{left}")
        if unmatched:
            rows = ", ".join(map(str, unmatched[:_UNMATCHED_SHOWN]))
            more = len(unmatched) - _UNMATCHED_SHOWN
            note(
                f"These rows of {self.name} match no text in the data, so their labels are not "
                f"used: {rows}{f' and {more:,} more' * (more > 0)}."
            )


def filled_sheets(given: Any) -> list[FilledSheet]:
    """From a path or a table, or a list of them."""
    several: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    return [
        FilledSheet.read(one)
        if isinstance(one, str | os.PathLike)
        else FilledSheet(f"table {number} of the corrections", to_batch(one))
        for number, one in enumerate(several, 1)
        if one is not None
    ]


def _matching_keys(batch: Batch, roles: Roles, keys: np.ndarray) -> np.ndarray:
    """Each row's key if it is among `keys`, or else 0.

    A text that would run as a formula was written after an apostrophe, which may still be there.
    """
    bare = {
        name: string_column([text and text.removeprefix("'") for text in column.to_pylist()])
        for name, column in batch.columns.items()
    }
    found = np.zeros(len(batch), np.uint64)
    for spelled in (Batch(bare, batch.rows), batch):
        own = text_keys(spelled, roles)
        found = np.where(np.isin(own, keys[np.isin(keys, own)]), own, found)
    return found
