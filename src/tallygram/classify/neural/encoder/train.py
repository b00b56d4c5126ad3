"""Fitting the head of a pretrained encoder, and fine-tuning the two together."""

from typing import Any, NamedTuple

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.embedding.frozen import FrozenEncoder
from tallygram.classify.embedding.published import open_published
from tallygram.classify.embedding.ragged import Ragged, offsets_of
from tallygram.classify.embedding.regression import (
    DEFAULT_PENALTY,
    PENALTIES,
    Regression,
    choose_penalty,
)
from tallygram.classify.learner import FitResult
from tallygram.classify.neural.dev_rows import split_off_dev
from tallygram.classify.neural.encoder.scorer import EncoderScorer, embedder_on
from tallygram.classify.neural.options import EncoderOptions
from tallygram.classify.scorer import Scores
from tallygram.classify.tuning import HeldOut
from tallygram.classify.validation import NEVER_HELD_OUT, Validation, tuning_folds
from tallygram.io.roles import Roles
from tallygram.runtime.errors import require_extra
from tallygram.runtime.parallel import blas_threads, thread_count

RATES = {
    "sgd": 2e-3,
    "momentum": 2e-4,
    "adagrad": 3e-4,
    "adadelta": 0.02,
    "rmsprop": 1e-5,
    "adam": 2e-5,
}

_ENOUGH_HELD_OUT = 1500  # To choose one penalty and one temperature.
_FEWEST_ROWS_TO_TUNE = 20
_MOST_TUNED_TOKENS = 2040  # Of one text. Its gradient is held whole.


class FittedEncoder(NamedTuple):
    scorer: EncoderScorer
    held_out: Scores | None  # Of the validation's held-out rows, if it has any.
    summary: dict[str, Any]


def train_encoder(options: EncoderOptions, data: Dataset, dev: Dataset | None) -> FitResult:
    def folds() -> np.ndarray:
        if options.fine_tune or len(data) < _FEWEST_ROWS_TO_TUNE:
            return np.full(len(data), NEVER_HELD_OUT)
        return tuning_folds(data, options.seed, _ENOUGH_HELD_OUT)

    if options.fine_tune:
        data, dev = split_off_dev(data, dev, options)
    validation = Validation.of(data, dev, folds)
    scorer, scores, summary = fit_encoder(options, validation)
    return FitResult(
        scorer, None if scores is None else HeldOut(validation.held_out, scores), summary
    )


def fit_encoder(options: EncoderOptions, validation: Validation) -> FittedEncoder:
    """On all of `validation.data`. Fine-tuning takes dev rows or none, never folds."""
    if options.fine_tune:
        require_extra("neural", "torch")
    data, threads = validation.data, thread_count(options.threads)
    frozen, fixed = _frozen(options, data), 0.0 if options.fine_tune else options.l2
    embeddings, penalty, scores = frozen.embed(data).vectors, fixed or DEFAULT_PENALTY, None
    with blas_threads(1):  # Its sums differ between thread counts.
        if len(validation.held_out):
            known = frozen.embed(validation.held_out).known
            penalties = np.array([fixed]) if fixed else PENALTIES
            penalty, values = choose_penalty(frozen, validation, threads, penalties)
            scores = Scores(values, known)
        head = Regression(embeddings, data).fit(penalty)
    scorer = EncoderScorer(frozen.embedder, head, Roles(data.roles.text))
    if options.fine_tune:  # It starts from this head: a random one would undo what is known.
        return _fine_tuned(scorer, validation, options)
    return FittedEncoder(scorer, scores, {"l2": penalty})


def _frozen(options: EncoderOptions, data: Dataset) -> FrozenEncoder:
    on_cpu = FrozenEncoder.of(str(options.pretrained), data, options.threads).embedder
    moved = data.shared((on_cpu, options.device), lambda _: embedder_on(on_cpu, options.device))
    return FrozenEncoder(moved, options.threads)


def _fine_tuned(
    frozen: EncoderScorer, validation: Validation, options: EncoderOptions
) -> FittedEncoder:
    from tallygram.classify.neural.encoder.network import EncoderNetwork
    from tallygram.classify.neural.loop import NetworkExamples, run_training

    data, dev = validation.data, validation.dev
    network = EncoderNetwork(open_published(str(options.pretrained)), frozen.head)
    train = NetworkExamples.of(_beginnings(frozen.encode(data.batch)), data)
    held = None if dev is None else NetworkExamples.of(frozen.encode(dev.batch), dev)
    summary, _ = run_training(network, train, held, options, RATES[options.optimiser])
    embedder, head = network.as_arrays()
    scorer = EncoderScorer(embedder_on(embedder.compressed(), options.device), head, frozen.roles)
    # Scored again, since it is in 8 bits that the model will answer.
    scores = None if dev is None else scorer.scores(dev.batch, thread_count(options.threads))
    return FittedEncoder(scorer, scores, summary)


def _beginnings(rows: Ragged) -> Ragged:
    places = np.arange(len(rows.ids)) - np.repeat(rows.offsets[:-1], rows.lengths)
    lengths = np.minimum(rows.lengths, _MOST_TUNED_TOKENS)
    return Ragged(rows.ids[places < _MOST_TUNED_TOKENS], offsets_of(lengths))
