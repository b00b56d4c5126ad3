"""The models that a blend can draw on, in groups that share features.

A group's members read the same values, so their weighted sum is again one linear model.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.linear.class_sums import feature_sums
from tallygram.classify.linear.fit import (
    Examples,
    Linear,
    columns_for,
    most_features,
    rows_of,
    tallies_of,
)
from tallygram.classify.linear.svm import Tile, tiles
from tallygram.io.batch import Batch, string_column
from tallygram.runtime.parallel import ordered_map
from tallygram.text.families import Characters, Cross, Family, Items, Shapes, Words
from tallygram.text.fit import FittedFeatures, can_drop, families_for, fit_featuriser
from tallygram.text.options import NgramOptions

T = TypeVar("T")

_EPOCHS = 5
_HUGE = 5e6  # Rows times tiles of labels, past which a few quick members have to do.
_GROUP_WEIGHTS = 1 << 25  # Features times labels: 128 MB.
_NEEDED_FEATURES = 1 << 17  # Words may take more than that, to keep this many.
_NBSVM_ALPHA = 0.05
_JOINERS = re.compile("[-_]")  # Of the words in a label.
_MANY_ROWS = 1000  # From here on, optional features that occur in one row are dropped.
# Bytes of text up to which each costly kind of feature is tried.
_FOR_EXTRAS, _FOR_LONG_CHARACTERS, _FOR_CHARACTERS = 4e6, 1.2e7, 1e8
_LONG_TEXT = 500  # In a large corpus of texts this long, words already tell what characters would.


class Member(NamedTuple):
    method: Literal["svm", "nbsvm", "bayes", "names"]
    setting: float  # An SVM's cost, or Naive Bayes's alpha.
    usual: float  # Its weight where too few rows can be held out to learn one.

    def __str__(self) -> str:
        names = {"svm": "SVM C=", "nbsvm": "NBSVM C=", "bayes": "Naive Bayes alpha="}
        return f"{names[self.method]}{self.setting:g}" if self.method in names else "label names"


_FOR_NGRAMS = (
    Member("svm", 1.5, 1.0),
    Member("svm", 0.2, 0.0),
    Member("nbsvm", 1.0, 0.4),
    Member("bayes", 0.1, 0.1),
    Member("bayes", 0.01, 0.0),
)
# Naive Bayes's scores for different labels of a row cannot be set side by side.
_FOR_SEVERAL_LABELS = (*_FOR_NGRAMS[:3], Member("nbsvm", 0.15, 0.0), Member("names", 0.0, 0.0))
_FOR_HUGE = Member("svm", 0.5, 1.0), Member("bayes", 0.03, 0.0)
_FOR_SIDES = Member("svm", 0.5, 0.5), Member("svm", 0.03, 0.5)


@dataclass(frozen=True)
class Group:
    name: str
    families: tuple[Family, ...]
    members: tuple[Member, ...]
    optional: bool = False  # It has to earn its place.
    weighting: str = "tfidf"


def groups_for(data: Dataset, threads: int | None) -> list[Group]:
    """The groups worth trying on this much text, less those that have no features in it."""
    batch, texts = data.source.batch, list(data.roles.text)
    size = sum(np.diff(batch.text(name).offsets)[data.positions].sum() for name in texts)
    # Labels are trained a tile at a time. Past five tiles, the text counts as that much longer.
    size *= max(1, len(tiles(columns_for(data))) / 5)
    plain = families_for(batch, data.roles, NgramOptions())
    usual: tuple[Member, ...] = _FOR_SEVERAL_LABELS if data.multilabel else _FOR_NGRAMS
    if _is_huge(data):
        usual = _FOR_HUGE[: 2 - data.multilabel]
    groups = [Group("words", tuple(f for f in plain if isinstance(f, Words)), usual)]
    if size <= _FOR_LONG_CHARACTERS or size <= min(_FOR_CHARACTERS, _LONG_TEXT * len(data)):
        longest = 5 if size <= _FOR_LONG_CHARACTERS else 3
        characters = tuple(Characters(name, longest) for name in texts)
        groups.append(Group("characters", characters, usual, optional=True))
    if data.multilabel:
        members = Member("svm", 0.2, 0.0), Member("nbsvm", 0.15, 0.0)
        singles = tuple(Words(name, 1) for name in texts)
        groups += [Group("single words", singles, members, optional=True)] * (not _is_huge(data))
    elif size <= _FOR_EXTRAS:
        groups += _extras(texts, words=groups[0], characters=groups[1])
    groups += [
        Group("categories", tuple(f for f in plain if isinstance(f, Items | Cross)), _FOR_SIDES),
        Group("numbers", tuple(f for f in plain if not can_drop(f)), _FOR_SIDES),
    ]
    filled = [g for g in groups if any(len(t.keys) for t in tallies_of(data, g.families, threads))]
    return [g for g in filled if groups[0] in filled or not g.optional] or groups[:1]


def _extras(texts: list[str], words: Group, characters: Group) -> list[Group]:
    """Each adds a little on some data, so they are tried only where that is quick."""
    svm, nbsvm = partial(Member, "svm", usual=0.0), partial(Member, "nbsvm", usual=0.0)
    skips = tuple(Words(name, 2, 3) for name in texts)
    return [
        Group("word presence", words.families, (svm(1.0), nbsvm(1.0)), True, "presence"),
        Group("character presence", characters.families, (nbsvm(2.0),), True, "presence"),
        Group("skip-grams", skips, (svm(1.5), Member("bayes", 0.01, 0.0)), True),
        Group("shape", tuple(map(Shapes, texts)), (svm(0.1),), True),
    ]


def _is_huge(data: Dataset) -> bool:
    return len(data.source.batch) * len(tiles(columns_for(data))) > _HUGE


@dataclass(frozen=True)
class Trainer:
    """Fits a group's members to some rows."""

    group: Group
    data: Dataset
    fitted: FittedFeatures
    seed: int
    threads: int

    @classmethod
    def of(cls, group: Group, data: Dataset, seed: int, threads: int) -> "Trainer":
        columns = columns_for(data)
        most = min(
            most_features(columns),
            max(_GROUP_WEIGHTS // columns, _NEEDED_FEATURES * (not group.optional)),
        )
        tallies = tallies_of(data, group.families, threads)
        min_count = 2 if group.optional and len(data) >= _MANY_ROWS else 1
        options = NgramOptions(min_count=min_count, weighting=group.weighting)
        return cls(
            group,
            data,
            fit_featuriser(tallies, data.positions, data.roles, options, most),
            seed,
            threads,
        )

    def scores(self, held_out: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Rows by members by columns, and whether each row has a known feature."""
        rows = rows_of(self.fitted, held_out)

        def stacked(own: slice, models: Iterator[Linear]) -> np.ndarray:
            return np.stack([model.scores(rows) for model in models], axis=1)

        scores = np.concatenate(self._by_tile(self.group.members, stacked), axis=2)
        return scores, self.fitted.featuriser.known([rows])

    def add_blend(self, weights: np.ndarray, matrix: np.ndarray, bias: np.ndarray) -> None:
        """Add the members, each times its weight, to a model's arrays."""
        members = [
            member for member, weight in zip(self.group.members, weights, strict=True) if weight
        ]

        def add(own: slice, models: Iterator[Linear]) -> None:
            blend = np.zeros(matrix[:, own].shape, np.float32)
            for weight, model in zip(weights[weights > 0].tolist(), models, strict=True):
                blend += np.multiply(model.matrix, weight, out=model.matrix)
                bias[own] += weight * model.bias
            matrix[:, own] = blend

        self._by_tile(members, add)

    def _likeness_to_names(self, own: slice) -> Linear:
        """Each label's cosine with its own name. A rare tag has little else to go by."""
        names = string_column([_JOINERS.sub(" ", str(name)) for name in self.data.classes[own]])
        batch = Batch(dict.fromkeys(self.data.roles.text, names), np.arange(len(names)))
        rows = self.fitted.featuriser.rows(batch).matrix(self.fitted.size)
        return Linear.of(rows.T.toarray(), np.zeros(len(names)))

    def _by_tile(
        self, members: Sequence[Member], use: Callable[[slice, Iterator[Linear]], T]
    ) -> list[T]:
        examples, columns = Examples.of(self.fitted, self.data), columns_for(self.data)
        totals = feature_sums(examples.rows, examples.weights, self.fitted.size)
        values = examples.rows.values
        # Costs are meant for rows of length 1.
        square = float(np.einsum("i,i->", values, values, dtype=float)) / len(self.data) or 1.0

        epochs = _EPOCHS // 2 if _is_huge(self.data) else _EPOCHS

        def fit(tile: Tile, member: Member) -> Linear:
            if member.method == "names":
                return self._likeness_to_names(tile.own)
            if member.method == "bayes":
                return tile.ratios(member.setting)
            scales = tile.ratios(_NBSVM_ALPHA) if member.method == "nbsvm" else None
            return tile.solve(member.setting / square, epochs, self.seed, scales)

        def run(own: slice) -> T:
            tile = Tile(examples, totals, columns, own)
            return use(own, (fit(tile, member) for member in members))

        return list(ordered_map(run, tiles(columns), self.threads))
