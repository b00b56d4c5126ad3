"""Precision and familiarity on realistic traffic: `python -m benchmarks.traffic [PART...]`.

The parts are missing_labels, odd_texts, ordinary, rare_label, resent and cost. Every model is
`tg.Classifier()` with no option, and none sees an example of the odd rows.
"""

import logging
import lzma
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import tallygram as tg
from benchmarks.common import Labelled, data_folder, print_markdown, read_part, read_split, timed

PRECISION = 0.95
SETS = [
    "mr",
    "subj",
    "cr",
    "mpqa",
    "trec",
    "sst1",
    "sst2",
    "imdb",
    "20ng",
    "agnews",
    "banking77",
    "langid",
    "c50",
    "liar",
    "sms_spam",
    "germeval2018",
    "zh_waimai",
]
_ENOUGH_ACCEPTED, _LEEWAY = 30, 0.1


def _subset(rows: Labelled, chosen: np.ndarray) -> Labelled:
    texts, labels = (np.array(column, object)[chosen].tolist() for column in rows)
    return texts, labels


def _routed(model: tg.Classifier, rows: Labelled, precision: float) -> tuple[np.ndarray, ...]:
    """Each row's label, whether it is accepted, and whether it is right."""
    decisions = model.decide(rows[0], precision=precision)
    given = decisions.labels[:, 0]
    return given, decisions.accepted[:, 0], given == np.array(rows[1], object)


def _labels_short(given: np.ndarray, accepted: np.ndarray, right: np.ndarray) -> tuple[int, int]:
    """Of the labels with enough accepted rows: those well short of the precision, and all."""
    shares = [
        own.mean()
        for label in set(given)
        if len(own := right[accepted & (given == label)]) >= _ENOUGH_ACCEPTED
    ]
    return sum(share < PRECISION - _LEEWAY for share in shares), len(shares)


def missing_labels() -> None:
    """Every fifth label is left out of training, but not of the test: each fifth in turn."""
    train, test = read_split("banking77")
    names, rows = sorted(set(train[1])), []
    for with_dev in (False, True):
        figures = []
        for first in range(5):
            missing = names[first::5]
            seen = _subset(train, ~np.isin(train[1], missing))
            sampled = np.arange(len(test[0])) % 3 == 0
            dev, rest = (
                (_subset(test, sampled), _subset(test, ~sampled)) if with_dev else (None, test)
            )
            given, accepted, right = _routed(tg.Classifier().fit(*seen, dev=dev), rest, PRECISION)
            covered = accepted[~np.isin(rest[1], missing)].mean()
            figures.append(
                [right[accepted].mean(), covered, *_labels_short(given, accepted, right)]
            )
        precision, covered, short, judged = np.transpose(figures)
        spans = [f"{v.mean():.1%} ({v.min():.1%} to {v.max():.1%})" for v in (precision, covered)]
        name = "A third of the traffic as `--dev`" if with_dev else "No option"
        rows.append([name, *spans, f"{short.sum():.0f} of {judged.sum():.0f}"])
    print_markdown(["", "Precision", "Known labels' rows automated", "Labels 10 short"], rows)


def _lines(corpus: str, part: str) -> list[str]:
    with lzma.open(data_folder() / corpus / f"{part}.txt.xz", "rt", encoding="utf-8") as file:
        return file.read().splitlines()


def _passages(texts: list[str], count: int = 100) -> list[str]:
    """Runs of 100 to 5,000 words, evenly spread in their logarithm."""
    words = " ".join(texts).split()
    starts = np.linspace(0, len(words) - 5000, count).astype(int)
    lengths = np.geomspace(100, 5000, count).astype(int)
    return [" ".join(words[at : at + length]) for at, length in zip(starts, lengths, strict=True)]


@cache
def _odd_texts() -> dict[str, list[str]]:
    sentences, languages = read_part("langid", "test")
    return {
        "Other languages": [
            s for s, name in zip(sentences, languages, strict=True) if name != "English"
        ][::10],
        "Small talk": Path(__file__).with_name("small_talk.txt").read_text("utf-8").splitlines(),
        "News": _passages(read_part("c50", "test")[0]),
        "Novels": _passages(_lines("novels", "test")),
    }


def _quality_rows() -> Labelled:
    """Sentences of Brown, against as many lines' worth of Usenet."""
    good = [line for line in _lines("brown", "train") if len(line) > 60][::6]
    words = " ".join(read_part("20ng", "train")[0]).split()
    starts = np.linspace(0, len(words) - 25, len(good)).astype(int)
    bad = [" ".join(words[at : at + 25]) for at in starts]
    return good + bad, ["high"] * len(good) + ["low"] * len(bad)


