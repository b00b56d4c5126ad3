"""The labelling loop, with the true labels standing in for the labeller.

python -m benchmarks.few_labels accuracy|no-encoder|scale|setfit [SET... or ROWS...]

`setfit` needs `pip install setfit`.
"""

import csv
import functools
import logging
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import tallygram as tg
from benchmarks.common import Labelled, print_markdown, read_split, timed
from tallygram.classify.embedding.embedder import Embedder
from tallygram.classify.embedding.published import NAMED_ENCODERS
from tallygram.classify.embedding.ragged import Ragged

SETS = ("banking77", "agnews", "trec", "sst2", "mr")
SEEDS = (0, 1, 2)
ENCODER = "english"
ROUNDS = np.cumsum([0, 150, 80, 80, 75]) / 385  # The share of the labels after each.
SETFIT_STEPS = {"banking77": 100, "agnews": 30}  # About five minutes of one core for each.
PROMPT = "query: "  # The encoder asks for it.


def budget(labels: Sequence[str]) -> int:
    """Five rows a label, and at least 100."""
    return max(100, 5 * len(set(labels)))


def remember_embeddings() -> None:
    """Embed each text once for all the runs. Its embedding does not depend on the others."""
    embed, known = Embedder.embed, dict[bytes, np.ndarray]()

    @functools.wraps(embed)
    def remembered(self: Embedder, rows: Ragged, threads: int | None, *_: object) -> np.ndarray:
        if self.transformer.bits != 8 or len(rows) < 20:  # The encoder is checking itself.
            return embed(self, rows, threads)
        keys = [ids.tobytes() for ids in np.split(rows.ids, rows.offsets[1:-1])]
        if len(new := np.flatnonzero([key not in known for key in keys])):
            vectors = embed(self, rows.take(new), threads)
            known.update(zip((keys[row] for row in new), vectors, strict=True))
        return np.array([known[key] for key in keys])

    Embedder.embed = remembered  # type: ignore[method-assign,assignment]


def random_rows(train: Labelled, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).choice(len(train[0]), budget(train[1]), replace=False)


def suggested_sheets(train: Labelled, seed: int, **options: object) -> list[dict[str, list[str]]]:
    """Four rounds of `suggest`, filled in."""
    (texts, labels), sheets = train, list[dict[str, list[str]]]()
    for n in np.diff((ROUNDS * budget(labels)).round()).astype(int).tolist():
        sheet = tg.suggest(texts, n=n, corrections=sheets, seed=seed, **options)  # type: ignore[arg-type]
        filled = sheet.to_frame().assign(label=[labels[row] for row in sheet.rows])
        sheets.append(filled.to_dict("list"))
    return sheets


def with_encoder(train: Labelled, test: Labelled, seed: int) -> dict[str, float]:
    (texts, labels), drawn = train, random_rows(train, seed)
    names, some = sorted(set(labels)), np.full(len(texts), None)
    some[drawn] = [labels[row] for row in drawn]
    sheets = suggested_sheets(train, seed, names=names, pretrained=ENCODER)

    def fitted(X: list[str], y: object = None, **options: object) -> tg.Predictor:
        learner = tg.Classifier(pretrained=ENCODER, seed=seed)
        return tg.fit_few_labels(learner, X, y, names=names, **options)  # type: ignore[arg-type]

    models = {
        "Names only": fitted(texts),
        "Random rows alone": fitted([texts[row] for row in drawn], some[drawn]),
        "Random rows, with the rest unlabelled": fitted(texts, some),
        "As many rows from `suggest`": fitted(texts, corrections=sheets),
        "The same with `--distil`": fitted(texts, corrections=sheets, distil=True),
    }
    for name, model in models.items():
        facts = {key: model.summary_.get(key) for key in ("self_training", "estimate")}
        print(f"seed {seed}, {name}: {facts}", file=sys.stderr)
    return {name: model.score(*test) for name, model in models.items()}


def without_encoder(train: Labelled, test: Labelled, seed: int) -> dict[str, float]:
    (texts, labels), drawn, results = train, random_rows(train, seed), {}
    few = [texts[row] for row in drawn], [labels[row] for row in drawn]
    for suffix, names in (("", None), (", with the names", sorted(set(labels)))):
        sheets = suggested_sheets(train, seed, names=names)
        random = tg.fit_few_labels(tg.Classifier(seed=seed), *few, names=names)
        chosen = tg.fit_few_labels(tg.Classifier(seed=seed), texts, names=names, corrections=sheets)
        results[f"Random rows{suffix}"] = random.score(*test)
        results[f"Rows from `suggest`{suffix}"] = chosen.score(*test)
    return results


