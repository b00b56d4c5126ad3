"""`tallygram explain`."""

import os
import sys
from collections import defaultdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tallygram.cli.evaluate import ClassifierPath, load_classifier
from tallygram.cli.flags import Encoding, Json, Threads
from tallygram.cli.output import print_json, print_table
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note, printable

if TYPE_CHECKING:
    from tallygram.classify.analyse.highlight import HighlightedColumn
    from tallygram.classify.explanation import Explanation
    from tallygram.classify.predictor import Predictor


def explain(
    model: ClassifierPath,
    text: Annotated[
        str | None, typer.Argument(help="A text, or - for all of standard input.")
    ] = None,
    cell: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL=VALUE", help="A cell of the row, for a model of several columns."
        ),
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(
            "--for", metavar="LABEL", help="The label to explain. [default: the one given]"
        ),
    ] = None,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="Words or features to list.")] = 10,
    encoding: Encoding = "utf-8",
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Show each word's share of a decision or, with no text, each label's strongest features."""
    classifier = load_classifier(model, threads)
    wanted = None if label is None else _find_label(classifier, label)
    if text is None and not cell:
        strongest = classifier.strongest_features(top)
        _print_features(strongest if wanted is None else {wanted: strongest[wanted]}, json)
        return
    if text == "-":
        from tallygram.io.lines import read_blocks

        text = b"".join(block.data for block in read_blocks(text, encoding)).decode().rstrip()
    elif text and os.path.isfile(text) and os.path.splitext(text)[1]:
        note(f"Explaining the name {text!r}. For the file's content, give - and pipe it in.")
    row = _row(classifier, text, cell or [])
    found = classifier.explain(row, wanted)
    columns = _highlighted(classifier, row, found)
    if json:
        print_json(vars(found) | {"shares": [share._asdict() for share in found.shares]})
        return
    print(f"{printable(found.label)}, with probability {found.probability:.1%}")
    if not found.familiar:
        print("The text is unlike those that the model learned from, so it needs review.")
    print()
    if sys.stdout.isatty():
        _print_highlighted(columns)
    _print_shares(found, top, by_column=len(row) > 1)


def _find_label(model: "Predictor", spelling: str) -> Any:
    from tallygram.io.labels import unify_labels
    from tallygram.io.names import listed

    labels = model.classes_.tolist()
    if (label := unify_labels({spelling: 1}, labels, False)[spelling]) not in labels:
        raise InputError(f"The model has no label {spelling!r}. It has {listed(labels)}.")
    return label


def _row(model: "Predictor", text: str | None, cells: list[str]) -> dict[str, Any]:
    """The text goes in the first text column that no cell fills. Other columns stay empty."""
    from tallygram.io.names import find_name

    roles = model.scorer_.roles
    row: dict[str, Any] = dict.fromkeys(roles.names)
    for cell in cells:
        name, equals, value = cell.partition("=")
        if not equals:
            raise InputError(
                f"--cell takes a column and its value, as in title=Hello; got {cell!r}"
            )
        row[find_name(roles.names, name, "the model")] = _valid(value)
    if text is not None:
        free = [name for name in roles.text if row[name] is None]
        if len(free) != 1:
            raise InputError(f"Give the model's columns with --cell: {', '.join(roles.names)}.")
        row[free[0]] = _valid(text)
    return row


def _valid(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError("The text is not valid UTF-8.") from None
    return text


def _print_features(strongest: dict[Any, list[tuple[str, float]]], json: bool) -> None:
    if json:
        print_json(
            {
                str(label): [{"feature": name, "weight": weight} for name, weight in features]
                for label, features in strongest.items()
            }
        )
        return
    rows = (
        ["" if rank else label, name, f"{weight:.2f}"]
        for label, features in strongest.items()
        for rank, (name, weight) in enumerate(features)
    )
    print_table(["Label", "Feature", "Weight"], rows, left=2)


def _highlighted(
    model: "Predictor", row: dict[str, Any], found: "Explanation"
) -> list["HighlightedColumn"]:
    from tallygram.classify.analyse.highlight import highlight_row
    from tallygram.io.names import listed

    columns = highlight_row(found, model.scorer_.roles, [row])
    for column in columns:
        if column.unknown:
            note(f"The model does not know the {column.name} {listed(column.unknown)}.")
    return columns


def _print_highlighted(columns: list["HighlightedColumn"]) -> None:
    from rich.console import Console
    from rich.text import Text

    for column in columns:
        line = Text(f"{printable(column.name)} ({column.share:+.2f}): " * (len(columns) > 1))
        for text, _, strength in column.pieces:
            colour = ("green" if strength > 0 else "red") + " reverse" * (abs(strength) > 0.5)
            shown = "\n".join(map(printable, text.split("\n")))
            line.append(shown, colour if abs(strength) > 0.1 else None)
        Console().print(line, end="\n\n")


def _print_shares(found: "Explanation", top: int, by_column: bool) -> None:
    totals: dict[str, float] = defaultdict(float)
    for share in found.shares:
        placed = by_column and share.start is not None
        totals[f"{share.column}: {share.name}" if placed else share.name] += share.share
    rows = sorted(totals.items(), key=lambda item: -abs(item[1]))
    if len(rows) > top + 1:
        rows[top:] = [(f"({len(rows) - top:,} others)", sum(share for _, share in rows[top:]))]
    rows += [("(bias)", found.bias), ("Score", found.score)]
    print_table(["Word", "Share"], ([name, f"{share:+.3f}"] for name, share in rows))