def odd_texts() -> None:
    """The share accepted at `--precision 0.95`, and at `--threshold 0.5` as in `filter`."""
    banking = read_split("banking77")[0]
    few = np.flatnonzero(np.isin(banking[1], sorted(set(banking[1]))[2::4][:17]))
    tasks = {
        "banking77": banking,
        "17 of its labels, 1,000 rows": _subset(
            banking, few[np.linspace(0, len(few) - 1, 1000).astype(int)]
        ),
        "Brown against Usenet": _quality_rows(),
    } | {name: read_split(name)[0] for name in ("trec", "agnews", "mr", "imdb", "20ng")}

    def rows() -> Iterator[list[str]]:
        for name, train in tasks.items():
            model = tg.Classifier().fit(*train)
            yield [name] + [
                ", ".join(
                    f"{model.decide(texts, **rule).accepted.mean():.1%}"
                    for rule in ({"precision": PRECISION}, {"threshold": 0.5})
                )
                for texts in _odd_texts().values()
            ]

    print_markdown(["Model", *_odd_texts()], rows())


def _without_familiarity(model: tg.Classifier) -> tg.Predictor:
    plain = replace(model.decision_, familiarity=None)
    return tg.Predictor.of(model.scorer_, model.classes_, plain, model.summary_, model.threads)


def ordinary() -> None:
    figures, labels = [], np.zeros(2, int)

    def rows() -> Iterator[list[str]]:
        for name in SETS:
            train, test = read_split(name)
            model = tg.Classifier().fit(*train)
            result, plain = (tg.evaluate(m, *test) for m in (model, _without_familiarity(model)))
            figures.append(
                [result.unfamiliar, result.accuracy, plain.accuracy, result.ece, plain.ece]
            )
            point, kept = result.automation(PRECISION), ["not reached", "", ""]
            if point["precision"] is not None:
                short = _labels_short(*_routed(model, test, PRECISION))
                labels[:] += short
                kept = [
                    f"{point['precision']:.1%}",
                    f"{point['coverage']:.0%}",
                    "{} of {}".format(*short),
                ]
            yield [name, *cells(figures[-1]), *kept]
        yield ["Mean", *cells(np.mean(figures, axis=0)), "", "", "{} of {}".format(*labels)]

    def cells(row: list[float]) -> list[str]:
        return [f"{row[0]:.1%}", f"{row[1]:.2%} ({row[2]:.2%})", f"{row[3]:.3f} ({row[4]:.3f})"]

    header = ["Set", "Unfamiliar", "Accuracy (without)", "ECE (without)", "Precision", "Automated"]
    print_markdown([*header, "Labels 10 short"], rows())


def rare_label() -> None:
    """One label is cut to a twentieth of its rows, and `class_weight` makes up for it."""
    rows = []
    for name, rare in (("imdb", 1), ("agnews", 0), ("20ng", 3)):
        train, test = read_split(name)
        label = sorted(set(train[1]))[rare]
        train, test = (
            _subset(part, (np.array(part[1]) != label) | (np.arange(len(part[1])) % 20 == 0))
            for part in (train, test)
        )
        model = tg.Classifier(class_weight="balanced").fit(*train)
        given, accepted, right = _routed(model, test, 0.9)
        own = right[accepted & (given == label)]
        rows.append([name, f"{right[accepted].mean():.1%}", f"{own.sum()} of {len(own)}"])
    print_markdown(
        ["Set", "Precision, asked for 90%", "The rare label's rows that are right"], rows
    )


def resent() -> None:
    """800 tickets, of which 400 are sent again. The truth is the accuracy on 3,000 new ones."""
    everything = read_split("banking77")[0]
    forms = ["{} Ref {}", "Re: {} (ticket #{})", "[{1}] {0} Please reply soon. Thanks"]
    rows = []
    for seed, form in enumerate(forms):
        random = np.random.default_rng(seed)
        order = random.permutation(len(everything[0]))
        (texts, labels), new = _subset(everything, order[:800]), _subset(everything, order[-3000:])
        again = [form.format(text, random.integers(10**5, 10**6)) for text in texts[:400]]
        model = tg.Classifier().fit(texts + again, labels + labels[:400])
        estimate = model.summary_["estimate"]["accuracy"]
        rows.append(
            [f"`{form.format('…', 123456)}`", f"{estimate:.1%}", f"{model.score(*new):.1%}"]
        )
    print_markdown(["Sent again as", "Estimate", "Truth"], rows)


def cost() -> None:
    """Prediction on one thread, beside the same model without its familiarity."""
    rows = []
    for name in ("mr", "banking77", "imdb"):
        train, (texts, _) = read_split(name)
        model = tg.Classifier().fit(*train).set_params(threads=1)
        models, texts = (model, _without_familiarity(model)), texts[:5000]
        times = [
            [timed(lambda m=m, t=texts: m.predict_proba(t))[0] for m in models] for _ in range(9)
        ]
        own, plain = np.min(times, axis=0)
        added = sum(array.nbytes for array in model.decision_.stored()[1].values())
        rows.append([name, f"{own / plain - 1:+.1%}", f"{added / 1000:.0f} kB"])
    print_markdown(["Set", "Prediction time", "Added to the file"], rows)


if __name__ == "__main__":
    logging.getLogger("tallygram").setLevel(logging.ERROR)
    parts = [missing_labels, odd_texts, ordinary, rare_label, resent, cost]
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
