"""The smoothers. Each is a choice of constants in one formula, for each order.

With c the count of an n-gram, and T and n the total count and the number of those in its context,

    Z     = T + per_type * n + prior
    own   = weight * (c - discounts[c]) / Z
    gamma = 1 - the sum of own over the context
    p     = own + gamma * (p of the suffix)

Below unigrams lies the uniform distribution over every word but `<s>`. `interpolate.smooth` applies
the formula, and `katz_backoff_weight` is Katz's departure from it.
`count.continuation_counts` makes Kneser-Ney's counts.

No other file names a smoother. This one needs only the standard library, since `--help` reads it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from tallygram.runtime.notes import note

_KATZ_LIMIT = 5  # Larger counts are reliable, and are not discounted.
_FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)
_NOTHING = 1e-10
_MANY_WORDS, _FEW_SINGLETONS = 200, 0.1  # In natural text, about half of the words occur once.

# "opening" is the raw count of an n-gram that starts with <s>, and 0 for any other.
Counts = Literal["raw", "continuation", "opening"]


class OrderStatistics(NamedTuple):
    """All that a smoother may know of the corpus, for one order.

    In both counts of counts, [c] is the number of n-grams with count c, and [0] is that of all.
    """

    order: int
    is_highest: bool
    raw: Sequence[int]
    continuation: Sequence[int]
    tokens: int
    words: int  # Those that can be predicted.


class OrderSmoothing(NamedTuple):
    """The formula's constants for one order."""

    counts: Counts = "raw"
    discounts: tuple[float, ...] = (0.0,)  # For counts from 1. The last serves all larger ones.
    weight: float = 1.0
    per_type: float = 0.0
    prior: float = 0.0
    reserve: bool = False  # Whether T grows by one in a context where nothing is discounted.
    unseen_only: bool = False  # Whether gamma goes only to the words that a context lacks.
    constant: float | None = None  # The value that the smoother's own constant took.
    is_fallback: bool = False  # Whether the corpus could not give the discounts.
    prune: int = 0  # N-grams that occur no more often than this are dropped.
    kept_words: int | None = None  # So are those with a word whose id is not below this.


class Constant(NamedTuple):
    """What a user may set of a smoother, or have tuned on dev text."""

    option: str  # Its name among the `LanguageModelOptions`.
    per_order: bool  # Either a number in (0, 1) for each order, or one positive number for all.


@dataclass(frozen=True)
class Smoother:
    """`for_order` takes an order's statistics, and the constant if it was given or tuned."""

    name: str
    for_order: Callable[[OrderStatistics, float | None], OrderSmoothing]
    constant: Constant | None = None

    def rules(
        self, statistics: Sequence[OrderStatistics], constants: Sequence[float] | None = None
    ) -> list[OrderSmoothing]:
        """The smoothing of each order, from unigrams up."""
        given = per_order(constants, len(statistics)) if constants else [None] * len(statistics)
        return list(map(self.for_order, statistics, given))

    def summary(self, rules: Sequence[OrderSmoothing]) -> dict[str, Any]:
        """The constants that were used, for `LanguageModel.summary_`."""
        summary: dict[str, Any] = {"smoothing": self.name}
        if self.constant:
            values = [float(rule.constant or 0) for rule in rules]
            summary[self.constant.option] = values if self.constant.per_order else values[0]
        if any(rules[0].discounts):
            summary["discounts"] = [list(map(float, rule.discounts)) for rule in rules]
        return summary


def _kneser_ney_counts(corpus: OrderStatistics) -> tuple[Counts, Sequence[int]]:
    """Which counts an order uses, and their counts of counts."""
    return ("raw", corpus.raw) if corpus.is_highest else ("continuation", corpus.continuation)


def modified_kneser_ney(corpus: OrderStatistics, _: float | None) -> OrderSmoothing:
    """Continuation counts, and Chen and Goodman's discounts for counts of 1, 2, and 3 or more."""
    counts, n = _kneser_ney_counts(corpus)
    if all(n[1:4]):
        y = n[1] / (n[1] + 2 * n[2])
        discounts = tuple(c - (c + 1) * y * n[c + 1] / n[c] for c in (1, 2, 3))
        if min(discounts) > 0:
            return OrderSmoothing(counts, discounts)
    return OrderSmoothing(counts, _FALLBACK_DISCOUNTS, is_fallback=True)


def kneser_ney(corpus: OrderStatistics, discount: float | None) -> OrderSmoothing:
    """Absolute discounting of continuation counts."""
    counts, n = _kneser_ney_counts(corpus)
    return absolute_discounting(corpus._replace(raw=n), discount)._replace(counts=counts)


def absolute_discounting(corpus: OrderStatistics, discount: float | None) -> OrderSmoothing:
    """One discount for every count: unless given, Ney, Essen and Kneser's estimate."""
    n = corpus.raw
    is_fallback = discount is None and not (n[1] and n[2])
    if discount is None:
        discount = _FALLBACK_DISCOUNTS[0] if is_fallback else n[1] / (n[1] + 2 * n[2])
    return OrderSmoothing(discounts=(discount,), constant=discount, is_fallback=is_fallback)


