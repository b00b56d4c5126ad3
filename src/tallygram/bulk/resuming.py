"""A folder of outputs that remembers which of them are finished, and by which job."""

import json
import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

from tallygram.bulk.job import RunReport
from tallygram.io.atomic import atomic_output
from tallygram.runtime.errors import InputError

STATE = ".tallygram"


def _read(path: Path) -> Any:
    with suppress(FileNotFoundError, ValueError):
        return json.loads(path.read_bytes())
    return None


def _write(path: Path, content: Any) -> None:
    with atomic_output(path) as file:
        file.write(json.dumps(content).encode())


def earlier_run(folder: Path, settings: dict[str, Any]) -> dict[str, Any] | None:
    """What an earlier run left for its successor. One with other settings is refused."""
    earlier = _read(folder / STATE / "job.json")
    if earlier is None or not any((folder / STATE).glob("*.done")):
        return None
    now = json.loads(json.dumps(settings))
    if changed := [name for name in now if earlier["settings"].get(name) != now[name]]:
        raise InputError(
            f"{folder} holds outputs of a run that differed in: {', '.join(changed)}. "
            "Repeat that run to resume it, or remove the folder or name another."
        )
    return earlier["carried"]


def start_run(folder: Path, settings: dict[str, Any], carried: dict[str, Any]) -> None:
    """Record a new run, and forget whatever an unknown one finished."""
    (folder / STATE).mkdir(parents=True, exist_ok=True)
    for receipt in (folder / STATE).glob("*.done"):
        receipt.unlink()
    _write(folder / STATE / "job.json", {"settings": settings, "carried": carried})


def remove_partial_files(folder: Path) -> None:
    """Those that killed processes left."""
    for path in folder.rglob(".*.partial"):
        if re.fullmatch(r"\..+\.[0-9a-f]{8}\.partial", path.name):
            path.unlink(missing_ok=True)


@dataclass(frozen=True)
class ResumableOutput:
    """An input and its output. A receipt, written last, says that the output is finished."""

    source: Path
    folder: Path
    name: Path

    @property
    def output(self) -> Path:
        return self.folder / self.name

    @property
    def _receipt(self) -> Path:
        return self.folder / STATE / f"{sha256(os.fsencode(self.name)).hexdigest()[:32]}.done"

    def stamp(self) -> list[int]:
        facts = self.source.stat()
        return [facts.st_size, facts.st_mtime_ns]

    def finish(self, stamp: list[int], report: RunReport) -> None:
        size = self.output.stat().st_size
        _write(self._receipt, {"input": stamp, "output": size, "report": vars(report)})

    def finished(self) -> RunReport | None:
        """None if the input has changed since, or the output is missing or cut."""
        receipt = _read(self._receipt)
        if not (receipt and self.output.is_file()):
            return None
        if (receipt["input"], receipt["output"]) != (self.stamp(), self.output.stat().st_size):
            return None
        counts = Counter(receipt["report"]["counts"])
        return RunReport(**receipt["report"] | {"files_resumed": 1, "counts": counts})
