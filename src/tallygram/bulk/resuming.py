"""A folder of outputs that remembers what it wrote, from which input and by which job.

Each input has a journal in `.tallygram`. A line is added for every output just before that takes
its name, and a last line once the input is finished. Only a file that a journal shows to be ours,
and to come from the same input, is ever replaced without `--overwrite`.
"""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from tallygram.bulk.job import RunReport, file_digest
from tallygram.io.atomic import atomic_output
from tallygram.io.locks import exclusive_lock
from tallygram.io.names import listed
from tallygram.io.snapshot import FileStamp, file_stamp
from tallygram.io.suffixes import TABLES, compression_suffix
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note

STATE = ".tallygram"

_ADVICE = "Name another output folder, or add --overwrite."


@contextmanager
def only_run_in(folder: Path) -> Iterator[None]:
    (folder / STATE).mkdir(parents=True, exist_ok=True)
    with exclusive_lock(folder / STATE / "lock", wait=False) as held:
        if not held:
            raise InputError(f"Another run is writing to {folder}. Wait, or name another folder.")
        yield


def earlier_run(folder: Path, settings: dict[str, Any]) -> dict[str, Any] | None:
    """What an earlier run left for its successor. One with other settings is refused."""
    path = folder / STATE / "job.json"
    if not (path.is_file() and any(path.parent.glob("*.jsonl"))):
        return None
    earlier, now = json.loads(path.read_bytes()), json.loads(json.dumps(settings))
    if changed := [name for name in now if earlier["settings"].get(name) != now[name]]:
        raise InputError(
            f"{folder} holds outputs of a run that differed in: {', '.join(changed)}. "
            f"Repeat that run to resume it. {_ADVICE}"
        )
    return earlier["carried"]


def start_run(folder: Path, settings: dict[str, Any], carried: dict[str, Any]) -> str:
    """Record the job, and return its digest."""
    content = json.dumps({"settings": settings, "carried": carried}, sort_keys=True).encode()
    with atomic_output(folder / STATE / "job.json") as file:
        file.write(content)
    return sha256(content).hexdigest()


class _Written(NamedTuple):
    """A journal's line for one output."""

    output: str  # Below the folder.
    size: int
    modified: int
    digest: str
    source: str

    def is_intact(self, folder: Path) -> bool:
        path = folder / self.output
        if not path.is_file() or (stamp := file_stamp(path)).size != self.size:
            return False
        return stamp.modified == self.modified or file_digest(path) == self.digest


class _Finished(NamedTuple):
    """A journal's last line."""

    job: str
    source: str
    stamp: list[int]  # The input's, as it was before the work.
    digest: str
    report: dict[str, Any]

    def was_of(self, source: Path) -> bool:
        """Whether a file has this input's content, wherever it lies now."""
        then, now = FileStamp(*self.stamp), file_stamp(source)
        # A device's number differs between the machines of a cluster.
        untouched = then._replace(device=now.device) == now
        return untouched or (then.size == now.size and file_digest(source) == self.digest)


def _read_journal(path: Path) -> tuple[list[_Written], _Finished | None, bool]:
    """The outputs, the input as it was when last finished, and whether nothing came after."""
    written, finished, whole = [], None, False
    with suppress(FileNotFoundError):
        for line in path.read_bytes().split(b"\n"):
            with suppress(ValueError, TypeError):  # A line that a crash cut short.
                entry = json.loads(line)
                if whole := "job" in entry:
                    finished = _Finished(**entry)
                else:
                    written.append(_Written(**entry))
    return written, finished, whole


