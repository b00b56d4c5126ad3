"""`suggest`: the next rows to label."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.duplicates import first_alike
from tallygram.classify.embedding.frozen import FrozenEncoder
from tallygram.classify.few_labels import sheets
from tallygram.classify.few_labels.choosing import most_uncertain, varied
from tallygram.classify.few_labels.names import Names
from tallygram.classify.few_labels.rows import (
    SAMPLE_ROWS,
    Sample,
    first_rows,
    partly_labelled,
    together,
)
from tallygram.classify.few_labels.self_training import (
    SelfTraining,
    can_self_train,
    fit_with_guesses,
    regression,
    scores_of,
)
from tallygram.classify.few_labels.space import EncoderSpace, Space, encoder_space, ngram_space
from tallygram.io.atomic import PathLike
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note
from tallygram.runtime.parallel import blas_threads
from tallygram.runtime.tabular import Columns, Tabular

MOST_SUGGESTIONS = 5000
_RANDOM_SHARE = 0.2
# Uncertain rows to pick from, for each pick. Fewer crowd along a few borders between labels, and a
# model of n-grams knows less well where those are.
_CANDIDATES_WITH_ENCODER, _CANDIDATES_WITH_NGRAMS = 25, 50
_ENOUGH_AT_RANDOM = 1000  # They tell accuracy to about a point.


@dataclass(frozen=True, eq=False, repr=False)
class Suggestions(Tabular):
    """Rows to label. `save` and `to_frame` give them with an empty `label` column to fill in.

    Attributes
    ----------
    rows : ndarray
        Each row's number in its file, as a spreadsheet shows it; or from 0 in data from Python.
    suggested : list
        The model's guess for each, or None before there are labels or names.
    at_random : ndarray
        Which were drawn at random, to measure accuracy.

    Examples
    --------
    >>> sheet = tg.suggest("examples/unlabelled.csv", n=10)
    >>> len(sheet), int(sheet.at_random.sum())
    (10, 2)
    """

    rows: np.ndarray
    suggested: list[Any]
    at_random: np.ndarray
    _own: sheets.Cells = field(default_factory=dict)
    _classes: list[Any] = field(default_factory=list)
    _texts: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<{len(self)} rows to label, {self.at_random.sum()} of them drawn at random>"

    def save(self, path: PathLike) -> None:
        """Write the sheet. It never replaces one that has been filled in.

        Parameters
        ----------
        path : str or path
            Its suffix chooses CSV, TSV, JSON, JSONL, Parquet or a workbook. In a workbook the
            `label` column has a drop-down list.

        Examples
        --------
        >>> tg.suggest("examples/unlabelled.csv", n=10).save("round1.xlsx")
        """
        sheets.save_sheet(path, self._columns(), self._classes, self._texts)

    def _columns(self) -> Columns:
        picked = [sheets.AT_RANDOM if drawn else sheets.TO_TEACH for drawn in self.at_random]
        added = {sheets.SUGGESTED: self.suggested, sheets.LABEL: [None] * len(self)}
        return sheets.beside(self._own, added | {sheets.PICKED: picked})


def suggest(
    X: Any,
    y: Any = None,
    *,
    n: int = 100,
    names: Names | None = None,
    corrections: Any = (),
    pretrained: PathLike | None = None,
    seed: int = 0,
    threads: int | None = None,
    **reading: Any,
) -> Suggestions:
    """Pick the rows whose labels would teach most: varied at first, then uncertain and varied.

    A fifth of them are drawn at random, to measure accuracy. None has the text of a labelled row
    or of another pick, or nearly.

    Parameters
    ----------
    X : path, list of `Path`, texts or table
        The rows, labelled or not. A list of strings is a list of texts.
    y : labels, optional
        For texts or a table: each row's label, or None where it has none.
    n : int, default 100
        How many rows to pick, up to 5,000.
    names : path, list of labels, or dict of descriptions by label, optional
        The labels. A file has one on each line, perhaps with a description after a tab.
    corrections : path or table, or a list of them, optional
        The sheets of earlier rounds, filled in.
    pretrained : str, optional
        An encoder, as for `Classifier`. Without one, texts are compared by their n-grams.
    seed : int, default 0
        Seed of every random choice.
    threads : int, optional
        By default, all cores.
    **reading
        For files, the options of `read`. For a table, `text`.

    Returns
    -------
    Suggestions

    Examples
    --------
    >>> sheet = tg.suggest("examples/unlabelled.csv", names="examples/queues.txt", n=20)
    >>> list(sheet.to_frame())
    ['id', 'text', 'suggested', 'label', 'picked']
    """
    if not isinstance(n, Integral) or not 1 <= n <= MOST_SUGGESTIONS:
        raise InputError(f"n (-n) must be from 1 to {MOST_SUGGESTIONS:,}; got {n!r}.")
    data = partly_labelled(X, y, names, corrections, reading, threads)
    if not data.labelled.roles.text:
        raise InputError("Choosing rows to label needs a text column.")
    unlabelled = first_rows(data.unlabelled(seed), SAMPLE_ROWS)
    sample = data.sample(unlabelled)
    free = _unlike_any_other(sample)
    if not len(free):
        raise InputError(
            "Every text has a label already. If that column is not the labels, add --label none."
        )
    if len(free) < n:
        note(f"Fewer than {n:,} different texts are left to label: {len(free):,}.")
    wanted = min(n, len(free))
    drawn = min(round(_RANDOM_SHARE * wanted), max(0, _ENOUGH_AT_RANDOM - data.at_random.sum()))
    random = np.random.default_rng([seed, len(data.labelled)])
    with blas_threads(1):  # Its sums differ between thread counts.
        if pretrained:
            encoder = FrozenEncoder.of(pretrained, sample.labelled, threads)
            space: Space = encoder_space(encoder, sample)
        else:
            space = ngram_space(sample, seed, threads)
        scores = _scores(space, sample)
        chosen = _chosen(space, sample, scores, free[:drawn], free[drawn:], wanted - drawn, random)
    order = random.permutation(wanted)  # So that a sheet that is only begun has rows of both kinds.
    picks = np.r_[free[:drawn], chosen][order]
    rows = unlabelled.select(picks)
    guesses = [None] * wanted if scores is None else _best_labels(scores[picks], rows)
    about = sheets.own_columns(rows), rows.classes.tolist(), list(rows.roles.text)
    return Suggestions(rows.batch.rows, guesses, order < drawn, *about)


def _unlike_any_other(sample: Sample) -> np.ndarray:
    """The unlabelled rows that are no near-duplicate of a labelled row or of an earlier one."""
    first = first_alike(together(sample.labelled, sample.unlabelled).near_duplicates)
    return np.flatnonzero((first == np.arange(len(first)))[len(sample.labelled) :])


def _scores(space: Space, sample: Sample) -> np.ndarray | None:
    """Those of the unlabelled rows, unless there is nothing to learn from yet."""
    labelled = sample.labelled
    if len(labelled.classes) < 2:
        return None
    weights = regression(space, together(labelled, sample.names))
    if isinstance(space, EncoderSpace) and can_self_train(labelled):
        guesses = SelfTraining(space, sample).guesses(labelled, weights)
        weights = fit_with_guesses(space, together(labelled, sample.names, guesses), len(guesses))
    return scores_of(space, weights, sample.unlabelled)


def _chosen(
    space: Space,
    sample: Sample,
    scores: np.ndarray | None,
    drawn: np.ndarray,
    free: np.ndarray,
    count: int,
    random: np.random.Generator,
) -> np.ndarray:
    """`count` of the `free` unlabelled rows, to go with those that were `drawn` at random."""
    labelled, points = sample.labelled, space.directions[sample.unlabelled.positions]
    if scores is not None and len(labelled) >= len(labelled.classes):
        has_encoder = isinstance(space, EncoderSpace)
        each = _CANDIDATES_WITH_ENCODER if has_encoder else _CANDIDATES_WITH_NGRAMS
        free = free[most_uncertain(scores[free], labelled.multilabel, each * count)]
    known = np.r_[space.directions[labelled.positions], points[drawn]]
    return free[varied(points[free], known, count, random)]


def _best_labels(scores: np.ndarray, rows: Dataset) -> list[Any]:
    if rows.multilabel:
        return [rows.classes[own > 0].tolist() for own in scores]
    return rows.classes[scores.argmax(axis=1)].tolist()
