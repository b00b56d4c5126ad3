"""`tallygram audit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import tallygram as tg
from tallygram.classify.analyse.options import AUDIT_MODEL, QUICK_FOLDS
from tallygram.cli.cv import Folds, read_like
from tallygram.cli.flags import Json, Seed, Threads
from tallygram.cli.output import print_json, print_table
from tallygram.cli.reading import with_training_flags
from tallygram.cli.train import Data, Model, learner_from, with_model_flags

if TYPE_CHECKING:
    from tallygram.classify.analyse.audit import Finding

_TITLES = {
    "suspects": "Rows whose label may be wrong",
    "conflicts": "Rows whose text also has another label",
    "shared": "Test rows whose text is in the training data, or nearly",
    "near_duplicates": "Rows that nearly repeat an earlier row",
}
_TEXT_WIDTH = 70


@with_model_flags
@with_training_flags
def audit(
    data: Data,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Test rows to look for in the data.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Write a sheet for --corrections."),
    ] = None,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="Rows of each kind to print.")] = 20,
    model: Model = AUDIT_MODEL,
    folds: Folds = QUICK_FOLDS,
    seed: Seed = 0,
    threads: Threads = None,
    json: Json = False,
    *,
    reading: dict[str, Any],
    options: dict[str, Any],
) -> None:
    """Find wrong labels, conflicting or near duplicates, and test texts that were trained on."""
    if output is not None:
        from tallygram.classify.few_labels.sheets import check_sheet_output

        check_sheet_output(output, [*data, *filter(None, [test, options.get("vectors")])])
    learner = learner_from(model, options, seed, threads)
    rows = tg.read(data, **reading, threads=threads)
    test_rows = read_like(rows, test, reading, threads)
    result = tg.audit(rows, test=test_rows, learner=learner, folds=folds)
    if output is not None:
        result.save(output)
    found = {name: getattr(result, name) for name in _TITLES if name != "shared" or test}
    if json:
        counts = {name: getattr(result, name) for name in ("rows", "worth_reading", "likely_wrong")}
        print_json(counts | {k: [f._asdict() for f in v] for k, v in found.items()})
        return
    for at, (name, findings) in enumerate(found.items()):
        more = f" (the first {top:,} follow)" if len(findings) > top else ""
        print("\n" * bool(at) + f"{_TITLES[name]}: {len(findings):,}{more}")
        if findings and name == "suspects" and result.worth_reading is not None:
            print(_how_far(result.worth_reading, result.likely_wrong))
        if findings:
            _print_findings(findings[:top], len(data) > 1 or data[0].is_dir() or name == "shared")


def _how_far(worth_reading: int, likely_wrong: int | None) -> str:
    if not worth_reading:
        return "None stands out from the model's own mistakes. A repeated confusion would not."
    return f"Worth reading: the first {worth_reading:,}, of which about {likely_wrong:,} are wrong."


def _print_findings(findings: list["Finding"], with_files: bool) -> None:
    def place(file: str | None, row: int | None) -> str:
        return f"{file}:{row}" if with_files else str(row)

    def names(label: Any) -> Any:
        return (", ".join(map(str, label)) or "-") if isinstance(label, list) else label

    rows, are_suspects = [], findings[0].probability is not None
    for found in findings:
        text = " ".join(found.text.split())
        text = text if len(text) <= _TEXT_WIDTH else text[: _TEXT_WIDTH - 3] + "..."
        if are_suspects:
            middle = [names(found.suggested), f"{found.probability:.2%}"]
        else:
            middle = [place(found.other_file, found.other_row), names(found.other_label)]
        rows.append([place(found.file, found.row), names(found.label), *middle, text])
    middle = ["Suggested", "P(label)"] if are_suspects else ["Same as", "Labelled"]
    print_table(["Row", "Label", *middle, "Text"], rows, left=5)
