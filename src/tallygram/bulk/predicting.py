"""A classifier's labels for the rows of files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallygram.bulk.job import ChunkResult, Job, LazyModel, RunReport, Style
from tallygram.bulk.running import Paths, run_job
from tallygram.classify.decision import Cutoffs, Decisions
from tallygram.classify.drift import UNFAMILIAR, count_answers, describe_drift
from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, flag_column, number_column, string_column
from tallygram.io.tables.cells import as_text, join_items
from tallygram.io.tables.table import Cells
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform, note

REVIEW = "needs_review"
_SCORES_AT_ONCE = 1 << 20


def predict_files(
    model: Any,
    data: Paths | None = None,
    output: PathLike | None = None,
    *,
    top_k: int | None = None,
    threshold: float | None = None,
    precision: float | None = None,
    device: str | None = None,
    **options: Any,
) -> RunReport:
    """Write exactly one result for each row of `data`, in order.

    Parameters
    ----------
    model : Predictor or path
        A classifier. An output folder or a cluster needs its path.
    data : path or list of paths, optional
        Files or folders. By default, standard input.
    output : path, optional
        A file, in the format that its name promises. Or a folder, which gets a file for each
        input, and into which a run resumes. By default the results are printed.
    top_k : int, optional
        Give this many of the likeliest labels.
    threshold : float, optional
        Give no label below this probability.
    precision : float, optional
        Give only labels that reached this precision on held-out rows in training.
    device : str, optional
        Where a model that is given by its path predicts, as in `load`.
    **options
        The command's other flags: `text`, `keep_columns`, `json`, `exact_cells`, `overwrite`,
        `on_error`, `threads`, `cluster`, `encoding`, `sheet`, `delimiter`, `header`, `decimal`
        and `dates`.

    Returns
    -------
    RunReport

    Examples
    --------
    >>> model = tg.NaiveBayes().fit(tg.read("examples/tickets.csv"))
    >>> tg.predict_files(model, "examples/tickets-test.csv", "labelled.csv", keep_columns=True).rows
    59
    """
    handle = LazyModel(model, device=device)
    if not handle.is_classifier:
        raise InputError(f"{handle.name} is a language model. Use `tallygram lm score`.")
    cutoffs = handle.loaded.decision_.cutoffs(top_k, threshold, precision)
    report = run_job(_Predict([handle], top_k, threshold, precision), data, output, **options)
    drift = describe_drift(handle.loaded, report.counts)
    report.counts = Counter({name: report.counts[name] for name in (REVIEW, UNFAMILIAR)})
    if cutoffs is not None and report.rows:
        inform(_review_line(report, cutoffs))
    if precision is not None and precision > handle.loaded.decision_.full_allowance_up_to:
        note(
            "With its few labels, this model can hardly tell a row that fits none of them. If your "
            "traffic has such rows, train it with a sample of that traffic as --dev."
        )
    if drift:
        note(drift)
    return report


def _review_line(report: RunReport, cutoffs: Cutoffs) -> str:
    line = f"{report.counts[REVIEW]:,} of {report.rows:,} rows need review"
    line += f" at the threshold {cutoffs.shared:.4g}" + " for a whole row" * cutoffs.whole_rows
    if stricter := len(cutoffs.by_label):
        line += f" (higher for {stricter:,} label{'s' * (stricter > 1)})"
    if unfamiliar := report.counts[UNFAMILIAR]:
        return f"{line}. {unfamiliar:,} of them {'are' if unfamiliar > 1 else 'is'} unfamiliar."
    return f"{line}."


@dataclass(frozen=True)
class _Predict(Job):
    models: Sequence[LazyModel]
    top_k: int | None
    threshold: float | None
    precision: float | None
    reads_documents = True

    def settings(self) -> dict[str, Any]:
        limits = {"threshold": self.threshold, "precision": self.precision}
        return {"command": "predict", "top_k": self.top_k} | limits

    @property
    def _abstains(self) -> bool:
        return self.threshold is not None or self.precision is not None

    @property
    def _multilabel(self) -> bool:
        return self.models[0].loaded.decision_.multilabel

    @property
    def _ranks(self) -> int:
        width = len(self.models[0].loaded.classes_)
        return min(width, self.top_k or (width if self._multilabel else 1))

    def names(self, style: Style) -> list[str]:
        lists = ["labels", "probabilities"]
        if style == "nested":
            names = ["label", "probability", *lists * (self._multilabel or self._ranks > 1)]
        elif self._multilabel:
            names = lists
        else:
            later = range(2, self._ranks + 1)
            names = [
                "label",
                "probability",
                *(f"{n}_{r}" for r in later for n in ("label", "probability")),
            ]
        if style == "bare":
            return names
        return [*names, REVIEW, *["best_guess"] * self._abstains]

    def apply(self, batches: Sequence[Batch], readable: np.ndarray, style: Style) -> ChunkResult:
        step = max(1, _SCORES_AT_ONCE // len(self.models[0].loaded.classes_))
        model, parts, counts = self.models[0].loaded, [], Counter[str]()
        for at in range(0, len(readable), step):
            rows, own = batches[0].slice(at, at + step), readable[at : at + step]
            decided = model.decide(rows, self._ranks, self.threshold, self.precision)
            counts += count_answers(decided.indices[own, 0], decided.familiar[own])
            parts.append(self._columns(decided, own, style))
        columns = {name: pa.concat_arrays([part[name] for part in parts]) for name in parts[0]}
        added: list[Cells] = [columns[name] for name in self.names(style)]
        return ChunkResult(added, counts=counts + Counter({REVIEW: columns[REVIEW].true_count}))

    def _columns(
        self, decided: Decisions, readable: np.ndarray, style: Style
    ) -> dict[str, pa.Array]:
        indices, probabilities, accepted = decided
        accepted = accepted & readable[:, None]
        # Unless some threshold applies, every row gets its best labels.
        chooses = self._abstains or (self._multilabel and self.top_k is None)
        shown = accepted if chooses else np.broadcast_to(readable[:, None], accepted.shape)
        classes = _class_column(decided.classes)

        def labels(numbers: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
            return pa.DictionaryArray.from_arrays(number_column(numbers, present), classes)

        columns = {
            "label": labels(indices[:, 0], shown[:, 0]),
            "probability": number_column(probabilities[:, 0], readable),
            REVIEW: flag_column(~accepted.any(axis=1)),
        }
        if self._abstains:
            columns["best_guess"] = labels(indices[:, 0], readable)
        if self._multilabel or (style == "nested" and self._ranks > 1):
            offsets = number_column(np.append(0, np.cumsum(shown.sum(axis=1))))
            lists = {
                "labels": labels(indices[shown]),
                "probabilities": number_column(probabilities[shown]),
            }
            for name, items in lists.items():
                column = pa.LargeListArray.from_arrays(offsets, items)
                columns[name] = column if style == "nested" else join_items(column, _short, ",")
        else:
            for rank in range(1, self._ranks):
                columns[f"label_{rank + 1}"] = labels(indices[:, rank], shown[:, rank])
                columns[f"probability_{rank + 1}"] = number_column(
                    probabilities[:, rank], shown[:, rank]
                )
        return columns


def _short(items: Any) -> pa.Array:
    return as_text(pc.round(items, 6) if items.type == pa.float64() else items)


def _class_column(classes: np.ndarray) -> pa.Array:
    if classes.dtype == bool:
        return flag_column(classes)
    if classes.dtype.kind in "if":
        return number_column(classes)
    return string_column(list(map(str, classes)))
