"""Putting a pretrained encoder behind the linear blend, and choosing the cascade's cut-off."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.ensemble import policy
from tallygram.classify.ensemble.cascade import CascadeScorer, Gate
from tallygram.classify.ensemble.scorer import SumScorer
from tallygram.classify.ensemble.selection import choose_blend, favour_rare_labels
from tallygram.classify.ensemble.stacking import Blend
from tallygram.classify.familiarity.fit import TrainingWords
from tallygram.classify.learner import FitResult
from tallygram.classify.linear.fit import columns_for, row_weights
from tallygram.classify.linear.scorer import class_scores
from tallygram.classify.metrics.thresholds import calibrated
from tallygram.classify.neural.encoder.scorer import EncoderScorer
from tallygram.classify.neural.encoder.train import fit_encoder
from tallygram.classify.neural.options import EncoderOptions
from tallygram.classify.options import AutoOptions
from tallygram.classify.scorer import Scores
from tallygram.classify.tuning import HeldOut
from tallygram.classify.validation import NEVER_HELD_OUT, Validation
from tallygram.runtime.notes import note
from tallygram.runtime.parallel import thread_count

_LINEAR, _ENCODER = "linear blend", "pretrained encoder"


class _Stage(NamedTuple):
    """What `choose_blend` asks of a member."""

    prior_weights: dict[str, float]
    optional: bool = False


def add_encoder(linear: FitResult, validation: Validation, options: AutoOptions) -> FitResult:
    """The cascade. Its first stage is the linear blend, just as it would be alone."""
    data, threads = validation.data, thread_count(options.threads)
    if linear.held_out is None:  # With nothing to choose a cut-off on, every row gets both models.
        encoder = fit_encoder(_encoder_options(options), _with_dev(data, None)).scorer
        return FitResult(SumScorer([linear.scorer, encoder]))
    first = linear.held_out.scores
    if options.fine_tune and validation.dev is None:
        held = _first_folds(validation.folds)
        first = Scores(*(part[held[validation.folds >= 0]] for part in first))
        validation = _with_dev(data.select(~held), data.select(held))
    encoder, second, summary = fit_encoder(_encoder_options(options), validation)
    assert second is not None
    rows, stages = validation.held_out, [_Stage({name: 0.5}) for name in (_LINEAR, _ENCODER)]
    both = np.stack([_columns(first.values, data), _columns(second.values, data)])
    choice = choose_blend(stages, both, rows, options.seed, threads)  # type: ignore[arg-type]
    if not choice.blend.weights[1]:
        note("The encoder added nothing on the held-out rows, so the model does without it.")
        return linear
    if options.optimise == "macro-f1" and not data.multilabel:
        choice = favour_rare_labels(choice, rows, data.class_counts)
    gate, sent = choose_gate(first, choice.scores, rows, TrainingWords(data, threads))
    values = np.where(sent[:, None], choice.scores, first.values)
    weight, mixing = float(choice.blend.weights[0]), choice.blend.mixing
    shares = {n: choice.shares[_LINEAR] * share for n, share in linear.summary["blend"].items()}
    shares[_ENCODER] = choice.shares[_ENCODER]
    summary = summary if options.fine_tune else {}
    summary["blend"] = {name: round(share, 3) for name, share in shares.items()}
    return FitResult(
        CascadeScorer(linear.scorer, _weighted(encoder, choice.blend), gate, weight, mixing),
        HeldOut(rows, Scores(values, first.known | second.known)),
        summary | {"encoder_share": float(sent.mean())},
    )


def choose_gate(
    linear: Scores, full: np.ndarray, rows: Dataset, training: TrainingWords
) -> tuple[Gate, np.ndarray]:
    """The least cut-off at which the rows that stay lose what is allowed, and the rows that go on.

    A row's loss is what the full model's own calibrated probabilities expect from taking the linear
    model's labels in place of its own. Counting mistakes would give a far noisier cut-off.
    """
    decision, gate = calibrated(full, rows.labels, rows.multilabel), Gate(0.0, training.filters[0])
    probabilities, weights = decision.probabilities(full), row_weights(rows)
    if rows.multilabel:  # In F1, a label gains or loses as much as it is from its threshold.
        thresholds = np.clip(decision.thresholds, 1e-9, 1 - 1e-9)
        boundaries = (decision.temperature * logit(thresholds)).astype(np.float32)
        differs = (linear.values >= boundaries) != decision.chosen(probabilities)
        losses = weights * (differs * abs(probabilities - thresholds)).sum(axis=1)
        losses /= max(1.0, weights @ rows.labels.sum(axis=1))
        gate = replace(gate, boundaries=boundaries)
    else:
        own = probabilities[np.arange(len(rows)), linear.values.argmax(axis=1)]
        losses = weights * (probabilities.max(axis=1) - own) / weights.sum()
    allowed = min(policy.CASCADE_LOSS, policy.CASCADE_LOSS_OF_GAIN * losses.sum())
    margins = gate.margins(linear, training.novelty(rows))
    surest_first = np.argsort(-margins, kind="stable")
    staying = int(np.count_nonzero(np.cumsum(losses[surest_first]) <= allowed))
    cutoff = max(0.0, float(margins[surest_first[max(0, staying - 1)]]))
    return replace(gate, cutoff=cutoff), margins < cutoff


def _with_dev(data: Dataset, dev: Dataset | None) -> Validation:
    return Validation(data, np.full(len(data), NEVER_HELD_OUT), dev)


def _encoder_options(options: AutoOptions) -> EncoderOptions:
    names = "pretrained", "fine_tune", "device", "seed", "threads"
    return EncoderOptions(**{name: getattr(options, name) for name in names})


def _first_folds(folds: np.ndarray) -> np.ndarray:
    """A mask of the fewest folds that can tune the cascade, leaving at least one to train on."""
    sizes = np.cumsum(np.bincount(folds[folds >= 0]))
    last = min(np.searchsorted(sizes, policy.FEWEST_HELD_OUT_ROWS), (len(sizes) - 1) // 3)
    return (folds >= 0) & (folds <= last)


def _columns(scores: np.ndarray, data: Dataset) -> np.ndarray:
    """As the blend takes them: two classes share a column."""
    return (np.diff(scores) if columns_for(data) == 1 else scores).astype(np.float32)


def _weighted(encoder: EncoderScorer, blend: Blend) -> EncoderScorer:
    """With its weight in the blend, the mixing and the blend's bias all in its head."""
    head = np.vstack([encoder.head.weights, encoder.head.bias]) * blend.weights[1]
    head = blend.mixed(np.diff(head) if len(blend.bias) == 1 else head)
    head[-1] += blend.bias
    head = class_scores(head).astype(np.float32)
    return replace(encoder, head=encoder.head._replace(weights=head[:-1], bias=head[-1]))
