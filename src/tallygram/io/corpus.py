"""Text for language models, from files or from Python, as blocks of about the same size."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tallygram.io.atomic import PathLike
from tallygram.io.frames import to_batch
from tallygram.io.infer.corpus import id_place, listed_words
from tallygram.io.lines import BLOCK_BYTES, STDIN, is_stream
from tallygram.io.roles import PLAIN_TEXT
from tallygram.io.suffixes import TABLES, format_suffix
from tallygram.io.utf8 import Utf8
from tallygram.runtime.errors import InputError

if TYPE_CHECKING:
    from tallygram.io.tables.table import Table


class Corpus:
    """Text files for a language model, read as they are needed.

    Each line is a text, or in a table each cell of one column.

    Parameters
    ----------
    paths : path or iterable of paths
        Plain or compressed files, tables, folders of them, or `-` for standard input.
    text : str or int, optional
        A table's column, by name or number. It can usually be guessed.
    encoding : str
        That of text files.
    **table_options
        `ids=True` if each line has an utterance id, which is skipped. `sheet`, `delimiter` and
        `header` say how to read a table, and `delimiter="none"` that a file is none.

    Examples
    --------
    >>> corpus = tg.Corpus("examples/sentences.txt")
    >>> tg.LanguageModel(order=2).fit(corpus).order
    2
    """

    def __init__(
        self,
        paths: PathLike | Iterable[PathLike],
        text: str | int | Sequence[str | int] | None = None,
        encoding: str = "utf-8",
        **table_options: Any,
    ) -> None:
        self.text = [text] if isinstance(text, str | int) else list(text or ())
        self.encoding, self.table_options, self.paths = encoding, table_options, list[PathLike]()
        for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
            if path != STDIN and os.path.isdir(path):
                from tallygram.io.tables.folders import data_files
                from tallygram.io.tables.table import FileOptions

                self.paths += data_files(path, FileOptions(**table_options))
            else:
                self.paths.append(path)
                if path != STDIN:
                    os.stat(path)  # A missing file is reported before any is read.

    def by_file(self) -> list["Corpus"]:
        """A corpus for each file, which another process can read.

        Returns
        -------
        list of Corpus

        Examples
        --------
        >>> len(tg.Corpus(["examples/sentences.txt", "examples/tickets.csv"]).by_file())
        2
        """
        if any(path == STDIN or is_stream(path) for path in self.paths):
            raise InputError("A cluster reads files on a shared file system, not a pipe.")
        paths = map(os.path.abspath, self.paths)
        return [Corpus(path, self.text, self.encoding, **self.table_options) for path in paths]

    def _blocks(self) -> Iterator[Utf8]:
        """Files are opened as `lm score` opens them."""
        from tallygram.io.tables.opening import open_table
        from tallygram.io.tables.select import bind
        from tallygram.io.tables.table import FileOptions

        options = FileOptions(self.encoding, **self.table_options)
        expected = list(map(str, self.text)) or ["text"]
        for path in self.paths:
            with open_table(path, options, expected, scoring=True) as table:
                binding = bind(table, PLAIN_TEXT, self.text)
                refuse_unmentioned_ids(table)
                if table.format == "lines":  # They need no parsing.
                    yield from (block.lines() for block in table.chunks(table.names))
                else:
                    for batch in table.batches(list(binding.columns.values())):
                        yield binding.conform(batch).text("text")


def refuse_unmentioned_ids(table: "Table") -> None:
    """A language model would take utterance ids for words."""
    if table.format == "lines" and table.options.delimiter is None:
        lines = table.sample["text"]
        if place := id_place(lines):
            example = next(filter(str.strip, lines)).split()[0 if place == "start" else -1]
            raise InputError(
                f"Each line of {table.name} seems to {place} with an id, such as {example!r}. "
                "Add --ids if so, or --delimiter none if that is a word of the text."
            )


def read_word_list(words: Any) -> list[str]:
    """The words of a file or of some texts, without any numbers or pronunciations beside them."""
    if isinstance(words, str | os.PathLike):
        is_table = format_suffix(words) in TABLES
        words = Corpus(words) if is_table else Corpus(words, delimiter="none")
    return listed_words([text for part in text_blocks(words) for text in part.column().to_pylist()])


class Blocks(NamedTuple):
    """Texts that are encoded already."""

    blocks: Iterable[Utf8]


def text_blocks(texts: Any, block_bytes: int = BLOCK_BYTES) -> Iterator[Utf8]:
    """The texts of a Corpus, a path object, a column or an iterable of strings, in order."""
    waiting: list[Utf8] = []
    size = 0
    for block in _unsized_blocks(texts, block_bytes):
        for part in _cut(block, block_bytes):
            waiting.append(part)
            size += len(part.data) + len(part.offsets)
            if 2 * size >= block_bytes:
                yield _joined(waiting)
                waiting, size = [], 0
    if waiting:
        yield _joined(waiting)


def _unsized_blocks(texts: Any, block_bytes: int) -> Iterator[Utf8]:
    if isinstance(texts, os.PathLike):
        texts = Corpus(texts)
    if isinstance(texts, Corpus):
        yield from texts._blocks()
    elif isinstance(texts, Blocks):
        yield from texts.blocks
    elif isinstance(texts, Utf8):
        yield texts
    elif isinstance(texts, str | bytes):
        raise InputError("Expected many texts; got one. For a file, pass tallygram.Corpus(path).")
    elif isinstance(texts, Iterator | list | tuple):
        texts, count = iter(texts), 64
        while some := list(islice(texts, count)):
            yield (block := _only_column(some))
            count = max(1, min(16 * count, block_bytes * count // (len(block.data) + count)))
    else:
        yield _only_column(texts)


def _only_column(texts: Any) -> Utf8:
    batch = to_batch(texts)
    if len(batch.columns) > 1 and "text" not in batch.columns:
        raise InputError(f"Pass one column of the table: {', '.join(batch.columns)}.")
    return batch.text("text" if "text" in batch.columns else next(iter(batch.columns)))


def _cut(texts: Utf8, block_bytes: int) -> Iterator[Utf8]:
    """Runs of whole texts, each with only its own bytes."""
    first, offsets = 0, texts.offsets
    while first < len(offsets) - 1:
        last = len(offsets) - 1
        if offsets[last] - offsets[first] > 2 * block_bytes:
            last = int(np.searchsorted(offsets, offsets[first] + block_bytes))
        own = offsets[first : last + 1]
        yield Utf8.of(texts.data[own[0] : own[-1]].data, own - own[0])
        first = last


def _joined(blocks: list[Utf8]) -> Utf8:
    if len(blocks) == 1:
        return blocks[0]
    lengths = np.concatenate([[0], *(np.diff(block.offsets) for block in blocks)])
    return Utf8.of(b"".join(block.data.data for block in blocks), lengths.cumsum())
