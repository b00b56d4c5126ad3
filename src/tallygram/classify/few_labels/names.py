"""The labels' names and descriptions, as texts that stand for them."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tallygram.io.atomic import PathLike
from tallygram.io.labels import LABEL_PREFIX, trimmed
from tallygram.io.lines import read_blocks
from tallygram.io.names import is_known_name
from tallygram.runtime.errors import InputError

Names = PathLike | Iterable[Any] | Mapping[Any, str | None]

_JOINERS = re.compile(r"[_/-]+|(?<=[a-z])(?=[A-Z][a-z])")


class LabelName(NamedTuple):
    label: Any
    text: str


def label_names(given: Names | None, encoding: str = "utf-8") -> list[LabelName]:
    """From a file, from labels, or from a mapping of labels to descriptions."""
    if given is None:
        return []
    if isinstance(given, str | os.PathLike):
        described = _read(given, encoding)
    else:
        described = list((given if isinstance(given, Mapping) else dict.fromkeys(given)).items())
    if len({label for label, _ in described}) < 2:
        raise InputError(
            "The names (--names) must be of two labels or more. A file has one on each line."
        )
    return [LabelName(label, _as_text(label, description)) for label, description in described]


def _read(path: PathLike, encoding: str) -> list[tuple[Any, str | None]]:
    lines = (line for block in read_blocks(path, encoding) for line in block.text_lines())
    rows = [list(map(trimmed, line.partition("\t")[::2])) for line in lines]
    if rows and all(map(is_known_name, rows[0])):  # Such as `label`, a tab and `description`.
        del rows[0]
    if nameless := [description for label, description in rows if description and not label]:
        raise InputError(f"{path}: no label stands before the description {nameless[0]!r:.60}.")
    return [(label, description) for label, description in rows if label]


def _as_text(label: Any, description: str | None) -> str:
    """`card_arrival` and `cardArrival` are each two words."""
    words = _JOINERS.sub(" ", str(label).removeprefix(LABEL_PREFIX)).strip()
    return f"{words}: {description}" if description else words
