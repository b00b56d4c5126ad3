"""`tallygram train`, and the model flags that `cv` and `compare` share with it."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from tallygram.classify.catalogue import DEFAULT_MODEL, MODELS, make_learner, options_of
from tallygram.cli.flags import Json, Seed, Threads, refuse_foreign, with_options
from tallygram.cli.help import group_for
from tallygram.cli.output import print_json
from tallygram.cli.reading import for_test_file, with_training_flags
from tallygram.cli.summary import print_summary
from tallygram.runtime.errors import InputError
from tallygram.runtime.options import check_options, parse_size

Data = Annotated[list[Path], typer.Argument(metavar="DATA...", help="Labelled files, or a folder.")]
Names = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="A label on each line, perhaps with a tab and a description."
    ),
]
Corrections = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="A filled sheet from suggest or audit. It can be repeated."),
]
Model = Annotated[str, typer.Option(metavar="KIND", help=f"One of: {', '.join(MODELS)}.")]
with_model_flags = with_options(
    {name: options for name, (_, options) in MODELS.items()}, group=group_for
)


def learner_from(model: str, options: dict[str, Any], seed: int, threads: int | None) -> Any:
    """The learner that the flags describe. Mistakes in them are refused now, before any reading."""
    refuse_foreign(options, options_of(model), f"--model {model}")
    check_options(options_of(model)(**options))
    return make_learner(model, **options, seed=seed, threads=threads)


@with_model_flags
@with_training_flags
def train(
    data: Data,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="MODEL.tgm", help="The model to write.")
    ],
    model: Model = DEFAULT_MODEL,
    names: Names = None,
    corrections: Corrections = None,
    distil: Annotated[
        bool, typer.Option("--distil", help="Save only a linear model, taught by the encoder.")
    ] = False,
    dev: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Held-out rows, for tuning and early stopping."),
    ] = None,
    memory: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Stream the data, and stay within this much memory."),
    ] = None,
    temp_dir: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Where --memory keeps its temporary files."),
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: Json = False,
    *,
    reading: dict[str, Any],
    options: dict[str, Any],
) -> None:
    """Train a classifier on labelled rows; with an encoder, on unlabelled ones too."""
    import tallygram as tg
    from tallygram.io.atomic import check_model_output

    started = time.perf_counter()
    inputs = [*data, *(corrections or ()), *filter(None, [names, dev, options.get("vectors")])]
    check_model_output(output, inputs, language_model=False)
    if memory:
        parse_size(memory)
        if names or corrections or distil:
            raise InputError("--names, --corrections and --distil cannot be used with --memory.")
    elif temp_dir:
        raise InputError("--temp-dir applies only with --memory.")
    learner = learner_from(model, options, seed, threads)

    def held_out(like: "tg.Dataset") -> "tg.Dataset | None":
        return tg.read(dev, like=like, **for_test_file(reading), threads=threads) if dev else None

    if memory:
        files = tg.LabelledFiles(data, **reading, threads=threads)
        tg.fit_streamed(learner, files, memory, held_out(next(files.datasets())), temp_dir)
    elif names or corrections or distil or getattr(learner, "pretrained", None):
        from tallygram.classify.few_labels.fit import check_learner, fit_partly_labelled
        from tallygram.classify.few_labels.rows import partly_labelled

        check_learner(learner, distil)
        some = partly_labelled(data, None, names, corrections, reading, threads, to_train=True)
        fit_partly_labelled(learner, some, held_out(some.labelled), distil)
    else:
        rows = tg.LabelledFiles(data, **reading, threads=threads).dataset()
        learner.fit(rows, dev=held_out(rows))
    learner.save(output)
    facts = {"bytes": output.stat().st_size, "seconds": round(time.perf_counter() - started, 2)}
    (print_json if as_json else print_summary)(learner.info() | facts)
