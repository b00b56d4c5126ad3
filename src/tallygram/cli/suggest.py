"""`tallygram suggest`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tallygram.cli.flags import Seed, Threads
from tallygram.cli.reading import with_test_flags
from tallygram.cli.train import Corrections, Names


@with_test_flags
def suggest(
    data: Annotated[
        list[Path], typer.Argument(metavar="DATA...", help="Files of texts, labelled or not.")
    ],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="The sheet, such as round1.xlsx.")
    ],
    count: Annotated[int, typer.Option("-n", min=1, metavar="N", help="Rows to pick.")] = 100,
    names: Names = None,
    corrections: Corrections = None,
    pretrained: Annotated[
        str | None, typer.Option(metavar="NAME", help="An encoder, such as english.")
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Pick the rows whose labels would teach most, and write a sheet to label them on."""
    import tallygram as tg
    from tallygram.classify.few_labels.sheets import check_sheet_output

    check_sheet_output(output, [*data, *(corrections or ()), *filter(None, [names])])
    sheet = tg.suggest(
        data,
        n=count,
        names=names,
        corrections=corrections,
        pretrained=pretrained,
        seed=seed,
        threads=threads,
        **reading,
    )
    sheet.save(output)
    print(
        f"Wrote {len(sheet):,} rows to {output}, {sheet.at_random.sum():,} of them drawn at random "
        "to measure accuracy.\nFill in its label column, and hand it back with --corrections."
    )
