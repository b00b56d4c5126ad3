"""`tallygram compat`."""

import os
from typing import Annotated

import typer

from tallygram.runtime.notes import inform

app = typer.Typer(
    rich_markup_mode=None, no_args_is_help=True, help="Stand in for KenLM and fastText."
)


@app.command()
def shims(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A folder to put on the PATH.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace other programs of these names.")
    ] = False,
) -> None:
    """Write lmplz, build_binary, query and fasttext, as scripts that run Tallygram."""
    from tallygram.compat.programs import PROGRAMS, write_shims

    write_shims(folder, overwrite)
    inform(f"Wrote {', '.join(PROGRAMS)}. Put {os.path.abspath(folder)} first on the PATH.")
