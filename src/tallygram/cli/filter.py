"""`tallygram filter`."""

import json
from typing import Annotated, Any

import typer

from tallygram.cli.bulk import Data, Output, with_bulk_flags
from tallygram.cli.flags import SentencePiece
from tallygram.cli.output import print_json
from tallygram.cli.reading import with_scoring_flags
from tallygram.runtime.notes import inform

_KEEP = (
    "A condition to meet, in quotes: 'MODEL:LABEL>0.8', 'MODEL:LABEL<0.2', "
    "'MODEL:perplexity<500', 'MODEL:perplexity<30%' or 'MODEL:difference(OTHER)<0'. "
    "Repeat it for more, with the cheapest and strictest first."
)


@with_bulk_flags
@with_scoring_flags
def filter_command(
    keep: Annotated[list[str], typer.Option(metavar="MODEL:CONDITION", help=_KEEP)],
    data: Data = None,
    output: Output = None,
    scores: Annotated[bool, typer.Option("--scores", help="Add each condition's score.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Give the report as JSON.")] = False,
    sentencepiece: SentencePiece = None,
    *,
    reading: dict[str, Any],
    bulk: dict[str, Any],
) -> None:
    """Copy the records that classifiers and language models accept."""
    from tallygram.bulk.filtering import filter_files

    report = filter_files(
        data or None, keep, output, scores=scores, sentencepiece=sentencepiece, **reading, **bulk
    )
    facts = {
        "files": report.files,
        "files_resumed": report.files_resumed,
        "records": report.rows,
        "kept": report.rows_written,
        "dropped": report.counts,
        "bad_records": report.bad_records,
    }
    if not as_json:
        lines = [f"Kept {report.rows_written:,} of {report.rows:,} records."]
        lines += [f"  {name} dropped {count:,}" for name, count in report.counts.items()]
        inform("\n".join(lines))
    elif output in (None, "-"):  # Standard output is the records'.
        inform(json.dumps(facts))
    else:
        print_json(facts)
