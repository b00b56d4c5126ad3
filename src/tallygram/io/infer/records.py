"""Where a JSON file keeps its records, and which of their nested fields are columns."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from tallygram.io.names import TEXT_NAMES, fold_name, is_known_name, match_name

Keys: TypeAlias = tuple[str, ...]  # The way to a field, from the top of its record.

_MOST_DOTS = 10  # Deeper fields are never columns.


def is_spread(start: bytes) -> bool:
    """Whether records stand in an array, or each over several lines."""
    return re.match(rb'\s*(\[|\{\s*\n|\{[^\n]*,\s*\n\s*")', start) is not None


def wrapped_records(whole: dict[str, Any], expected: Sequence[str]) -> list[Any]:
    """The records of `{"data": [...]}`, or of an object of columns as pandas writes it."""
    if not whole:
        return []
    text = match_name(list(whole), expected[0] if expected else "text")
    if text is not None and isinstance(whole[text], str):
        return []
    lists = [value for value in whole.values() if type(value) is list and holds_objects(value)]
    if len(lists) == 1:
        return lists[0]
    if not all(isinstance(cells, list | dict) for cells in whole.values()):
        return []
    columns = {k: c if type(c) is dict else dict(enumerate(c)) for k, c in whole.items()}
    rows = next(iter(columns.values())).keys()
    if any(cells.keys() != rows for cells in columns.values()):
        return []
    return [{name: cells[row] for name, cells in columns.items()} for row in rows]


def holds_objects(cell: Any) -> bool:
    return type(cell) is dict or (type(cell) is list and dict in map(type, cell))


def nested_columns(
    objects: list[dict[str, Any]], names: Sequence[str], expected: Sequence[str]
) -> dict[str, Keys]:
    """The fields such as `data.text` that are asked for or, if no text is on top, well named."""
    wanted = {fold_name(name) for name in expected if "." in name}
    has_text = any(
        type(cell) is str and (" " in cell or key in expected or _is_text_name(key))
        for row in objects
        for key, cell in row.items()
    )
    if has_text and not wanted:
        return {}
    paths = {".".join(path): path for row in objects for path in _paths(row) if len(path) > 1}
    return {
        name: path
        for name, path in paths.items()
        if name not in names
        and (fold_name(name) in wanted or (not has_text and is_known_name(path[-1])))
    }


def _is_text_name(name: str) -> bool:
    return fold_name(name) in " ".join(TEXT_NAMES).split()


def _paths(row: dict[str, Any], above: Keys = ()) -> Iterator[Keys]:
    for key, cell in row.items():
        yield (*above, key)
        if type(cell) is dict and len(above) < _MOST_DOTS:
            yield from _paths(cell, (*above, key))
