"""Pruning and quantising a linear model to fit a size."""

from dataclasses import replace

import numpy as np

from tallygram.classify.linear.scorer import LinearScorer
from tallygram.classify.linear.weights import Quantised
from tallygram.classify.predictor import Predictor
from tallygram.io.container import stored_size
from tallygram.runtime.errors import InputError
from tallygram.runtime.options import parse_size
from tallygram.text.featuriser import FeatureBlock, Featuriser

_NAMED = 10
_SLACK = 256  # For the header's numbers to grow, and its padding.
_DISCOUNT = 0.7  # A feature occurs this much less in new rows than in as many training rows.


def shrink(model: Predictor, max_size: str | int) -> Predictor:
    """Prune and quantise a linear model, so that its file fits a size.

    The `max_size` option of the learners does this too, and measures what it cost.

    Parameters
    ----------
    model : Predictor
        A fitted or loaded linear model. It is not changed.
    max_size : str or int
        Bytes, or a size such as `"2MB"`.

    Returns
    -------
    Predictor
        A smaller copy, or `model` itself if it fits already.

    Examples
    --------
    >>> import os
    >>> model = tg.MaxEnt(char_ngrams=4).fit(tg.read("examples/tickets.csv"))
    >>> tg.shrink(model, "20kB").save("small.tgm")
    >>> os.path.getsize("small.tgm") <= 20_000
    True
    """
    scorer, limit = model.scorer_, parse_size(max_size)
    if scorer.kind == "fasttext":
        from tallygram.classify.fasttext.shrink import quantise

        return model if stored_size(model.stored()) <= limit else quantise(model, max_size=limit)
    if not isinstance(scorer, LinearScorer) or scorer.log_prior is not None:
        raise InputError("Only a linear model can be shrunk: no encoder, and no alpha of 0.")
    if stored_size(model.stored()) <= limit:
        return model
    pruner = _Pruner(scorer, sigmoid=model.decision_.link == "sigmoid", most=limit)
    smallest = Predictor.like(model, pruner.scorer(np.inf))
    if (familiarity := model.decision_.familiarity) is not None:
        smallest.decision_ = replace(
            model.decision_, familiarity=familiarity.within(filter_room(limit))
        )
    if model.sketch_ is not None and model.sketch_.bits.nbytes > filter_room(limit):
        smallest.sketch_ = None
    needed = stored_size(smallest.stored()) + _SLACK
    if limit < 2 * needed:  # The names of the strongest features give way.
        pruner.named = [[] for _ in scorer.named]
        smallest.scorer_ = pruner.scorer(np.inf)
        needed = stored_size(smallest.stored()) + _SLACK
    if limit < needed + 1000:
        raise InputError(
            f"max_size is too small: this model needs at least {needed + 1000:,} bytes."
        )
    smallest.scorer_ = pruner.scorer(pruner.price_for(limit - needed))
    return smallest


def filter_room(max_size: str | int) -> int:
    """The bytes that a model of this size can spare to tell which words are familiar."""
    return max(parse_size(max_size) // 8, 8)


class _Pruner:
    """Chooses the weights to keep. A weight's `worth` is the variance that it adds to a score.

    At a given `price` of a byte, a weight stays if its worth exceeds the price of its bytes, and a
    feature if the surplus of its weights pays for its key. Bisection finds the price that fits.
    """

    def __init__(self, scorer: LinearScorer, sigmoid: bool, most: int) -> None:
        self.original, self.named = scorer, [own[:_NAMED] for own in scorer.named]
        featuriser, matrix = scorer.featuriser, scorer.matrix
        if matrix.shape[1] > 2 and not sigmoid:
            matrix = matrix - np.median(matrix, axis=1, keepdims=True)  # The softmax is the same.
        counted = np.ones(featuriser.size) if scorer.frequencies is None else scorer.frequencies
        self.counts = list(
            map(_counts, featuriser.blocks, np.split(counted, featuriser.starts[1:-1]))
        )
        squares = np.concatenate(list(map(_mean_squares, featuriser.blocks, self.counts)))
        worth = (np.square(matrix) * squares.astype(np.float32)[:, None]).ravel()
        cut = np.partition(worth, -most)[-most] if len(worth) > most else 0
        cells = np.flatnonzero((worth >= cut) & (worth > 0))
        self.features, self.columns = np.divmod(cells, matrix.shape[1])
        # Ties go to the features that were seen first.
        self.worth = worth[cells] * np.linspace(1.1, 1, len(cells))
        self.weights = matrix.ravel()[cells]
        index = np.min_scalar_type(matrix.shape[1]).itemsize
        idf = 2 * any(len(block.idf) for block in featuriser.blocks)
        self.weight_bytes, self.feature_bytes = 1 + index, 4 + idf + index

    def price_for(self, room: int) -> float:
        """The least worth of a byte at which what stays takes no more than `room`."""
        low, high = np.log([self.worth.min(initial=1) / 100, self.worth.max(initial=1)]).tolist()
        for _ in range(20):
            middle = (low + high) / 2
            features, weights = self._kept(np.exp(middle))
            fits = features.sum() * self.feature_bytes + weights.sum() * self.weight_bytes <= room
            low, high = (low, middle) if fits else (middle, high)
        return float(np.exp(high))

    def _kept(self, price: float) -> tuple[np.ndarray, np.ndarray]:
        profit = (self.worth - price * self.weight_bytes).clip(0)
        features = (
            np.bincount(self.features, profit, self.original.featuriser.size)
            > price * self.feature_bytes
        )
        return features, (profit > 0) & features[self.features]

    def scorer(self, price: float) -> LinearScorer:
        featuriser, bias = self.original.featuriser, self.original.bias
        features, kept = self._kept(price)
        blocks = map(
            _pruned, featuriser.blocks, np.split(features, featuriser.starts[1:-1]), self.counts
        )
        numbers, shape = np.cumsum(features) - 1, (int(features.sum()), len(bias))
        packed = Quantised.of(
            numbers[self.features[kept]], self.columns[kept], self.weights[kept], shape
        )
        pruned = Featuriser(featuriser.roles, tuple(blocks))
        return LinearScorer(
            pruned,
            packed.unpacked(len(bias)),
            bias,
            self.original.width,
            self.named,
            quantised=packed,
        )


def _counts(block: FeatureBlock, counted: np.ndarray) -> np.ndarray:
    """In how many new rows each feature can be expected. An IDF tells that, up to a factor."""
    if len(block.idf):
        idf = block.idf / block.family.emphasis(block.keys)
        counted = 2 * np.exp(idf.max() - idf) - 1
    return counted.clip(1) - _DISCOUNT


def _mean_squares(block: FeatureBlock, counts: np.ndarray) -> np.ndarray:
    """In proportion to each feature's mean squared value."""
    if not len(block.idf):
        return counts / counts.max(initial=1) * block.weight**2
    squares = counts * block.idf**2
    return squares / squares.sum() * block.weight**2


def _pruned(block: FeatureBlock, kept: np.ndarray, counts: np.ndarray) -> FeatureBlock:
    keys = block.keys[kept].astype(np.uint32)
    if not len(block.idf):
        return replace(block, keys=keys)
    # The dropped features still count towards a row's length, but now mix with unseen ones.
    unseen = np.count_nonzero(counts < 1)
    lost = (counts * block.idf**2)[~kept].sum() + unseen * block.unknown_idf**2
    unknown_idf = float(np.sqrt(lost / (counts[~kept].sum() + unseen)))
    return replace(block, keys=keys, idf=block.idf[kept], unknown_idf=round(unknown_idf, 3))
