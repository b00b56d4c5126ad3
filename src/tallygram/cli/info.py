"""`tallygram info`."""

from pathlib import Path
from typing import Annotated

import typer

from tallygram.cli.flags import Json, Threads
from tallygram.cli.output import print_json
from tallygram.cli.summary import print_summary


def info(
    model: Annotated[Path, typer.Argument(help="A classifier or a language model.")],
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Describe a model: what it is, what it reads and how it was trained."""
    import tallygram as tg

    facts = tg.load(model, threads).info() | {"bytes": model.stat().st_size}
    (print_json if as_json else print_summary)(facts)
