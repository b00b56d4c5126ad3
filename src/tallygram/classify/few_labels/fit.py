"""Training on partly labelled rows, with figures that rest on people's labels alone."""

from dataclasses import replace
from typing import Any

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.data.dev_rows import dev_rows
from tallygram.classify.ensemble.policy import FEWEST_HELD_OUT_ROWS
from tallygram.classify.familiarity.fit import TrainingWords, fit_familiarity
from tallygram.classify.few_labels.methods import Distilled, Method, candidate_methods, suits_head
from tallygram.classify.few_labels.names import Names
from tallygram.classify.few_labels.rows import (
    SAMPLE_ROWS,
    PartlyLabelled,
    first_rows,
    partly_labelled,
)
from tallygram.classify.learner import FitResult, Learner, check_labels, require_learner
from tallygram.classify.linear.learner import LinearLearner
from tallygram.classify.scorer import Scores
from tallygram.classify.sketch import sketch_of
from tallygram.classify.tuning import HeldOut, estimate
from tallygram.classify.validation import NEVER_HELD_OUT, out_of_fold, silenced
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note
from tallygram.runtime.parallel import blas_threads

_ROWS_A_LABEL = 5  # With fewer held out, chance decides which labels are rarely right.
_FEWEST_TO_JUDGE = 10
_ROWS_FOR_FAMILIARITY = 500


def fit_few_labels(
    learner: Learner,
    X: Any,
    y: Any = None,
    *,
    names: Names | None = None,
    corrections: Any = (),
    distil: bool = False,
    dev: Any = None,
    **reading: Any,
) -> Learner:
    """Train on rows of which only some, or none, have labels.

    If the learner has a `pretrained` encoder, it also learns from its own labels for the other
    rows, unless people's labels show that this hurts. Its estimate of accuracy and its thresholds
    come only from labelled rows that were not chosen for being hard. With fewer than 30 of those
    it has neither.

    Parameters
    ----------
    learner : Learner
        Such as `tg.Classifier(pretrained="english")`. It is fitted afresh.
    X : path, list of `Path`, texts or table
        The rows, labelled or not. A list of strings is a list of texts.
    y : labels, optional
        For texts or a table: each row's label, or None where it has none.
    names : path, list of labels, or dict of descriptions by label, optional
        The labels. A file has one on each line, perhaps with a description after a tab. Each
        counts as an example.
    corrections : path or table, or a list of them, optional
        Sheets from `suggest` or `audit`, filled in. They give or replace the labels of the rows
        with the same texts. A later sheet wins.
    distil : bool, default False
        Keep only a linear model, trained on the labelled rows and on the encoder's answers for
        the others. It needs no extra to predict.
    dev : pair or Dataset, optional
        Other labelled rows, `(X, y)`, to take the estimate and the thresholds from.
    **reading
        For files, the options of `read`.

    Returns
    -------
    Learner
        The same learner, fitted.

    Examples
    --------
    >>> texts = ["my parcel is late", "wrong invoice", "where is the parcel", "send the invoice"]
    >>> labels, names = ["shipping", None, None, None], {"billing": "invoice", "shipping": None}
    >>> model = tg.fit_few_labels(tg.Classifier(), texts, labels, names=names)
    >>> model.predict(["an invoice", "a late parcel"]).tolist()
    ['billing', 'shipping']
    """
    check_learner(learner, distil)
    if not isinstance(X, Dataset):
        columns = {name: getattr(learner, name) for name in ("text", "features", "cross")}
        reading = {name: given for name, given in columns.items() if given} | reading
    data = partly_labelled(X, y, names, corrections, reading, learner.threads, to_train=True)
    return fit_partly_labelled(learner, data, dev, distil)


