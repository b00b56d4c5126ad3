"""A fitted classifier: a scorer, the classes and a decision rule."""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any, Self, TypeVar

import numpy as np

from tallygram.classify.decision import Decision, Decisions
from tallygram.classify.explanation import Explanation
from tallygram.classify.familiarity.word_filter import count_novelty
from tallygram.classify.scorer import Scorer, Scores, restore_scorer
from tallygram.classify.sketch import RowSketch
from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch
from tallygram.io.conforming import conform
from tallygram.io.container import Stored, require, write_model
from tallygram.io.frames import blocks, to_batch
from tallygram.io.output_names import model_format
from tallygram.io.pickling import Picklable
from tallygram.runtime.errors import InputError
from tallygram.runtime.parallel import ordered_map, thread_count

T = TypeVar("T")

# A block's text, features and scores should stay in a core's cache.
_BLOCK_BYTES = 1 << 18
_BLOCK_SCORES = 1 << 17


class Predictor(Picklable):
    """All that a fitted classifier does, except train. `tg.load` gives one.

    scikit-learn takes it for a fitted classifier: in scorers, pipelines and `FrozenEstimator`.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The labels, of the type that they were given in.
    summary_ : dict
        Facts about its training, such as the number of rows and the estimate of accuracy.

    Examples
    --------
    >>> tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"]).save("films.tgm")
    >>> model = tg.load("films.tgm")
    >>> model.classes_.tolist()
    ['no', 'yes']
    """

    scorer_: Scorer
    classes_: np.ndarray
    decision_: Decision
    summary_: dict[str, Any]  # JSON facts about its training.
    sketch_: RowSketch | None = None  # Of the training rows.
    threads: int | None
    file_name: str | None = None  # Without its folder, if the model was loaded from a file.

    _internal = ("scorer_", "classes_", "decision_", "summary_", "state_", "sketch_")

    @staticmethod
    def of(
        scorer: Scorer,
        classes: np.ndarray,
        decision: Decision,
        summary: dict[str, Any],
        threads: int | None = None,
    ) -> "Predictor":
        model = Predictor()
        model.scorer_, model.classes_, model.decision_ = scorer, classes, decision
        model.summary_, model.threads = summary, threads
        return model

    @staticmethod
    def like(original: "Predictor", scorer: Scorer) -> "Predictor":
        """A model that differs from another only in its scorer."""
        parts = original.classes_, original.decision_, original.summary_, original.threads
        model = Predictor.of(scorer, *parts)
        model.sketch_ = original.sketch_
        return model

    def predict(self, X: Any) -> Any:
        """Each row's label.

        Parameters
        ----------
        X : texts or table
            Any iterable of strings, a column, or a table with the columns it was trained on.

        Returns
        -------
        ndarray of shape (rows,), or list of lists
            A multi-label model gives each row's labels, or a 0/1 matrix if it was trained on one.

        Examples
        --------
        >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
        >>> model.predict(["so good", "so bad"]).tolist()
        ['yes', 'no']
        """
        if self.decision_.multilabel:
            chosen = self.decision_.chosen(self.predict_proba(X))
            if self.summary_.get("indicator"):
                return chosen.astype(np.int64)
            return [self.classes_[row].tolist() for row in chosen]
        return self.classes_[np.concatenate(self._map(lambda s: s.values.argmax(axis=1), X))]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each label.

        Parameters
        ----------
        X : texts or table
            Any iterable of strings, a column, or a table with the columns it was trained on.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`. A row adds up to 1, unless it may have several labels.

        Examples
        --------
        >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
        >>> model.predict_proba(["good film"]).round(2).tolist()
        [[0.11, 0.89]]
        """
        return np.concatenate(self._map(lambda s: self.decision_.probabilities(s.values), X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Each row's logits, in scikit-learn's shapes.

        Parameters
        ----------
        X : texts or table
            Any iterable of strings, a column, or a table with the columns it was trained on.

        Returns
        -------
        ndarray of shape (rows, classes), or (rows,) for two classes
            The largest is the predicted class. For two classes, above 0 means `classes_[1]`.
            For a multi-label model, 0 or more means that the row gets the label.

        Examples
        --------
        >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
        >>> (model.decision_function(["so good", "so bad"]) > 0).tolist()
        [True, False]
        """
        return np.concatenate(self._map(lambda s: self.decision_.margins(s.values), X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy. A row with several labels counts only if they are all right.

        Parameters
        ----------
        X : texts, table or Dataset
            The rows to predict.
        y : labels, optional
            In any form that `fit` takes. A `Dataset` brings its own.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts.

        Returns
        -------
        float
            The share of the labelled rows that are right.

        Examples
        --------
        >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
        >>> model.score(["so good", "so bad"], ["yes", "yes"])
        0.5
        """
        return import_module("tallygram.classify.accuracy").accuracy(self, X, y, sample_weight)

    @property
    def n_features_in_(self) -> int:
        """The number of columns that it reads: of a matrix or a table, or 1 for plain texts."""
        featuriser = getattr(self.scorer_, "featuriser", None)
        return featuriser.input_width if featuriser else len(self.scorer_.roles.names)

    def scores(self, X: Any) -> Scores:
        """Each class's raw score, before calibration and any fall towards the prior.

        Parameters
        ----------
        X : texts or table
            Any iterable of strings, a column, or a table with the columns it was trained on.

        Returns
        -------
        Scores
            The pair `values, known`.

        Examples
        --------
        >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
        >>> model.scores(["good film"]).values.shape
        (1, 2)
        """
        return Predictor.of(
            self.scorer_, self.classes_, Decision(), {}, self.threads
        ).adjusted_scores(X)

    def adjusted_scores(self, X: Any) -> Scores:
        """The scores that probabilities come from, after any fall towards the prior.

        In these, `known` means familiar.
        """
        return Scores(*map(np.concatenate, zip(*self._map(lambda s: s, X), strict=True)))

    def decide(
        self,
        X: Any,
        top_k: int | None = None,
        threshold: float | None = None,
        precision: float | None = None,
    ) -> Decisions:
        """Each row's best classes, and which of them are sure enough to act on.

        Parameters
        ----------
        X : texts or table
            Any iterable of strings, a column, or a table with the columns it was trained on.
        top_k : int, optional
            How many classes to give: by default one, or all for a multi-label model.
        threshold : float, optional
            The least probability to accept.
        precision : float, optional
            The share of accepted rows that should be right, in place of `threshold`: over all
            and for each label, with an allowance for rows that fit no label.

        Returns
        -------
        Decisions
            Labels, probabilities, and what is accepted.

        Examples
        --------
        >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
        >>> decisions = model.decide(["good film", "film"], threshold=0.6)
        >>> decisions.labels[0, 0], decisions.accepted[:, 0].tolist()
        ('yes', [True, False])
        """
        if top_k is None:
            top_k = len(self.classes_) if self.decision_.multilabel else 1
        cutoffs = self.decision_.cutoffs(top_k, threshold, precision)
        parts = self._map(lambda scores: self.decision_.decide(scores, top_k, cutoffs), X)
        return Decisions._joined(parts, self.classes_)

    def stages(self, X: Any) -> np.ndarray:
        """Which part of the model answers each row. This runs no encoder, so it is quick.

        Parameters
        ----------
        X : texts or table
            The rows.

        Returns
        -------
        ndarray of shape (rows,)
            `linear` or `encoder` for a model trained with `pretrained`; else the model's kind.

        Examples
        --------
        >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
        >>> model.stages(["a good film"]).tolist()
        ['linear']
        """
        parts = blocks(X, _BLOCK_BYTES, max(1, _BLOCK_SCORES // self.scorer_.width))
        stages = ordered_map(lambda b: self.scorer_.stages(self._batch(b), 1), parts, self.threads)
        return np.concatenate(list(stages))

    def explain(self, text: Any, label: Any = None) -> Explanation:
        """Each word's share of one label's score.

        Parameters
        ----------
        text : str, dict or table
            One text. For a model of several columns, one row: a dict of cells, or a table.
        label : label, optional
            The label to explain; by default the first that `decide` gives.

        Returns
        -------
        Explanation
            The label, its probability, and the shares that add up to its score.

        Examples
        --------
        >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
        >>> max(model.explain("a good film").shares, key=lambda word: word.share).name
        'good'
        """
        if isinstance(text, dict):
            text = {name: [cell] for name, cell in text.items()}
        row = self._batch([text] if isinstance(text, str) else text)
        if len(row) != 1:
            raise InputError(f"explain takes one text or row; got {len(row)}.")
        values, familiar = self.adjusted_scores(row)
        probabilities = self.decision_.probabilities(values)[0]
        classes = self.classes_.tolist()
        if label is not None and label not in classes:
            raise InputError(f"The model has no label {label!r}.")
        if label is None:  # Among several labels, the likeliest may fall short of its threshold.
            label = classes[self.decision_.decide(Scores(values, familiar), 1, None).indices[0, 0]]
        index = classes.index(label)
        bias, shares = self.scorer_.contributions(row, index)
        score = bias + math.fsum(share.share for share in shares)
        probability = float(probabilities[index])
        return Explanation(classes[index], probability, score, bias, shares, bool(familiar[0]))

    def strongest_features(self, count: int = 10) -> dict[Any, list[tuple[str, float]]]:
        """For each label, the features that speak for it most.

        Parameters
        ----------
        count : int, default 10
            The most features to give for a label.

        Returns
        -------
        dict
            For each label, pairs of a feature's name and its weight, the strongest first.

        Examples
        --------
        >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
        >>> sorted(name for name, weight in model.strongest_features(2)["no"])
        ['<s> bad', 'bad']
        """
        return dict(zip(self.classes_.tolist(), self.scorer_.strongest(count), strict=True))

    def info(self) -> dict[str, Any]:
        """What the model is, what it reads and how it was trained.

        Returns
        -------
        dict
            What `tallygram info --json` prints.

        Examples
        --------
        >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
        >>> model.info()["rows"]
        2
        """
        return {
            "kind": self.scorer_.kind,
            "classes": self.classes_.tolist(),
            "multilabel": self.decision_.multilabel,
            "columns": self.scorer_.roles.to_json(),
            **self.scorer_.describe(),
            **self.summary_,
        }

    def save(self, path: PathLike) -> None:
        """Write a `.tgm` file, whole or not at all.

        Parameters
        ----------
        path : path
            Where to write it.

        Examples
        --------
        >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
        >>> model.save("films.tgm")
        """
        model_format(path)  # Refuses a name that promises another format.
        write_model(path, self.stored())

    def stored(self) -> Stored:
        (settings, arrays), (decision, own) = self.scorer_.stored(), self.decision_.stored()
        common = {
            "roles": self.scorer_.roles.to_json(),
            "classes": self.classes_.tolist(),
            "decision": decision,
            "summary": self.summary_,
        }
        if self.sketch_ is not None:
            common["sketch"], own["sketch"] = self.sketch_.agreement, self.sketch_.bits
        return Stored(self.scorer_.kind, settings | common, arrays | own)

    @staticmethod
    def restore(stored: Stored, threads: int | None) -> "Predictor":
        scorer, classes = restore_scorer(stored), class_array(stored.settings["classes"])
        require(classes.shape == (scorer.width,) and scorer.width, "its labels do not fit it")
        summary = dict(stored.settings["summary"])
        model = Predictor.of(scorer, classes, Decision.restore(stored), summary, threads)
        if "sketch" in stored.settings:
            bits = stored.array("sketch", np.uint8, None)
            require(len(bits), "its sketch of the training rows is empty")
            model.sketch_ = RowSketch(bits, float(stored.settings["sketch"]))
        return model

    def _to_stored(self) -> tuple[Stored, dict[str, np.ndarray]]:
        return self.stored(), {}

    def _from_stored(self, stored: Stored, unsaved: dict[str, np.ndarray]) -> None:
        vars(self).update(vars(Predictor.restore(stored, self.threads)))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Refuses: a loaded model cannot be trained. scikit-learn looks for this method."""
        raise InputError(
            "A loaded model cannot be trained again. Where scikit-learn would fit it, "
            "wrap it in sklearn.frozen.FrozenEstimator."
        )

    def __sklearn_clone__(self) -> Self:
        return self  # It never changes.

    def __sklearn_is_fitted__(self) -> bool:
        return "scorer_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        return Tags(
            estimator_type="classifier",
            target_tags=TargetTags(required=True),
            classifier_tags=ClassifierTags(multi_label=True),
            input_tags=InputTags(string=True, sparse=True),
        )

    def __repr__(self) -> str:
        return f"<Predictor: {self.scorer_.kind}, with {len(self.classes_):,} labels>"

    def _batch(self, rows: Any) -> Batch:
        return conform(to_batch(rows), self.scorer_.roles)

    def _block_scores(self, rows: Batch | str, threads: int) -> Scores:
        scorer, familiarity = self.scorer_, self.decision_.familiarity
        if familiarity is None:
            return (
                scorer.text_scores(rows) if isinstance(rows, str) else scorer.scores(rows, threads)
            )
        scores, words = scorer.scores_and_words(rows, threads)
        novelty = count_novelty(familiarity.words, words, len(scores.known))
        link = self.decision_.familiarity_link
        return familiarity.adjust(scores, novelty, link, scorer.reads_unseen_words)

    def _map(self, finish: Callable[[Scores], T], rows: Any) -> list[T]:
        """Score block by block, and reduce each block's scores in the thread that made them."""
        scorer = self.scorer_
        if type(rows) is list and len(rows) == 1 and type(rows[0]) is str:
            return [finish(self._block_scores(rows[0], 1))]
        threads = thread_count(self.threads)
        outer, inner, scale = (
            (1, threads, 64) if scorer.has_own_threads else (threads, 1, scorer.block_share)
        )
        parts = blocks(rows, int(scale * _BLOCK_BYTES), int(scale * _BLOCK_SCORES / scorer.width))
        return list(
            ordered_map(lambda b: finish(self._block_scores(self._batch(b), inner)), parts, outer)
        )


def class_array(labels: list[Any]) -> np.ndarray:
    """Numbers and truth values as a typed array; strings as objects, so that they stay `str`."""
    plain = len({type(label) for label in labels}) == 1 and not isinstance(labels[0], str)
    return np.array(labels) if plain else np.array(labels, dtype=object)