def accuracy_table(measure: object, sets: Sequence[str]) -> None:
    found = [[measure(*read_split(name), seed) for seed in SEEDS] for name in sets]  # type: ignore[operator]
    rows = (
        [method, *(f"{100 * np.mean([run[method] for run in runs]):.1f}" for runs in found)]
        for method in found[0][0]
    )
    print_markdown(["", *sets], rows)


def beside_setfit(name: str) -> list[str]:
    """With the same encoder and random rows, on one thread. Times are the processor's."""
    import torch
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    train, test = read_split(name)
    texts, labels = train
    drawn, some = random_rows(train, SEEDS[0]), np.full(len(texts), None)
    some[drawn] = [labels[row] for row in drawn]
    torch.set_num_threads(1)
    repository, revision = NAMED_ENCODERS[ENCODER]
    peer, classes = SetFitModel.from_pretrained(repository, revision=revision), sorted(set(labels))
    # Its default head underfits this encoder, whose embeddings all lie close together.
    peer.model_head = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    rows = {"text": [PROMPT + texts[row] for row in drawn]}
    rows["label"] = [classes.index(labels[row]) for row in drawn]
    steps = min(SETFIT_STEPS[name], len(drawn) * 2 * 20 // 16)  # The paper's 20 pairs of each kind.

    def setfit() -> None:
        with tempfile.TemporaryDirectory() as folder:
            settings = TrainingArguments(
                folder, num_iterations=20, max_steps=steps, save_strategy="no", report_to="none"
            )
            Trainer(peer, settings, train_dataset=Dataset.from_dict(rows)).train()

    def setfit_accuracy() -> float:
        found = peer.predict([PROMPT + text for text in test[0]], as_numpy=True, use_labels=False)
        return float(np.mean(np.array(classes)[found] == test[1]))

    ours = tg.Classifier(pretrained=ENCODER, threads=1)
    cells = [name]
    for fit, score in (
        (setfit, setfit_accuracy),
        (lambda: tg.fit_few_labels(ours, texts, some, names=classes), lambda: ours.score(*test)),
    ):
        start = time.process_time()
        fit()
        fitted, accuracy = time.process_time(), score()
        seconds = fitted - start, time.process_time() - fitted
        cells += [f"{100 * accuracy:.1f}", *(f"{part:.1f} s" for part in seconds)]
    return cells


def scale(sizes: Sequence[int]) -> None:
    """A second round from the command line, on banking77's texts and then on splices of them."""
    texts, labels = read_split("banking77")[0]
    random, rows = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        data, names, first = (Path(folder, name) for name in ("all.csv", "names.txt", "first.csv"))
        names.write_text("\n".join(sorted(set(labels))), "utf-8")
        _write(first, [("text", "label"), *((texts[i], labels[i]) for i in range(0, 9900, 66))])
        for size in sizes:
            pairs = random.integers(len(texts), size=(max(0, size - len(texts)), 2)).tolist()
            spliced = [f"{texts[a][:30]} {texts[b][-30:]}" for a, b in pairs]
            _write(data, [("id", "text"), *enumerate([*texts[:size], *spliced])])
            command = [sys.executable, "-m", "tallygram", "suggest", data, "--names", names]
            command += ["--pretrained", ENCODER, "--corrections", first, "-n", "80"]
            command += ["-o", Path(folder, "second.xlsx")]
            seconds, _ = timed(functools.partial(subprocess.run, command, check=True))
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss  # Sizes rise.
            rows.append([f"{size:,}", f"{seconds:.1f} s", f"{peak / 1024:,.0f} MB"])
    print_markdown(["Rows", "A round", "Peak memory"], rows)


def _write(path: Path, rows: Sequence[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


if __name__ == "__main__":
    task, *arguments = sys.argv[1:] or ["accuracy"]
    logging.getLogger("tallygram").setLevel(logging.ERROR)
    if task == "scale":
        scale(list(map(int, arguments)) or [10_000, 100_000, 1_000_000])
    elif task == "setfit":
        header = ["Set", "SetFit", "Training", "Test set", "Tallygram", "Training", "Test set"]
        print_markdown(header, map(beside_setfit, arguments or SETS[:2]))
    elif task == "no-encoder":
        accuracy_table(without_encoder, arguments or SETS[:1])
    else:
        remember_embeddings()
        accuracy_table(with_encoder, arguments or SETS)
