"""The options of the neural learners: defaults, help and ranges. Standard library only."""

from dataclasses import dataclass, fields
from os import PathLike
from typing import TypeVar

from tallygram.classify.options import LearnerOptions
from tallygram.runtime.options import option
from tallygram.text.options import NgramOptions

T = TypeVar("T")

OPTIMISERS = ("sgd", "momentum", "adagrad", "adadelta", "rmsprop", "adam")
ACTIVATIONS = ("relu", "leaky-relu", "elu", "tanh", "sigmoid", "maxout", "none")
VARIANTS = ("rand", "static", "non-static", "multichannel")
MAX_UNITS, MAX_WINDOW, MAX_LAYERS = 1 << 16, 64, 64


def _instead(default: T, options: type, name: str) -> T:
    """An inherited option with another default."""
    rule = next(spec for spec in fields(options) if spec.name == name).metadata["rule"]
    return option(default, **vars(rule))


@dataclass(eq=False, repr=False, kw_only=True)
class DescentOptions(LearnerOptions):
    optimiser: str = option("adam", "The rule of descent.", choices=OPTIMISERS)
    learning_rate: float | None = option(
        None, "Step size; by default one that suits the optimiser.", low=1e-12, high=1e12
    )
    batch_size: int | None = option(None, "Rows per step; 0 for all. By default 50 at most.", low=0)
    epochs: int = option(25, "Most passes over the training rows.", low=1)
    patience: int = option(
        3, "Stop after this many epochs without a gain on dev rows; 0 never stops.", low=0
    )
    dropout: float = option(0.5, "Share of hidden values dropped in training.", low=0, high=0.99)
    l1: float = option(0.0, "Penalty on the sum of absolute weights.", low=0, high=1e9)
    l2: float = option(0.0, "Penalty on half the sum of squared weights.", low=0, high=1e9)
    max_norm: float = option(0.0, "Cap on the norm of a unit's weights; 0 for none.", low=0)
    device: str | None = option(None, "Where to train: cpu (the default), cuda, cuda:1, mps.")


@dataclass(eq=False, repr=False, kw_only=True)
class MLPOptions(DescentOptions, NgramOptions):
    hidden: tuple[int, ...] = option(
        (128,), "Units in each hidden layer; empty for none.", low=1, high=MAX_UNITS
    )
    activation: str = option("relu", "Of the hidden layers.", choices=ACTIVATIONS)


@dataclass(eq=False, repr=False, kw_only=True)
class CNNOptions(DescentOptions):
    vectors: str | PathLike[str] | None = option(
        None, "A file of word vectors: word2vec, GloVe or .vec."
    )
    variant: str | None = option(
        None, "By default non-static with vectors, and rand without.", choices=VARIANTS
    )
    widths: tuple[int, ...] = option((3, 4, 5), "Words in a window.", low=1, high=MAX_WINDOW)
    filters: int = option(100, "Filters of each width.", low=1, high=MAX_UNITS)
    layers: int = option(1, "Convolution layers, pooled in between.", low=1, high=MAX_LAYERS)
    dimensions: int = option(300, "Size of word vectors that are not read.", low=1, high=10_000)
    frequent_words: int = option(
        50_000, "Keep this many of the file's first words, though training lacks them.", low=0
    )
    max_norm: float = _instead(3.0, DescentOptions, "max_norm")


@dataclass(eq=False, repr=False, kw_only=True)
class EncoderOptions(DescentOptions):
    pretrained: str | PathLike[str] | None = option(
        None, "An encoder: english, multilingual, a Hugging Face name or a folder."
    )
    fine_tune: bool = option(False, "Train the encoder too, not only its linear head.")
    batch_size: int | None = _instead(32, DescentOptions, "batch_size")
    epochs: int = _instead(4, DescentOptions, "epochs")
    dropout: float = _instead(0.1, DescentOptions, "dropout")
