"""Text classifiers and n-gram language models."""

import sys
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
    from tallygram.classify.data.dataset import Dataset as Dataset
    from tallygram.classify.data.from_files import LabelledFiles as LabelledFiles
    from tallygram.classify.data.from_files import read as read
    from tallygram.classify.ensemble.classifier import Classifier as Classifier
    from tallygram.classify.few_labels.fit import fit_few_labels as fit_few_labels
    from tallygram.classify.few_labels.suggest import suggest as suggest
    from tallygram.classify.linear.maxent import MaxEnt as MaxEnt
    from tallygram.classify.linear.naive_bayes import NaiveBayes as NaiveBayes
    from tallygram.classify.linear.shrink import shrink as shrink
    from tallygram.classify.linear.svm import NBSVM as NBSVM
    from tallygram.classify.neural.learners import CNN as CNN
    from tallygram.classify.neural.learners import MLP as MLP
    from tallygram.classify.neural.learners import Encoder as Encoder
    from tallygram.classify.predictor import Predictor as Predictor
    from tallygram.classify.streaming.fit import fit_streamed as fit_streamed
    from tallygram.io.corpus import Corpus as Corpus
    from tallygram.lm.cache import CacheModel as CacheModel
    from tallygram.lm.compare import compare_smoothers as compare_smoothers
    from tallygram.lm.estimator import LanguageModel as LanguageModel
    from tallygram.lm.mix.merge import mix as mix
    from tallygram.lm.model import NgramModel as NgramModel
    from tallygram.loading import load as load
    from tallygram.runtime.errors import InputError as InputError
    from tallygram.text.transformer import Features as Features

# Imported on first use: scikit-learn and PyTorch each take about a second.
_HOMES = {
    "CNN": "classify.neural.learners",
    "Encoder": "classify.neural.learners",
    "MLP": "classify.neural.learners",
    "Dataset": "classify.data.dataset",
    "Classifier": "classify.ensemble.classifier",
    "Features": "text.transformer",
    "MaxEnt": "classify.linear.maxent",
    "NBSVM": "classify.linear.svm",
    "NaiveBayes": "classify.linear.naive_bayes",
    "InputError": "runtime.errors",
    "Predictor": "classify.predictor",
    "audit": "classify.analyse.audit",
    "compare": "classify.analyse.compare",
    "cross_validate": "classify.analyse.cross_validate",
    "evaluate": "classify.analyse.evaluate",
    "filter_files": "bulk.filtering",
    "Corpus": "io.corpus",
    "CacheModel": "lm.cache",
    "LanguageModel": "lm.estimator",
    "NgramModel": "lm.model",
    "compare_smoothers": "lm.compare",
    "mix": "lm.mix.merge",
    "shrink": "classify.linear.shrink",
    "fit_few_labels": "classify.few_labels.fit",
    "suggest": "classify.few_labels.suggest",
    "fit_streamed": "classify.streaming.fit",
    "LabelledFiles": "classify.data.from_files",
    "load": "loading",
    "predict_files": "bulk.predicting",
    "score_files": "bulk.scoring",
    "read": "classify.data.from_files",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tallygram' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"tallygram.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


class _OldPickleNotice:
    """The last import finder: it says what to do about a module that 0.1's pickles name."""

    modules = (
        "classify.train",
        "classify.predict",
        "text.features",
        "lm.language_model",
        "lm.splitter",
    )

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> None:
        if name.startswith("tallygram.") and name.removeprefix("tallygram.") in cls.modules:
            raise ModuleNotFoundError(
                f"No module named {name!r}. If you are opening a pickle or joblib file of "
                "Tallygram 0.1, convert it first: python -m tallygram.upgrade OLD NEW",
                name=name,
            )


sys.meta_path.append(_OldPickleNotice)
