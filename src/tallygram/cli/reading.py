"""The flags that say how to read files."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from tallygram.cli.flags import with_flags


def flag(kind: Any, name: str, metavar: str | None, help: str) -> Any:
    return Annotated[kind, typer.Option(name, metavar=metavar, help=help, show_default=False)]


_FILE = {
    "encoding": flag(str | None, "--encoding", "NAME", "Encoding of text files. [default: utf-8]"),
    "sheet": flag(str | None, "--sheet", "NAME", "The sheet of a workbook to read."),
    "delimiter": flag(
        str | None,
        "--delimiter",
        "CHAR",
        "A character, tab, none for one text a line, or file for one text a file.",
    ),
    "header": flag(
        bool | None, "--header/--no-header", None, "Whether the first row names the columns."
    ),
    "header_rows": flag(int | None, "--header-rows", "N", "How many rows the header takes up."),
    "split": flag(str | None, "--split", "NAME", "The part of a data set to read, such as test."),
}
_VALUES = {
    "decimal": flag(str | None, "--decimal", "MARK", "The decimal mark of features: . or ,"),
    "dates": flag(str | None, "--dates", "ORDER", "day-first or month-first, for 01/02/2024."),
}
_TEXT = {
    "text": flag(list[str] | None, "--text", "COL", "The text column, by name or number."),
}
_IDS = {
    "ids": flag(
        bool | None, "--ids", None, "Each line has an utterance id, which is not part of its text."
    ),
}
_LABELS = {
    "label": flag(
        list[str] | None,
        "--label",
        "COL",
        "The label column, by name or number. Repeat it where each label has a column of 1 and 0.",
    ),
    "label_separator": flag(
        str | None, "--label-separator", "CHAR", "What stands between several labels in a cell."
    ),
    "exact_labels": flag(
        bool | None,
        "--exact-labels",
        None,
        "Keep apart labels that differ in case or spacing, and accept any that look misread.",
    ),
}
_TRAINING = {
    "text": flag(
        list[str] | None, "--text", "COL", "A text column, by name or number. title:2 weights it."
    ),
    "features": flag(
        list[str] | None,
        "--feature",
        "COL",
        "Another column to learn from. Add :category, :number, :date or :tokens to fix its kind.",
    ),
    "cross": flag(list[str] | None, "--cross", "COL,COL", "Learn from two columns in conjunction."),
    "group": flag(str | None, "--group", "COL", "Rows that share this stay together in splits."),
    "time": flag(str | None, "--time", "COL", "Hold out the rows that are newest by this column."),
}


with_training_flags = with_flags(_TRAINING | _LABELS | _FILE | _VALUES)
with_test_flags = with_flags(_TEXT | _LABELS | _FILE | _VALUES)
with_scoring_flags = with_flags(_TEXT | _IDS | _FILE | _VALUES)
with_text_flags = with_flags(_TEXT | _IDS | _FILE)


def for_test_file(reading: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the training flags that apply to a dev or test file too."""
    shared = (_TEXT | _LABELS | _FILE | _VALUES).keys() - {"split"}
    return {name: value for name, value in reading.items() if name in shared}