def check_learner(learner: Learner, distil: bool) -> None:
    """Before any reading."""
    require_learner(learner)
    has_encoder = bool(getattr(learner, "pretrained", None))
    if distil and not (has_encoder and isinstance(learner, LinearLearner)):
        raise InputError(
            "distil (--distil) teaches the default model with an encoder's answers. "
            "Add --pretrained english, and leave out --model."
        )
    if has_encoder and not distil and getattr(learner, "max_size", None):
        raise InputError("A model with an encoder cannot be shrunk to max_size. Add --distil.")


def fit_partly_labelled(learner: Learner, data: PartlyLabelled, dev: Any, distil: bool) -> Learner:
    """`fit_few_labels`, once the rows are read. With nothing unusual in them, it is `fit`."""
    _check_enough(learner, data)
    unlabelled = _usable(data.unlabelled(learner.seed), data.labelled, learner, distil)
    if not (data.names or len(unlabelled) or distil) and data.at_random.all():
        return learner.fit(data.labelled, dev=dev)
    sample = data.sample(first_rows(unlabelled, SAMPLE_ROWS))
    people = sample.labelled
    with blas_threads(1):  # Its sums differ between thread counts.
        method, held, facts = _best_method(
            candidate_methods(learner, sample, distil), people, learner
        )
        if distil and not len(unlabelled):
            note("There are no unlabelled rows, so the encoder has nothing to teach.")
            method, held, facts = Distilled.of(learner, sample, method).student, None, {}
        elif distil:
            method, held = Distilled.of(learner, sample, method), None
            facts["distilled"] = True
        if held is None and dev is None and data.at_random.sum() >= FEWEST_HELD_OUT_ROWS:
            (held,) = _held_out([method], people, data.at_random, learner)
        if isinstance(method, Distilled) and len(unlabelled) > SAMPLE_ROWS:
            result, learned = method.fit_whole(people, data.sample(unlabelled))
        else:
            result, learned = method.fit(people)
    guessed = len(learned) - len(people) - len(data.names)
    counts = {"names": len(data.names), "unlabelled_rows": guessed}
    summary = result.summary | {name: count for name, count in counts.items() if count} | facts
    learner.keep(FitResult(result.scorer, None, summary), people, people.class_counts, len(people))
    learner.sketch_ = sketch_of(people.batch, people.roles)
    _measure(learner, data, _random_rows(held, data.at_random), learned, dev)
    if isinstance(learner, LinearLearner):
        learner.shrink_to_size()
    return learner


def _check_enough(learner: Learner, data: PartlyLabelled) -> None:
    people = data.labelled
    if not (len(people) or data.names):
        raise InputError(
            "No row has a label. Give the labels' names with --names, or label some rows: "
            "`tallygram suggest` picks them."
        )
    if not data.names:
        with silenced():
            check_labels(people.classes, people.class_counts, len(people))
    elif not (len(people) or getattr(learner, "pretrained", None)):
        note("With no labelled row and no encoder (--pretrained), only the names' own words count.")


def _usable(unlabelled: Dataset, people: Dataset, learner: Learner, distil: bool) -> Dataset:
    """All the unlabelled rows, or none with a word on why."""
    if distil or suits_head(learner, people) or not len(unlabelled):
        return unlabelled
    remedy = "--distil" if getattr(learner, "pretrained", None) else "an encoder (--pretrained)"
    note(f"The {len(unlabelled):,} unlabelled texts are not used. They would be with {remedy}.")
    return first_rows(unlabelled, 0)


def _best_method(
    methods: list[Method], people: Dataset, learner: Learner
) -> tuple[Method, HeldOut | None, dict[str, Any]]:
    """The first, unless the labelled rows show another to be better; and what to say of it."""
    best, held = 0, None
    if len(methods) > 1 and len(people) >= _FEWEST_TO_JUDGE:
        results = _held_out(methods, people, np.ones(len(people), bool), learner)
        right = [own.scores.values.argmax(axis=1) == own.rows.y for own in results if own]
        best = clear_winner(np.array(right)) if right else 0
        held = results[best]
    if not any(method.self_trains for method in methods):
        return methods[best], held, {}
    kept = "kept" if held else "kept, with too few labels to check it"
    return methods[best], held, {"self_training": kept if methods[best].self_trains else "dropped"}


