"""Reading a Parquet file."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, string_column
from tallygram.io.lines import BLOCK_BYTES
from tallygram.io.names import fold_name
from tallygram.io.tables.folders import partition_of
from tallygram.io.tables.table import SAMPLE_ROWS, FileOptions, Parsed, Table
from tallygram.runtime.errors import InputError


class ParquetTable(Table):
    format = "parquet"
    unit = "row"

    def __init__(self, path: PathLike, options: FileOptions, file: BinaryIO) -> None:
        from pyarrow.parquet import ParquetFile

        super().__init__(path, options, iter(()))
        try:
            self._file = ParquetFile(file, buffer_size=BLOCK_BYTES, pre_buffer=False)
            stored = self._file.schema_arrow.names
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise self._damaged(error) from None
        held = set(map(fold_name, stored))
        self.partition = {n: v for n, v in partition_of(path).items() if fold_name(n) not in held}
        self.names = [*stored, *self.partition]

    def chunks(self, columns: Sequence[str], most: int = 16_384) -> Iterator[Batch]:
        facts, start = self._file.metadata, 1
        size = sum(facts.row_group(i).total_byte_size for i in range(facts.num_row_groups))
        rows = max(1, min(most, BLOCK_BYTES * facts.num_rows // max(size, 1)))
        stored = [name for name in columns if name not in self.partition]
        try:
            for part in self._file.iter_batches(rows, columns=stored, use_threads=False):
                part.validate(full=True)
                arrays = {
                    name: part.column(name)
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
        return {name: first.columns[name].to_pylist() if first else [] for name in self.names}

    def are_filled(self, chunk: Batch, positions: np.ndarray) -> np.ndarray:
        return np.ones(len(positions), bool)  # No row is there for the sake of layout.

    def types(self) -> list[pa.DataType]:
        return self._file.schema_arrow.types + [pa.large_string()] * len(self.partition)

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"{self.name} is not a whole, valid Parquet file ({error}).")
