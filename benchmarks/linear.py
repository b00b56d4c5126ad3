"""Default MaxEnt beside fastText and scikit-learn: `python -m benchmarks.linear [SET...]`.

fastText is timed with its defaults, its fastest setting. Its accuracy is that of its best.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import tallygram as tg
from benchmarks.best_peer import best
from benchmarks.common import print_markdown, read_split, timed
from benchmarks.peers import (
    fasttext_trainer,
    for_fasttext,
    percent_right,
    svm_pipeline,
)

SETS = "imdb", "20ng", "banking77"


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
    peers = f"SVM {theirs:.1f}; fastText at its best {best(name, 'fasttext')[0]:.1f}"
    yield [name, "Accuracy", f"{ours:.1f}", peers, f"{ours - theirs:+.1f}"]
    for peer, seconds in [("fastText", fasttext_fit), ("SVM", svm_fit)]:
        yield [name, "`fit`", f"{fit:.2f} s", f"{peer} {seconds:.2f} s", f"{seconds / fit:.1f}x"]
    for threads in (1, 2):
        model.set_params(threads=threads)
        seconds = timed(lambda: model.predict(test), 5)[0]
        rate, other = (f"{len(test) / time / 1000:,.0f}k/s" for time in (seconds, fasttext_predict))
        job = f"`predict`, {threads} thread{'s' * (threads > 1)}"
        yield [name, job, rate, f"fastText {other}", f"{fasttext_predict / seconds:.1f}x"]
    size, other = ((folder / file).stat().st_size / 1e6 for file in ("model.tgm", "bigrams.bin"))
    yield [
        name,
        "Size",
        f"{size:.0f} MB",
        f"fastText bigrams {other:.0f} MB",
        f"{other / size:.0f}x",
    ]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = (row for name in sys.argv[1:] or SETS for row in measure(name, Path(folder)))
        print_markdown(["Set", "Measure", "Tallygram", "Peer", "Gain"], rows)


if __name__ == "__main__":
    main()
