"""What the default classifier tries on how much data: every size threshold and member setting.

The settings were chosen on folds of the benchmarks' training rows. The thresholds bound time and
memory, and each lies where what it gives up was a few tenths of a point at most.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.linear.fit import columns_for, most_features, term_counts_of
from tallygram.classify.linear.maxent import MaxEnt
from tallygram.classify.linear.naive_bayes import NaiveBayes
from tallygram.classify.linear.online import IncrementalLearner
from tallygram.classify.linear.svm import tiles
from tallygram.classify.validation import FOLDS, tuning_folds
from tallygram.text.families import Characters, Cross, Family, Items, Shapes, Words
from tallygram.text.fit import can_drop, families_for
from tallygram.text.options import NgramOptions

# Which features are tried, by bytes of training text. Labels are trained sixteen at a time, and
# past five such tiles the text counts as that much longer.
_BYTES_FOR_EXTRAS = 4e6  # Presence, skip-grams and shape add little, and double the time.
_BYTES_FOR_CHARACTER_5_GRAMS = 1.2e7  # Five entries a byte: past this they near a gigabyte.
_BYTES_FOR_CHARACTER_3_GRAMS = 1e8  # Three entries a byte, which mostly repeat within a text.
_LONG_TEXT_BYTES = 500  # In a large corpus of such texts, words tell what characters would.
_FREE_TILES = 5
_HUGE_ROWS_TIMES_TILES = 5e6  # Past this, one SVM and one Naive Bayes keep training to a minute.

# How many features a member keeps.
_MEMBER_WEIGHTS = 1 << 25  # Features times labels: 128 MB, so that a blend fits a laptop.
_FEWEST_WORD_FEATURES = 1 << 17  # Words may pass that limit, since no other member replaces them.
_ROWS_FOR_MIN_COUNT = 1000  # From here on, an optional feature of one row is not worth its weights.

_SVM_EPOCHS = 5  # The blend evens out what so few passes leave short of the optimum.
NBSVM_ALPHA = 0.05  # TF-IDF values are far below the counts for which Wang and Manning chose 1.

# How many rows are held out.
FEWEST_HELD_OUT_ROWS = 30  # Fewer cannot tell a dozen weights apart, so the prior ones stand.
_NEEDED_HELD_OUT_ROWS = 1500  # Held out at any cost: accuracy is then known to about a point.
_ENOUGH_HELD_OUT_ROWS = 12_000  # More no longer move the blend's weights.
_ENOUGH_MULTILABEL_ROWS = 50_000  # A rare label's threshold needs some dozens of rows of its own.
_ENOUGH_HELD_OUT_SCORES = 1 << 21  # Rows times labels: stacking holds as many for each model.
_FOLD_WORK = 4e8  # Weights visited in one pass over all the folds: about a second for each model.

# What stays in the blend.
MINIMUM_GAIN = 0.001  # Of the log loss, for an optional member or mixing. Less is only noise.
MINIMUM_SHARE = 0.02  # A model with less of the blend's spread is not worth training again.
FIRST_MODEL_FLOOR = 0.05  # The first model always has a weight, so that training rows are fitted.
MIXABLE_CLASSES = range(3, 41)  # Two have nothing to mix, and more make too many parameters.

# What a cascade may give up, in accuracy or multi-label F1, by keeping rows from the encoder.
CASCADE_LOSS = 0.0015  # Well within a test set's noise, and it spares half the rows or more.
CASCADE_LOSS_OF_GAIN = 0.1  # Of all that the encoder adds, where that is little.

# Choosing one model on a sample, for data that does not fit in memory.
STREAMED_SAMPLE_ROWS = 50_000  # A quarter of these tells models apart to a third of a point.
STREAMED_MINIMUM_GAIN = 0.003  # In accuracy, for each step towards a costlier model.


class ModelSetting(NamedTuple):
    """One linear model of a member."""

    method: Literal["svm", "nbsvm", "bayes", "names"]
    strength: float  # An SVM's cost, or Naive Bayes's alpha.
    prior_weight: float  # In the blend, before any held-out row has been seen.

    def __str__(self) -> str:
        names = {"svm": "SVM C=", "nbsvm": "NBSVM C=", "bayes": "Naive Bayes alpha="}
        return f"{names[self.method]}{self.strength:g}" if self.method in names else "label names"


# Two costs and two alphas span what the data sets prefer, and the blend finds its place between.
_FOR_NGRAMS = (
    ModelSetting("svm", 1.5, 1.0),
    ModelSetting("svm", 0.2, 0.0),
    ModelSetting("nbsvm", 1.0, 0.4),
    ModelSetting("bayes", 0.1, 0.1),
    ModelSetting("bayes", 0.01, 0.0),
)
# Naive Bayes's scores for different labels of a row cannot be set side by side.
_FOR_SEVERAL_LABELS = (
    *_FOR_NGRAMS[:3],
    ModelSetting("nbsvm", 0.15, 0.0),
    ModelSetting("names", 0.0, 0.0),
)
_FOR_HUGE_DATA = ModelSetting("svm", 0.5, 1.0), ModelSetting("bayes", 0.03, 0.0)
_FOR_OTHER_COLUMNS = ModelSetting("svm", 0.5, 0.5), ModelSetting("svm", 0.03, 0.5)


@dataclass(frozen=True)
class FeatureGroup:
    """Some features, and the linear models that are fitted to them."""

    name: str
    families: tuple[Family, ...]
    models: tuple[ModelSetting, ...]
    optional: bool = False  # It has to lower the held-out loss to stay.
    weighting: str = "tfidf"


def feature_groups(data: Dataset, threads: int | None) -> list[FeatureGroup]:
    """The groups worth trying on this much text, less those that have no features in it."""
    batch, texts = data.source.batch, list(data.roles.text)
    size = sum(np.diff(batch.text(name).offsets)[data.positions].sum() for name in texts)
    size *= max(1, len(tiles(columns_for(data))) / _FREE_TILES)
    plain = families_for(batch, data.roles, NgramOptions())
    models: tuple[ModelSetting, ...] = _FOR_SEVERAL_LABELS if data.multilabel else _FOR_NGRAMS
    if _is_huge(data):
        models = _FOR_HUGE_DATA[: 2 - data.multilabel]
    groups = [FeatureGroup("words", tuple(f for f in plain if isinstance(f, Words)), models)]
    small = size <= _BYTES_FOR_CHARACTER_5_GRAMS
    if small or size <= min(_BYTES_FOR_CHARACTER_3_GRAMS, _LONG_TEXT_BYTES * len(data)):
        characters = tuple(Characters(name, 5 if small else 3) for name in texts)
        groups.append(FeatureGroup("characters", characters, models, optional=True))
    if data.multilabel and not _is_huge(data):
        models = ModelSetting("svm", 0.2, 0.0), ModelSetting("nbsvm", 0.15, 0.0)
        singles = tuple(Words(name, 1) for name in texts)
        groups.append(FeatureGroup("single words", singles, models, optional=True))
    elif not data.multilabel and size <= _BYTES_FOR_EXTRAS:
        groups += _extras(texts, words=groups[0], characters=groups[1])
    categories = tuple(f for f in plain if isinstance(f, Items | Cross))
    groups += [
        FeatureGroup("categories", categories, _FOR_OTHER_COLUMNS),
        FeatureGroup("numbers", tuple(f for f in plain if not can_drop(f)), _FOR_OTHER_COLUMNS),
    ]
    filled = [
        g for g in groups if any(len(t.keys) for t in term_counts_of(data, g.families, threads))
    ]
    return [g for g in filled if groups[0] in filled or not g.optional] or groups[:1]


def _extras(texts: list[str], words: FeatureGroup, characters: FeatureGroup) -> list[FeatureGroup]:
    svm = partial(ModelSetting, "svm", prior_weight=0.0)
    nbsvm = partial(ModelSetting, "nbsvm", prior_weight=0.0)
    skips = tuple(Words(name, 2, 3) for name in texts)
    return [
        FeatureGroup("word presence", words.families, (svm(1.0), nbsvm(1.0)), True, "presence"),
        FeatureGroup("character presence", characters.families, (nbsvm(2.0),), True, "presence"),
        FeatureGroup("skip-grams", skips, (svm(1.5), ModelSetting("bayes", 0.01, 0.0)), True),
        FeatureGroup("shape", tuple(map(Shapes, texts)), (svm(0.1),), True),
    ]


def _is_huge(data: Dataset) -> bool:
    return len(data.source.batch) * len(tiles(columns_for(data))) > _HUGE_ROWS_TIMES_TILES


def feature_limits(group: FeatureGroup, data: Dataset) -> tuple[int, int]:
    """The fewest rows that a feature of the group must occur in, and the most features."""
    columns = columns_for(data)
    most = max(_MEMBER_WEIGHTS // columns, 0 if group.optional else _FEWEST_WORD_FEATURES)
    min_count = 2 if group.optional and len(data) >= _ROWS_FOR_MIN_COUNT else 1
    return min_count, min(most, most_features(columns))


def svm_epochs(data: Dataset) -> int:
    return _SVM_EPOCHS // 2 if _is_huge(data) else _SVM_EPOCHS


def affordable_folds(data: Dataset, groups: Sequence[FeatureGroup], seed: int) -> np.ndarray:
    """Each row's fold. Large data holds out only as much as it takes to choose well."""
    columns = columns_for(data)
    enough = _ENOUGH_MULTILABEL_ROWS if data.multilabel else _ENOUGH_HELD_OUT_ROWS
    rows = min(enough, max(_NEEDED_HELD_OUT_ROWS, _ENOUGH_HELD_OUT_SCORES // columns))
    needed = rows if data.multilabel else _NEEDED_HELD_OUT_ROWS
    entries = sum(len(t.counted.ids) for g in groups for t in term_counts_of(data, g.families, 1))
    # Fetching a feature costs as much as about eight weights.
    work = entries * len(data) / len(data.source.batch) * (columns + 8)
    most = max(math.ceil(needed * FOLDS / len(data)), round(_FOLD_WORK / (work + 1)))
    return tuning_folds(data, seed, rows, most)


def streamed_candidates(**options: Any) -> list[IncrementalLearner]:
    """The learners that can stream and are worth trying, the cheapest first."""
    return [
        MaxEnt(**options),
        NaiveBayes(variant="binarised", alpha=0.3, **options),
        MaxEnt(char_ngrams=4, **options),
    ]


def share_threads(threads: int, data: Dataset) -> tuple[int, int]:
    """Threads for folds and members and, within each, for tiles of sixteen labels.

    Three tiles or more keep the threads busy by themselves, which takes less memory.
    """
    count = len(tiles(columns_for(data)))
    return (1, threads) if count > 2 else (threads, min(threads, count))
