"""The columns that a user asked for, made into roles."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from tallygram.io.infer.columns import guess_label, guess_text
from tallygram.io.infer.values import kind_of_cells
from tallygram.io.names import find_name, listed, match_name
from tallygram.io.roles import Kind, Roles
from tallygram.io.tables.table import Table
from tallygram.runtime.errors import InputError

Name = str | int  # A heading, or a position counted from 1.

_KINDS = ("category", "number", "date", "tokens")


@dataclass(frozen=True)
class Columns:
    """As the user typed them. Whatever is missing is worked out or done without."""

    text: Name | Sequence[Name] | Mapping[str, float] | None = None
    label: Name | Sequence[Name] | None = None  # Several are each ticked where they apply.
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


def assign(table: Table, columns: Columns) -> Assigned:
    """The roles of a training file's columns. Only a text and a label are ever taken unasked."""
    text = {
        name: _weight(suffix) for name, suffix in (with_suffix(table, t) for t in columns.texts)
    }
    asked = dict(with_suffix(table, given) for given in _several(columns.features))
    crosses = tuple(_pair(table, pair) for pair in columns.cross or ())
    asked |= {name: None for pair in crosses for name in pair if name not in asked | text}
    others = [find_name(table.names, n, table.name) for n in (columns.group, columns.time) if n]
    labels = [find_name(table.names, given, table.name) for given in columns.labels]
    label = labels[0] if labels else None
    if table.format in ("fasttext", "folder"):
        text, label = text or {"text": 1.0}, label or "label"
    if not text:
        taken = [*asked, *others, *labels]
        text = {guess_text(table.sample, taken, table.name): 1.0}
    label = label or guess_label(table.sample, [*text, *asked, *others], table.name)
    if read := [name for name in (label, *labels) if name in text or name in asked]:
        raise InputError(f"The column {read[0]!r} is the label, so the model cannot read it too.")
    if both := [name for name in text if name in asked]:
        raise InputError(f"The column {both[0]!r} is either a --text or a --feature, not both.")
    features = {name: _kind(table.sample[name], suffix) for name, suffix in asked.items()}
    return Assigned(Roles(text, features, crosses), label)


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
