"""The best that tuned peers reach on each data set: `python -m benchmarks.best_peer [SET...]`.

Every setting is scored on the test rows and the best is kept, which flatters the peers. Each
result goes into `best_peer.json` as it comes, and is not measured again: delete the file to start
afresh.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import hstack
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.metrics import f1_score, precision_recall_curve
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_union
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from benchmarks.common import print_markdown, read_part, read_split
from benchmarks.peers import (
    fasttext_labels,
    fasttext_settings,
    fasttext_trainer,
    for_fasttext,
    percent_right,
)

RESULTS = Path(__file__).with_suffix(".json")
SETS = (
    "mr", "subj", "cr", "mpqa", "trec", "sst1", "sst2", "imdb", "20ng", "agnews", "banking77",
    "langid", "c50", "liar", "sms_spam", "germeval2018", "zh_waimai",
)  # fmt: skip
LONG_TEXTS = ("imdb", "20ng", "c50")  # Character n-grams of these would take hours.
MULTILABEL = {"cooking": "precision_at_1", "goemotions": "macro_f1"}

# The default pattern would drop words of one letter, and punctuation.
_WORDS = {"token_pattern": r"\w+|[^\w\s]"}
_COUNTERS = {
    "words": _WORDS,
    "bigrams": _WORDS | {"ngram_range": (1, 2)},
    "characters": {"analyzer": "char_wb", "ngram_range": (1, 5)},
}

Trial = tuple[str, Callable[[], float]]  # A setting's name, and what measures its accuracy.


def scikit_learn_trials(name: str) -> Iterator[Trial]:
    """A linear SVM on sublinear TF-IDF, and multinomial Naive Bayes on the features' presence."""
    (texts, labels), (test, truth) = read_split(name)

    @cache
    def counts(features: str) -> tuple[Any, Any]:
        counter = CountVectorizer(**_COUNTERS[features])
        return counter.fit_transform(texts), counter.transform(test)

    def presence(features: str) -> tuple[Any, ...]:
        return tuple(part.sign() for part in counts(features))

    def tfidf(features: str) -> tuple[Any, ...]:
        if features == "both":
            pairs = zip(tfidf("bigrams"), tfidf("characters"), strict=True)
            return tuple(hstack(pair, "csr") for pair in pairs)
        weighting = TfidfTransformer(sublinear_tf=True).fit(counts(features)[0])
        return tuple(map(weighting.transform, counts(features)))

    def accuracy(model: Any, matrices: Callable[[str], tuple[Any, ...]], features: str) -> float:
        train_rows, test_rows = matrices(features)
        return percent_right(model.fit(train_rows, labels).predict(test_rows), truth)

    for features in ("words", "bigrams", *("characters", "both") * (name not in LONG_TEXTS)):
        for cost in (0.2, 1.0):
            model = LinearSVC(C=cost, random_state=0)
            yield f"SVM, {features}, C={cost}", partial(accuracy, model, tfidf, features)
    for features in ("words", "bigrams"):
        for alpha in (0.1, 1.0):
            model = MultinomialNB(alpha=alpha)
            yield f"NB, {features}, alpha={alpha}", partial(accuracy, model, presence, features)


def multilabel_trials(name: str) -> Iterator[Trial]:
    """An SVM for each label on words and characters, with thresholds tuned on any dev rows."""

    def figure(cost: float) -> float:
        parts = ["train", "test", *["dev"] * (MULTILABEL[name] == "macro_f1")]
        texts, cells = zip(*(read_part(name, part) for part in parts), strict=True)
        labels = [[cell.split(",") for cell in own] for own in cells]
        coder = MultiLabelBinarizer().fit([row for own in labels for row in own])
        train, test, *dev = map(coder.transform, labels)
        kinds = _COUNTERS["bigrams"], _COUNTERS["characters"]
        features = make_union(*(TfidfVectorizer(sublinear_tf=True, **kind) for kind in kinds))
        seen = train.any(axis=0)
        model = OneVsRestClassifier(LinearSVC(C=cost, tol=1e-2, random_state=0))
        model.fit(features.fit_transform(texts[0]), train[:, seen])
        scores, *dev_scores = (model.decision_function(features.transform(t)) for t in texts[1:])
        if not dev:
            return 100 * test[:, seen][np.arange(len(test)), scores.argmax(axis=1)].mean()
        thresholds = list(map(_best_threshold, dev[0][:, seen].T, dev_scores[0].T))
        return 100 * f1_score(test[:, seen], scores >= thresholds, average="macro")

    for cost in (0.2, 1.0):
        yield f"SVM, both, C={cost}", partial(figure, cost)


def _best_threshold(truth: np.ndarray, scores: np.ndarray) -> float:
    precision, recall, thresholds = precision_recall_curve(truth, scores)
    return thresholds[(precision * recall / (precision + recall + 1e-12))[:-1].argmax()]


def fasttext_trials(name: str, file: Path) -> Iterator[Trial]:
    train, (test, truth) = read_split(name)
    trainer, prepared = fasttext_trainer(*train, file), for_fasttext(test)

    def accuracy(settings: dict[str, Any]) -> float:
        return percent_right(fasttext_labels(trainer(**settings), prepared), truth)

    for title, settings in fasttext_settings(train[1]).items():
        if name not in LONG_TEXTS:
            yield title, partial(accuracy, settings)
        elif "maxn" not in settings:
            yield f"{title}, dim=50", partial(accuracy, settings | {"dim": 50})


def _recorded() -> dict[str, Any]:
    return json.loads(RESULTS.read_text("utf-8")) if RESULTS.exists() else {}


def measure(name: str) -> None:
    """Run the trials that the file of results lacks."""
    with tempfile.TemporaryDirectory() as folder:
        peers = {
            "scikit-learn": scikit_learn_trials(name),
            "fasttext": fasttext_trials(name, Path(folder, "train.txt")),
        }
        if name in MULTILABEL:
            peers = {"scikit-learn": multilabel_trials(name)}
        for peer, trials in peers.items():
            for setting, accuracy in trials:
                results = _recorded()
                own = results.setdefault(name, {}).setdefault(peer, {})
                if setting not in own:
                    own[setting] = round(accuracy(), 2)
                    results.setdefault("versions", {})[peer] = version(peer)
                    RESULTS.write_text(json.dumps(results, indent=1) + "\n", "utf-8")


def best(name: str, peer: str | None = None) -> tuple[float, str]:
    """The best accuracy of one peer, or of either, and its setting. What is missing is measured."""
    measure(name)
    results = _recorded()[name]
    return max(
        (accuracy, setting)
        for own in ([peer] if peer else results)
        for setting, accuracy in results[own].items()
    )


def main() -> None:
    def row(name: str) -> list[str]:
        peers = ["scikit-learn"] if name in MULTILABEL else ["scikit-learn", "fasttext"]
        found = (best(name, peer) for peer in peers)
        return [name, *(f"{accuracy:.1f} ({setting})" for accuracy, setting in found)]

    print_markdown(
        ["Set", "scikit-learn", "fastText"], map(row, sys.argv[1:] or [*SETS, *MULTILABEL])
    )


if __name__ == "__main__":
    main()
