"""What the read-score-write loop runs, and what it reports."""

import os
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
import xxhash

from tallygram.classify.predictor import Predictor
from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch
from tallygram.io.roles import PLAIN_TEXT, Roles
from tallygram.io.snapshot import FileStamp, file_stamp
from tallygram.io.tables.table import Cells
from tallygram.loading import load
from tallygram.runtime.errors import InputError

# Results are lines with no header, flat columns, or columns that may hold lists.
Style = Literal["bare", "flat", "nested"]

MOST_LISTED_FAULTS = 1000

_loading = threading.Lock()


class LazyModel:
    """A model or its path. It travels to a worker as its path, and each worker loads it once."""

    def __init__(
        self, model: Any, sentencepiece: PathLike | None = None, device: str | None = None
    ) -> None:
        """`sentencepiece` applies if this is a language model."""
        self.path = os.path.abspath(model) if isinstance(model, str | os.PathLike) else None
        self.name = os.fspath(model) if self.path else "The model"
        self.pieces = os.path.abspath(sentencepiece) if sentencepiece else None
        self._stamp = file_stamp(model) if self.path else None
        if device is not None and not self.path:
            raise InputError("This model is loaded already. Give the device to `load` instead.")
        self.device = device
        self.use(_with_pieces(load(model, device=device) if self.path else model, self.pieces))

    def use(self, model: Any, threads: int = 1) -> None:
        """The loop brings the threads, unless the model has its own."""
        if isinstance(model, Predictor):
            parts = model.scorer_, model.classes_, model.decision_, model.summary_
            model = Predictor.of(*parts, threads)
        self.loaded = model

    @property
    def is_classifier(self) -> bool:
        return isinstance(self.loaded, Predictor)

    @property
    def roles(self) -> Roles:
        return self.loaded.scorer_.roles if self.is_classifier else PLAIN_TEXT

    @cached_property
    def digest(self) -> str:
        if self.path is None:
            raise InputError(
                "To write a folder or use a cluster, save the model and give its path."
            )
        return _digest_of_version(self.path, self.pieces, self._stamp)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("digest", "path", "name", "pieces", "device")
        }

    def __getattr__(self, name: str) -> Any:
        if name != "loaded":
            raise AttributeError(name)
        with _loading:  # On a worker, at first use: its scheduler unpickles tasks too.
            self.use(_load_once(self.path, self.pieces, self.digest, self.device))
        return self.loaded


def _with_pieces(model: Any, pieces: PathLike | None) -> Any:
    if not pieces or isinstance(model, Predictor):
        return model
    from tallygram.lm.pieces import reading_pieces

    return reading_pieces(model, pieces)


def file_digest(*paths: PathLike | None) -> str:
    digest = xxhash.xxh3_128()
    for path in filter(None, paths):
        with open(path, "rb") as file:
            while part := file.read(1 << 20):
                digest.update(part)
    return digest.hexdigest()


def _digest_of_version(path: str, pieces: str | None, stamp: FileStamp | None) -> str:
    """The digest of the model that was loaded when its file had this stamp."""
    digest = file_digest(path, pieces)
    if file_stamp(path) != stamp:
        raise InputError(f"{path} changed as the run was starting. Run it again.")
    return digest


@lru_cache(maxsize=16)
def _load_once(path: str, pieces: str | None, digest: str, device: str | None) -> Any:
    stamp, model = file_stamp(path), _with_pieces(load(path, 1, device=device), pieces)
    if _digest_of_version(path, pieces, stamp) != digest:
        raise InputError(f"{path} on a worker is not the file that the run started with.")
    return model


class ChunkResult(NamedTuple):
    added: list[Cells]  # For the kept rows.
    kept: np.ndarray | None = None  # Their positions, where not all are kept.
    counts: Counter[str] = Counter()  # noqa: RUF012
    folders: dict[str, np.ndarray] | None = None  # Of a job that sorts: positions in `kept`.


class Job(ABC):
    """Picklable, and shared by threads."""

    models: Sequence[LazyModel]
    reads_documents = False  # Whether each file of a folder per class is one row to it.
    copies_rows = False  # Whether its output is the input's rows, rather than results.
    sorts_rows = False  # Whether it says which folder each row goes to.

    @property
    def model_paths(self) -> list[str]:
        return [model.path for model in self.models if model.path]

    @abstractmethod
    def names(self, style: Style) -> list[str]:
        """The columns that it adds."""

    @abstractmethod
    def apply(self, batches: Sequence[Batch], readable: np.ndarray, style: Style) -> ChunkResult:
        """`batches` has the same rows, conformed for each model. Bad records are not `readable`."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """All that decides the output besides the models, as JSON."""


@dataclass
class RunReport:
    """What a run did. A resumed run includes the files that were finished before it.

    Attributes
    ----------
    files, files_resumed : int
        The inputs, and those of them that an earlier run had finished.
    rows, rows_written : int
        The rows read, and those that reached an output.
    counts : Counter
        From `filter_files`, the rows that each condition dropped. From `predict_files`,
        ``"needs_review"`` has the rows that got no label that may be acted on, and
        ``"unfamiliar"`` those of them that are unlike the training rows.
    unfamiliar : Counter
        From `filter_files`, the rows that were unfamiliar to each rule's classifier.
    folders : Counter
        With `sort_by`, the rows in each folder.
    formulas_guarded : int
        The cells that got an apostrophe, so that a spreadsheet would not run them.
    rows_without_text : int
        The rows that got no result, since they have no text or only repeat the header.
    bad_records : int
        The records that ``on_error="skip"`` passed over.
    faults : list of str
        The place and cause of the first 1,000 of those.

    Examples
    --------
    >>> model = tg.NaiveBayes().fit(tg.read("examples/tickets.csv"))
    >>> report = tg.predict_files(model, "examples/tickets-test.csv", "labels.csv")
    >>> report.files, report.rows, report.bad_records
    (1, 59, 0)
    """

    files: int = 0
    files_resumed: int = 0
    rows: int = 0
    rows_written: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    unfamiliar: Counter[str] = field(default_factory=Counter)
    folders: Counter[str] = field(default_factory=Counter)
    formulas_guarded: int = 0
    bad_records: int = 0
    faults: list[str] = field(default_factory=list)
    rows_without_text: int = 0

    def add(self, other: "RunReport") -> None:
        """Count another run's work as part of this one.

        Parameters
        ----------
        other : RunReport

        Examples
        --------
        >>> model = tg.NaiveBayes().fit(tg.read("examples/tickets.csv"))
        >>> total = tg.predict_files(model, "examples/tickets-test.csv", "first.csv")
        >>> total.add(tg.predict_files(model, "examples/tickets.csv", "second.csv"))
        >>> total.files
        2
        """
        for name, value in vars(other).items():
            if isinstance(value, Counter):
                getattr(self, name).update(value)
            elif name == "faults":
                self.faults += value[: MOST_LISTED_FAULTS - len(self.faults)]
            else:
                setattr(self, name, getattr(self, name) + value)
