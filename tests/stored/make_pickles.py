"""Adds the pickled estimators that `pickles/` lacks: `python -m tests.stored.make_pickles`.

A file that exists is never made again, since users hold files like it. Each name starts with the
release that wrote it.
"""

import contextlib
import json
import pickle
import tempfile
from pathlib import Path

import joblib
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import tallygram as tg
from tallygram.compat import fasttext
from tests.classify.neural.samples import tagged, topics
from tests.stored.make import TEXTS, makers, table

FOLDER = Path(__file__).parent / "pickles"
RELEASE = tg.__version__.rpartition(".")[0]


def more_rows(name):
    """What `partial_fit` goes on with, new words among them."""
    texts, labels = tagged(30, seed=1) if "multilabel" in name else topics(30, seed=1)
    return [f"{text} fresh{n % 4}" for n, text in enumerate(texts)], labels


def answers(model, rows):
    """What a model of any kind says about some rows, as JSON."""
    if isinstance(model, dict):
        return answers(model["search"], rows)
    if hasattr(model, "predict_proba"):
        return model.predict_proba(rows).tolist()
    if hasattr(model, "transform"):
        return model.transform(rows).toarray().tolist()
    if hasattr(model, "get_labels"):
        return [list(map(float, row)) for row in model.predict(rows, k=2)[1]]
    return model.score(rows).tolist()


def estimators(scratch):
    texts, labels = topics(60)
    stored = makers(scratch)

    def loaded(name):
        stored[name]().save(scratch / name)
        return tg.load(scratch / name)

    def nested():
        steps = make_pipeline(tg.Features(word_ngrams=1), tg.MaxEnt())
        search = GridSearchCV(steps, {"maxent": [tg.MaxEnt(), tg.NaiveBayes()]}, cv=2)
        unfitted = {"unfitted": tg.NBSVM(alpha=0.5), "language": tg.LanguageModel(order=2)}
        return {"search": search.fit(texts, labels), "best": search.best_estimator_} | unfitted

    return stored | {
        "nested": nested,
        "loaded-kenlm": lambda: tg.load(FOLDER.parents[1] / "compat/kenlm_files/probing.bin"),
        "features": lambda: tg.Features(char_ngrams=2).fit(texts),
        "pipeline": lambda: make_pipeline(tg.Features(), LogisticRegression()).fit(texts, labels),
        "loaded-auto": lambda: loaded("auto"),
        "loaded-lm": lambda: loaded("lm-words"),
        "drop-in": lambda: (loaded("auto"), fasttext.load_model(str(scratch / "auto")))[1],
        "partial-bayes": lambda: tg.NaiveBayes().fit(texts, labels),
        "partial-bernoulli": lambda: tg.NaiveBayes(variant="bernoulli").fit(texts, labels),
        "partial-bayes-multilabel": lambda: tg.NaiveBayes().fit(*tagged(60)),
        "partial-maxent": lambda: tg.MaxEnt(char_ngrams=2).fit(texts, labels),
        "partial-maxent-multilabel": lambda: tg.MaxEnt().fit(*tagged(60)),
    }


def main():
    # Estimators keep the paths that they were given, so those are relative.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, make in estimators(Path()).items():
            stem = FOLDER / f"{RELEASE}-{name}"
            if Path(f"{stem}.json").exists():
                continue
            model, rows = make(), table(TEXTS) if name == "columns" else TEXTS
            Path(f"{stem}.pkl").write_bytes(pickle.dumps(model))
            joblib.dump(model, f"{stem}.joblib", compress=0 if "partial" in name else 3)
            expected = {"rows": rows, "answers": answers(model, rows)}
            if name.startswith("partial"):
                expected["more_rows"] = more_rows(name)
                expected["answers_after"] = answers(model.partial_fit(*more_rows(name)), rows)
            Path(f"{stem}.json").write_text(json.dumps(expected) + "\n", "utf-8")


if __name__ == "__main__":
    main()
