"""A whole KenLM binary: its header, its tables and the spelling of its words."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tallygram.io.binary import Cursor
from tallygram.io.container import Pieces
from tallygram.lm.formats import FileFormat
from tallygram.lm.kenlm.header import BinaryHeader
from tallygram.lm.kenlm.source import NgramSource
from tallygram.lm.kenlm.trie import TrieTables
from tallygram.lm.kenlm.vocabulary import hash_words
from tallygram.lm.kenlm.write_probing import probing_parts, probing_size
from tallygram.lm.kenlm.write_trie import trie_parts, trie_size
from tallygram.lm.tables.suffix_links import Regions
from tallygram.lm.tokenise import Splitter
from tallygram.lm.vocabulary import UNK, Vocabulary
from tallygram.runtime.notes import progress


def binary_size(form: FileFormat, vocabulary: Vocabulary, counts: list[int]) -> int:
    header = BinaryHeader.of(form, counts, Splitter()).to_bytes()
    tables = (probing_size if form.layout == "probing" else trie_size)(counts, form)
    return len(header) + tables + int(vocabulary.arrays[2][len(vocabulary)]) * form.with_words


def is_in_format(tables: object, vocabulary: Vocabulary, form: FileFormat) -> bool:
    """Whether these tables are already a trie of this format, so that copying them is enough."""
    if not (isinstance(tables, TrieTables) and form.has_kenlm_tables):
        return False
    header = BinaryHeader.read(Cursor(tables.file))
    wanted = BinaryHeader.of(form, header.counts, Splitter())
    alike = (header.kind, header.has_words) == (wanted.kind, True) and form.with_words
    fits = len(tables.file) <= binary_size(form, vocabulary, header.counts)
    return alike and fits and tables.quantisation == (form.probability_bits, form.backoff_bits)


def binary_file(
    form: FileFormat, splitter: Splitter, vocabulary: Vocabulary, tables: Any, threads: int | None
) -> Pieces:
    """The file's bytes, made as they are asked for."""
    if isinstance(tables, TrieTables):
        cursor = Cursor(tables.file)
        header = BinaryHeader.of(form, BinaryHeader.read(cursor).counts, splitter).to_bytes()
        copy = [np.frombuffer(header, np.uint8), tables.file[cursor.at :]]
        return Pieces(np.dtype(np.uint8), tables.file.shape, copy)
    size = binary_size(form, vocabulary, tables.counts)
    return Pieces(np.dtype(np.uint8), (size,), _parts(form, splitter, vocabulary, tables, threads))


def _parts(
    form: FileFormat,
    splitter: Splitter,
    vocabulary: Vocabulary,
    tables: Regions,
    threads: int | None,
) -> Iterator[np.ndarray]:
    spelling = vocabulary.spelling
    source, hashes = NgramSource(tables, threads), hash_words(spelling, b"\n")
    if form.layout == "probing":
        parts = probing_parts(source, hashes, form)
    else:  # A trie numbers its words in the order of their hashes.
        by_id = np.append(UNK, np.argsort(hashes[1:]) + 1)
        parts, words = trie_parts(source, hashes, by_id, form), spelling.split(b"\n")
        spelling = b"\n".join([*map(words.__getitem__, by_id.tolist()), b""])
        del words
    yield np.frombuffer(BinaryHeader.of(form, tables.counts, splitter).to_bytes(), np.uint8)
    with progress("Writing", binary_size(form, vocabulary, tables.counts)) as advance:
        for part in parts:
            advance(part.nbytes)
            data = part.reshape(-1).view(np.uint8)
            yield data[:-1]
            # A writer holds its last piece while the next is made, so that must not be a view.
            part = data = data[-1:].copy()
            yield data
    if form.with_words:
        yield np.frombuffer(spelling.replace(b"\n", b"\0"), np.uint8)
