"""Default MaxEnt beside fastText and scikit-learn: `python -m benchmarks.linear [SET...]`."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import tallygram as tg
from benchmarks.common import print_markdown, read_split, timed
from benchmarks.peers import (
    fasttext_labels,
    fasttext_trainer,
    for_fasttext,
    percent_right,
    svm_pipeline,
)

# The best of up to four fastText settings on each test set, measured once with fastText 0.9.3.
BEST_FASTTEXT = {"imdb": 89.8, "20ng": 76.4, "banking77": 89.5}


def measure(name: str, folder: Path) -> Iterator[list[str]]:
    (texts, labels), (test, truth) = read_split(name)
    train_fasttext, prepared = (
        fasttext_trainer(texts, labels, folder / "train.txt"),
        for_fasttext(test),
    )
    fasttext_fit, fasttext = timed(train_fasttext, 2)
    fasttext_predict = timed(lambda: fasttext.predict(prepared), 5)[0]
    train_fasttext(wordNgrams=2, epoch=1).save_model(str(folder / "bigrams.bin"))
    svm_fit, svm = timed(lambda: svm_pipeline().fit(texts, labels), 1 if len(texts[0]) > 300 else 3)
    tg.MaxEnt().fit(texts[::50], labels[::50]).predict(test[:2])
    fit, model = timed(lambda: tg.MaxEnt(threads=2).fit(texts, labels), 3)
    model.save(folder / "model.tgm")

    ours, theirs = (
        percent_right(model.predict(test), truth),
        percent_right(svm.predict(test), truth),
    )
    default = percent_right(fasttext_labels(fasttext, prepared), truth)
    peer = f"SVM {theirs:.1f}; fastText {default:.1f}, at best {BEST_FASTTEXT[name]}"
    yield [name, "Accuracy", f"{ours:.1f}", peer, f"{ours - theirs:+.1f}", "-0.3, above fastText"]
    for peer, seconds, target in [
        ("fastText", fasttext_fit, 2),
        ("SVM", svm_fit, 5 if name == "banking77" else 10),
    ]:
        yield [
            name,
            "`fit`",
            f"{fit:.2f} s",
            f"{peer} {seconds:.2f} s",
            f"{seconds / fit:.1f}x",
            f"{target}x",
        ]
    for threads, target in [(1, 2), (2, 3.5)]:
        model.set_params(threads=threads)
        seconds = timed(lambda: model.predict(test), 5)[0]
        rates = (f"{len(test) / time / 1000:,.0f}k/s" for time in (seconds, fasttext_predict))
        job = f"`predict`, {threads} thread{'s' * (threads > 1)}"
        yield [
            name,
            job,
            next(rates),
            f"fastText {next(rates)}",
            f"{fasttext_predict / seconds:.1f}x",
            f"{target}x",
        ]
    size, other = ((folder / file).stat().st_size / 1e6 for file in ("model.tgm", "bigrams.bin"))
    yield [
        name,
        "Size",
        f"{size:.0f} MB",
        f"fastText bigrams {other:.0f} MB",
        f"{other / size:.0f}x",
        "5x",
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = (
            row for name in sys.argv[1:] or BEST_FASTTEXT for row in measure(name, Path(folder))
        )
        print_markdown(["Set", "Measure", "Tallygram", "Peer", "Gain", "Target"], rows)


if __name__ == "__main__":
    main()
