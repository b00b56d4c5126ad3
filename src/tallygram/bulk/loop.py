"""The read-score-write loop: tables in, one output out, in order and in constant memory."""

import io
import pickle
import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from tallygram.bulk.job import Job, RunReport, Style
from tallygram.io.atomic import Approve, PathLike
from tallygram.io.batch import Batch, number_column, string_column
from tallygram.io.corpus import refuse_unmentioned_ids
from tallygram.io.lines import Fault, byte_order_mark, is_rereadable
from tallygram.io.names import listed
from tallygram.io.snapshot import check_unprotected_files
from tallygram.io.suffixes import WORKBOOKS, format_suffix
from tallygram.io.tables import write as writing
from tallygram.io.tables.folders import partition_of
from tallygram.io.tables.opening import open_table
from tallygram.io.tables.parquet import ParquetTable
from tallygram.io.tables.plain import FolderTable
from tallygram.io.tables.select import Binding, bind
from tallygram.io.tables.table import Cells, FileOptions, Hidden, Parsed, Table
from tallygram.io.tables.write import OUTPUT_FORMATS, EncodedRows, Header, OutputRows, new_writer
from tallygram.runtime.cluster import Mapper
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note
from tallygram.runtime.parallel import ordered_map

_STYLES: dict[str, Style] = {"fields": "bare", "csv": "flat", "tsv": "flat", "xlsx": "flat"}


@dataclass(frozen=True)
class Plan:
    """A job, and how to read and write for it."""

    job: Job
    options: FileOptions = field(default_factory=FileOptions)
    text: tuple[str | int, ...] = ()
    keep_columns: bool = False
    json: bool = False
    exact_cells: bool = False

    def open(self, path: PathLike) -> Any:
        names = [name for model in self.job.models for name in model.roles.names]
        given = [name for name in map(str, self.text) if not name.isdigit()]
        nested = [name for name in names if "." in name]  # JSON offers only those asked for.
        return open_table(path, self.options, given + nested if given else names, scoring=True)

    def reader(self, table: Table) -> "ChunkReader":
        models = self.job.models
        if not all(model.is_classifier for model in models):
            refuse_unmentioned_ids(table)
        # An empty line is a text, and to a language model so is an empty cell.
        skips_blank = [model.is_classifier and table.format != "lines" for model in models]
        return ChunkReader(table, [bind(table, m.roles, self.text) for m in models], skips_blank)


@dataclass(frozen=True)
class ChunkReader:
    table: Table
    bindings: list[Binding]
    skips_blank: list[bool]  # For each, whether a blank cell counts as no text.

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(n for binding in self.bindings for n in binding.columns.values()))

    def read(self, chunk: Any) -> tuple[Parsed, list[Batch], np.ndarray]:
        """The chunk, its rows for each model, and which of them have a text that could be read."""
        parsed = self.table.parse(chunk, self.columns)
        faults: list[Fault] = list(parsed.faults)
        headers, batch = self.table.repeated_headers(chunk, parsed.batch), parsed.batch
        batch = batch.emptied(headers) if headers.any() else batch
        batches = [binding.conform(batch, faults) for binding in self.bindings]
        by_line = {fault.line: fault for fault in reversed(faults)}
        readable = np.ones(len(batch), bool)
        for binding, skips_blank in zip(self.bindings, self.skips_blank, strict=True):
            readable &= ~binding.are_missing(batch, skips_blank)
        readable[np.searchsorted(parsed.batch.rows, np.array(list(by_line), np.int64))] = False
        return parsed._replace(faults=sorted(by_line.values())), batches, readable


# Looks at the inputs before the run, or takes up what an earlier run found, and returns that.
Prepare = Callable[[Plan, Sequence[PathLike], Mapper, dict[str, Any] | None], dict[str, Any]]
# A chunk's output, by folder. A job that does not sort has the one folder "".
ByFolder = dict[str, EncodedRows]


class RunStopped(Exception):
    """Another file's failure, or Ctrl-C, ended the run."""


def run(
    plan: Plan,
    inputs: Sequence[PathLike],
    output: PathLike | None,
    threads: int,
    advance: Callable[[float], None] = lambda rows: None,
    stop: threading.Event | None = None,
    approve: Approve | None = None,
) -> RunReport:
    """Write the results of all the inputs to one file, or to standard output."""
    if output is not None and format_suffix(output) == ".xlsx" and not plan.job.copies_rows:
        _check_fits_sheet(plan, inputs)
    report = RunReport()
    with ExitStack() as stack:
        out: _Output | None = None
        for path in inputs:
            with plan.open(path) as table:
                report.files += 1
                if table.is_empty and path is not inputs[-1]:
                    continue
                reader = None if table.is_empty else plan.reader(table)
                if out is None:
                    file = stack.enter_context(writing.open_output(output, approve))
                    implied = _implied_columns(table, output) if len(inputs) == 1 else []
                    out = _Output(plan, table, output, file, implied)
                    stack.enter_context(closing(out.writer))
                elif reader:
                    out.check_fit(table)
                for pieces, part in _results(out, reader, threads) if reader else ():
                    _check_going_on(stop)
                    out.writer.write(pieces[""])
                    if table.live:
                        out.writer.file.flush()
                    report.add(with_faults_listed(part))
                    advance(part.rows)
        if out is not None:
            out.writer.finish()
            report.formulas_guarded += out.writer.guarded_headings
    return report


