"""Running a job over files: into one output, or into a folder with an output for each."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tallygram.bulk import loop
from tallygram.bulk.folders import run_each, shards_of
from tallygram.bulk.job import Job, RunReport
from tallygram.bulk.loop import Plan, Prepare
from tallygram.bulk.replacing import replacing
from tallygram.io.atomic import PathLike, check_output
from tallygram.io.lines import STDIN, is_rereadable
from tallygram.io.output_names import check_name
from tallygram.io.suffixes import ARROW, TABLES, WORKBOOKS, format_suffix
from tallygram.io.tables.folders import table_paths
from tallygram.io.tables.table import FileOptions
from tallygram.io.tables.write import OUTPUT_FORMATS
from tallygram.runtime.cluster import task_map
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note, progress
from tallygram.runtime.parallel import thread_count

Paths = PathLike | Iterable[PathLike]


def run_job(
    job: Job,
    data: Paths | None,
    output: PathLike | None,
    prepare: Prepare = lambda *_: {},
    *,
    text: str | int | Sequence[str | int] | None = None,
    keep_columns: bool = False,
    json: bool = False,
    exact_cells: bool = False,
    overwrite: bool = False,
    on_error: str = "stop",
    threads: int | None = None,
    cluster: str | None = None,
    **file_options: Any,
) -> RunReport:
    """Read `data`, or standard input, and write `output`, or standard output."""
    if on_error not in ("stop", "skip"):
        raise InputError(f"--on-error takes stop or skip; got {on_error!r}.")
    options = FileOptions(**file_options, tolerant=on_error == "skip")
    texts = (text,) if isinstance(text, str | int) else tuple(text or ())
    plan, threads = (
        Plan(job, options, texts, keep_columns, json, exact_cells),
        thread_count(threads),
    )
    given = (
        [data] if isinstance(data, str | os.PathLike) else [STDIN] if data is None else list(data)
    )
    if not given:
        raise InputError("Name at least one file to read.")
    threads = _share_threads(job, threads)
    output = None if output == STDIN else output
    if job.sorts_rows and (output is None or _is_file_name(output)):
        raise InputError("--sort-by makes folders, so give -o a folder, such as sorted/.")
    if output is not None and (job.sorts_rows or _is_folder(output, given)):
        shards = shards_of(plan, given, Path(output), overwrite)
        _note_lines(plan, given, [shard.source for shard in shards])
        report = run_each(plan, shards, prepare, threads, cluster)
    else:
        report = _run_together(plan, given, output, overwrite, prepare, threads, cluster)
    if report.formulas_guarded:
        note(
            f"Put an apostrophe before {report.formulas_guarded:,} of the cells, which a "
            "spreadsheet would have run as formulas. --exact-cells leaves them as they are."
        )
    if report.bad_records:
        note(f"Skipped {report.bad_records:,} of the {report.rows:,} records as unreadable.")
    if report.rows_without_text:
        fate = "are left out" if job.copies_rows else "get no result"
        note(f"Rows with no text {fate}: {report.rows_without_text:,} of {report.rows:,}.")
    return report


def _share_threads(job: Job, threads: int) -> int:
    """The loop's threads: one, if a model has threads of its own."""
    own = [m for m in job.models if m.is_classifier and m.loaded.scorer_.has_own_threads]
    for model in own:
        model.use(model.loaded, threads)
    return 1 if own else threads


def _is_folder(output: PathLike, given: Sequence[PathLike]) -> bool:
    if os.fspath(output).endswith(("/", os.sep)) or os.path.isdir(output):
        return True
    many = len(given) > 1 or os.path.isdir(given[0])
    return many and not Path(output).suffix and not os.path.exists(output)


def _is_file_name(output: PathLike) -> bool:
    return os.path.isfile(output) or (format_suffix(output) in TABLES and not os.path.isdir(output))


def _note_lines(plan: Plan, given: Sequence[PathLike], inputs: Sequence[PathLike]) -> None:
    """Nothing in them tells a set of documents from shards that have a text a line."""
    plain = [path for path in inputs if format_suffix(path) not in TABLES and os.path.isfile(path)]
    several = len(plain) > 1 or (plain and plain[0] not in given and any(map(os.path.isdir, given)))
    if several and plan.options.delimiter is None and not plan.text:
        note(
            f"Reading files such as {Path(plain[0]).name} line by line. If each file is one text, "
            "add --delimiter file."
        )


def _run_together(
    plan: Plan,
    given: Sequence[PathLike],
    output: PathLike | None,
    overwrite: bool,
    prepare: Prepare,
    threads: int,
    cluster: str | None,
) -> RunReport:
    inputs = (
        given
        if plan.options.whole_files
        else table_paths(given, plan.job.reads_documents, plan.options)
    )
    _note_lines(plan, given, inputs)
    if output is not None:
        check_output(output, [*given, *inputs, *plan.job.model_paths], overwrite)
        if format_suffix(output) in set(WORKBOOKS) - {".xlsx"}:
            raise InputError(f"Cannot write {output}: the only kind of workbook written is .xlsx.")
        own = [s for s in map(format_suffix, inputs) if plan.job.copies_rows and s not in ARROW]
        check_name(output, *dict.fromkeys([*OUTPUT_FORMATS, ".txt", *own]), compressible=True)
    if cluster is not None:
        if output is None or not all(map(is_rereadable, inputs)):
            raise InputError("With --cluster, name files for the workers to read, and give -o.")
        inputs, output = [os.path.abspath(path) for path in inputs], os.path.abspath(output)
    with replacing(output, plan, overwrite), task_map(cluster, threads) as map_tasks:
        prepare(plan, inputs, map_tasks, None)
        if cluster is not None:
            (report,) = map_tasks(partial(loop.run, plan, inputs, threads=1), [output])
            return loop.with_faults_listed(report)
        shown = output is not None and all(map(is_rereadable, inputs))
        if not shown:  # A bar would get between the results, or in the way of typing.
            return loop.run(plan, inputs, output, threads)
        with progress("Scoring") as advance:
            return loop.run(plan, inputs, output, threads, advance)
