"""The peer classifiers, set up as their users would."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

_PUNCTUATION = re.compile(r"([^\w\s])")


def svm_pipeline(characters: bool = False, **settings: Any) -> Any:
    """A linear SVM on sublinear TF-IDF of word bigrams and, if asked, character 1-5-grams."""
    features = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    if characters:
        letters = TfidfVectorizer(analyzer="char", ngram_range=(1, 5), sublinear_tf=True)
        features = make_union(features, letters)
    return make_pipeline(features, LinearSVC(**settings))


def for_fasttext(texts: Sequence[str]) -> list[str]:
    """Lower-cased, with the punctuation split off. This is never counted in fastText's time."""
    return [" ".join(_PUNCTUATION.sub(r" \1 ", text.lower()).split()) for text in texts]


def fasttext_trainer(texts: Sequence[str], labels: Sequence[str], file: Path) -> Callable[..., Any]:
    """Write shuffled rows, and return `train(**settings)`."""
    import fasttext

    lines = [f"__label__{y} {text}\n" for y, text in zip(labels, for_fasttext(texts), strict=True)]
    file.write_text("".join(np.random.default_rng(0).permutation(np.array(lines, object))), "utf-8")
    # With fewer than ten threads it leaves part of its weights uninitialised.
    return lambda **settings: fasttext.train_supervised(str(file), thread=10, verbose=0, **settings)


def fasttext_labels(model: Any, prepared: list[str]) -> list[str]:
    return [row[0].removeprefix("__label__") for row in model.predict(prepared)[0]]


def percent_right(predicted: Sequence[str], labels: Sequence[str]) -> float:
    return 100 * float(np.mean(np.array(predicted, object) == np.array(labels, object)))