def run_sorted(
    plan: Plan,
    source: Path,
    root: Path,
    name: Path,
    threads: int,
    stop: threading.Event | None,
    approve: Approve,
) -> RunReport:
    """Write the rows of one input to `root / folder / name`, for each folder that gets any.

    They wait in one temporary file, since thousands of labels cannot each have a compressor open.
    """
    report, offsets = RunReport(files=1), defaultdict(list)
    with plan.open(source) as table, tempfile.TemporaryFile(dir=root) as waiting:
        if table.is_empty:
            return report
        reader = plan.reader(table)
        out = _Output(plan, table, root / name, io.BytesIO(), _implied_columns(table, root / name))
        with closing(out.writer):
            for pieces, part in _results(out, reader, threads):
                _check_going_on(stop)
                for folder, (content, _) in pieces.items():
                    offsets[folder].append(waiting.tell())
                    pickle.dump(bytes(content) if type(content) is memoryview else content, waiting)
                report.add(with_faults_listed(part))
        for folder, places in offsets.items():
            (path := root / folder / name).parent.mkdir(parents=True, exist_ok=True)
            with writing.open_output(path, approve) as file, closing(out.writer_to(file)) as writer:
                for place in places:
                    _check_going_on(stop)
                    waiting.seek(place)
                    writer.write(EncodedRows(pickle.load(waiting)))
                writer.finish()
                report.formulas_guarded += writer.guarded_headings
    return report


def _check_fits_sheet(plan: Plan, inputs: Sequence[PathLike]) -> None:
    """Counting rows takes a small part of the time that writing them to a sheet would waste."""
    if len(inputs) == 1 and format_suffix(inputs[0]) in WORKBOOKS:
        return
    room, quiet = (
        writing.MAX_SHEET_ROWS - 1,
        replace(plan, options=replace(plan.options, quiet=True)),
    )
    for path in filter(is_rereadable, inputs):
        with quiet.open(path) as table:
            if (room := room - table.count_rows(room)) < 0:
                raise InputError(writing.TOO_MANY_ROWS)


def _check_going_on(stop: threading.Event | None) -> None:
    if stop is not None and stop.is_set():
        raise RunStopped
    check_unprotected_files()


def with_faults_listed(report: RunReport) -> RunReport:
    for fault in report.faults:
        note(f"Skipped {fault}")
    return report


def _implied_columns(table: Table, output: PathLike | None) -> list[str]:
    """Those that the output's own `name=value` folders give. Arrow refuses to find them twice."""
    if not (isinstance(table, ParquetTable) and output and format_suffix(output) == ".parquet"):
        return []
    return [name for name, _ in table.partition.items() & partition_of(output).items()]


def _results(
    out: "_Output", reader: ChunkReader, threads: int
) -> Iterator[tuple[ByFolder, RunReport]]:
    table, work = reader.table, partial(out.process, reader)
    chunks = table.chunks(table.names if out.own_columns else reader.columns)
    if not table.live:
        yield from ordered_map(work, chunks, threads)
        return
    for first in chunks:  # Reading ahead must never hold back an answer.
        yield from ordered_map(work, chain([first], _while_ready(table, chunks)), threads)


def _while_ready(table: Table, chunks: Iterator[Any]) -> Iterator[Any]:
    """The chunks that a fast writer has already sent."""
    while table.is_ready() and (chunk := next(chunks, None)) is not None:
        yield chunk


