"""`tallygram compare`."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tallygram as tg
from tallygram.classify.analyse.options import QUICK_FOLDS
from tallygram.classify.catalogue import MODELS, options_of
from tallygram.cli.cv import Dev, Folds, read_like
from tallygram.cli.evaluate import interval_text, load_classifier
from tallygram.cli.flags import Json, Seed, Threads, flag_name
from tallygram.cli.output import print_json, print_table
from tallygram.cli.reading import for_test_file, with_training_flags
from tallygram.cli.train import learner_from, with_model_flags
from tallygram.runtime.errors import InputError

if TYPE_CHECKING:
    from tallygram.classify.analyse.compare import Standing

_USUAL_KINDS = ["auto", "maxent", "nbsvm", "naive-bayes"]
_MODEL_SUFFIXES = (".tgm", ".bin", ".ftz")


@with_model_flags
@with_training_flags
def compare(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="[MODEL...] DATA...", help="Any saved models, and labelled files."),
    ],
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND",
            help=f"A kind, or a saved model. Repeat it. [default: {', '.join(_USUAL_KINDS)}]",
        ),
    ] = None,
    folds: Folds = QUICK_FOLDS,
    dev: Dev = None,
    seed: Seed = 0,
    threads: Threads = None,
    json: Json = False,
    *,
    reading: dict[str, Any],
    options: dict[str, Any],
) -> None:
    """Compare kinds of model on the same folds, or saved models on the same rows."""
    data = [path for path in files if path.suffix.lower() not in _MODEL_SUFFIXES]
    kinds = [name for name in model or () if name in MODELS or not Path(name).is_file()]
    saved = [path for path in files if path not in data]
    saved += [Path(name) for name in model or () if name not in kinds]
    if not data:
        raise InputError("Name a labelled file to compare the models on.")
    if saved and kinds:
        raise InputError("Compare either saved models or kinds of model, not both.")
    if saved:
        columns = reading.keys() - for_test_file(reading).keys() - {"split"}
        training = [*options, *columns, *["dev"] * bool(dev)]
        if training:
            raise InputError(f"{flag_name(training[0])} does not apply to saved models.")
        models = {str(path): load_classifier(path, threads) for path in saved}
        standings = tg.compare(models, files=data, **reading, threads=threads)
    else:
        learners = _learners(kinds or _USUAL_KINDS, options, seed, threads)
        rows = tg.read(data, **reading, threads=threads)
        tuning = read_like(rows, dev, reading, threads)
        standings = tg.compare(learners, rows, folds=folds, dev=tuning)
    if json:
        print_json({"models": [standing.to_json() for standing in standings]})
    else:
        _print_standings(standings)


def _learners(
    kinds: list[str], options: dict[str, Any], seed: int, threads: int | None
) -> dict[str, Any]:
    """Each kind takes those of the options that it has."""
    own = {k: options.keys() & {spec.name for spec in fields(options_of(k))} for k in kinds}
    if unused := sorted(set(options).difference(*own.values())):
        raise InputError(f"{flag_name(unused[0])} does not apply to any of: {', '.join(kinds)}.")
    return {
        kind: learner_from(kind, {name: options[name] for name in names}, seed, threads)
        for kind, names in own.items()
    }


def _print_standings(standings: list["Standing"]) -> None:
    right = "Exact match" if standings[0].evaluation.multilabel else "Accuracy"
    print_table(
        ["Model", right, "95% interval", "Macro-F1", "p", "Training", "Rows/s", "Size"],
        (
            [
                s.name,
                f"{s.accuracy:.1%}",
                interval_text(s.accuracy_interval),
                f"{s.macro_f1:.1%}",
                "best" if s.p_value is None else f"{s.p_value:.3f}".replace("0.000", "<0.001"),
                "-" if s.train_seconds is None else f"{s.train_seconds:,.3f} s",
                f"{s.rows_per_second:,.0f}",
                f"{s.size_bytes / 1e6:,.2f} MB",
            ]
            for s in standings
        ),
    )
    print("\nWhere p is above 0.05, the gap to the best model may be luck.")
