"""Which texts are unfamiliar, and how their scores fall towards the prior."""

from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tallygram.classify.familiarity.word_filter import Novelty, halved, stored_filter
from tallygram.classify.losses import sigmoid, softmax
from tallygram.classify.scorer import Scores
from tallygram.io.container import Stored, require
from tallygram.runtime.jit.kernel import inline, kernel

# A fifth of the words and pairs may always be new: a name or a reference number does as much.
_LEAST_BOUND = float(np.arcsin(0.2**0.5))
_DECISIVE = 0.1  # A row is decisive if 1 - P(best label) is at most this share of 1 - its prior.


@dataclass(frozen=True)
class Limits:
    """What is ordinary, going by held-out rows. Lengths are in words."""

    # The variance of `novelty_angle` among texts of n words is `between + within / n`.
    between: float
    within: float
    deviations: float  # How far above its label's mean it may lie.
    shortest: float  # Outside these two, scores are scaled down.
    longest: float
    brief: float  # Under this or over `longest`, a text is familiar only if it is decisive.
    needs_known_word: bool  # False where ordinary texts often have none, as single words do.
    unfamiliar_share: float = 0.0  # Of the held-out rows.
    needs_words: bool = True  # False where many rows have none, and other columns speak for them.


class Link(NamedTuple):
    """How scores become probabilities."""

    temperature: float
    multilabel: bool

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return sigmoid(logits) if self.multilabel else softmax(logits)

    def logits(self, probabilities: np.ndarray) -> np.ndarray:
        logs = np.log(np.maximum(probabilities, 1e-300))
        return logs - np.log1p(-probabilities.clip(max=1 - 1e-16)) if self.multilabel else logs


def novelty_angle(novelty: Novelty) -> np.ndarray:
    """The share of new words and pairs, as its arcsine root, which steadies its variance."""
    share = (novelty.new_words + novelty.new_pairs) / (2 * np.maximum(novelty.words, 1))
    return np.arcsin(np.sqrt(share))


