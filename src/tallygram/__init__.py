"""Text classifiers and n-gram language models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from tallygram.classify.predict.predictor import Predictor as Predictor
    from tallygram.classify.train.dataset import Dataset as Dataset
    from tallygram.classify.train.neural.learners import CNN as CNN
    from tallygram.classify.train.neural.learners import MLP as MLP
    from tallygram.classify.train.neural.learners import Encoder as Encoder
    from tallygram.classify.train.reading import read as read
    from tallygram.loading import load as load
    from tallygram.runtime.errors import InputError as InputError

# Imported on first use: scikit-learn and PyTorch each take about a second.
_HOMES = {
    "CNN": "classify.train.neural.learners",
    "Encoder": "classify.train.neural.learners",
    "MLP": "classify.train.neural.learners",
    "Dataset": "classify.train.dataset",
    "InputError": "runtime.errors",
    "Predictor": "classify.predict.predictor",
    "load": "loading",
    "read": "classify.train.reading",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tallygram' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"tallygram.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
