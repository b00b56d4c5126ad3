"""Where a JSON file keeps its records, and which of their nested fields are columns."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeAlias

from tallygram.io.infer.columns import Column
from tallygram.io.infer.tools import LABEL_STUDIO_TASKS, guess_tool
from tallygram.io.names import (
    TEXT_NAMES,
    find_name,
    is_known_name,
    listed,
    match_name,
    name_key,
    position_name,
)
from tallygram.runtime.notes import note

Keys: TypeAlias = tuple[str, ...]  # The way to a field, from the top of its record.

# The splits to look for, best first, to train, to tune and to test.
TRAINING_SPLITS = ("train", "training")
DEV_SPLITS = ("validation", "valid", "val", "dev", "test")
TEST_SPLITS = ("test", *DEV_SPLITS[:-1])

_SAMPLE_TEXTS = 100
_MOST_DOTS = 10  # Deeper fields are never columns.


def is_spread(start: bytes) -> bool:
    """Whether records stand in an array, or each over several lines."""
    return re.match(rb'\s*(\[|\{\s*\n|\{[^\n]*,\s*\n\s*")', start) is not None


def is_array_a_line(start: bytes) -> bool:
    """Whether each line is a row such as `["some text", "label"]`."""
    return re.match(rb'\s*\[\s*["\d-][^\n]*\]\s*\n\s*\[', start) is not None


def wrapped_parts(whole: dict[str, Any], expected: Sequence[str]) -> dict[str, list[Any]]:
    """The lists of records inside a file that is one object, by their keys.

    It may be `{"data": [...]}`, a data set's splits, columns as pandas writes them, or a list of
    texts for each label.
    """
    text = match_name(list(whole), expected[0] if expected else "text")
    if (text is not None and isinstance(whole[text], str)) or guess_tool(
        list(whole)
    ) is LABEL_STUDIO_TASKS:
        return {}
    as_columns = _from_columns(whole)
    if any(is_known_name(key, expected) for key in whole) and as_columns and len(whole) > 1:
        return {"": as_columns}
    lists = {key: value for key, value in whole.items() if type(value) is list and value}
    if tables := {key: rows for key, rows in lists.items() if type(rows[0]) in (dict, list)}:
        names = lists.get("columns") if len(tables) == 1 else None
        return {key: list(as_objects(rows, names)) for key, rows in tables.items()}
    if _is_texts_by_label(whole, expected):
        return {"": [{"text": text, "label": key} for key in lists for text in lists[key]]}
    if whole and all(type(v) is dict and list in map(type, v.values()) for v in whole.values()):
        inner = {key: [*wrapped_parts(value, expected).values()] for key, value in whole.items()}
        if all(len(parts) == 1 for parts in inner.values()) and not any(map(is_known_name, whole)):
            return {key: parts[0] for key, parts in inner.items()}
    return {"": as_columns} if as_columns else {}


def _is_texts_by_label(whole: dict[str, Any], expected: Sequence[str]) -> bool:
    """As in `{"billing": ["...", "..."], "login": ["..."]}`."""
    return len(whole) > 1 and all(
        type(texts) is list
        and Column(key, texts[:_SAMPLE_TEXTS]).is_prose
        and all(type(text) is str for text in texts)
        and key not in expected
        for key, texts in whole.items()
    )


def _from_columns(whole: dict[str, Any]) -> list[dict[str, Any]]:
    if not whole or not all(isinstance(cells, list | dict) for cells in whole.values()):
        return []
    columns = {k: c if type(c) is dict else dict(enumerate(c)) for k, c in whole.items()}
    rows = next(iter(columns.values())).keys()
    if any(cells.keys() != rows for cells in columns.values()):
        return []
    return [{name: cells[row] for name, cells in columns.items()} for row in rows]


def as_objects(rows: Iterable[Any], names: Sequence[Any] | None = None) -> Iterator[Any]:
    """Rows that are arrays become objects. The first is their header, if its names are known."""
    for number, row in enumerate(rows):
        if type(row) is not list:
            yield row
        elif (
            not (number or names)
            and len(row) > 1
            and all(type(c) is str and is_known_name(c) for c in row)
        ):
            names = row
        else:
            keys = chain(
                map(str, names or ()), map(position_name, range(len(names or ()), len(row)))
            )
            record = dict(zip(keys, row, strict=False))
            if not names and row and type(row[-1]) is dict and "cats" in row[-1]:  # spaCy's pairs.
                record |= record.pop(position_name(len(row) - 1))
            yield record


def choose_split(
    names: Sequence[str], wanted: str | None, usual: Sequence[str], source: str, quiet: bool
) -> str | None:
    """The split that the user named or else, among several, the first of the `usual` ones."""
    if wanted is not None and any(names):
        return find_name(names, wanted, source, "split")
    chosen = next(filter(None, (match_name(names, name) for name in usual)), None)
    if chosen and len(names) > 1 and not quiet:
        others = listed([name for name in names if name != chosen])
        advice = " --split names another." * (usual != DEV_SPLITS)  # It does not apply to --dev.
        note(f"Reading the split {chosen!r} of {source}, and not {others}.{advice}")
    return chosen


def holds_objects(cell: Any) -> bool:
    return type(cell) is dict or (type(cell) is list and dict in map(type, cell))


def nested_columns(
    objects: list[dict[str, Any]], names: Sequence[str], expected: Sequence[str]
) -> dict[str, Keys]:
    """The fields such as `data.text` that are asked for or, if no text is on top, well named."""
    wanted = {name_key(name) for name in expected if "." in name}
    has_text = any(
        type(cell) is str and (" " in cell or key in expected or _is_text_name(key))
        for row in objects
        for key, cell in row.items()
    )
    is_task = guess_tool(names) is LABEL_STUDIO_TASKS  # Its `data` is the row that was imported.
    if has_text and not (wanted or is_task):
        return {}
    paths = {".".join(path): path for row in objects for path in _paths(row) if len(path) > 1}
    return {
        name: path
        for name, path in paths.items()
        if name not in names
        and (
            name_key(name) in wanted
            or (path[:-1] == ("data",) if is_task else not has_text and is_known_name(path[-1]))
        )
    }


def _is_text_name(name: str) -> bool:
    return name_key(name) in " ".join(TEXT_NAMES).split()


def _paths(row: dict[str, Any], above: Keys = ()) -> Iterator[Keys]:
    for key, cell in row.items():
        yield (*above, key)
        if type(cell) is dict and len(above) < _MOST_DOTS:
            yield from _paths(cell, (*above, key))
