"""Kim's table: four CNN variants, and the encoder, on seven sets.

    python -m benchmarks.kim RESULTS.jsonl --vectors FILE

Each run is added to the results file as it ends, so the command carries on where it stopped.
Without `--vectors`, it prints the table of the results so far.
"""

import argparse
import json
import re
import tempfile
import time
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import tallygram as tg
from benchmarks.common import Labelled, print_markdown, read_part
from tallygram.classify.neural.options import VARIANTS
from tallygram.io.utf8 import Utf8
from tallygram.io.vectors import read_vectors
from tallygram.text.hash_index import HashIndex
from tallygram.text.tokeniser import tokens

FOLDS = {"mr": 10, "sst1": 1, "sst2": 1, "subj": 10, "trec": 1, "cr": 10, "mpqa": 10}
MODELS = (*VARIANTS, "encoder")
PRETRAINED = "english"

# Quoted from Kim, "Convolutional Neural Networks for Sentence Classification", EMNLP 2014.
QUOTED = {
    "rand": (76.1, 45.0, 82.7, 89.6, 91.2, 79.8, 83.4),
    "static": (81.0, 45.5, 86.8, 93.0, 92.8, 84.7, 89.6),
    "non-static": (81.5, 48.0, 87.2, 93.4, 93.6, 84.3, 89.5),
    "multichannel": (81.1, 47.4, 88.1, 93.2, 92.2, 85.0, 89.4),
    "encoder": (81.5, 48.7, 88.1, 93.6, 95.0, 85.0, 89.6),  # The best of his table's 18 rows.
}


@cache
def part(name: str, which: str, for_cnn: bool) -> Labelled:
    """For the CNN, clitics are detached, as in Kim's recipe and in the vectors' own vocabulary."""
    texts, labels = read_part(name, which)
    if for_cnn:
        texts = [re.sub(r"(?<=\w)(n't|'s|'ve|'re|'d|'ll)\b", r" \1", text) for text in texts]
    return texts, labels


def parts_of(name: str, for_cnn: bool) -> list[str]:
    """The CNN learns SST from its phrases, as Kim's did, and the encoder from its sentences."""
    if name.startswith("sst"):
        return ["train_phrases" if for_cnn else "train", "test", "dev"]
    return ["all"] if FOLDS[name] > 1 else ["train", "test"]


def write_vectors(source: Path, folder: Path) -> None:
    """A file per set with just its words. Kim's vocabulary, too, includes the test texts."""
    needed = {}
    for name in FOLDS:
        texts = [text for which in parts_of(name, True) for text in part(name, which, True)[0]]
        needed[name] = HashIndex(np.unique(tokens(Utf8.of_texts(texts)).hashes))
    wanted = HashIndex(np.unique(np.concatenate([words.keys for words in needed.values()])))
    spellings: dict[int, str] = {}

    def choose(words: list[str]) -> np.ndarray:
        hashes, offsets = tokens(Utf8.of_texts(words))
        lone, chosen = np.flatnonzero(np.diff(offsets) == 1), []
        for place in lone[wanted.find(hashes[offsets[lone]]) >= 0]:
            if (key := int(hashes[offsets[place]])) not in spellings:
                spellings[key] = words[place].strip()
                chosen.append(place)
        return np.array(chosen, np.int64)

    vectors, spelled = read_vectors(source, choose), list(spellings.values())
    for name, words in needed.items():
        rows = np.flatnonzero(words.find(np.array(list(spellings), np.uint64)) >= 0)
        with open(folder / name, "wb") as file:
            file.write(b"%d %d\n" % (len(rows), vectors.shape[1]))
            file.writelines(f"{spelled[row]} ".encode() + vectors[row].tobytes() for row in rows)


@cache
def dataset(name: str, for_cnn: bool) -> tg.Dataset:
    """Kept, so that the folds of a set share the frozen encoder's output."""
    return tg.CNN().dataset(*part(name, parts_of(name, for_cnn)[0], for_cnn))


def run(name: str, model: str, fold: int, vectors: Path, threads: int | None) -> dict[str, Any]:
    for_cnn = model != "encoder"
    data = dataset(name, for_cnn)
    first, *others = (part(name, which, for_cnn) for which in parts_of(name, for_cnn))
    if FOLDS[name] > 1:
        held = np.random.default_rng(0).permutation(len(data)) % FOLDS[name] == fold
        data, others = data.select(~held), [[np.array(c, object)[held].tolist() for c in first]]
    if for_cnn:
        source = None if model == "rand" else vectors / name
        learner = tg.CNN(variant=model, vectors=source, seed=fold, threads=threads)
    else:
        learner = tg.Encoder(pretrained=PRETRAINED, seed=fold, threads=threads)
    (texts, labels), *dev = others
    learner.fit(data, dev=dev[0] if dev else None)
    right = int((learner.predict(texts) == np.array(labels, object)).sum())
    epochs = len(learner.summary_.get("curves", {}).get("train_loss", ()))
    return {"right": right, "rows": len(labels), "epochs": epochs}


def read_results(path: Path) -> dict[tuple[str, str], dict[int, dict[str, Any]]]:
    cells: dict[tuple[str, str], dict[int, dict[str, Any]]] = defaultdict(dict)
    for line in path.read_text().splitlines() if path.exists() else ():
        if line.endswith("}"):  # Not the remains of a killed run.
            result = json.loads(line)
            cells[result["set"], result["model"]][result["fold"]] = result
    return cells


def print_table(path: Path) -> None:
    cells, rows = read_results(path), []
    for model in MODELS:
        means, shown = [], []
        for name, folds in FOLDS.items():
            done = cells[name, model].values()
            means.append(np.mean([100 * r["right"] / r["rows"] for r in done] or [np.nan]))
            shown.append(f"{means[-1]:.1f}" + f" ({len(done)} of {folds})" * (len(done) < folds))
        quoted = QUOTED[model]
        if model == "encoder":
            ahead = sum(mine > theirs for mine, theirs in zip(means, quoted, strict=True))
            titles, beside = ("Encoder", "Best of Kim's table"), f"ahead on {ahead}"
        else:
            gap = np.mean(means) - np.mean(quoted)
            titles, beside = (f"CNN-{model}", "Kim"), f"{gap:+.2f}"
        rows.append([titles[0], *shown, f"{np.mean(means):.1f}", beside])
        rows.append([f"{titles[1]} (quoted)", *quoted, f"{np.mean(quoted):.1f}", ""])
    print_markdown(["Model", *FOLDS, "Mean", "Beside the quoted"], rows)
    runs = [result for cell in cells.values() for result in cell.values()]
    print(f"{len(runs)} runs, {sum(r['cpu_seconds'] for r in runs) / 60:.0f} CPU-minutes.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--vectors", type=Path, help="300-dimensional English word vectors")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    done = read_results(given.results)
    # Fold by fold, so that every cell has a figure early.
    waiting = [
        (name, model, fold)
        for fold in range(10)
        for name, folds in FOLDS.items()
        for model in given.models
        if given.vectors and fold < folds and fold not in done[name, model]
    ]
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(given.threads):
        if waiting:
            write_vectors(given.vectors, Path(folder))
        for name, model, fold in waiting:
            start = time.process_time()
            result = {"set": name, "model": model, "fold": fold}
            result |= run(name, model, fold, Path(folder), given.threads)
            result["cpu_seconds"] = round(time.process_time() - start, 1)
            with open(given.results, "a") as file:
                file.write("\n" + json.dumps(result))
    print_table(given.results)


if __name__ == "__main__":
    main()