class _Output:
    """The format that a plan writes, as settled by the output's name and the first table."""

    def __init__(
        self, plan: Plan, table: Table, path: PathLike | None, file: BinaryIO, implied: list[str]
    ) -> None:
        self.plan, self.format = plan, _format(plan, table, path)
        self.style = _STYLES.get(self.format, "nested")
        keep = plan.keep_columns or plan.job.copies_rows or self.format == "xlsx"
        is_json = table.format == "jsonl" and self.format in ("jsonl", "json")
        self.verbatim = self.format == "records" or (keep and is_json)
        self.own_columns = keep and not self.verbatim
        types = table.types() if self.own_columns else None
        self.own = table.names if keep else list(table.key)
        self._first = table
        added = writing.free_names(plan.job.names(self.style), [*self.own, *implied])
        headings = table.headings if keep else self.own
        if self.own_columns and implied:
            stored = [name not in implied for name in self.own]
            self.own = headings = list(compress(self.own, stored))
            types = list(compress(types or (), stored))
        # Without a mark, Excel would garble the input's cells. A pipe's reader may not expect one.
        marked = keep and table.format == "delimited" and (self.verbatim or path is not None)
        mark = byte_order_mark(table.path, table.options.encoding) if marked else b""
        header = Header(self.own, headings, types, added, table.preamble, mark)
        guard = not plan.exact_cells
        self.writer_to = lambda file: new_writer(self.format, file, header, table, guard)
        self.writer: writing.Writer = self.writer_to(file)

    def check_fit(self, table: Table) -> None:
        """Rows of another file may follow only under the same columns."""
        first = self._first
        if self.verbatim:
            fits = table.format == first.format and table.spelling == first.spelling
        elif self.own_columns:
            types = table.types()
            fits = sorted(table.names) == sorted(first.names) and (
                self.format != "parquet"
                or (types == self.writer.header.types and table.names == first.names)
            )
        else:
            fits = list(table.key) == self.own
        if not fits:
            raise InputError(
                f"{table.name} ({listed(table.names, 8)}) differs from {first.name} in its columns "
                "or format, so they cannot share an output. Give -o a folder, for an output each."
            )

    def process(self, reader: ChunkReader, chunk: Any) -> tuple[ByFolder, RunReport]:
        table = reader.table
        parsed, batches, readable = reader.read(chunk)
        added, kept, counts, folders = self.plan.job.apply(batches, readable, self.style)
        own: list[Cells] = []
        records = None
        if self.verbatim and parsed.records is not None:
            records = parsed.records.column()
            if kept is None and parsed.faults:
                bad = {fault.line for fault in parsed.faults}
                lines = zip(records.to_pylist(), parsed.batch.rows.tolist(), strict=True)
                records = string_column(["" if line in bad else record for record, line in lines])
            records = _take(records, kept)
        elif self.own_columns:
            columns = dict(zip(table.names, table.originals(chunk), strict=True))
            own = [_take(columns[name], kept) for name in self.own]
        elif isinstance(table, FolderTable):
            own = [table.file_names(chunk)]
        elif table.key:
            own = list(table.parse(chunk, table.key).batch.columns.values())
        rows = OutputRows(own, added, records, _hidden_part(self._hidden(table, parsed), kept))
        parts = {"": rows} if folders is None else {f: _part(rows, at) for f, at in folders.items()}
        pieces = {folder: self.writer.render(part) for folder, part in parts.items()}
        return pieces, RunReport(
            rows=len(readable),
            rows_written=len(readable if kept is None else kept),
            counts=counts,
            folders=Counter({folder: len(at) for folder, at in (folders or {}).items()}),
            formulas_guarded=sum(piece.guarded for piece in pieces.values()),
            rows_without_text=int((~readable).sum()) - len(parsed.faults),
            bad_records=len(parsed.faults),
            faults=[str(fault.error(table.path, table.unit)) for fault in parsed.faults],
        )

    def _hidden(self, table: Table, parsed: Parsed) -> Hidden | None:
        hidden = table.hidden(parsed.batch.rows) if self.own_columns else None
        if hidden and self.format != "xlsx" and (hidden.columns or hidden.rows.any()):
            message = "the sheet has hidden rows or columns. Only an .xlsx output hides them too."
            table.note_once("hidden", int(parsed.batch.rows[0]), message)
        return hidden


def _hidden_part(hidden: Hidden | None, positions: np.ndarray | None) -> Hidden | None:
    return (
        hidden
        if hidden is None or positions is None
        else hidden._replace(rows=hidden.rows[positions])
    )


def _part(rows: OutputRows, positions: np.ndarray) -> OutputRows:
    own, added = ([_take(cells, positions) for cells in part] for part in (rows.own, rows.added))
    records = None if rows.records is None else _take(rows.records, positions)
    return rows._replace(
        own=own, added=added, records=records, hidden=_hidden_part(rows.hidden, positions)
    )


def _take(cells: Cells, kept: np.ndarray | None) -> Any:
    if kept is None:
        return cells
    if isinstance(cells, pa.Array):
        return cells.take(number_column(kept))
    return [cells[row] for row in kept.tolist()]


def _format(plan: Plan, table: Table, path: PathLike | None) -> str:
    named = None if path is None else OUTPUT_FORMATS.get(format_suffix(path))
    if plan.json and named not in (None, "jsonl", "json"):
        raise InputError(f"--json asks for JSON lines, but {path} is named for another format.")
    wanted = named or ("jsonl" if plan.json else None)
    if not plan.job.copies_rows:
        return wanted or ("tsv" if plan.keep_columns else "fields")
    own = _own_format(table)
    if (own, wanted, format_suffix(table.path)) == ("jsonl", "json", ".json"):
        wanted = own  # Many crawls call their JSON lines .json.
    as_it_is = table.unit == "line" and wanted in (None, own) and not plan.job.names("flat")
    return "records" if as_it_is else wanted or own or "tsv"


def _own_format(table: Table) -> str | None:
    if table.format == "jsonl":
        return "jsonl" if table.unit == "line" else "json"
    if table.is_empty or table.format == "delimited":
        by_delimiter = "tsv" if table.spelling[:1] == ("\t",) else "csv"
        return OUTPUT_FORMATS.get(format_suffix(table.path), by_delimiter)
    return None
