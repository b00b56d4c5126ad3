"""Start-up, the manual's recipes, and unusual inputs: `python -m benchmarks.everyday [PART...]`.

The parts are start, recipes, unusual and large.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

import tallygram as tg
from benchmarks.commands import TALLYGRAM, cost
from benchmarks.common import data_folder, print_markdown, read_part, read_split, timed
from benchmarks.peers import (
    fasttext_labels,
    fasttext_settings,
    fasttext_trainer,
    for_fasttext,
    percent_right,
)

EXAMPLES = Path(__file__).parents[1] / "examples"


def start(folder: Path) -> None:
    train = *TALLYGRAM, "train", EXAMPLES / "tickets.csv", "-o", folder / "m.tgm"
    (line := folder / "line.txt").write_text("My parcel is late\n", "utf-8")
    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / "cache")):
        rows = [["The very first `train`, with compilation", f"{cost(*train).seconds:.1f} s"]]
        for name, command in [
            ("`train` on 233 rows", train),
            ("`predict` of one line", (*TALLYGRAM, "predict", folder / "m.tgm", line)),
            ("`--help`", (*TALLYGRAM, "--help")),
        ]:
            rows.append([name, f"{min(cost(*command).seconds for _ in range(3)):.2f} s"])
    print_markdown(["Whole command", "Time"], rows)


def recipes(folder: Path) -> None:
    """Those that the accuracy table of `benchmarks.auto` lacks."""
    data, model, rows = data_folder(), folder / "m.tgm", []
    for name, flags in [
        ("federalist", ["--class-weight", "balanced"]),
        ("liar", []),
        ("liar", ["--feature", "speaker", "--feature", "party"]),
    ]:
        cost(*TALLYGRAM, "train", data / name / "train.tsv.xz", "-o", model, *flags)
        printed = cost(*TALLYGRAM, "evaluate", model, data / name / "test.tsv.xz", "--json").output
        rows.append(
            [name, " ".join(flags), json.loads(printed)["accuracy"], read_part(name, "test")[1]]
        )
    printed = cost(*TALLYGRAM, "cv", data / "nli_swell" / "all.tsv.xz", "--json").output
    rows.append(
        ["nli_swell", "ten-fold", json.loads(printed)["accuracy"], read_part("nli_swell", "all")[1]]
    )
    print_markdown(
        ["Set", "With", "Accuracy", "Commonest label"],
        (
            [name, flags, f"{right:.1%}", f"{max(map(y.count, set(y))) / len(y):.1%}"]
            for name, flags, right, y in rows
        ),
    )


def unusual(folder: Path) -> None:
    """MaxEnt beside fastText with like features, and epochs and a rate that suit each set."""
    rows = []
    for name, what, ours, theirs in [
        ("c50", "Long documents", {}, {"wordNgrams": 2}),
        # With more epochs than its default it overfits these, and loses two points.
        ("zh_waimai", "Chinese", {}, {"minn": 1, "maxn": 2, "epoch": 5, "lr": 0.1}),
        ("langid", "75 languages", {"char_ngrams": 4}, {"minn": 2, "maxn": 4}),
        ("agnews", "Character 10-grams", {"char_ngrams": 10}, {"minn": 1, "maxn": 10}),
    ]:
        rows.append([f"{what} ({name})", *_beside_fasttext(name, ours, theirs, folder)])
    print_markdown(["Input", "`fit`, ours / fastText", "`predict`, one thread", "Accuracy"], rows)


def _beside_fasttext(
    name: str, ours: dict[str, int], theirs: dict[str, int], folder: Path
) -> list[str]:
    (texts, labels), (test, truth) = read_split(name)
    train, prepared = fasttext_trainer(texts, labels, folder / "rows.txt"), for_fasttext(test)
    peer_fit, peer = timed(lambda: train(**(fasttext_settings(labels)["words"] | theirs)))
    fit, model = timed(lambda: tg.MaxEnt(threads=2, **ours).fit(texts, labels), 2)
    predict, predicted = timed(lambda: model.set_params(threads=1).predict(test), 3)
    peer_predict = timed(lambda: peer.predict(prepared), 3)[0]
    right = percent_right(predicted, truth), percent_right(fasttext_labels(peer, prepared), truth)
    return [
        f"{fit:.2f} s / {peer_fit:.2f} s",
        f"{peer_predict / predict:.1f}x",
        "{:.1f} / {:.1f}".format(*right),
    ]


def large(folder: Path) -> None:
    """A million generated rows of 1,000 labels, and a sorted file under a memory limit."""
    random, model, rows = np.random.default_rng(0), folder / "m.tgm", []
    labels = random.integers(1000, size=1_000_000)
    words = random.zipf(1.2, (len(labels), 10)) % 200_000
    words[:, :3] = (words[:, :3] % 50) * 1000 + labels[:, None]
    lines = (
        f"q{y},w{' w'.join(map(str, row))}\n" for y, row in zip(labels, words.tolist(), strict=True)
    )
    (many := folder / "many.csv").write_text("label,text\n" + "".join(lines), "utf-8")
    for kind in ("maxent", "auto"):
        used = cost(*TALLYGRAM, "train", many, "-o", model, "--model", kind)
        rows.append(
            [
                f"1,000 labels, a million rows, `{kind}`",
                f"{used.seconds:.0f} s",
                f"{used.megabytes:,.0f}",
                "",
            ]
        )
    imdb = data_folder() / "imdb"
    for flags in ([], ["--memory", "500M"]):
        used = cost(
            *TALLYGRAM, "train", imdb / "train.tsv.xz", "-o", model, "--model", "maxent", *flags
        )
        right = tg.load(model).predict((test := read_part("imdb", "test"))[0])
        figures = (
            f"{used.seconds:.0f} s",
            f"{used.megabytes:,.0f}",
            f"{percent_right(right, test[1]):.1f}",
        )
        rows.append([f"imdb, sorted by label, `{' '.join(['maxent', *flags])}`", *figures])
    print_markdown(["`train`", "Time", "Peak MB", "Accuracy"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, recipes, unusual, large)}
    for wanted in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[wanted](Path(scratch))
