"""`tallygram evaluate`, and how an evaluation is printed."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tallygram as tg
from tallygram.classify.analyse.options import MISTAKES
from tallygram.cli.flags import Json, Threads
from tallygram.cli.output import print_json, print_table
from tallygram.cli.reading import with_test_flags
from tallygram.cli.train import Data
from tallygram.io.atomic import check_output
from tallygram.runtime.errors import InputError

if TYPE_CHECKING:
    from tallygram.classify.analyse.results import Evaluation

ClassifierPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A saved classifier.")]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Also write a page with charts.")
]
Mistakes = Annotated[
    int, typer.Option(min=0, metavar="N", help="Mistakes that the report quotes; 0 for none.")
]

_MATRIX_CLASSES = 12  # More would not fit a terminal.
_ALL_LABELS = 20  # Past this, only the weakest are listed.
_LISTED = 10


@with_test_flags
def evaluate(
    model: ClassifierPath,
    data: Data,
    reading: dict[str, Any],
    report: Report = None,
    mistakes: Mistakes = MISTAKES,
    threads: Threads = None,
    json: Json = False,
) -> None:
    """Measure a classifier on labelled rows."""
    if report is not None:
        check_output(report, [model, *data])
    classifier = load_classifier(model, threads)
    rows = tg.read(data, like=classifier, threads=threads, **reading)
    print_evaluation(tg.evaluate(classifier, rows, report=report, mistakes=mistakes), json)


def load_classifier(path: Path, threads: int | None) -> "tg.Predictor":
    model = tg.load(path, threads)
    if not isinstance(model, tg.Predictor):
        raise InputError(f"{path} is a language model. Its commands are under `tallygram lm`.")
    return model


def interval_text(interval: tuple[float, float]) -> str:
    return "{:.1%} to {:.1%}".format(*interval)


def print_evaluation(result: "Evaluation", json: bool) -> None:
    if json:
        print_json(result.to_json())
        return
    _print_summary(result)
    for section in (_print_automation, _print_labels, _print_confusion):
        print()
        section(result)


def _print_labels(result: "Evaluation") -> None:
    from tallygram.classify.analyse.results import weakest_first

    labels, title = list(result.per_class.items()), "Label"
    if are_many := len(labels) > _ALL_LABELS:
        title = f"Weakest {_LISTED} of {len(labels):,} labels"
        labels = weakest_first(result)[:_LISTED]
    rows = (
        [label, f"{row['support']:,}", *(f"{row[m]:.1%}" for m in ("precision", "recall", "f1"))]
        for label, row in labels
    )
    print_table([title, "Rows", "Precision", "Recall", "F1"], rows)
    if are_many:
        print("--report and --json list every label.")


def _print_confusion(result: "Evaluation") -> None:
    shown = result.counts.present.nonzero()[0]
    if len(shown) > _MATRIX_CLASSES or result.multilabel:
        pairs = [(true, given, f"{n:,}") for true, given, n in result.confusions(_LISTED)]
        if pairs:
            print_table(["Commonest confusions", "Predicted as", "Rows"], pairs, left=2)
        return
    names = columns = [str(result.classes[at]) for at in shown]
    if sum(map(len, names)) > 60:
        columns = [str(number) for number in range(1, len(names) + 1)]
        names = [f"{number:>2} {name}" for number, name in zip(columns, names, strict=True)]
    counts = result.confusion[shown][:, shown].toarray().tolist()
    rows = ([name, *(n or "." for n in row)] for name, row in zip(names, counts, strict=True))
    print_table(["True \\ predicted", *columns], rows)


def _print_automation(result: "Evaluation") -> None:
    from tallygram.classify.analyse.results import TARGET_PRECISIONS, threshold_text

    def cells(point: dict[str, Any]) -> list[str]:
        if point["threshold"] is None:
            return ["not reached", "-", "-"]
        precision = "-" if point["precision"] is None else f"{point['precision']:.1%}"
        return [f"{point['coverage']:.1%}", threshold_text(point["threshold"]), precision]

    points, figures = (
        list(map(result.automation, TARGET_PRECISIONS)),
        ["Rows automated", "Threshold", "Precision here"],
    )
    if points[0]["held_out"]:
        rows = [[f"{point['target']:.0%}", *cells(point)] for point in points]
        print_table(["Precision wanted", *figures], rows)
        print("That is predict --precision. For traffic just like these rows, --threshold gives:")
    rows = [[f"{point['target']:.0%}", *cells(point["from_these_rows"])] for point in points]
    print_table(["Precision wanted", *figures], rows)


def _print_summary(result: "Evaluation") -> None:
    spread = f"95% interval: {interval_text(result.accuracy_interval)}"
    if len(by_fold := result.fold_accuracies) > 1:
        spread += f"; {len(by_fold)} folds: {interval_text((min(by_fold), max(by_fold)))}"
    verdict = ["Exact match" if result.multilabel else "Accuracy", f"{result.accuracy:.1%}", spread]
    rows = [
        ["Precision at 1", f"{result.precision_at_1:.1%}", ""] if result.multilabel else [],
        ["Micro-F1", f"{result.micro_f1:.1%}", ""] if result.multilabel else [],
        ["Macro-F1", f"{result.macro_f1:.1%}", ""],
        ["Log loss", f"{result.log_loss:.3f}", ""],
        ["Calibration error", f"{result.ece:.3f}", ""],
        ["Unfamiliar rows", f"{result.unfamiliar:.1%}", ""],
        ["Rows", f"{result.rows:,}", ""],
    ]
    print_table(verdict, rows, left=3)
