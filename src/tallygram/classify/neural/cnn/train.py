"""Setting up a CNN: its vocabulary, word vectors and first weights."""

import math
import os

import numpy as np
import torch

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.embedding.texts import joined
from tallygram.classify.learner import FitResult
from tallygram.classify.neural.cnn.scorer import UNKNOWN, CNNScorer, ConvolutionalNetwork
from tallygram.classify.neural.dev_rows import split_off_dev
from tallygram.classify.neural.loop import (
    NetworkExamples,
    build_network,
    initialise_bias,
    initialise_uniform,
    train_network,
)
from tallygram.classify.neural.options import CNNOptions
from tallygram.io.atomic import PathLike
from tallygram.io.utf8 import Utf8
from tallygram.io.vectors import read_vectors
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform, note
from tallygram.text.hash_index import HashIndex
from tallygram.text.tokeniser import text_blocks, tokens

RATES = {
    "sgd": 0.2,
    "momentum": 0.02,
    "adagrad": 0.02,
    "adadelta": 1.0,
    "rmsprop": 1e-3,
    "adam": 1e-3,
}

_RANDOM_SPREAD = 0.25
_FILTER_SPREAD = 0.01
# Vectors are scaled to this root mean square, so that one learning rate suits every file.
_VECTOR_SIZE = 0.4


def train_cnn(options: CNNOptions, data: Dataset, dev: Dataset | None) -> FitResult:
    data, dev = split_off_dev(data, dev, options)
    random = np.random.default_rng(options.seed)
    vocabulary = _vocabulary_of(joined(data.batch, data.roles))
    ids, read = np.arange(0), np.zeros((0, options.dimensions), np.float32)
    if options.vectors is not None:
        ids, read = _pretrained(options.vectors, options.frequent_words, data, vocabulary)
    network = build_network(
        ConvolutionalNetwork,
        len(vocabulary) + 1,
        read.shape[1],
        options.variant or ("rand" if options.vectors is None else "non-static"),
        options.widths,
        options.filters,
        options.layers,
        len(data.classes),
    )
    first, *others = (channel.detach() for channel in network.channels)
    initialise_uniform(first, _RANDOM_SPREAD, random)
    first[UNKNOWN] = 0
    first[ids] = torch.from_numpy(read)
    for channel in others:
        channel.copy_(first)
    initialise_uniform(network.filters, _FILTER_SPREAD, random)
    for weight in (layer.get_parameter("weight") for layer in network.stacked):
        initialise_uniform(weight, math.sqrt(6 / weight.shape[1]), random)
    initialise_bias(network.output.bias, data)

    scorer = CNNScorer(network, vocabulary, data.roles)
    train = NetworkExamples.of(scorer.encode(data.batch), data)
    held = None if dev is None else NetworkExamples.of(scorer.encode(dev.batch), dev)
    # The more classes compete, the further apart their scores have to move from zero.
    rate_factor = 1.0 if data.multilabel else min(2.0, max(1.0, math.log(len(data.classes)) / 2))
    return train_network(scorer, train, held, options, rate_factor * RATES[options.optimiser])


def _pretrained(
    path: PathLike, frequent: int, data: Dataset, vocabulary: HashIndex
) -> tuple[np.ndarray, np.ndarray]:
    """The ids and vectors of the vocabulary's words and of frequent ones, which are added to it."""
    key = "vectors", os.fspath(path), frequent, tuple(data.roles.text)
    keys, vectors = data.shared(key, lambda batch: _read(path, frequent, joined(batch, data.roles)))
    in_training, words = vocabulary.find(keys) >= 0, len(vocabulary)
    kept = in_training | (np.arange(len(keys)) < frequent)
    found, vectors = in_training.sum(), vectors[kept]
    size = math.sqrt(np.einsum("ij,ij->", vectors, vectors, dtype=np.float64) / (vectors.size or 1))
    if not (found and size):
        raise InputError(f"{path} has a vector for none of the words in the training texts.")
    report = note if found < words / 4 else inform
    report(f"{path} has vectors for {found:,} of the {words:,} words in the training texts.")
    vectors /= size / _VECTOR_SIZE
    return vocabulary.add(keys[kept]).astype(np.int64) + 1, vectors


def _read(path: PathLike, frequent: int, texts: Utf8) -> tuple[np.ndarray, np.ndarray]:
    """The hashes and vectors of the file's first words and of the texts' words, in its order.

    Files list words by falling frequency, so of spellings that fold alike the first is taken.
    """
    taken, needed = HashIndex(), _vocabulary_of(texts)

    def choose(spellings: list[str]) -> np.ndarray:
        hashes, offsets = tokens(Utf8.of_texts(spellings))
        lone = np.flatnonzero(np.diff(offsets) == 1)
        places = lone[np.sort(np.unique(hashes[offsets[lone]], return_index=True)[1])]
        keys = hashes[offsets[places]]
        new = taken.find(keys) < 0
        wanted = new & ((len(taken) + np.cumsum(new) <= frequent) | (needed.find(keys) >= 0))
        taken.add(keys[wanted])
        return places[wanted]

    vectors = read_vectors(path, choose)
    return taken.keys, vectors


def _vocabulary_of(texts: Utf8) -> HashIndex:
    vocabulary = HashIndex()
    for _, block in text_blocks(texts):
        vocabulary.add(tokens(block).hashes)
    return vocabulary
