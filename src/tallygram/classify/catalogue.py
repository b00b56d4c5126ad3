"""The kinds of classifier, by the names that `--model` takes."""

from typing import Any

import tallygram
from tallygram.classify.neural.options import CNNOptions, EncoderOptions, MLPOptions
from tallygram.classify.options import AutoOptions, MaxEntOptions, NaiveBayesOptions, NBSVMOptions
from tallygram.runtime.errors import InputError

# Name: the public class, and its options.
MODELS: dict[str, tuple[str, type]] = {
    "auto": ("Classifier", AutoOptions),
    "naive-bayes": ("NaiveBayes", NaiveBayesOptions),
    "maxent": ("MaxEnt", MaxEntOptions),
    "nbsvm": ("NBSVM", NBSVMOptions),
    "mlp": ("MLP", MLPOptions),
    "cnn": ("CNN", CNNOptions),
    "encoder": ("Encoder", EncoderOptions),
}
DEFAULT_MODEL = "auto"


def options_of(name: str) -> type:
    if name not in MODELS:
        raise InputError(f"There is no model {name!r}. Choose from: {', '.join(MODELS)}.")
    return MODELS[name][1]


def make_learner(name: str, **options: Any) -> Any:
    options_of(name)
    return getattr(tallygram, MODELS[name][0])(**options)