@dataclass(frozen=True)
class OutputShard:
    """An input and its output; or its outputs, if the job sorts rows into folders."""

    source: Path
    folder: Path
    name: Path
    overwrite: bool

    @property
    def output(self) -> Path:
        return self.folder / self.name

    @property
    def journal(self) -> Path:
        return self.folder / STATE / f"{sha256(os.fsencode(self.name)).hexdigest()[:32]}.jsonl"

    def finished(self, job: str) -> RunReport | None:
        """None if the job or the input has changed since, or an output is missing or cut."""
        written, finished, whole = _read_journal(self.journal)
        if not (finished and whole and finished.job == job):
            return None
        for entry in written:
            path = self.folder / entry.output
            if not path.is_file() or path.stat().st_size != entry.size:
                return None
        same_time = FileStamp(*finished.stamp).modified == file_stamp(self.source).modified
        if not (same_time and finished.was_of(self.source)):
            return None
        facts: Any = {k: Counter(v) if type(v) is dict else v for k, v in finished.report.items()}
        return RunReport(**facts | {"files_resumed": 1})

    def check(self, sorts_rows: bool) -> None:
        """Refuse now, rather than after the work, what is sure to be refused."""
        paths = {self.folder / entry.output for entry in _read_journal(self.journal)[0]}
        for path in sorted(paths if sorts_rows else paths | {self.output}):
            self._check_replaceable(path, None)

    def _check_replaceable(self, path: Path, new: Path | None) -> None:
        if self.overwrite or not os.path.lexists(path):
            return
        written, finished, _ = _read_journal(self.journal)
        ours = [entry for entry in written if self.folder / entry.output == path]
        if not ours:
            raise InputError(f"{path} exists, and this folder's record does not list it. {_ADVICE}")
        intact = [entry for entry in ours if entry.is_intact(self.folder)]
        source = (intact or ours)[-1].source
        is_same = os.path.realpath(source) == os.path.realpath(self.source)
        if not (
            is_same or (finished and finished.source == source and finished.was_of(self.source))
        ):
            raise InputError(f"{path} was made from {source}, not from {self.source}. {_ADVICE}")
        # Only the new file can show that a shorter one is the start of it, and nobody's edit.
        shorter = path.is_file() and path.stat().st_size < ours[-1].size
        if not (intact or (shorter and (new is None or _starts_with(new, path)))):
            raise InputError(f"{path} has been changed since it was written. {_ADVICE}")

    def approve(self, path: Path, new: Path) -> None:
        """Let the finished file `new` take the name `path`, and put that in the journal."""
        self._check_replaceable(path, new)
        stamp, name = file_stamp(new), path.relative_to(self.folder).as_posix()
        entry = _Written(name, stamp.size, stamp.modified, file_digest(new), str(self.source))
        with open(self.journal, "ab") as file:
            file.write(b"\n" + json.dumps(entry._asdict()).encode())

    def finish(self, job: str, stamp: FileStamp, outputs: list[Path], report: RunReport) -> None:
        """Remove this input's earlier outputs that are not among `outputs`, and end the journal."""
        latest = {self.folder / e.output: e for e in _read_journal(self.journal)[0]}
        for path in latest.keys() - outputs:
            self._check_replaceable(path, Path(os.devnull))
            path.unlink(missing_ok=True)
        digest = file_digest(self.source)
        if file_stamp(self.source) != stamp:  # Then the outputs are of neither version for sure.
            digest = ""
        last = _Finished(job, str(self.source), list(stamp), digest, vars(report))
        entries = [*(latest[path]._asdict() for path in outputs), last._asdict()]
        with atomic_output(self.journal) as file:
            file.write("\n".join(map(json.dumps, entries)).encode())


def _starts_with(whole: Path, start: Path) -> bool:
    with open(whole, "rb") as longer, open(start, "rb") as shorter:
        while part := shorter.read(1 << 20):
            if longer.read(len(part)) != part:
                return False
    return True


def check_other_outputs(shards: Sequence[OutputShard], job: str) -> None:
    """Refuse, or with `overwrite` remove, outputs that these inputs got under other names."""
    folder, overwrite = shards[0].folder, shards[0].overwrite
    by_source = {str(shard.source): shard for shard in shards}
    by_size, by_stem = defaultdict(list), {}
    for shard in shards:
        by_size[shard.source.stat().st_size].append(shard)
        by_stem[_without_endings(shard.source)] = shard
    orphans = []
    for journal in sorted(set((folder / STATE).glob("*.jsonl")) - {s.journal for s in shards}):
        written, finished, _ = _read_journal(journal)
        if not (left := [entry for entry in written if (folder / entry.output).exists()]):
            continue
        source, twin = Path(left[-1].source), by_source.get(left[-1].source)
        if not (twin or source.exists()):  # It was renamed, moved or recompressed; or deleted.
            alike = by_size[FileStamp(*finished.stamp).size] if finished else []
            moved = (shard for shard in alike if finished and finished.was_of(shard.source))
            twin = next(moved, None) or by_stem.get(_without_endings(source))
        if twin is None:
            if not (source.exists() and finished and finished.job == job):
                orphans.append(left[-1].output)
        elif not overwrite:
            raise InputError(
                f"{folder / left[-1].output} already has the rows of {twin.source}, which would "
                f"now be written again as {twin.name}. Remove it, or add --overwrite."
            )
        else:
            for entry in left:
                (folder / entry.output).unlink(missing_ok=True)
            journal.unlink()
    if orphans:
        note(f"{folder} keeps outputs of other jobs, or of inputs now gone: {listed(orphans, 5)}.")


def _without_endings(path: Path) -> Path:
    """`crawl/0001` for `crawl/0001.jsonl.gz`."""
    bare = path.with_suffix("") if compression_suffix(path) else path
    return bare.with_suffix("") if bare.suffix.lower() in TABLES else bare
