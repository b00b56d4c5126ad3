"""`tallygram serve`."""

from pathlib import Path
from typing import Annotated

import typer

from tallygram.cli.flags import Device, Threads
from tallygram.serve.options import HOST, MAX_BATCH, MAX_BODY, PORT


def serve(
    models: Annotated[
        list[Path], typer.Argument(metavar="MODEL...", help="Classifiers and language models.")
    ],
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = HOST,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")
    ] = PORT,
    max_body: Annotated[str, typer.Option(metavar="SIZE", help="Largest request.")] = MAX_BODY,
    max_batch: Annotated[
        int, typer.Option(min=1, metavar="N", help="Most texts in a request.")
    ] = MAX_BATCH,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name by which a proxy's clients reach the server."),
    ] = None,
    threads: Threads = None,
    device: Device = None,
) -> None:
    """Answer HTTP requests with models, and show a page for trying them."""
    from tallygram.serve import serve

    serve(
        models,
        host,
        port,
        max_body=max_body,
        max_batch=max_batch,
        allow_hosts=allow_host or (),
        threads=threads,
        device=device,
    )