def clear_winner(right: np.ndarray) -> int:
    """From methods by rows: the first, unless another leads it by more than a standard error."""
    gains = right.sum(axis=1) - right[0].sum()
    return int(np.argmax(gains * (gains > np.sqrt((right != right[0]).sum(axis=1)))))


def _held_out(
    methods: list[Method], people: Dataset, wanted: np.ndarray, learner: Learner
) -> list[HeldOut | None]:
    """For each method, scores of the `wanted` rows from models that never saw their groups.

    The whole method is run again for each fold, so that no guess passes a held-out label on.
    """
    by_group = np.full(people.groups.max() + 1, NEVER_HELD_OUT)
    by_group[people.groups[wanted]] = methods[0].folds(people.select(wanted), learner.seed)
    if (folds := by_group[people.groups]).max() < 0:
        return [None] * len(methods)

    def work(train: Dataset, held: Dataset, threads: int) -> list[np.ndarray]:
        return [part for method in methods for part in method.held_out_scores(train, held)]

    side_by_side = all(method.is_serial for method in methods)
    parts = out_of_fold(people, folds, work, learner.threads, side_by_side=side_by_side)
    rows = people.select(folds >= 0)
    return [HeldOut(rows, Scores(*parts[at : at + 2])) for at in range(0, len(parts), 2)]


def _random_rows(held: HeldOut | None, at_random: np.ndarray) -> HeldOut | None:
    """Those that can tell how the model will do."""
    if held is None:
        return None
    kept = at_random[held.rows.positions]
    return HeldOut(held.rows.select(kept), Scores(*(part[kept] for part in held.scores)))


def _measure(
    learner: Learner, data: PartlyLabelled, held: HeldOut | None, learned: Dataset, dev: Any
) -> None:
    """Give the model its decision rule and its estimate. It knows the words of `learned`."""
    out_of_scope = None
    if held is not None:  # People's rows come first in every sample.
        held = held._replace(rows=replace(held.rows, source=learned.source))
    if dev is not None:
        rows, out_of_scope = dev_rows(dev, data.labelled)
        held = HeldOut.of(learner.scorer_, rows, learner.threads)
    if held is None or len(held.rows) < FEWEST_HELD_OUT_ROWS:
        learner.summary_["accuracy"] = "unknown"
        count = data.at_random.sum() if held is None else len(held.rows)
        note(
            "Accuracy is unknown, and --precision cannot be used. Both need at least "
            f"{FEWEST_HELD_OUT_ROWS} labelled rows that were drawn at random and can be held "
            f"out; there are {count:,}."
        )
        _learn_familiarity(learner, learned, len(data.labelled), len(data.names))
        return
    learner.learn_decision(learner.scorer_, held, learned, out_of_scope)
    learner.summary_ |= estimate(learner.decision_, held, out_of_scope)
    if len(held.rows) < _ROWS_A_LABEL * len(learner.classes_):
        del learner.summary_["rarely_right"]


def _learn_familiarity(learner: Learner, learned: Dataset, people: int, names: int) -> None:
    """What is an ordinary text needs no held-out labels, so even this model can know it."""
    texts = np.r_[:people, people + names : len(learned)]
    if len(texts) < FEWEST_HELD_OUT_ROWS:
        return
    rows = learned.select(texts[:: len(texts) // _ROWS_FOR_FAMILIARITY + 1])
    scorer, decision = learner.scorer_, learner.decision_
    training = TrainingWords(learned, learner.threads, learner.filter_bytes())
    scores, link = HeldOut.of(scorer, rows, learner.threads).scores, decision.familiarity_link
    familiarity, _ = fit_familiarity(training, rows, scores, link, scorer.reads_unseen_words)
    learner.decision_ = replace(decision, familiarity=familiarity)
