"""The flags that `predict`, `filter` and `lm score` share."""

from typing import Annotated

import typer

from tallygram.cli.flags import Threads, with_flags
from tallygram.cli.reading import flag

Data = Annotated[
    list[str] | None,
    typer.Argument(metavar="[DATA...]", help="Files or folders. [default: standard input]"),
]
Output = Annotated[
    str | None,
    typer.Option(
        "--output",
        "-o",
        metavar="PATH",
        help="A .csv, .tsv, .jsonl, .json, .parquet or .xlsx file, or a folder for an output per "
        "input. [default: standard output]",
    ),
]
KeepColumns = Annotated[
    bool, typer.Option("--keep-columns", help="Write the input's columns before the results.")
]
JsonLines = Annotated[bool, typer.Option("--json", help="Write a JSON line for each row.")]

with_bulk_flags = with_flags(
    {
        "on_error": flag(
            str | None, "--on-error", "stop|skip", "skip lists bad records and goes on."
        ),
        "exact_cells": flag(
            bool | None, "--exact-cells", None, "In CSV, put no apostrophe before a formula."
        ),
        "overwrite": flag(
            bool | None, "--overwrite", None, "Replace files that this command did not write."
        ),
        "cluster": flag(str | None, "--cluster", "ADDRESS", "Run on this Dask scheduler."),
        "threads": Threads,
    },
    into="bulk",
)
