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


def fasttext_settings(labels: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Settings that suit these training labels. Its default 5 epochs at rate 0.1 rarely do."""
    # With many labels it needs about half a million steps.
    epochs = int(np.clip(500_000 // len(labels), 25, 100)) if len(set(labels)) >= 20 else 25
    return {
        "words": {"epoch": epochs, "lr": 1.0},
        "bigrams": {"epoch": epochs, "lr": 1.0, "wordNgrams": 2},
        "bigrams, few epochs": {"epoch": 10, "lr": 0.25, "wordNgrams": 2},
        "subwords": {"epoch": epochs, "lr": 1.0, "wordNgrams": 2, "minn": 2, "maxn": 5},
    }


def fasttext_labels(model: Any, prepared: list[str]) -> list[str]:
    return [row[0].removeprefix("__label__") for row in model.predict(prepared)[0]]


def percent_right(predicted: Sequence[str], labels: Sequence[str]) -> float:
    return 100 * float(np.mean(np.array(predicted, object) == np.array(labels, object)))
