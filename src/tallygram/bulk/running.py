"""Running a job over files: into one output, or into a folder with an output for each."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from typing import Any

from tallygram.bulk import loop, resuming
from tallygram.bulk.job import Job, RunReport
from tallygram.bulk.loop import Plan
from tallygram.bulk.resuming import ResumableOutput
from tallygram.io.atomic import PathLike, check_output
from tallygram.io.lines import COMPRESSIONS, STDIN, is_rereadable
from tallygram.io.suffixes import TABLES, WORKBOOKS, format_suffix
from tallygram.io.tables.folders import data_files, table_paths
from tallygram.io.tables.table import FileOptions
from tallygram.io.tables.write import OUTPUT_FORMATS
from tallygram.runtime.cluster import Mapper, task_map
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform, note, progress
from tallygram.runtime.parallel import thread_count

Paths = PathLike | Iterable[PathLike]

# Looks at the inputs before the run, or takes up what an earlier run found, and returns that.
Prepare = Callable[[Plan, Sequence[PathLike], Mapper, dict[str, Any] | None], dict[str, Any]]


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
    if output is not None and _is_folder(output, given):
        shards = _shards(plan, given, Path(output))
        _note_lines(plan, given, [shard.source for shard in shards])
        report = _run_each(plan, shards, prepare, threads, cluster)
    else:
        report = _run_together(plan, given, output, prepare, threads, cluster)
    if report.formulas_guarded:
        note(
            f"Put an apostrophe before {report.formulas_guarded:,} of the cells, which a "
            "spreadsheet would have run as formulas. --exact-cells leaves them as they are."
        )
    if report.bad_records:
        note(f"Skipped {report.bad_records:,} of the {report.rows:,} records as unreadable.")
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


def _model_paths(job: Job) -> list[str]:
    return [model.path for model in job.models if model.path]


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
    prepare: Prepare,
    threads: int,
    cluster: str | None,
) -> RunReport:
    inputs = given if plan.options.whole_files else table_paths(given, plan.job.reads_documents)
    _note_lines(plan, given, inputs)
    if output is not None:
        check_output(output, [*given, *inputs, *_model_paths(plan.job)])
        if format_suffix(output) in set(WORKBOOKS) - {".xlsx"}:
            raise InputError(f"Cannot write {output}: the only kind of workbook written is .xlsx.")
    if cluster is not None:
        if output is None or not all(map(is_rereadable, inputs)):
            raise InputError("With --cluster, name files for the workers to read, and give -o.")
        inputs, output = [os.path.abspath(path) for path in inputs], os.path.abspath(output)
    with task_map(cluster, threads) as map_tasks:
        prepare(plan, inputs, map_tasks, None)
        if cluster is not None:
            (report,) = map_tasks(partial(loop.run, plan, inputs, threads=1), [output])
            return _with_faults_listed(report)
        shown = output is not None and all(map(is_rereadable, inputs))
        if not shown:  # A bar would get between the results, or in the way of typing.
            return loop.run(plan, inputs, output, threads)
        with progress("Scoring") as advance:
            return loop.run(plan, inputs, output, threads, advance)


def _with_faults_listed(report: RunReport) -> RunReport:
    for fault in report.faults:
        note(f"Skipped {fault}")
    return report


def _shards(plan: Plan, given: Sequence[PathLike], folder: Path) -> list[ResumableOutput]:
    """Outputs keep the inputs' names, and their folders below the one that all share."""
    if not all(map(is_rereadable, given)):
        raise InputError("An output folder needs named input files, not a pipe.")
    if plan.options.whole_files:
        raise InputError("With --delimiter file each file is a row, so give -o a file's name.")
    folder, paths = folder.resolve(), [Path(os.path.abspath(path)) for path in given]
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in paths])
    sources = [file for path in paths for file in (data_files(path) if path.is_dir() else [path])]
    if folder not in (path.resolve() for path in paths):  # Earlier outputs are not inputs.
        named = set(paths)
        sources = [s for s in sources if s in named or folder not in s.resolve().parents]
    taken = {path.resolve(strict=True) for path in [*sources, *map(Path, _model_paths(plan.job))]}
    shards: dict[Path, ResumableOutput] = {}
    for source in dict.fromkeys(sources):
        shard = ResumableOutput(source, folder, _output_name(plan, source.relative_to(root)))
        if shard.output.resolve() in taken:
            raise InputError(f"{shard.output} is an input too. Choose another output folder.")
        if (other := shards.setdefault(shard.output, shard)) is not shard:
            raise InputError(f"{other.source} and {source} would both write {shard.output}.")
    if not shards:
        raise InputError(f"All the input files are inside the output folder, {folder}.")
    return list(shards.values())


def _output_name(plan: Plan, name: Path) -> Path:
    """The input's own name, unless the output's format has to differ."""
    suffix = format_suffix(name)
    packing = name.suffix if name.suffix.lower() in COMPRESSIONS else ""
    if plan.json:
        wanted = ".jsonl"
    elif suffix in OUTPUT_FORMATS:
        wanted = ".jsonl" if suffix == ".json" and not plan.job.copies_rows else suffix
    else:
        wanted = ".xlsx" if suffix in WORKBOOKS else suffix if plan.job.copies_rows else ".tsv"
    if wanted == suffix:
        return name
    stem = name.name.removesuffix(packing)
    if suffix in (*OUTPUT_FORMATS, *WORKBOOKS, ".txt"):
        stem = stem[: -len(suffix)]
    return name.with_name(stem + wanted + packing)


def _run_each(
    plan: Plan, shards: list[ResumableOutput], prepare: Prepare, threads: int, cluster: str | None
) -> RunReport:
    folder, report = shards[0].folder, RunReport()
    settings = {
        f.name: getattr(plan, f.name) for f in fields(plan) if f.name not in ("job", "options")
    }
    settings |= asdict(plan.options) | plan.job.settings()
    settings["models"] = [model.digest for model in plan.job.models]
    del settings["tolerant"]  # A run that stopped at a bad record can go on past it.
    earlier = resuming.earlier_run(folder, settings)
    with task_map(cluster, threads) as map_tasks:
        carried = prepare(plan, [shard.source for shard in shards], map_tasks, earlier)
        if earlier is None:
            resuming.start_run(folder, settings, carried)
        resuming.remove_partial_files(folder)
        left = []
        for shard in shards:
            if (done := shard.finished()) and (plan.options.tolerant or not done.bad_records):
                report.add(done)
            else:
                left.append(shard)
        if report.files:
            inform(f"Resuming: {report.files:,} of {len(shards):,} files are finished already.")
        # The largest go first, so that no worker is left with one at the end.
        left.sort(key=lambda shard: -shard.stamp()[0])
        stop = threading.Event()
        reports: Iterable[RunReport]
        if cluster is not None:
            reports = map(_with_faults_listed, map_tasks(partial(_run_shard, plan, 1, None), left))
        elif len(left) >= 4 * threads:
            reports = map_tasks(partial(_run_shard, plan, 1, stop), left)
        else:
            reports = map(partial(_run_shard, plan, threads, None), left)
        try:
            with progress("Files", len(left)) as advance:
                for part in reports:
                    report.add(part)
                    advance(1)
        finally:
            stop.set()
    resuming.remove_partial_files(folder)
    return report


def _run_shard(
    plan: Plan, threads: int, stop: threading.Event | None, shard: ResumableOutput
) -> RunReport:
    stamp = shard.stamp()
    shard.output.parent.mkdir(parents=True, exist_ok=True)
    report = loop.run(plan, [shard.source], shard.output, threads, stop=stop)
    shard.finish(stamp, report)
    return report
