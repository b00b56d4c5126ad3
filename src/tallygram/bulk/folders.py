"""Running a job into a folder, with an output for each input."""

import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from typing import Any

from tallygram.bulk import loop, resuming
from tallygram.bulk.job import RunReport
from tallygram.bulk.loop import Plan, Prepare
from tallygram.bulk.resuming import OutputShard
from tallygram.io.atomic import PathLike
from tallygram.io.lines import is_rereadable
from tallygram.io.snapshot import file_stamp
from tallygram.io.suffixes import ARROW, WORKBOOKS, compression_suffix, format_suffix
from tallygram.io.tables.folders import data_files
from tallygram.io.tables.write import OUTPUT_FORMATS
from tallygram.io.temporary import remove_partial_files
from tallygram.runtime.cluster import Mapper, task_map
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform, progress


def shards_of(
    plan: Plan, given: Sequence[PathLike], folder: Path, overwrite: bool
) -> list[OutputShard]:
    """Outputs keep the inputs' names, and their folders below the one that all share."""
    if not all(map(is_rereadable, given)):
        raise InputError("An output folder needs named input files, not a pipe.")
    if plan.options.whole_files:
        raise InputError("With --delimiter file each file is a row, so give -o a file's name.")
    folder, paths = folder.resolve(), [Path(os.path.abspath(path)) for path in given]
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in paths])
    sources = [
        file
        for path in paths
        for file in (data_files(path, plan.options) if path.is_dir() else [path])
    ]
    if folder not in (path.resolve() for path in paths):  # Earlier outputs are not inputs.
        named = set(paths)
        sources = [s for s in sources if s in named or folder not in s.resolve().parents]
    taken = {path.resolve(strict=True) for path in [*sources, *map(Path, plan.job.model_paths)]}
    shards: dict[Path, OutputShard] = {}
    for source in dict.fromkeys(sources):
        shard = OutputShard(source, folder, _output_name(plan, source.relative_to(root)), overwrite)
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
    packing = name.suffix if compression_suffix(name) else ""
    if plan.json:
        wanted = ".jsonl"
    elif suffix in ARROW:
        wanted = ".parquet"
    elif suffix in OUTPUT_FORMATS:
        wanted = ".jsonl" if suffix == ".json" and not plan.job.copies_rows else suffix
    else:
        wanted = ".xlsx" if suffix in WORKBOOKS else suffix if plan.job.copies_rows else ".tsv"
    if wanted == suffix:
        return name
    stem = name.name.removesuffix(packing)
    if suffix in (*OUTPUT_FORMATS, *WORKBOOKS, *ARROW, ".txt"):
        stem = stem[: -len(suffix)]
    return name.with_name(stem + wanted + packing)


def run_each(
    plan: Plan, shards: list[OutputShard], prepare: Prepare, threads: int, cluster: str | None
) -> RunReport:
    folder, settings = shards[0].folder, _settings(plan)
    if not (folder / resuming.STATE).exists():  # Leave no trace in a folder that is refused.
        for shard in shards:
            shard.check(plan.job.sorts_rows)
    with resuming.only_run_in(folder), task_map(cluster, threads) as map_tasks:
        earlier = None if shards[0].overwrite else resuming.earlier_run(folder, settings)
        carried = prepare(plan, [shard.source for shard in shards], map_tasks, earlier)
        job = resuming.start_run(folder, settings, carried)
        report, left = RunReport(), []
        for shard in shards:
            if (done := shard.finished(job)) and (plan.options.tolerant or not done.bad_records):
                report.add(done)
            else:
                shard.check(plan.job.sorts_rows)
                left.append(shard)
        resuming.check_other_outputs(shards, job)
        if report.files:
            inform(f"Resuming: {report.files:,} of {len(shards):,} files are finished already.")
        remove_partial_files(folder)
        report.add(_run_all(plan, job, left, map_tasks, threads, cluster is not None))
        remove_partial_files(folder)  # Those of workers that died.
    return report


def _settings(plan: Plan) -> dict[str, Any]:
    """All that decides what the outputs hold."""
    own = (field.name for field in fields(plan) if field.name not in ("job", "options"))
    settings = {name: getattr(plan, name) for name in own}
    settings |= asdict(plan.options) | plan.job.settings()
    settings["models"] = [model.digest for model in plan.job.models]
    del settings["tolerant"]  # A run that stopped at a bad record can go on past it.
    return settings


def _run_all(
    plan: Plan, job: str, shards: list[OutputShard], map_tasks: Mapper, threads: int, remote: bool
) -> RunReport:
    # The largest go first, so that no worker is left with one at the end.
    shards = sorted(shards, key=lambda shard: -shard.source.stat().st_size)
    run, report, stop = partial(_run_shard, plan, job), RunReport(), threading.Event()
    parts: Iterable[RunReport]
    if remote:
        parts = map(loop.with_faults_listed, map_tasks(partial(run, 1, None), shards))
    elif len(shards) >= 4 * threads:  # Enough files to keep a thread each busy.
        parts = map_tasks(partial(run, 1, stop), shards)
    else:
        parts = map(partial(run, threads, None), shards)
    try:
        with progress("Files", len(shards)) as advance:
            for part in parts:
                report.add(part)
                advance(1)
    finally:
        stop.set()
    return report


def _run_shard(
    plan: Plan, job: str, threads: int, stop: threading.Event | None, shard: OutputShard
) -> RunReport:
    stamp = file_stamp(shard.source)
    if plan.job.sorts_rows:
        places = shard.source, shard.folder, shard.name
        report = loop.run_sorted(plan, *places, threads, stop, shard.approve)
        outputs = [shard.folder / folder / shard.name for folder in report.folders]
    else:
        shard.output.parent.mkdir(parents=True, exist_ok=True)
        report = loop.run(
            plan, [shard.source], shard.output, threads, stop=stop, approve=shard.approve
        )
        outputs = [shard.output]
    shard.finish(job, stamp, outputs, report)
    return report
