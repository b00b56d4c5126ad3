"""`tallygram predict`."""

from typing import Annotated, Any

import typer

from tallygram.cli.bulk import Data, JsonLines, KeepColumns, Output, with_bulk_flags
from tallygram.cli.flags import Device
from tallygram.cli.reading import with_scoring_flags


@with_bulk_flags
@with_scoring_flags
def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A classifier.")],
    data: Data = None,
    output: Output = None,
    top_k: Annotated[
        int | None, typer.Option(min=1, metavar="K", help="Give the K likeliest labels.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="P", help="Give no label below this probability.")
    ] = None,
    precision: Annotated[
        float | None,
        typer.Option(metavar="P", help="Take the threshold that gave this precision in training."),
    ] = None,
    keep_columns: KeepColumns = False,
    json: JsonLines = False,
    device: Device = None,
    *,
    reading: dict[str, Any],
    bulk: dict[str, Any],
) -> None:
    """Label each row of files, or each line of standard input."""
    from tallygram.bulk.predicting import predict_files

    predict_files(
        model,
        data or None,
        output,
        top_k=top_k,
        threshold=threshold,
        precision=precision,
        keep_columns=keep_columns,
        json=json,
        device=device,
        **reading,
        **bulk,
    )
