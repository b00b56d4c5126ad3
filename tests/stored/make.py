"""Adds the stored models that this folder lacks: `python -m tests.stored.make`.

A file that exists is never made again, since users hold files like it.
"""

import json
import tempfile
from datetime import datetime
from pathlib import Path

import tallygram as tg
from tests.classify.embedding.models import save_place_encoder, save_random
from tests.classify.neural.samples import SMALL, in_order, save_tiny_encoder, tagged, topics
from tests.compat.fasttext_models import MODELS

FOLDER = Path(__file__).parent
SCRIPTS = ["Ça coûte 3.50€!!", "Где моя книга", "किताब 你好 ไปมา 👍🏽", "don't a.b@c ﬁne"]
TEXTS = ["", "my old plum", "The SAW is here, a crow", "not good a café 猫", *SCRIPTS]


def table(texts):
    rows = range(len(texts))
    return {
        "title": texts,
        "body": texts[::-1],
        "sender": [["North", "south", ""][n % 3] for n in rows],
        "tags": [text.split()[:2] for text in texts],
        "amount": [n % 7 * 1.5 for n in rows],
        "sent": [f"2024-0{n % 9 + 1}-15" for n in rows],
    }


def pieces(texts, folder):
    from sentencepiece import SentencePieceTrainer

    with open(folder / "pieces.model", "wb") as file:
        options = {"vocab_size": 70, "normalization_rule_name": "identity", "minloglevel": 2}
        SentencePieceTrainer.train(sentence_iterator=iter(texts), model_writer=file, **options)
    return file.name


def makers(scratch):
    texts, labels = topics(90)
    texts, labels = texts + SCRIPTS, labels + labels[::30] + labels[:1]
    frame = table(texts)
    frame["sent"] = [datetime.fromisoformat(day) for day in frame["sent"]]
    columns = {
        "text": {"title": 2, "body": 1},
        "features": list(frame)[2:],
        "cross": [("sender", "title")],
    }
    binary, encoder = [label == "tool" for label in labels], save_tiny_encoder(scratch / "encoder")
    marked = [f"{text}{' []'[n % 3]}old {n}" for n, text in enumerate(texts * 3)]

    def exported():
        save_random(encoder, scratch / "roformer", "roformer", num_hidden_layers=1)
        return scratch / "roformer"

    return {
        "auto": lambda: tg.Classifier().fit(texts, labels),
        "maxent": lambda: tg.MaxEnt(skip=1, char_ngrams=3, shape=True).fit(texts, binary),
        "columns": lambda: tg.MaxEnt(word_ngrams=1, **columns).fit(frame, labels),
        "unsmoothed": lambda: tg.NaiveBayes(alpha=0, word_ngrams=1).fit(texts, labels),
        "multilabel": lambda: tg.NBSVM(word_ngrams=1).fit(*tagged(90)),
        "shrunk": lambda: tg.MaxEnt(char_ngrams=4, max_size="6kB").fit(texts, labels),
        "fasttext": lambda: tg.load(MODELS["subwords"].write(scratch / "a.bin")),
        "fasttext-quantised": lambda: tg.load(MODELS["pruned"].write(scratch / "b.ftz")),
        "familiar": lambda: tg.Classifier(class_weight="balanced", max_size="40kB").fit(
            texts, labels
        ),
        "whole-rows": lambda: tg.NBSVM(word_ngrams=1).fit(*tagged(200)),
        "neural-mlp": lambda: tg.MLP(hidden=(4,), learning_rate=0.02).fit(texts, labels),
        "neural-cnn": lambda: tg.CNN(**SMALL).fit(texts, labels),
        "neural-stacked": lambda: tg.CNN(**SMALL, layers=2).fit(texts, labels),
        "neural-encoder": lambda: tg.Encoder(pretrained=encoder).fit(texts, labels),
        "neural-blended": lambda: tg.Classifier(pretrained=encoder).fit(
            marked, [n % 3 for n in range(len(marked))]
        ),
        "neural-cascade": lambda: tg.Classifier(
            pretrained=save_place_encoder(encoder, scratch / "places", width=32)
        ).fit(*in_order(300, classes=3)),
        "neural-graph": lambda: tg.Encoder(pretrained=exported()).fit(texts, labels),
        "lm-words": lambda: tg.LanguageModel(order=4).fit(texts),
        "lm-tokenised": lambda: tg.LanguageModel(order=2, tokenise=True).fit(texts),
        "lm-quantised": lambda: tg.LanguageModel(order=4, tokenise=True).fit(texts),
        "lm-characters": lambda: tg.LanguageModel(order=3, unit="characters").fit(texts),
        "lm-gap": lambda: tg.LanguageModel(order=3, unit="characters", gap="|").fit(texts),
        "lm-pieces": lambda: tg.LanguageModel(order=2, sentencepiece=pieces(texts, scratch)).fit(
            texts
        ),
    }


def main():
    with tempfile.TemporaryDirectory() as scratch:
        for name, make in makers(Path(scratch)).items():
            if (path := FOLDER / f"{name}.tgm").exists():
                continue
            model, rows = make(), table(TEXTS) if name == "columns" else TEXTS
            if name == "lm-quantised":
                model.save(path, quantise=8)
                model = tg.load(path)
            else:
                model.save(path)
            if name.startswith("lm"):
                expected = {"score": model.score(rows).tolist()}
            else:
                expected = {
                    "predict_proba": model.predict_proba(rows).tolist(),
                    "classes": model.classes_.tolist(),
                }
            path.with_suffix(".json").write_text(
                json.dumps({"rows": rows, **expected}) + "\n", "utf-8"
            )


if __name__ == "__main__":
    main()
