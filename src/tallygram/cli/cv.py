"""`tallygram cv`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import tallygram as tg
from tallygram.classify.analyse.options import FOLDS, MISTAKES
from tallygram.classify.catalogue import DEFAULT_MODEL
from tallygram.cli.evaluate import Mistakes, Report, print_evaluation
from tallygram.cli.flags import Json, Seed, Threads
from tallygram.cli.reading import for_test_file, with_training_flags
from tallygram.cli.train import Data, Model, learner_from, with_model_flags
from tallygram.io.atomic import check_output

Folds = Annotated[int, typer.Option(min=2, metavar="N", help="Folds to split the rows into.")]
Dev = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Other rows, on which every fold is tuned.")
]


@with_model_flags
@with_training_flags
def cv(
    data: Data,
    model: Model = DEFAULT_MODEL,
    folds: Folds = FOLDS,
    dev: Dev = None,
    report: Report = None,
    mistakes: Mistakes = MISTAKES,
    seed: Seed = 0,
    threads: Threads = None,
    json: Json = False,
    *,
    reading: dict[str, Any],
    options: dict[str, Any],
) -> None:
    """Estimate accuracy on new rows by cross-validation."""
    if report is not None:
        check_output(report, [*data, *filter(None, [dev, options.get("vectors")])])
    learner = learner_from(model, options, seed, threads)
    rows = tg.read(data, **reading, threads=threads)
    tuning = read_like(rows, dev, reading, threads)
    result = tg.cross_validate(
        learner, rows, folds=folds, dev=tuning, report=report, mistakes=mistakes
    )
    print_evaluation(result, json)


def read_like(
    rows: "tg.Dataset", path: Path | None, reading: dict[str, Any], threads: int | None
) -> "tg.Dataset | None":
    """A dev or test file, if one was named, with the columns of the training rows."""
    if path is None:
        return None
    return tg.read(path, like=rows, **for_test_file(reading), threads=threads)
