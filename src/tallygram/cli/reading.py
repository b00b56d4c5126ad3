"""The flags that say how to read files."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Annotated, Any

import typer

from tallygram.cli.flags import Command


def flag(kind: Any, name: str, metavar: str | None, help: str) -> Any:
    return Annotated[kind, typer.Option(name, metavar=metavar, help=help, show_default=False)]


_FILE = {
    "encoding": flag(str | None, "--encoding", "NAME", "Encoding of text files. [default: utf-8]"),
    "sheet": flag(str | None, "--sheet", "NAME", "The sheet of a workbook to read."),
    "delimiter": flag(
        str | None, "--delimiter", "CHAR", "A character, tab, or none for one text a line."
    ),
    "header": flag(
        bool | None, "--header/--no-header", None, "Whether the first row names the columns."
    ),
}
_VALUES = {
    "decimal": flag(str | None, "--decimal", "MARK", "The decimal mark of features: . or ,"),
    "dates": flag(str | None, "--dates", "ORDER", "day-first or month-first, for 01/02/2024."),
}
_TEXT = {
    "text": flag(list[str] | None, "--text", "COL", "The text column, by name or number."),
}
_LABELS = {
    "label": flag(str | None, "--label", "COL", "The label column, by name or number."),
    "label_separator": flag(
        str | None, "--label-separator", "CHAR", "What stands between several labels in a cell."
    ),
    "exact_labels": flag(
        bool | None, "--exact-labels", None, "Keep apart labels that differ in case or spacing."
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


def with_flags(flags: Mapping[str, Any], into: str = "reading") -> Callable[[Command], Command]:
    """The command's parameter `into` receives a dict of the flags that the user gave."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def wrapper(**arguments: Any) -> None:
            given = {name: arguments.pop(name) for name in flags}
            command(**arguments, **{into: {k: v for k, v in given.items() if v not in (None, [])}})

        keyword = inspect.Parameter.KEYWORD_ONLY
        own = [p for p in inspect.signature(command).parameters.values() if p.name != into]
        own += [inspect.Parameter(n, keyword, default=None, annotation=a) for n, a in flags.items()]
        wrapper.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in own}
        return wrapper

    return decorate


with_training_flags = with_flags(_TRAINING | _LABELS | _FILE | _VALUES)
with_test_flags = with_flags(_TEXT | _LABELS | _FILE | _VALUES)
with_scoring_flags = with_flags(_TEXT | _FILE | _VALUES)
with_text_flags = with_flags(_TEXT | _FILE)


def for_test_file(reading: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the training flags that apply to a dev or test file too."""
    return {k: v for k, v in reading.items() if k in _TEXT | _LABELS | _FILE | _VALUES}
