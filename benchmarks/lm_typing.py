"""Finishing partly typed words with 5-grams of `novels`, and perplexity with the cache."""

import random
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import tallygram as tg
from benchmarks.common import print_markdown, timed
from benchmarks.lm_common import unpacked

_QUERIES = 1000


def cut_words(lines: list[str]) -> Iterator[tuple[str, str]]:
    """The start of a line up to a place inside one of its words, and that word."""
    draw = random.Random(0)
    while True:
        words = draw.choice(lines).split()
        if words and len(word := words[end := draw.randrange(len(words))]) > 1:
            yield " ".join([*words[:end], word[: draw.randrange(1, len(word))]]), word


def typing(name: str, model: tg.NgramModel | tg.CacheModel, lines: list[str]) -> list[str]:
    model.complete("compil")
    times, offered, queries = [], 0, cut_words(lines)
    for _ in range(_QUERIES):
        text, word = next(queries)
        seconds, found = timed(partial(model.complete, text, 3, partial=True))
        times.append(1000 * seconds)
        offered += word in dict(found)
    ahead, _ = timed(partial(model.complete, "it was the b", 3, ahead=3), 2)
    figures = np.mean(times), np.quantile(times, 0.95), 1000 * ahead
    return [name, *(f"{ms:.2f} ms" for ms in figures), f"{offered / _QUERIES:.1%}"]


def caching(name: str, model: tg.NgramModel, test: Path, dev: Path | None) -> list[str]:
    text = tg.Corpus(test)
    scorers = [
        model,
        tg.CacheModel(model),
        *([tg.CacheModel(model, tg.Corpus(dev))] if dev else []),
    ]
    results = [scorer.evaluate(text) for scorer in scorers]
    cells = [f"{each.perplexity:.1f} ({each.perplexity_without_oov:.1f})" for each in results]
    return [name, *cells, *[""] * (not dev)]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), []
        for corpus in ("ptb", "brown", "novels"):
            train, test = (unpacked(f"{corpus}/{part}", folder) for part in ("train", "test"))
            dev = None if corpus == "novels" else unpacked(f"{corpus}/dev", folder)
            model = tg.LanguageModel(5).fit(tg.Corpus(train))
            rows.append(caching(corpus, model, test, dev))
        print_markdown(
            ["Perplexity (without unknown words)", "Alone", "Cache", "Tuned on dev"], rows
        )

        lines = test.read_text(encoding="utf-8").splitlines()
        model.save(folder / "small.tgm", quantise=8)
        models = {
            "Exact": model,
            "Quantised": tg.load(folder / "small.tgm"),
            "Exact, with a full cache": tg.CacheModel(model).add(lines[:10_000]),
        }
        header = ["Model", "Mean", "95th percentile", "Three words ahead", "The word is offered"]
        print_markdown(header, [typing(*each, lines[-20_000:]) for each in models.items()])


if __name__ == "__main__":
    main()
