"""What every kind of table gives its readers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, python_values
from tallygram.io.infer.header import Layout, Row, filled, is_same_row
from tallygram.io.infer.values import SPELLINGS
from tallygram.io.lines import Fault, source_name
from tallygram.io.names import listed, name_key
from tallygram.io.utf8 import Utf8
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note
from tallygram.runtime.parallel import ordered_map

SAMPLE_ROWS = 1000
_MOST_HEADER_ROWS = 20
# What may stand around a repeated heading: nothing, a space, a byte-order mark, that and quotes.
_HEADING_PADDING = np.array([0, 1, 3, 5])

# A column for a writer: typed as a whole, or cell by cell as in a workbook.
Cells: TypeAlias = pa.Array | list[Any]


@dataclass(frozen=True)
class FileOptions:
    """How to read files. What is left as None is worked out from each file."""

    encoding: str = "utf-8"
    sheet: str | int | None = None
    delimiter: str | None = None  # A character, "tab", "none" (a text a line) or "file".
    header: bool | None = None
    header_rows: int | None = None
    split: str | None = None  # The part to read, of a data set that has several, such as "test".
    usual_splits: tuple[str, ...] = ()  # Those to look for where the user names none.
    decimal: str | None = None  # "." or ",", for a column such as 1,234 that does not show it.
    dates: str | None = None  # "day-first" or "month-first", likewise.
    ids: bool = False  # Whether each line is an utterance id and a text.
    tolerant: bool = False  # Whether a bad record becomes an empty row and a `Fault`.
    quiet: bool = False  # For a second reading, whose notes would repeat the first's.

    def __post_init__(self) -> None:
        if self.ids and self.delimiter not in (None, "none"):
            raise InputError("--ids reads an id and a text on each line. Leave out --delimiter.")
        if self.header_rows is not None and not 1 <= self.header_rows <= _MOST_HEADER_ROWS:
            raise InputError(
                f"--header-rows takes 1 to {_MOST_HEADER_ROWS}; got {self.header_rows}."
            )
        if self.header_rows and self.header is False:
            raise InputError("Give either --header-rows or --no-header.")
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


class Hidden(NamedTuple):
    """What a spreadsheet does not show."""

    rows: np.ndarray  # True for each hidden one.
    columns: Sequence[str]


class Table(ABC):
    """An open table, to be read once. Empty rows are rows, and no cell changes its spelling.

    Cutting it into chunks is serial. Chunks can be parsed on any thread.
    """

    format: str
    names: list[str]
    key: tuple[str, ...] = ()  # The columns without which results for its rows mean nothing.
    unit = "line"  # What `Batch.rows` counts.
    has_header = True
    live = False  # Whether the next row may be a long time coming.
    is_ready: Callable[[], bool]  # Whether, though live, more rows are here already.
    is_empty = False  # Whether the file holds nothing, not even a header.
    preamble = b""  # The header, as a text file spells it.
    spelling: tuple[Any, ...] = ()  # Equal for tables whose records may follow one another.
    header_rows: Sequence[Row] = ()
    metadata: dict[bytes, bytes] | None = None  # Of a Parquet or Arrow file.
    label_columns: Sequence[str] = ()  # Those that the file itself declares to hold labels.
    object_columns: Collection[str] = ()  # Those whose cells may be objects, spelled as JSON.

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
        return {name: python_values(column) for name, column in batch.columns.items()}

    @property
    def headings(self) -> list[str]:
        """The names as the file spells them."""
        return self.names

    def originals(self, chunk: Any) -> list[Cells]:
        """Every column of a chunk, with the types that it has in the file."""
        return list(self._parse(chunk, self.names).batch.columns.values())

    def are_filled(self, chunk: Any, positions: np.ndarray) -> np.ndarray:
        """Which of these rows of a chunk have anything in any column."""
        rows = self._parse(chunk, self.names).batch.take(positions).tuples()
        return np.array([any(map(_is_filled, row)) for row in rows], bool)

    def repeated_headers(self, chunk: Any, batch: Batch) -> np.ndarray:
        """Which rows of a chunk's batch are the header again, as in files joined end to end."""
        found = np.zeros(len(batch), bool)
        if not len(suspects := self._named_like_headings(batch)):
            return found
        names = sorted(filter(None, self.header_rows[0]), key=name_key)
        rows = self._parse(chunk, self.names).batch.take(suspects).tuples()
        for position, row in zip(suspects, rows, strict=True):
            found[position] = any(is_same_row(row, header) for header in self.header_rows)
            if not found[position] and is_same_row(sorted(filter(None, row), key=name_key), names):
                reason = (
                    f"this is a second header, with the columns in another order: {listed(row)}. "
                    "Save each table as a file of its own, and name them all."
                )
                raise Fault(int(batch.rows[position]), reason).error(self.path, self.unit)
        return found

    def _named_like_headings(self, batch: Batch) -> np.ndarray:
        """The rows whose first cell is some heading. Lengths rule out nearly all, and quickly."""
        headings = {cell.strip() for row in self.header_rows for cell in row} - {""}
        if not (headings and batch.columns):
            return batch.rows[:0]
        name = next(iter(batch.columns))
        lengths = np.add.outer([len(cell.encode()) for cell in headings], _HEADING_PADDING)
        is_possible = np.zeros(lengths.max() + 2, bool)
        is_possible[lengths] = True
        rows = np.flatnonzero(is_possible.take(np.diff(batch.text(name).offsets), mode="clip"))
        if not len(rows):
            return rows
        cells, keys = batch.columns[name], {cell.strip('"').casefold() for cell in headings}
        return rows[
            [cells[row].as_py().strip('\ufeff" ').casefold() in keys for row in rows.tolist()]
        ]

    def count_rows(self, most: int) -> int:
        """The number of rows, or any number above `most`. This may use up the table."""
        count = 0
        for chunk in self.chunks(self.names[:1]):
            if (count := count + len(self._parse(chunk, self.names[:1]).batch)) > most:
                break
        return count

    def hidden(self, rows: np.ndarray) -> Hidden | None:
        """What the file hides, of its columns and of these `Batch.rows`."""
        return None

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