def jelinek_mercer(corpus: OrderStatistics, weight: float | None) -> OrderSmoothing:
    """A fixed weight: unless given, Good-Turing's chance that the next n-gram has been seen."""
    if weight is None:
        weight = min(max(1 - corpus.raw[1] / corpus.tokens, 0.05), 0.95)
    return OrderSmoothing(weight=weight, constant=weight)


def katz(corpus: OrderStatistics, _: float | None) -> OrderSmoothing:
    """Good-Turing discounts. `katz_backoff_weight` gives what they free to the unseen words."""
    discounts = good_turing_discounts(corpus.raw)
    return OrderSmoothing(
        discounts=discounts or _FALLBACK_DISCOUNTS[:1],
        reserve=True,
        unseen_only=corpus.order > 1,
        is_fallback=not discounts,
    )


def katz_backoff_weight(gamma: float, seen_below: float) -> float:
    """alpha(h) = gamma / (1 - the sum of P(w | h') over the words w seen after h).

    That is the mass that discounting freed, over what the order below gives to the unseen words.
    """
    return gamma / (1 - seen_below)


def good_turing_discounts(n: Sequence[int]) -> tuple[float, ...] | None:
    """Katz's, up to the largest limit at which each count keeps some of itself and loses some."""
    for limit in range(_KATZ_LIMIT, 1, -1):
        if all(n[1 : limit + 2]) and (cut := (limit + 1) * n[limit + 1] / n[1]) < 1:
            turing = {c: (c + 1) * n[c + 1] / (c * n[c]) for c in range(1, limit + 1)}
            kept = {c: (ratio - cut) / (1 - cut) for c, ratio in turing.items()}
            if all(_NOTHING < share < 1 - _NOTHING for share in kept.values()):
                return (*(c * (1 - share) for c, share in kept.items()), 0.0)
    return None


def witten_bell(corpus: OrderStatistics, _: float | None) -> OrderSmoothing:
    """c / (T + n): each distinct word after a context counts as one unseen event."""
    return OrderSmoothing(per_type=1.0)


def add_k(corpus: OrderStatistics, k: float | None) -> OrderSmoothing:
    """(c + k) / (T + kV). Lower orders are uniform, except where a sentence has just begun."""
    k = 1.0 if k is None else k
    return OrderSmoothing(
        "raw" if corpus.is_highest else "opening", prior=k * corpus.words, constant=k
    )


def maximum_likelihood(corpus: OrderStatistics, _: float | None) -> OrderSmoothing:
    """c / T."""
    return OrderSmoothing()


# The first is the default.
SMOOTHERS = {
    smoother.name: smoother
    for smoother in (
        Smoother("modified-kneser-ney", modified_kneser_ney),
        Smoother("kneser-ney", kneser_ney, Constant("discounts", per_order=True)),
        Smoother("absolute", absolute_discounting, Constant("discounts", per_order=True)),
        Smoother("interpolated", jelinek_mercer, Constant("weights", per_order=True)),
        Smoother("katz", katz),
        Smoother("witten-bell", witten_bell),
        Smoother("add-k", add_k, Constant("k", per_order=False)),
        Smoother("mle", maximum_likelihood),
    )
}


def smoothers_taking(option: str) -> str:
    """The names of those whose constant this option sets, for a message."""
    return " or ".join(
        s.name for s in SMOOTHERS.values() if s.constant and s.constant.option == option
    )


def per_order(values: Sequence[float], order: int) -> list[float]:
    """The last value serves the higher orders."""
    return [values[min(k, len(values) - 1)] for k in range(order)]


def note_fallbacks(rules: Sequence[OrderSmoothing], statistics: Sequence[OrderStatistics]) -> None:
    """Say which orders have n-grams, yet could not estimate their discounts."""
    failed = [s.order for r, s in zip(rules, statistics, strict=True) if r.is_fallback and s.raw[0]]
    if not failed:
        return
    words = statistics[0].raw
    lines_repeat = len(statistics) > 1 and statistics[1].raw[1] <= statistics[1].raw[2]
    lacks_rare_words = words[0] > _MANY_WORDS and words[1] < _FEW_SINGLETONS * words[0]
    if failed[0] == 1 and lacks_rare_words and not lines_repeat:
        cause = (
            f"Only {words[1]:,} of the corpus's {words[0]:,} words occur once, as when rare words "
            "have been cut off or replaced by <unk>. That leaves no way"
        )
    else:
        cause = "The corpus is too small or too regular"
    orders, fixed = (", ".join(map(str, v)) for v in (failed, rules[failed[0] - 1].discounts))
    note(f"{cause} to estimate discounts for order {orders}, so fixed ones are used: {fixed}.")
