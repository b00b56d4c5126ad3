"""Text classifiers and n-gram language models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from tallygram.bulk.filtering import filter_files as filter_files
    from tallygram.bulk.predicting import predict_files as predict_files
    from tallygram.bulk.scoring import score_files as score_files
    from tallygram.classify.analyse.audit import audit as audit
    from tallygram.classify.analyse.compare import compare as compare
    from tallygram.classify.analyse.cross_validate import cross_validate as cross_validate
    from tallygram.classify.analyse.evaluate import evaluate as evaluate
    from tallygram.classify.predict.predictor import Predictor as Predictor
    from tallygram.classify.train.auto.classifier import Classifier as Classifier
    from tallygram.classify.train.dataset import Dataset as Dataset
    from tallygram.classify.train.maxent import MaxEnt as MaxEnt
    from tallygram.classify.train.naive_bayes import NaiveBayes as NaiveBayes
    from tallygram.classify.train.nbsvm import NBSVM as NBSVM
    from tallygram.classify.train.neural.learners import CNN as CNN
    from tallygram.classify.train.neural.learners import MLP as MLP
    from tallygram.classify.train.neural.learners import Encoder as Encoder
    from tallygram.classify.train.reading import LabelledFiles as LabelledFiles
    from tallygram.classify.train.reading import read as read
    from tallygram.classify.train.shrinking import shrink as shrink
    from tallygram.classify.train.streaming.fitting import fit_streamed as fit_streamed
    from tallygram.io.corpus import Corpus as Corpus
    from tallygram.lm.comparing import compare_smoothers as compare_smoothers
    from tallygram.lm.language_model import LanguageModel as LanguageModel
    from tallygram.lm.mixing import mix as mix
    from tallygram.lm.model import NgramModel as NgramModel
    from tallygram.loading import load as load
    from tallygram.runtime.errors import InputError as InputError
    from tallygram.text.features import Features as Features

# Imported on first use: scikit-learn and PyTorch each take about a second.
_HOMES = {
    "CNN": "classify.train.neural.learners",
    "Encoder": "classify.train.neural.learners",
    "MLP": "classify.train.neural.learners",
    "Dataset": "classify.train.dataset",
    "Classifier": "classify.train.auto.classifier",
    "Features": "text.features",
    "MaxEnt": "classify.train.maxent",
    "NBSVM": "classify.train.nbsvm",
    "NaiveBayes": "classify.train.naive_bayes",
    "InputError": "runtime.errors",
    "Predictor": "classify.predict.predictor",
    "audit": "classify.analyse.audit",
    "compare": "classify.analyse.compare",
    "cross_validate": "classify.analyse.cross_validate",
    "evaluate": "classify.analyse.evaluate",
    "filter_files": "bulk.filtering",
    "Corpus": "io.corpus",
    "LanguageModel": "lm.language_model",
    "NgramModel": "lm.model",
    "compare_smoothers": "lm.comparing",
    "mix": "lm.mixing",
    "shrink": "classify.train.shrinking",
    "fit_streamed": "classify.train.streaming.fitting",
    "LabelledFiles": "classify.train.reading",
    "load": "loading",
    "predict_files": "bulk.predicting",
    "score_files": "bulk.scoring",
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
