"""From scores to probabilities, and from probabilities to what may be acted on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from tallygram.classify.familiarity.rule import Familiarity, Link
from tallygram.classify.losses import sigmoid, softmax
from tallygram.classify.scorer import Scores
from tallygram.io.container import Stored, require
from tallygram.runtime.errors import InputError
from tallygram.runtime.tabular import Columns, Tabular

# The precisions for which labels have thresholds of their own. Any other takes the next above it.
LABEL_LEVELS = (
    0.5,
    0.6,
    0.7,
    0.75,
    0.8,
    0.85,
    0.9,
    0.92,
    0.94,
    0.95,
    0.96,
    0.97,
    0.98,
    0.99,
    0.995,
)
NEVER = 2.0  # The threshold of a label that no confidence makes reliable.


@dataclass(frozen=True, eq=False)
class Decisions(Tabular):
    """Each row's best classes, best first. A row with nothing accepted needs review.

    It unpacks as `indices, probabilities, accepted`. `to_frame` gives a row for each text.

    Attributes
    ----------
    indices : ndarray of shape (rows, top_k)
        Places in the model's `classes_`.
    probabilities : ndarray of shape (rows, top_k)
        The probability of each.
    accepted : ndarray of shape (rows, top_k)
        Whether each is sure enough to act on.
    familiar : ndarray of shape (rows,)
        False for a row unlike those that the model learned from. Such a row is never accepted.
    classes : ndarray of shape (classes,)
        The model's `classes_`.
    multilabel : bool
        Whether a row may have any number of labels.

    Examples
    --------
    >>> model = tg.NaiveBayes().fit(["good film", "bad film"], ["yes", "no"])
    >>> decisions = model.decide(["good film", "qzx"])
    >>> decisions.accepted[:, 0].tolist(), decisions.familiar.tolist()
    ([True, False], [True, False])
    >>> list(decisions.to_frame())
    ['label', 'probability', 'accepted', 'familiar']
    """

    indices: np.ndarray
    probabilities: np.ndarray
    accepted: np.ndarray
    familiar: np.ndarray
    classes: np.ndarray = field(repr=False)
    multilabel: bool = field(repr=False)

    @property
    def labels(self) -> np.ndarray:
        """The labels that `indices` stand for, in the same shape."""
        return self.classes[self.indices]

    @staticmethod
    def _joined(parts: Sequence["Decisions"], classes: np.ndarray) -> "Decisions":
        indices, probabilities, accepted = map(np.concatenate, zip(*parts, strict=True))
        familiar = np.concatenate([part.familiar for part in parts])
        return Decisions(indices, probabilities, accepted, familiar, classes, parts[0].multilabel)

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.indices, self.probabilities, self.accepted))

    def _columns(self) -> Columns:
        columns, labels = dict[str, Any](), self.labels
        if self.multilabel:
            for name, ranked in (("labels", labels), ("probabilities", self.probabilities)):
                rows = zip(ranked, self.accepted, strict=True)
                columns[name] = [row[accepted].tolist() for row, accepted in rows]
        else:
            for rank in range(labels.shape[1]):
                suffix = f"_{rank + 1}" if rank else ""
                columns[f"label{suffix}"] = labels[:, rank]
                columns[f"probability{suffix}"] = self.probabilities[:, rank]
        return columns | {"accepted": self.accepted.any(axis=1), "familiar": self.familiar}


class Cutoffs(NamedTuple):
    """The least confidence that is acted on."""

    shared: float
    by_label: tuple[tuple[int, float], ...] = ()  # Stricter ones, for some likeliest labels.
    # Whether they apply to a row's whole set of labels, and not to each label's probability.
    whole_rows: bool = False

    def for_labels(self, labels: np.ndarray) -> np.ndarray | float:
        if not self.by_label:
            return self.shared
        table = np.full(max(labels.max(initial=0), *dict(self.by_label)) + 1, self.shared)
        for label, threshold in self.by_label:
            table[label] = threshold
        return table[labels]


@dataclass(frozen=True)
class Decision:
    """A model's decision rule: its calibration, and the thresholds at which it abstains."""

    link: Literal["softmax", "sigmoid"] = "softmax"
    temperature: float = 1.0
    # One per class, where a row may have any number of labels.
    thresholds: tuple[float, ...] = ()
    # (precision, the least threshold that gave it on held-out rows), by rising precision.
    precision_curve: tuple[tuple[float, float], ...] = ()
    # (one of `LABEL_LEVELS`, a label, its own threshold from that precision on), by rising level.
    label_floors: tuple[tuple[float, int, float], ...] = ()
    # Whether those thresholds are for `confidence`. Format version 1 had them for single labels.
    whole_rows: bool = False
    # Above this precision, the thresholds allow only in part for rows that fit no label.
    full_allowance_up_to: float = 1.0
    label_mix: tuple[float, ...] = ()  # How often each label was the likeliest in held-out rows.
    familiarity: Familiarity | None = None

    @property
    def multilabel(self) -> bool:
        return bool(self.thresholds)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        values = np.multiply(scores, 1 / self.temperature, dtype=np.float64)
        return sigmoid(values) if self.link == "sigmoid" else softmax(values)

    def margins(self, scores: np.ndarray) -> np.ndarray:
        """Logits, less that of each label's threshold where labels have their own."""
        logits = np.multiply(scores, 1 / self.temperature, dtype=np.float64)
        if self.multilabel:
            thresholds = np.clip(self.thresholds, 1e-300, 1 - 1e-16)
            return logits - np.log(thresholds / (1 - thresholds))
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def chosen(self, probabilities: np.ndarray) -> np.ndarray:
        """Which labels each multi-label row gets."""
        return probabilities >= np.array(self.thresholds)

    def confidence(self, probabilities: np.ndarray) -> np.ndarray:
        """The probability that each row's answer is right: its best label, or its whole set.

        An empty set gives nothing to act on, and has none.
        """
        if not self.multilabel:
            return probabilities.max(axis=1)
        chosen = self.chosen(probabilities)
        return np.where(chosen, probabilities, 1 - probabilities).prod(axis=1) * chosen.any(axis=1)

    @property
    def familiarity_link(self) -> Link:
        return Link(self.temperature, self.link == "sigmoid")

    def cutoffs(
        self, top_k: int | None, threshold: float | None, precision: float | None
    ) -> Cutoffs | None:
        """Check the arguments of `decide`, and give the thresholds that they ask for, if any."""
        if top_k is not None and top_k < 1:
            raise InputError(f"top_k (--top-k) must be at least 1; got {top_k}.")
        if threshold is not None and (precision is not None or not 0 <= threshold <= 1):
            raise InputError("Give either a threshold from 0 to 1, or a precision.")
        if precision is not None:
            return self.threshold_for(precision)
        return None if threshold is None else Cutoffs(threshold)

    def shared_threshold(self, precision: float) -> float | None:
        """The threshold at which held-out rows of all labels together reached this precision."""
        return next((at for reached, at in self.precision_curve if reached >= precision), None)

    def threshold_for(self, precision: float) -> Cutoffs:
        """The thresholds that keep this precision, over all rows and for each label."""
        if not 0 < precision <= 1:
            raise InputError(f"precision must be a fraction, such as 0.95; got {precision}")
        if not self.precision_curve:
            raise InputError(
                "This model holds no held-out results to take a threshold from. Train it with "
                "--model auto and at least 30 labelled rows that were drawn at random, or find a "
                "threshold with `evaluate` and give it as --threshold."
            )
        if (shared := self.shared_threshold(precision)) is None:
            raise InputError(
                f"A precision of {precision:g} cannot be reached: "
                f"the best on held-out rows was {self.precision_curve[-1][0]:.3f}."
            )
        level = next((level for level in LABEL_LEVELS if level >= precision), 1.0)
        own = {
            label: at for since, label, at in self.label_floors if since <= level and at > shared
        }
        return Cutoffs(shared, tuple(own.items()), self.whole_rows)

    def decide(self, scores: Scores, top_k: int, cutoffs: Cutoffs | None) -> Decisions:
        """The `top_k` best classes. An unfamiliar row is never accepted."""
        probabilities, passes = self.probabilities(scores.values), scores.known
        if cutoffs is not None and (cutoffs.by_label or cutoffs.whole_rows):
            least = cutoffs.for_labels(probabilities.argmax(axis=1))
            passes = passes & (self.confidence(probabilities) >= least)
        if self.multilabel and (cutoffs is None or cutoffs.whole_rows):
            accepted = self.chosen(probabilities)
            rank = probabilities + accepted
        else:
            accepted, rank = probabilities >= (cutoffs.shared if cutoffs else 0), probabilities
        if top_k == 1:
            order = rank.argmax(axis=1)[:, None]
        else:
            order = np.argsort(-rank, axis=1, kind="stable")[:, :top_k]
        rows = np.arange(len(order))[:, None]
        accepted = accepted[rows, order] & passes[:, None]
        numbers = np.arange(probabilities.shape[1])  # The predictor puts its labels in their place.
        best = probabilities[rows, order]
        return Decisions(order, best, accepted, scores.known, numbers, self.multilabel)

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        own, arrays = (None, {}) if self.familiarity is None else self.familiarity.stored()
        return vars(self) | {"familiarity": own}, arrays

    @classmethod
    def restore(cls, stored: Stored) -> "Decision":
        """Format version 1 has only the first four settings."""
        rule, width = stored.settings["decision"], len(stored.settings["classes"])
        own = rule.get("familiarity")
        decision = cls(
            rule["link"],
            float(rule["temperature"]),
            tuple(map(float, rule["thresholds"])),
            tuple((float(reached), float(at)) for reached, at in rule["precision_curve"]),
            tuple(
                (float(p), int(label), float(at)) for p, label, at in rule.get("label_floors", ())
            ),
            bool(rule.get("whole_rows")),
            float(rule.get("full_allowance_up_to", 1.0)),
            tuple(map(float, rule.get("label_mix", ()))),
            None if own is None else Familiarity.restore(own, stored),
        )
        per_label = {len(decision.thresholds), len(decision.label_mix)} <= {0, width}
        floors_fit = all(0 <= label < width for _, label, _ in decision.label_floors)
        require(per_label and floors_fit, "its thresholds do not fit it")
        require(1e-9 < decision.temperature < 1e9, "its temperature is out of range")
        return decision
