"""`tallygram lm`: the commands that use a language model."""

import math
from dataclasses import asdict
from os.path import realpath
from typing import Annotated, Any

import typer

from tallygram.cli.bulk import Data, JsonLines, KeepColumns, Output, with_bulk_flags
from tallygram.cli.flags import Json, Seed, SentencePiece, Threads
from tallygram.cli.output import print_json, print_table
from tallygram.cli.reading import with_text_flags
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import printable

ModelPath = Annotated[
    str, typer.Argument(metavar="MODEL", help="A .tgm file, an ARPA file or a KenLM binary.")
]
Start = Annotated[str, typer.Argument(metavar="[TEXT]", help="The start of a sentence.")]


def load_model(path: str, threads: int | None, sentencepiece: Any = None) -> Any:
    import tallygram as tg

    model = tg.load(path, threads, sentencepiece)
    if not isinstance(model, tg.NgramModel):
        raise InputError(f"{path} is a classifier, not a language model.")
    return model


def with_finite_numbers(value: Any) -> Any:
    """JSON has no infinity, so an infinite perplexity is null."""
    if isinstance(value, dict):
        return {key: with_finite_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(with_finite_numbers, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


@with_text_flags
def perplexity(
    model: ModelPath,
    texts: Annotated[
        list[str],
        typer.Argument(metavar="TEXT...", help="Files, folders, or - for standard input."),
    ],
    cache: Annotated[
        bool, typer.Option("--cache", help="Also learn from the text so far, as a cache model.")
    ] = False,
    dev: Annotated[
        str | None, typer.Option(metavar="FILE", help="Other text to tune the cache's weights on.")
    ] = None,
    sentencepiece: SentencePiece = None,
    threads: Threads = None,
    as_json: Json = False,
    *,
    reading: dict[str, Any],
) -> None:
    """Perplexity on some text, with and without its unknown words."""
    import tallygram as tg

    corpus = tg.Corpus(texts, **reading)
    if dev is not None and not cache:
        raise InputError("--dev tunes the weights of a cache. Add --cache.")
    tuning = None if dev is None else tg.Corpus(dev, **reading)
    if tuning is not None and {*map(realpath, tuning.paths)} & {*map(realpath, corpus.paths)}:
        raise InputError("The dev text is also being scored, which would flatter the cache.")
    scorer = load_model(model, threads, sentencepiece)
    result = (tg.CacheModel(scorer, tuning) if cache else scorer).evaluate(corpus)
    if as_json:
        print_json(with_finite_numbers(asdict(result)))
        return
    rows = [
        ["perplexity", f"{result.perplexity:.3f}"],
        ["without unknown words", f"{result.perplexity_without_oov:.3f}"],
        ["tokens", f"{result.tokens:,}"],
        ["unknown", f"{result.oov:,}"],
    ]
    print_table([], rows)


@with_bulk_flags
@with_text_flags
def score(
    model: ModelPath,
    data: Data = None,
    output: Output = None,
    per_token: Annotated[
        bool,
        typer.Option("--per-token", help="Add each token's score, matched order and back-offs."),
    ] = False,
    keep_columns: KeepColumns = False,
    sentencepiece: SentencePiece = None,
    json: JsonLines = False,
    *,
    reading: dict[str, Any],
    bulk: dict[str, Any],
) -> None:
    """The log10 probability, perplexity, tokens and unknown tokens of each line or record."""
    from tallygram.bulk.scoring import score_files

    chosen = {"per_token": per_token, "keep_columns": keep_columns, "json": json}
    score_files(
        model, data or None, output, sentencepiece=sentencepiece, **chosen, **reading, **bulk
    )


def complete(
    model: ModelPath,
    text: Start = "",
    top_k: Annotated[int, typer.Option(min=1, metavar="K", help="How many suggestions.")] = 10,
    ahead: Annotated[int, typer.Option(min=1, metavar="N", help="The words in each.")] = 1,
    partial: Annotated[
        bool, typer.Option("--partial", help="Finish the last word even if it could be whole.")
    ] = False,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Suggest the next word, or finish a partly typed one. A space after it says it is whole."""
    words = load_model(model, threads).complete(text, top_k, ahead=ahead, partial=partial)
    if as_json:
        print_json([{"word": word, "probability": probability} for word, probability in words])
    else:
        print_table([], [[word, f"{probability:.4g}"] for word, probability in words])


def sample(
    model: ModelPath,
    text: Start = "",
    count: Annotated[int, typer.Option("--count", "-n", min=0, help="How many sentences.")] = 1,
    temperature: Annotated[
        float, typer.Option(help="Below 1 favours likely words; 0 takes the likeliest.")
    ] = 1.0,
    max_tokens: Annotated[int, typer.Option(min=0, help="The most to add to a sentence.")] = 100,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Draw sentences at random."""
    chosen = {"temperature": temperature, "max_tokens": max_tokens, "seed": seed}
    sentences = load_model(model, threads).sample(count, text, **chosen)
    if as_json:
        print_json(sentences)
    else:
        print(*(printable(sentence) + "\n" for sentence in sentences), sep="", end="")
