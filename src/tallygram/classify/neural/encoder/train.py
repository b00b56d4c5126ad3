"""Opening a pretrained encoder, fitting its head, and fine-tuning it."""

import copy
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.decision import Decision
from tallygram.classify.embedding.head import (
    PENALTIES,
    USUAL_PENALTY,
    Head,
    Regression,
    choose_penalty,
)
from tallygram.classify.embedding.ragged import Ragged, by_length, offsets_of
from tallygram.classify.embedding.subwords import Subwords
from tallygram.classify.embedding.texts import joined
from tallygram.classify.learner import FitResult
from tallygram.classify.metrics.thresholds import fit_decision
from tallygram.classify.neural.backend import find_device, torch_threads
from tallygram.classify.neural.encoder.scorer import (
    MAX_WINDOW,
    EncoderNetwork,
    EncoderScorer,
    TextEncoder,
    check_fit,
    is_text_encoder,
    longest_window,
    plain_config,
    without_pooler,
)
from tallygram.classify.neural.loop import NetworkExamples, split_off_dev, train_network
from tallygram.classify.neural.options import EncoderOptions
from tallygram.classify.scorer import Scores
from tallygram.classify.validation import split
from tallygram.io.batch import Batch
from tallygram.io.roles import Roles
from tallygram.runtime.errors import InputError, require_extra
from tallygram.runtime.notes import progress
from tallygram.runtime.parallel import blas_threads, thread_count

RATES = {
    "sgd": 2e-3,
    "momentum": 2e-4,
    "adagrad": 3e-4,
    "adadelta": 0.02,
    "rmsprop": 1e-5,
    "adam": 2e-5,
}

_FOLDS = 5
_ENOUGH_HELD_OUT = 1500
_LEAST_ROWS_TO_TUNE = 20
_TOKENS_PER_TICK = 1 << 16
_MOST_TUNED_TOKENS = 2040  # Of one text. Its gradient is held whole.


