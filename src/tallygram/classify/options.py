"""The options of the linear learners: defaults, help and ranges. Standard library only."""

from dataclasses import dataclass
from typing import Any

from tallygram.runtime.options import option, parse_size
from tallygram.text.options import WEIGHTINGS, ColumnOptions, NgramOptions

BAYES_VARIANTS = ("multinomial", "bernoulli", "binarised")
PRIORS = ("documents", "tokens", "uniform")


@dataclass(eq=False, repr=False, kw_only=True)
class LearnerOptions(ColumnOptions):
    class_weight: str | dict[Any, float] | None = option(
        None, "`balanced` gives each label the same total weight."
    )
    seed: int = option(0, "Seed of every random choice.", low=0, high=2**32 - 1, flag=False)
    threads: int | None = option(None, "Threads; by default the usable cores.", low=1, flag=False)


@dataclass(eq=False, repr=False, kw_only=True)
class LinearOptions(LearnerOptions):
    max_size: str | int | None = option(
        None, "Prune and quantise the model to fit, say, 2MB.", check=parse_size
    )


@dataclass(eq=False, repr=False, kw_only=True)
class AutoOptions(LinearOptions):
    optimise: str = option(
        "accuracy",
        "What to do best at; macro-f1 serves rare labels.",
        choices=("accuracy", "macro-f1"),
    )
    pretrained: str | None = option(
        None, "An encoder: english, multilingual, a Hugging Face name or a folder."
    )
    fine_tune: bool = option(False, "Train the encoder too, not only its linear head.")
    device: str | None = option(None, "Where to train: cpu (the default), cuda, cuda:1, mps.")


@dataclass(eq=False, repr=False, kw_only=True)
class NaiveBayesOptions(NgramOptions, LinearOptions):
    variant: str = option("multinomial", "The form of the model.", choices=BAYES_VARIANTS)
    alpha: float = option(1.0, "Added to every count.", low=0)
    prior: str = option("documents", "What a label's prior counts.", choices=PRIORS)
    weighting: str = option("counts", "A feature's value.", choices=WEIGHTINGS)


@dataclass(eq=False, repr=False, kw_only=True)
class MaxEntOptions(NgramOptions, LinearOptions):
    solver: str = option(
        "adagrad", "The fast solver or the exact one.", choices=("adagrad", "lbfgs")
    )
    l1: float = option(0.0, "Penalty on the sum of absolute weights.", low=0, high=1e9)
    l2: float = option(0.003, "Penalty on half the sum of squared weights.", low=0, high=1e9)
    epochs: int | None = option(None, "Most passes over the rows.", low=1)
    learning_rate: float = option(1.5, "Size of the steps.", low=1e-9, high=100)
    patience: int = option(3, "Stop after this many epochs without a better dev score.", low=1)


@dataclass(eq=False, repr=False, kw_only=True)
class NBSVMOptions(NgramOptions, LinearOptions):
    alpha: float = option(1.0, "Added to every count.", low=1e-6)
    cost: float = option(
        1.0, "The SVM's C: more fits the training rows closer.", low=1e-9, high=1e9
    )
    beta: float = option(0.25, "The SVM's share of the weights, beside Naive Bayes.", low=0, high=1)
    weighting: str = option("presence", "A feature's value.", choices=WEIGHTINGS)
