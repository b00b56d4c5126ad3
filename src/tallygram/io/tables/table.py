"""What every kind of table gives its readers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch
from tallygram.io.infer.header import Layout, Row, filled
from tallygram.io.infer.values import SPELLINGS
from tallygram.io.lines import Fault, source_name
from tallygram.io.utf8 import Utf8
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note
from tallygram.runtime.parallel import ordered_map

SAMPLE_ROWS = 1000

# A column for a writer: typed as a whole, or cell by cell as in a workbook.
Cells: TypeAlias = pa.Array | list[Any]


@dataclass(frozen=True)
class FileOptions:
    """How to read files. What is left as None is worked out from each file."""

    encoding: str = "utf-8"
    sheet: str | int | None = None
    delimiter: str | None = None  # A character, "tab", "none" (a text a line) or "file".
    header: bool | None = None
    decimal: str | None = None  # "." or ",", for a column such as 1,234 that does not show it.
    dates: str | None = None  # "day-first" or "month-first", likewise.
    tolerant: bool = False  # Whether a bad record becomes an empty row and a `Fault`.
    quiet: bool = False  # For a second reading, whose notes would repeat the first's.

    def __post_init__(self) -> None:
        for flag, kind in (("decimal", "number"), ("dates", "date")):
            if self.spellings[kind] not in (None, *SPELLINGS[kind]):
                choices = " or ".join(map(repr, SPELLINGS[kind]))
                raise InputError(f"--{flag} takes {choices}; got {self.spellings[kind]!r}.")

    @property
    def whole_files(self) -> bool:
        return self.delimiter == "file"

    @property
    def spellings(self) -> dict[str, str | None]:
        return {"number": self.decimal, "date": self.dates}


class Parsed(NamedTuple):
    batch: Batch
    faults: Sequence[Fault] = ()  # Each at the number of its row.
    records: Utf8 | None = None  # Each row as a text file spells it, line end included.


class Table(ABC):
    """An open table, to be read once. Empty rows are rows, and no cell changes its spelling.

    Cutting it into chunks is serial. Chunks can be parsed on any thread.
    """

    format: str
    names: list[str]
    unit = "line"  # What `Batch.rows` counts.
    has_header = True
    live = False  # Whether the next row may be a long time coming.
    is_ready: Callable[[], bool]  # Whether, though live, more rows are here already.
    is_empty = False  # Whether the file holds nothing, not even a header.
    preamble = b""  # The header, as a text file spells it.
    spelling: tuple[Any, ...] = ()  # Equal for tables whose records may follow one another.

    def __init__(self, path: PathLike, options: FileOptions, chunks: Iterator[Any]) -> None:
        self.path, self.name, self.options = path, source_name(path), options
        self._chunks = chunks
        self._noted: set[str] = set()

    @abstractmethod
    def _parse(self, chunk: Any, columns: Sequence[str]) -> Parsed: ...

    def chunks(self, columns: Sequence[str]) -> Iterator[Any]:
        return self._chunks

    def parse(self, chunk: Any, columns: Sequence[str]) -> Parsed:
        parsed = self._parse(chunk, columns)
        if parsed.faults and not self.options.tolerant:
            raise min(parsed.faults).error(self.path, self.unit)
        return parsed

    def batches(
        self, columns: Sequence[str] | None = None, threads: int | None = 1
    ) -> Iterator[Batch]:
        columns = self.names if columns is None else columns
        parse = partial(self.parse, columns=columns)
        for parsed in ordered_map(parse, self.chunks(columns), threads):
            yield parsed.batch

    @cached_property
    def sample(self) -> dict[str, list[Any]]:
        """Cells from the start of every column, to tell what the columns hold."""
        first = next(self._chunks, None)
        if first is None:
            return {name: [] for name in self.names}
        self._chunks = chain([first], self._chunks)
        batch = self._parse(first, self.names).batch
        batch = batch.take(np.arange(0, len(batch), len(batch) // SAMPLE_ROWS + 1))
        return {name: column.to_pylist() for name, column in batch.columns.items()}

    @property
    def headings(self) -> list[str]:
        """The names as the file spells them."""
        return self.names

    def originals(self, chunk: Any) -> list[Cells]:
        """Every column of a chunk, with the types that it has in the file."""
        return list(self._parse(chunk, self.names).batch.columns.values())

    def are_filled(self, chunk: Any, positions: np.ndarray) -> np.ndarray:
        """Which of these rows of a chunk have anything in any column."""
        columns = self._parse(chunk, self.names).batch.take(positions).columns.values()
        rows = zip(*(column.to_pylist() for column in columns), strict=True)
        return np.array([any(map(_is_filled, row)) for row in rows], bool)

    def shown_rows(self, chunk: Any, rows: np.ndarray) -> np.ndarray:
        """The numbers that a spreadsheet shows beside these of a chunk's `Batch.rows`."""
        return rows

    def types(self) -> list[pa.DataType] | None:
        """The type of each of the `originals`, unless all are strings. Call it before `chunks`."""
        return None

    def _note_layout(self, layout: Layout, first_rows: Sequence[Row], line: int) -> None:
        """Say what was left out above `line`, where the table starts, and what is in doubt."""
        if any(map(filled, first_rows[: layout.titles])):
            self.note_once(
                "title", line, f"the table starts here. The {self.unit}s above are left out."
            )
        if layout.doubt:
            self.note_once("header", line, layout.doubt)

    def note_once(self, kind: str, line: int, message: str) -> None:
        if kind not in self._noted and not self.options.quiet:
            self._noted.add(kind)
            note(f"{self.name}, {self.unit} {line}: {message}")


def _is_filled(cell: Any) -> bool:
    return cell not in (None, []) and bool(str(cell).strip())
