"""Setting up a perceptron: its features and first weights."""

import math

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.learner import FitResult
from tallygram.classify.linear.fit import fit_features, most_features, rows_of
from tallygram.classify.neural.dev_rows import split_off_dev
from tallygram.classify.neural.loop import (
    NetworkExamples,
    build_network,
    initialise_bias,
    initialise_uniform,
    train_network,
)
from tallygram.classify.neural.mlp.scorer import MLPScorer, Perceptron, layer_sizes, ragged
from tallygram.classify.neural.options import MLPOptions

RATES = {
    "sgd": 1.0,
    "momentum": 0.1,
    "adagrad": 0.05,
    "adadelta": 5.0,
    "rmsprop": 3e-3,
    "adam": 3e-3,
}
# With no layer to amplify them, weights on rows of length 1 have much further to go.
_WITHOUT_HIDDEN = 10
_TABLE_SPREAD = 0.01


def train_mlp(options: MLPOptions, data: Dataset, dev: Dataset | None) -> FitResult:
    data, dev = split_off_dev(data, dev, options)
    random, classes = np.random.default_rng(options.seed), len(data.classes)
    units = layer_sizes(options.hidden, options.activation, classes)[0]
    # Training holds four copies of the table: its own, the best, and the optimiser's two.
    fitted = fit_features(data, options, options.threads, most_features(2 * units))
    network = build_network(Perceptron, fitted.size, options.hidden, options.activation, classes)
    initialise_uniform(network.table, _TABLE_SPREAD if options.hidden else 0, random)
    for weight in (layer.get_parameter("weight") for layer in network.layers):
        initialise_uniform(weight, math.sqrt(6 / sum(weight.shape)), random)
    initialise_bias(
        network.layers[-1].get_parameter("bias") if options.hidden else network.bias, data
    )

    train = NetworkExamples.of(ragged(rows_of(fitted, data)), data)
    held = None if dev is None else NetworkExamples.of(ragged(rows_of(fitted, dev)), dev)
    rate = RATES[options.optimiser] * (1 if options.hidden else _WITHOUT_HIDDEN)
    return train_network(MLPScorer(network, fitted.featuriser, classes), train, held, options, rate)
