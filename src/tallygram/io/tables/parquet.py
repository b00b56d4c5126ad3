"""Reading Parquet and Arrow files, whose columns have types."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, python_values, retyped, string_column
from tallygram.io.lines import BLOCK_BYTES
from tallygram.io.names import name_key
from tallygram.io.tables.folders import partition_of
from tallygram.io.tables.table import SAMPLE_ROWS, FileOptions, Parsed, Table
from tallygram.runtime.errors import InputError


class ParquetTable(Table):
    format = "parquet"
    unit = "row"
    _format_name = "Parquet"

    def __init__(self, path: PathLike, options: FileOptions, file: BinaryIO) -> None:
        super().__init__(path, options, iter(()))
        self._file = file
        try:
            schema = self._open()
            stored, self.metadata = schema.names, schema.metadata
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise self._damaged(error) from None
        self._types = {field.name: retyped(field.type, _without_view) for field in schema}
        held = set(map(name_key, stored))
        self.partition = {n: v for n, v in partition_of(path).items() if name_key(n) not in held}
        self.names = [*stored, *self.partition]

    def _open(self) -> pa.Schema:
        from pyarrow.parquet import ParquetFile

        self._parquet = ParquetFile(self._file, buffer_size=BLOCK_BYTES, pre_buffer=False)
        return self._parquet.schema_arrow

    def _parts(self, columns: list[str], most: int) -> Iterator[pa.RecordBatch]:
        facts = self._parquet.metadata
        size = sum(facts.row_group(i).total_byte_size for i in range(facts.num_row_groups))
        rows = max(1, min(most, BLOCK_BYTES * facts.num_rows // max(size, 1)))
        return self._parquet.iter_batches(rows, columns=columns, use_threads=False)

    def count_rows(self, most: int) -> int:
        return self._parquet.metadata.num_rows

    def chunks(self, columns: Sequence[str], most: int = 16_384) -> Iterator[Batch]:
        start, stored = 1, [name for name in columns if name not in self.partition]
        try:
            for part in self._parts(stored, most):
                part.validate(full=True)
                arrays = {
                    name: _cast(part.column(name), self._types[name])
                    if name in stored
                    else pa.repeat(string_column([self.partition[name]])[0], len(part))
                    for name in columns
                }
                yield Batch(arrays, np.arange(start, start + len(part)))
                start += len(part)
        except (pa.ArrowException, OSError, KeyError) as error:
            raise self._damaged(error) from None

    def _parse(self, chunk: Batch, columns: Sequence[str]) -> Parsed:
        return Parsed(Batch({name: chunk.columns[name] for name in columns}, chunk.rows))

    @cached_property
    def sample(self) -> dict[str, list[Any]]:
        first = next(self.chunks(self.names, SAMPLE_ROWS), None)
        return {name: python_values(first.columns[name]) if first else [] for name in self.names}

    def are_filled(self, chunk: Batch, positions: np.ndarray) -> np.ndarray:
        return np.ones(len(positions), bool)  # No row is there for the sake of layout.

    def types(self) -> list[pa.DataType]:
        return [*self._types.values()] + [pa.large_string()] * len(self.partition)

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"{self.name} is not a whole, valid {self._format_name} file ({error}).")


class ArrowTable(ParquetTable):
    """Arrow's own format, as Hugging Face's `save_to_disk` and pandas's `to_feather` write it."""

    _format_name = "Arrow"

    def _reader(self) -> Any:
        self._file.seek(0)
        is_stream = not self._file.read(6).startswith(b"ARROW1")
        self._file.seek(0)
        return pa.ipc.open_stream(self._file) if is_stream else pa.ipc.open_file(self._file)

    def _open(self) -> pa.Schema:
        return self._reader().schema

    def _parts(self, columns: list[str], most: int) -> Iterator[pa.RecordBatch]:
        reader = self._reader()
        if isinstance(reader, pa.ipc.RecordBatchFileReader):
            reader = map(reader.get_batch, range(reader.num_record_batches))
        for stored in reader:
            part = stored.select(columns)
            yield from (part.slice(start, most) for start in range(0, len(part), most))

    def count_rows(self, most: int) -> int:
        return Table.count_rows(self, most)


def _without_view(kind: pa.DataType) -> pa.DataType:
    """Arrow cannot take rows from the view types that Polars writes."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_view(kind.value_type), kind.ordered)
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return next((plain for view, plain in views.items() if kind == view), kind)


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    return column if column.type == kind else column.cast(kind)
