"""Tables with no delimiter: a text a line, fastText's labelled lines, and a folder per class."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch, list_column, string_column
from tallygram.io.infer.corpus import id_place
from tallygram.io.labels import LABEL_PREFIX
from tallygram.io.lines import BLOCK_BYTES, Block, Fault, read_blocks
from tallygram.io.tables.table import SAMPLE_ROWS, FileOptions, Parsed, Table
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform

# People often put a comma between labels, which is no part of either.
_LABEL = re.compile(
    r"(?<![^\s,;|])__label__(\S*?)(?:(?<=[^_])[,;|])?(?:[ \t]+|(?=\s|$)|(?<=[,;|])(?=__label__))",
    re.ASCII,
)
_ID_AT_START = r"^\s*(?P<id>\S*)\s*(?P<text>.*)"
_ID_AT_END = r"^(?P<text>.*?)\s*(?:\((?P<id>\S+)\))?\s*$"


class LinesTable(Table):
    format = "lines"
    names = ["text"]  # noqa: RUF012

    def _parse(self, chunk: Block, columns: Sequence[str]) -> Parsed:
        batch = Batch({"text": chunk.bare_lines().column()}, chunk.line_numbers())
        return Parsed(batch, chunk.faults, chunk.lines())


class UtteranceTable(Table):
    """Each line has an id and a text. The id is its first word, or its last in brackets."""

    format = "utterances"
    names = ["id", "text"]  # noqa: RUF012
    key = ("id",)

    def __init__(
        self, path: PathLike, options: FileOptions, first: Block, rest: Iterator[Block]
    ) -> None:
        super().__init__(path, options, chain([first], rest))
        lines = first.slice(0, min(first.line_count, SAMPLE_ROWS)).data.decode().split("\n")
        place = id_place(lines)
        self._pattern = _ID_AT_END if place == "end" else _ID_AT_START
        if (
            not any(re.search(r"\d", line.split()[0]) for line in lines if line.split())
            and not place
        ):
            self.note_once("ids", 1, "--ids takes each line's first word for its id, and skips it.")

    def _parse(self, chunk: Block, columns: Sequence[str]) -> Parsed:
        from pyarrow import compute

        parts = compute.extract_regex(chunk.bare_lines().column(), self._pattern)
        batch = Batch({name: parts.field(name) for name in columns}, chunk.line_numbers())
        return Parsed(batch, chunk.faults, chunk.lines())


class FastTextTable(Table):
    """Any word of a line that starts with `__label__` is a label."""

    format = "fasttext"
    names = ["label", "text"]  # noqa: RUF012

    def _parse(self, chunk: Block, columns: Sequence[str]) -> Parsed:
        labels, texts = [], []
        for line in chunk.data.decode().split("\n")[:-1]:
            # A regular expression is slow to search, so it sees only as far as the last label.
            end = line.find(" ", max(0, line.rfind(LABEL_PREFIX))) + 1 or len(line)
            parts = _LABEL.split(line[:end])
            labels.append(parts[1::2])
            texts.append(("".join(parts[::2]) + line[end:]).strip(" \t\r"))
        arrays = {"label": list_column(labels), "text": string_column(texts)}
        batch = Batch({name: arrays[name] for name in columns}, chunk.line_numbers())
        return Parsed(batch, chunk.faults, chunk.lines())


class FolderTable(Table):
    """Each file is a text, and the folder that it is in, right under the top one, is its label."""

    format = "folder"
    names = ["file", "label", "text"]  # noqa: RUF012
    key = ("file",)
    unit = "file"

    def __init__(
        self, path: PathLike, options: FileOptions, files: Sequence[Path], labelled: bool = True
    ) -> None:
        """`path` is the top folder, or the only file."""
        super().__init__(path, options, _runs(files))
        self.files, self._is_one_file = files, files[0] == Path(path)
        if not labelled:
            self.names = ["file", "text"]
        if not (options.quiet or self._is_one_file):
            inform(f"Reading each of the {len(files):,} files in {self.name} as one text.")

    def count_rows(self, most: int) -> int:
        return len(self.files)

    def file_names(self, chunk: range) -> list[str]:
        if self._is_one_file:
            return [self.name]
        return [self.files[index].relative_to(self.path).as_posix() for index in chunk]

    def _parse(self, chunk: range, columns: Sequence[str]) -> Parsed:
        texts, faults = [], []
        for index in chunk:
            try:
                blocks = read_blocks(self.files[index], self.options.encoding)
                text = b"".join(block.data for block in blocks).decode()
            except InputError as error:
                if not self.options.tolerant:
                    raise
                text = ""
                faults.append(Fault(index + 1, str(error)))
            texts.append(text.replace("\r\n", "\n").removesuffix("\n"))
        files = self.file_names(chunk)
        labels = [f.split("/")[0] if "/" in f and not self._is_one_file else "" for f in files]
        cells = {"file": files, "label": labels, "text": texts}
        arrays = {name: string_column(cells[name]) for name in columns}
        return Parsed(Batch(arrays, np.array(chunk) + 1), faults)


def _runs(files: Sequence[Path]) -> Iterator[range]:
    start = size = 0
    for stop, file in enumerate(files, 1):
        size += file.stat().st_size
        if size >= BLOCK_BYTES or stop == len(files):
            yield range(start, stop)
            start, size = stop, 0
