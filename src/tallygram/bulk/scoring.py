"""A language model's scores for the rows of files."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallygram.bulk.job import ChunkResult, Job, LazyModel, RunReport, Style
from tallygram.bulk.running import Paths, run_job
from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, number_column
from tallygram.io.tables.table import Cells
from tallygram.lm.unknown_words import count_unknown, unknown_note
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note

_MEASURES = ("log_prob", "perplexity", "tokens", "oov")


def score_files(
    model: Any,
    data: Paths | None = None,
    output: PathLike | None = None,
    *,
    per_token: bool = False,
    sentencepiece: PathLike | None = None,
    **options: Any,
) -> RunReport:
    """Write each row's log10 probability, perplexity, tokens and unknown tokens, in order.

    Parameters
    ----------
    model : NgramModel or path
        A language model. An output folder or a cluster needs its path.
    data : path or list of paths, optional
        Files or folders. By default, standard input.
    output : path, optional
        A file, or a folder for an output per input. By default the results are printed.
    per_token : bool
        Add each token's score, matched order and back-offs.
    sentencepiece : path, optional
        The SentencePiece model that split the model's training text.
    **options
        Those of `predict_files`.

    Returns
    -------
    RunReport

    Examples
    --------
    >>> model = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
    >>> tg.score_files(model, "examples/sentences.txt", "scores.csv").rows
    200
    """
    handle = LazyModel(model, sentencepiece)
    if handle.is_classifier:
        raise InputError(f"{handle.name} is a classifier. Use `tallygram predict`.")
    report = run_job(_Score([handle], per_token), data, output, **options)
    if message := unknown_note(handle.loaded.splitter, handle.loaded.lexicon, report.counts):
        note(message)
    report.counts.clear()
    return report


@dataclass(frozen=True)
class _Score(Job):
    models: Sequence[LazyModel]
    per_token: bool

    def settings(self) -> dict[str, Any]:
        return {"command": "lm score", "per_token": self.per_token}

    def names(self, style: Style) -> list[str]:
        return [*_MEASURES, *["per_token"] * self.per_token]

    def apply(self, batches: Sequence[Batch], readable: np.ndarray, style: Style) -> ChunkResult:
        model, texts = self.models[0].loaded, batches[0].text("text")
        scores = model.measure(texts)
        added: list[Cells] = [number_column(getattr(scores, name), readable) for name in _MEASURES]
        if self.per_token:
            rows = zip(model.measure_tokens(texts), readable, strict=True)
            added.append([[token._asdict() for token in row] if good else [] for row, good in rows])
        totals = scores.tokens[readable].sum(), scores.oov.sum()
        return ChunkResult(
            added, None, count_unknown(model.splitter, model.lexicon, texts, *totals)
        )