@dataclass(frozen=True, eq=False)
class Familiarity:
    """A text is unfamiliar if too much of its wording is new, or if it is much shorter or longer
    than the training texts and leaves the label in doubt."""

    words: np.ndarray  # A `word_filter`.
    prior: np.ndarray  # Each label's share of the training rows.
    mean_angles: np.ndarray  # Of each label's texts: Finnish has more new words than English.
    limits: Limits

    def adjust(self, scores: Scores, novelty: Novelty, link: Link, keep_best: bool) -> Scores:
        """The scores that a model answers with, and which rows are familiar.

        With `keep_best`, scores fall only so far that the best label stays the best.
        """
        limits, (values, known) = self.limits, scores
        odd, excess = np.empty(len(values), np.int64), np.empty(len(values))
        figures = limits.between, limits.within, limits.deviations, limits.brief, limits.longest
        best, means = values.argmax(axis=1), self.mean_angles
        count = _find_outliers(*novelty, best, means, *figures, limits.needs_words, odd, excess)
        familiar = known if limits.needs_known_word else np.ones(len(values), bool)
        if not limits.needs_words:
            familiar = familiar | (novelty.words == 0)
        if not count:
            return Scores(values, familiar)
        odd, excess, values, familiar = odd[:count], excess[:count], values.copy(), familiar.copy()
        logits = self.scaled_logits(values[odd], novelty.words[odd], link)
        probabilities, new = link.probabilities(logits), excess > 0
        familiar[odd] &= (excess < 0) & self.is_decisive(probabilities)
        if new.any():
            probabilities, trust = probabilities[new], np.exp(-np.square(excess[new]))
            if keep_best and not link.multilabel:
                trust = np.maximum(trust, self._least_trust(probabilities))
            logits[new] = link.logits(self.prior + trust[:, None] * (probabilities - self.prior))
        values[odd] = logits * link.temperature
        return Scores(values, familiar)

    def scaled_logits(self, values: np.ndarray, words: np.ndarray, link: Link) -> np.ndarray:
        """Logits, drawn towards the prior's for a text outside the ordinary lengths.

        Scaling a text to unit length inflates a lone word, and the evidence of many words adds up
        though none of it bears on the label. Both grow as the root of the ratio of lengths.
        """
        limits = self.limits
        too_short = words / limits.shortest if limits.shortest else 1.0
        ratio = np.minimum(too_short, limits.longest / np.maximum(words, limits.longest))
        scale = np.sqrt(ratio)[:, None]
        return scale * (values / link.temperature) + (1 - scale) * link.logits(self.prior)

    def is_decisive(self, probabilities: np.ndarray) -> np.ndarray:
        best = probabilities.argmax(axis=1)
        return 1 - probabilities.max(axis=1) <= _DECISIVE * (1 - self.prior[best])

    def _least_trust(self, probabilities: np.ndarray) -> np.ndarray:
        """The weight beside the prior at which each row's best label is just ahead."""
        lead = probabilities.max(axis=1, keepdims=True) - probabilities
        deficit = (self.prior - self.prior[probabilities.argmax(axis=1), None]).clip(0)
        return ((deficit / (deficit + lead + 1e-12)).max(axis=1) + 0.01).clip(max=1)

    def within(self, size: int) -> "Familiarity":
        """With a filter of at most `size` bytes, which finds fewer texts unfamiliar."""
        words = self.words
        while words.nbytes > max(size, words.itemsize):
            words = halved(words)
        return replace(self, words=words)

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        arrays = {"words": self.words, "prior": self.prior, "angles": self.mean_angles}
        return asdict(self.limits), {f"familiarity.{name}": a for name, a in arrays.items()}

    @classmethod
    def restore(cls, settings: dict[str, Any], stored: Stored) -> "Familiarity":
        width = len(stored.settings["classes"])
        numbers: dict[str, Any] = {name: float(value) for name, value in settings.items()}
        flags = {name: bool(value) for name, value in numbers.items() if name.startswith("needs_")}
        limits = Limits(**numbers | flags)
        words = stored_filter(stored, "familiarity.words")
        prior, angles = (
            stored.array(f"familiarity.{name}", np.float64, width) for name in ("prior", "angles")
        )
        figures = np.r_[list(numbers.values()), prior, angles]
        in_range = np.isfinite(figures).all() and figures.min() >= 0 and prior.max() <= 1
        require(in_range and limits.within and limits.longest, "its familiarity is out of range")
        return cls(words, prior, angles.copy(), limits)


@inline
def _excess(angle: float, mean: float, variance: float, deviations: float) -> float:
    """In standard deviations beyond the bound; 0 within it."""
    bound = mean + deviations * np.sqrt(variance)
    over = angle - (bound if bound > _LEAST_BOUND else _LEAST_BOUND)
    return over / np.sqrt(variance) if over > 0 else 0.0


@kernel
def _find_outliers(
    words: np.ndarray,
    new_words: np.ndarray,
    new_pairs: np.ndarray,
    best: np.ndarray,
    mean_angles: np.ndarray,
    between: float,
    within: float,
    deviations: float,
    brief: float,
    longest: float,
    needs_words: bool,
    odd: np.ndarray,
    excess: np.ndarray,
) -> int:
    """List the rows that are too new or of an odd length in `odd`, and return how many.

    Beside each, `excess` says how far its `novelty_angle` passes a lone text's bound. It is
    negative if only the length is odd, so that the row may yet be familiar.
    """
    found = 0
    for row in range(len(words)):
        if not (words[row] or needs_words):
            continue
        count = words[row] if words[row] else 1
        angle = np.arcsin(np.sqrt((new_words[row] + new_pairs[row]) / (2 * count)))
        # A text as long as several ordinary ones averages out their differences.
        averaged = longest / count if count > longest else 1.0
        mean, by_chance = mean_angles[best[row]], within / count
        if not words[row] or _excess(angle, mean, between * averaged + by_chance, deviations):
            odd[found], excess[found] = row, _excess(angle, mean, between + by_chance, deviations)
            found += 1
        elif not brief <= words[row] <= longest:
            odd[found], excess[found] = row, -1.0
            found += 1
    return found