def open_encoder(name: str) -> TextEncoder:
    """From a folder or the Hugging Face Hub. No code of the model's own is ever run."""
    require_extra("neural", "transformers")
    from transformers import AutoConfig, AutoModel, AutoTokenizer

    name = os.fspath(name)
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if not is_text_encoder(config.model_type) or config.is_encoder_decoder:
            raise ValueError(f"it is a {config.model_type} model, not an encoder such as BERT")
        # A configuration can name an attention kernel to fetch, or a quantiser to import.
        config = AutoConfig.for_model(**plain_config(config))
        with _quietly():
            transformer, report = AutoModel.from_pretrained(
                name, config=config, output_loading_info=True, trust_remote_code=False
            )
        # Transformers fills in what is missing: random weights, and a tokeniser without words.
        if missing := [key for key in report["missing_keys"] if "pooler" not in key]:
            raise ValueError(f"its weights lack {min(missing)}")
        tokeniser = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        if len(tokeniser) < config.vocab_size / 2:
            raise ValueError("its tokeniser's files are missing")
        window = min(MAX_WINDOW, tokeniser.model_max_length, longest_window(transformer))
        subwords, depth = Subwords(tokeniser.backend_tokenizer), config.num_hidden_layers
        # The last layer serves the encoder's own task; an earlier one knows more of the wording.
        layers = sorted({max(1, depth * 3 // 4), depth})
        encoder = TextEncoder(without_pooler(transformer.float()), subwords, layers, window)
        check_fit(encoder)
    except Exception as error:  # Transformers and the Hub's client raise all kinds.
        cause = str(error).strip().partition("\n")[0]
        what = "The folder" if os.path.isdir(name) else "There is no such folder, and the name"
        raise InputError(f"{what} {name!r} cannot be used as an encoder: {cause}") from error
    return encoder


@contextmanager
def _quietly() -> Iterator[None]:
    """Without Transformers' progress bar, and its report on the unused weights of a head."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


@dataclass(frozen=True)
class Frozen:
    """A pretrained encoder as it was published. The folds of a data set share its work."""

    name: str
    encoder: TextEncoder
    threads: int

    @classmethod
    def of(
        cls, name: str, data: Dataset, threads: int | None, device: str | None = None
    ) -> "Frozen":
        encoder = data.shared(
            ("encoder", name, device), lambda _: open_encoder(name).to(find_device(device))
        )
        return cls(name, encoder, thread_count(threads))

    def embed(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Each row's embedding, and whether it has a known subword. Only text columns are read."""
        key = "embeddings", self.name, tuple(data.roles.text)
        embeddings, known = data.shared(key, lambda batch: self._embed(batch, data.roles))
        return embeddings[data.positions], known[data.positions]

    def scorer(self, head: Head, roles: Roles) -> EncoderScorer:
        return _scorer(self.encoder, head, roles)

    def _embed(self, batch: Batch, roles: Roles) -> tuple[np.ndarray, np.ndarray]:
        rows = self.encoder.subwords.encode(joined(batch, roles))
        embeddings = np.empty((len(rows), self.encoder.size), np.float32)
        with progress("Encoding", len(rows.ids)) as advance, torch_threads(self.threads):
            for group in by_length(rows.lengths, _TOKENS_PER_TICK):
                with torch.no_grad():
                    embeddings[group] = self.encoder(part := rows.take(group)).cpu().numpy()
                advance(len(part.ids))
        return embeddings, self.encoder.subwords.known(rows)


def _scorer(encoder: TextEncoder, head: Head, roles: Roles) -> EncoderScorer:
    network = EncoderNetwork(encoder, len(head.bias))
    tensors = network.centre, network.scale, network.output.weight.T, network.output.bias
    for tensor, values in zip(tensors, head, strict=True):
        tensor.detach().copy_(torch.from_numpy(values))
    return EncoderScorer(network.to(encoder.transformer.device), Roles(roles.text))


def train_encoder(options: EncoderOptions, data: Dataset, dev: Dataset | None) -> FitResult:
    frozen = Frozen.of(str(options.pretrained), data, options.threads, options.device)
    if options.fine_tune:
        data, dev = split_off_dev(data, dev, options)
    with blas_threads(frozen.threads):
        head, decision, penalty = _tuned_head(frozen, data, dev, options)
    if not options.fine_tune:
        return FitResult(frozen.scorer(head, data.roles), decision, {"l2": penalty})
    # A random head's first gradients would undo what the encoder knows.
    scorer = _scorer(copy.deepcopy(frozen.encoder), head, data.roles)
    train = NetworkExamples.of(_beginnings(scorer.encode(data.batch)), data)
    held = None if dev is None else NetworkExamples.of(scorer.encode(dev.batch), dev)
    trained = train_network(scorer, train, held, options, RATES[options.optimiser])
    scorer.module.to(find_device(options.device))
    return trained


def _beginnings(rows: Ragged) -> Ragged:
    places = np.arange(len(rows.ids)) - np.repeat(rows.offsets[:-1], rows.lengths)
    lengths = np.minimum(rows.lengths, _MOST_TUNED_TOKENS)
    return Ragged(rows.ids[places < _MOST_TUNED_TOKENS], offsets_of(lengths))


def _tuned_head(
    frozen: Frozen, data: Dataset, dev: Dataset | None, options: EncoderOptions
) -> tuple[Head, Decision | None, float]:
    """Fitted on all the data. The dev rows, or else folds, decide its penalty and calibration."""
    embeddings, known = frozen.embed(data)
    fixed = 0.0 if options.fine_tune else options.l2
    whole = Regression(embeddings, data)
    if dev is not None:
        held_embeddings, known = frozen.embed(dev)
        trials = [(whole, held_embeddings)]
    else:
        folds = split(data, _FOLDS, options.seed)
        if len(data) < _LEAST_ROWS_TO_TUNE or folds.min() == folds.max():
            return whole.fit(fixed or USUAL_PENALTY), None, fixed or USUAL_PENALTY
        used = range(min(folds.max() + 1, math.ceil(_ENOUGH_HELD_OUT * _FOLDS / len(data))))
        trials = [
            (Regression(embeddings[folds != n], data.select(folds != n)), embeddings[folds == n])
            for n in used
        ]
        held = np.concatenate([np.flatnonzero(folds == n) for n in used])
        dev, known = data.select(held), known[held]
    penalty, scores = choose_penalty(trials, dev, np.array([fixed]) if fixed else PENALTIES)
    decision = fit_decision(Scores(scores, known), dev.labels, dev.multilabel)
    return whole.fit(penalty), decision, penalty
