"""`tallygram filter`."""

import json
from typing import Annotated, Any

import typer

from tallygram.cli.bulk import Data, Output, with_bulk_flags
from tallygram.cli.flags import SentencePiece
from tallygram.cli.output import print_json
from tallygram.cli.reading import with_scoring_flags
from tallygram.runtime.notes import inform

_FOLDERS_SHOWN = 20
_KEEP = (
    "A condition to meet, in quotes: 'MODEL:LABEL>0.8', 'MODEL:LABEL|LABEL<0.2', "
    "'MODEL:LABEL in highest 10%', 'MODEL:perplexity<500', 'MODEL:perplexity in lowest 30%' or "
    "'MODEL:difference(OTHER)<0'. Repeat it for more, with the cheapest and strictest first."
)
_SORT_BY = (
    "Make a folder for each of a classifier's labels: MODEL. Or for each bucket, from the lowest "
    "scores up: 'MODEL:perplexity in head,middle,tail'. Repeat it for folders within folders."
)


@with_bulk_flags
@with_scoring_flags
def filter_command(
    data: Data = None,
    keep: Annotated[list[str] | None, typer.Option(metavar="MODEL:CONDITION", help=_KEEP)] = None,
    sort_by: Annotated[list[str] | None, typer.Option(metavar="MODEL", help=_SORT_BY)] = None,
    output: Output = None,
    scores: Annotated[bool, typer.Option("--scores", help="Add each condition's score.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Give the report as JSON.")] = False,
    sentencepiece: SentencePiece = None,
    *,
    reading: dict[str, Any],
    bulk: dict[str, Any],
) -> None:
    """Copy the records that classifiers and language models accept, or sort them."""
    from tallygram.bulk.filtering import filter_files

    chosen: dict[str, Any] = {
        "sort_by": sort_by or (),
        "scores": scores,
        "sentencepiece": sentencepiece,
    }
    report = filter_files(data or None, keep or (), output, **chosen, **reading, **bulk)
    facts: dict[str, Any] = {
        "files": report.files,
        "files_resumed": report.files_resumed,
        "records": report.rows,
        "kept": report.rows_written,
        "dropped": report.counts,
        "unfamiliar": report.unfamiliar,
        "bad_records": report.bad_records,
    }
    if sort_by:
        facts["folders"] = dict(report.folders.most_common())
    if not as_json:
        lines = [f"Kept {report.rows_written:,} of {report.rows:,} records."]
        for name, count in report.counts.items():
            unfamiliar = report.unfamiliar[name]
            apart = f", of which {unfamiliar:,} as unfamiliar" if unfamiliar else ""
            lines.append(f"  {name} dropped {count:,}{apart}")
        largest = report.folders.most_common(_FOLDERS_SHOWN)
        lines += [f"  {folder}/ has {count:,}" for folder, count in largest]
        if others := len(report.folders) - len(largest):
            lines.append(f"  and {others:,} smaller folders")
        inform("\n".join(lines))
    elif output in (None, "-"):  # Standard output is the records'.
        inform(json.dumps(facts))
    else:
        print_json(facts)
