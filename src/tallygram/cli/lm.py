"""`tallygram lm`: the commands that make language models."""

import time
from dataclasses import asdict
from typing import Annotated, Any

import typer

from tallygram.cli import lm_use
from tallygram.cli.flags import Json, Seed, SentencePiece, Threads, with_flags, with_options
from tallygram.cli.lm_use import ModelPath, load_model, with_finite_numbers
from tallygram.cli.output import print_json, print_table
from tallygram.cli.reading import with_text_flags
from tallygram.cli.summary import print_summary
from tallygram.io.atomic import check_model_output
from tallygram.lm.estimate.smoothers import SMOOTHERS
from tallygram.lm.formats import FileFormat
from tallygram.lm.options import SMOOTHER_NAMES, CountingOptions, LanguageModelOptions
from tallygram.runtime.errors import InputError

app = typer.Typer(
    rich_markup_mode=None, no_args_is_help=True, help="Train and use n-gram language models."
)

Corpus = Annotated[
    list[str],
    typer.Argument(
        metavar="CORPUS...", help="Text files, tables, folders, or - for standard input."
    ),
]
Output = Annotated[
    str,
    typer.Option(
        "--output",
        "-o",
        metavar="MODEL",
        help="A .tgm, an .arpa or .arpa.gz, or a KenLM binary: .binary, .bin or .klm.",
    ),
]
Dev = Annotated[str | None, typer.Option(metavar="FILE", help="Held-out text to tune on.")]
with_format_flags = with_flags(
    {
        "quantise": Annotated[
            int | None,
            typer.Option(metavar="BITS", help="Shrink a .tgm or KenLM trie. 8 is usual."),
        ],
        "layout": Annotated[
            str | None,
            typer.Option(
                metavar="NAME", help="Of a KenLM binary: trie or probing. [default: trie]"
            ),
        ],
    },
    into="saving",
)


def _corpus(paths: Any, reading: dict[str, Any]) -> Any:
    import tallygram as tg

    return None if paths is None else tg.Corpus(paths, **reading)


def _save(model: Any, output: str, form: FileFormat, as_json: bool, **more: Any) -> None:
    model.save_as(output, form)
    (print_json if as_json else print_summary)({"ngrams": model.counts, **more})


@app.command()
@with_options({"lm": LanguageModelOptions})
@with_format_flags
@with_text_flags
def train(
    corpus: Corpus,
    output: Output,
    dev: Dev = None,
    threads: Threads = None,
    seed: Seed = 0,
    as_json: Json = False,
    *,
    reading: dict[str, Any],
    saving: dict[str, Any],
    options: dict[str, Any],
) -> None:
    """Estimate a model from a sentence on each line."""
    import tallygram as tg

    start, model = time.perf_counter(), tg.LanguageModel(**options, threads=threads, seed=seed)
    summary = model.fit_to_file(_corpus(corpus, reading), output, _corpus(dev, reading), **saving)
    summary["seconds"] = round(time.perf_counter() - start, 2)
    if not (as_json or SMOOTHERS[model.smoothing].constant):  # No flag could set them.
        summary.pop("discounts", None)
    (print_json if as_json else print_summary)(summary)


for command in (lm_use.perplexity, lm_use.score, lm_use.complete, lm_use.sample):
    app.command()(command)


@app.command()
@with_options({"lm": CountingOptions})
@with_text_flags
def compare(
    corpus: Corpus,
    test: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Held-out text. [default: every tenth text of the corpus]"
        ),
    ] = None,
    dev: Dev = None,
    smoothing: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A smoother to include. [default: all]")
    ] = None,
    threads: Threads = None,
    as_json: Json = False,
    *,
    reading: dict[str, Any],
    options: dict[str, Any],
) -> None:
    """Held-out perplexity of each smoother and order, and Church and Gale's table."""
    import tallygram as tg

    texts = _corpus(corpus, reading), _corpus(test, reading), _corpus(dev, reading)
    result = tg.compare_smoothers(*texts, smoothing or SMOOTHER_NAMES, threads=threads, **options)
    if as_json:
        table = [row._asdict() for row in result.church_gale]
        print_json(with_finite_numbers(asdict(result) | {"church_gale": table}))
        return
    print(f"Perplexity on {result.tokens:,} held-out tokens, {result.oov:,} of them unknown")
    rows = [[name, *(f"{p:.1f}" for p in row)] for name, row in result.perplexity.items()]
    print_table(["order", *map(str, range(1, len(rows[0])))], rows)
    print("\nBigrams by their count in one half of the corpus")
    print_table(
        ["count", "bigrams", "mean count in the other half"],
        [
            [c, f"{n:,}", "-" if mean is None else f"{mean:.3g}"]
            for c, n, mean in result.church_gale
        ],
        left=0,
    )


@app.command()
@with_format_flags
def prune(
    model: ModelPath,
    output: Output,
    size: Annotated[
        str | None,
        typer.Option("--size", "--max-size", metavar="20MB", help="The most bytes in the output."),
    ] = None,
    ngrams: Annotated[int | None, typer.Option(metavar="N", help="The most n-grams.")] = None,
    threads: Threads = None,
    as_json: Json = False,
    *,
    saving: dict[str, Any],
) -> None:
    """Keep the n-grams worth most. If you have the corpus, `lm train --max-size` does better."""
    from tallygram.lm.prune.from_model import prune

    check_model_output(output, [model])
    form = FileFormat.of(output, **saving)
    _save(prune(load_model(model, threads), size, ngrams, output, form), output, form, as_json)


@app.command()
@with_format_flags
@with_text_flags
def mix(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Two or more models.")],
    output: Output,
    weights: Annotated[
        str | None, typer.Option(metavar="W,W", help="A weight for each model. [default: equal]")
    ] = None,
    dev: Dev = None,
    sentencepiece: SentencePiece = None,
    threads: Threads = None,
    as_json: Json = False,
    *,
    reading: dict[str, Any],
    saving: dict[str, Any],
) -> None:
    """Merge models of any orders and vocabularies into one."""
    import tallygram as tg

    check_model_output(output, [*models, *filter(None, [dev])])
    form = FileFormat.of(output, **saving)
    try:
        shares = None if weights is None else [float(part) for part in weights.split(",")]
    except ValueError:
        raise InputError(
            f"--weights takes numbers with commas between them; got {weights!r}"
        ) from None
    text = _corpus(dev, reading)
    mixed = tg.mix(
        [load_model(model, threads, sentencepiece) for model in models], shares, text, threads
    )
    found = {"perplexities": with_finite_numbers(mixed.perplexities_)} if dev and as_json else {}
    _save(mixed, output, form, as_json, weights=mixed.weights_, **found)
    if dev and not as_json:
        scored = mixed.perplexities_
        print(f"\nPerplexity on the {scored['tokens']:,} dev tokens that every model knows")
        rows = zip([*models, output], [*scored["parts"], scored["mix"]], strict=True)
        print_table([], [[name, f"{perplexity:.1f}"] for name, perplexity in rows])


@app.command()
@with_format_flags
def convert(
    model: ModelPath,
    output: Output,
    threads: Threads = None,
    as_json: Json = False,
    *,
    saving: dict[str, Any],
) -> None:
    """Write a model in the format that the output's name asks for."""
    check_model_output(output, [model])
    form = FileFormat.of(output, **saving)
    _save(load_model(model, threads), output, form, as_json)
