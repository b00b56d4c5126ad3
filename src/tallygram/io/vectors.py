"""Word vectors in word2vec's binary and text formats, and in GloVe's and `.vec` files."""

import re
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tallygram.io.atomic import PathLike
from tallygram.io.lines import Unreadable, decompressed
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note

MAX_DIMENSIONS = 10_000
MAX_RECORD_BYTES = 1 << 20

_CHUNK_BYTES = 1 << 20
_BLOCK_NUMBERS = 1 << 20
_HEADER = re.compile(rb"[ \t]*(\d{1,18})[ \t]+(\d{1,18})[ \t\r]*\n")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_MODEL_MAGIC = (793712314).to_bytes(4, "little")


class _VectorRecord(NamedTuple):
    place: int  # The line of a text file, or the word's number in a binary one.
    word: bytes
    numbers: bytes


class _Malformed(Exception):
    """The message follows the file's name."""


def read_vectors(path: PathLike, choose: Callable[[list[str]], np.ndarray]) -> np.ndarray:
    """The vectors of the chosen words, in the file's order. Nothing else is parsed or held.

    `choose` is given the words block by block, and returns the positions of those to keep.
    """
    try:
        return _read(path, choose)
    except _Malformed as error:
        raise InputError(f"{path}{error}") from None
    except Unreadable as error:
        raise InputError(f"{path}: {error}") from None


def _read(path: PathLike, choose: Callable[[list[str]], np.ndarray]) -> np.ndarray:
    chunks = _chunks(path)
    start = next(chunks, b"").removeprefix(b"\xef\xbb\xbf")
    promised, dimensions, binary, start = _layout(start)
    chunks = chain([start], chunks)
    if binary:
        records = _binary_records(chunks, dimensions)
    else:
        records = _text_records(chunks, dimensions, first_line=1 if promised is None else 2)
    kept, found = bytearray(), 0
    while block := list(islice(records, min(4096, _BLOCK_NUMBERS // dimensions))):
        # word2vec cuts long words at a byte count, sometimes inside a character.
        for position in choose([record.word.decode("utf-8", "replace") for record in block]):
            kept += _vector(block[position], binary).data
        found += len(block)
    if not found or (binary and found != promised):
        raise _Malformed(f" holds {found:,} vectors, so it is cut short or damaged.")
    if promised not in (None, found):
        note(f"{path} holds {found:,} vectors, though its first line promises {promised:,}.")
    return np.frombuffer(kept, np.float32).reshape(-1, dimensions)


def _chunks(path: PathLike) -> Iterator[bytes]:
    if Path(path).is_file():
        with open(path, "rb") as file:
            if file.read(4) == b"PK\x03\x04":
                return _unzipped(path)
    return decompressed(path, _CHUNK_BYTES)


def _unzipped(path: PathLike) -> Iterator[bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/")]
            if len(names) != 1:
                raise _Malformed(f" holds {len(names)} files. Unpack it, and name one of them.")
            with archive.open(names[0]) as file:
                yield from iter(partial(file.read, _CHUNK_BYTES), b"")
    except (_Malformed, MemoryError):
        raise
    except Exception as error:  # Each of the archive's methods has error types of its own.
        raise _Malformed(f" is cut or damaged ({error}).") from None


def _layout(start: bytes) -> tuple[int | None, int, bool, bytes]:
    """The header's word count, the dimensions, whether it is binary, and what follows a header."""
    if start.startswith(_MODEL_MAGIC):
        raise _Malformed(" is a fastText model. Give the .vec file that is published beside it.")
    if header := _HEADER.match(start):
        promised, dimensions, start = int(header[1]), int(header[2]), start[header.end() :]
        fields = start.partition(b"\n")[0].split()
        in_text = len(fields) > dimensions and all(map(_is_number, fields[-dimensions:]))
        binary = not in_text and _looks_binary(start[: 4096 + 4 * dimensions])
    else:
        fields = start.lstrip().partition(b"\n")[0].split()
        promised, dimensions, binary = None, len(fields) - 1, False
        if dimensions < 1 or not all(map(_is_number, fields[1:])):
            raise _Malformed(" does not hold word vectors in word2vec, GloVe or .vec format.")
    if not 1 <= dimensions <= MAX_DIMENSIONS:
        raise _Malformed(f" has {dimensions:,} dimensions; the range is 1 to {MAX_DIMENSIONS:,}.")
    return promised, dimensions, binary, start


def _looks_binary(sample: bytes) -> bool:
    # The sample may end inside a character.
    return bool(_CONTROL.search(sample)) or "\ufffd" in sample.decode("utf-8", "replace")[:-1]


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _binary_records(chunks: Iterator[bytes], dimensions: int) -> Iterator[_VectorRecord]:
    data, number = b"", 1
    for chunk in chunks:
        data, at = data + chunk, 0
        while (space := data.find(b" ", at, max(0, len(data) - 4 * dimensions))) >= 0:
            end = space + 1 + 4 * dimensions
            yield _VectorRecord(number, data[at:space].lstrip(b"\r\n"), data[space + 1 : end])
            at, number = end, number + 1
        data = data[at:]
        if len(data) > MAX_RECORD_BYTES:
            raise _Malformed(f", word {number:,}: it never ends, so the file is damaged.")
    if data.strip():
        raise _Malformed(f", word {number:,}: the file is cut short.")


def _text_records(
    chunks: Iterator[bytes], dimensions: int, first_line: int
) -> Iterator[_VectorRecord]:
    rest, place = b"", first_line
    for chunk in chain(chunks, [b"\n"]):
        *lines, rest = (rest + chunk).split(b"\n")
        for number, line in enumerate(map(bytes.strip, lines), place):
            if line:
                yield _text_record(number, line, dimensions)
        place += len(lines)
        if len(rest) > MAX_RECORD_BYTES:
            raise _Malformed(f", line {place:,}: it is longer than the limit of 1 MiB.")


def _text_record(number: int, line: bytes, dimensions: int) -> _VectorRecord:
    word, _, numbers = line.partition(b" ")
    if line.count(b" ") == dimensions and b"  " not in line and b"\t" not in line:
        return _VectorRecord(number, word, numbers)
    # A few of GloVe's words hold spaces, and some files have tabs or a word that is a space.
    fields = line.split()
    spelling = fields[:-dimensions]
    too_few = len(fields) < dimensions or not (spelling or _is_number(fields[0]))
    if too_few or (len(spelling) > 1 and _is_number(spelling[-1])):
        raise _Malformed(
            f", line {number:,}: expected a word and {dimensions} numbers; "
            f"found {len(fields)} fields."
        )
    return _VectorRecord(number, b" ".join(spelling), b" ".join(fields[-dimensions:]))


def _vector(record: _VectorRecord, binary: bool) -> np.ndarray:
    if binary:
        vector = np.frombuffer(record.numbers, "<f4")
    else:
        try:
            vector = np.array(record.numbers.split(b" "), np.float64)
        except ValueError:
            vector = np.array([np.nan])
    if not -1e30 < vector.min() <= vector.max() < 1e30:
        raise _Malformed(
            f", {'word' if binary else 'line'} {record.place:,}: the vector of "
            f"{record.word.decode('utf-8', 'replace')!r:.40} is not all finite numbers."
        )
    return vector.astype(np.float32)
