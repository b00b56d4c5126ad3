"""The one way to open text: a path or standard input, as blocks of whole UTF-8 lines."""

import codecs
import os
import stat
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tallygram.io.atomic import PathLike
from tallygram.io.infer.signatures import ends_lines_with_returns, looks_like_utf16, why_not_text
from tallygram.io.utf8 import Utf8
from tallygram.runtime.errors import InputError

STDIN = "-"
BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 256 << 20


class Fault(NamedTuple):
    """A record that cannot be read, and why."""

    line: int
    reason: str

    def error(self, path: PathLike, unit: str = "line") -> InputError:
        return InputError(f"{source_name(path)}, {unit} {self.line}: {self.reason}")


class Block(NamedTuple):
    """Whole lines of valid UTF-8. Each ends in a line feed, which a carriage return may precede."""

    data: bytes
    offsets: np.ndarray  # Line i, with its line end, is data[offsets[i]:offsets[i + 1]].
    first_line: int
    faults: tuple[Fault, ...] = ()

    @classmethod
    def of(cls, data: bytes, first_line: int, faults: tuple[Fault, ...] = ()) -> "Block":
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        offsets = np.zeros(len(ends) + 1, np.int64)
        np.add(ends, 1, out=offsets[1:])
        return cls(data, offsets, first_line, faults)

    @classmethod
    def join(cls, blocks: "list[Block]") -> "Block":
        if len(blocks) == 1:
            return blocks[0]
        faults = tuple(fault for block in blocks for fault in block.faults)
        return cls.of(b"".join(block.data for block in blocks), blocks[0].first_line, faults)

    @property
    def line_count(self) -> int:
        return len(self.offsets) - 1

    def line_numbers(self) -> np.ndarray:
        return np.arange(self.first_line, self.first_line + self.line_count)

    def lines(self) -> Utf8:
        """A view of the lines, line ends included."""
        return Utf8.of(self.data, self.offsets)

    def text_lines(self) -> list[str]:
        """The lines as strings, line ends included."""
        return [line + "\n" for line in self.data.decode().split("\n")[:-1]]

    def bare_lines(self) -> Utf8:
        """The lines without their line ends."""
        if b"\r\n" in self.data:
            return Block.of(self.data.replace(b"\r\n", b"\n"), 0)._without_line_feeds()
        return self._without_line_feeds()

    def _without_line_feeds(self) -> Utf8:
        return Utf8.of(self.data.replace(b"\n", b""), self.offsets - np.arange(len(self.offsets)))

    def slice(self, start: int, stop: int) -> "Block":
        stop = min(stop, self.line_count)
        offsets, first = self.offsets[start : stop + 1], self.first_line + start
        faults = tuple(f for f in self.faults if first <= f.line < self.first_line + stop)
        return Block(self.data[offsets[0] : offsets[-1]], offsets - offsets[0], first, faults)


def source_name(path: PathLike) -> str:
    return "standard input" if path == STDIN else os.fspath(path)


def is_stream(path: PathLike) -> bool:
    """Whether this is a pipe or a terminal, which may keep a reader waiting and is read once."""
    try:
        mode = os.stat(sys.stdin.fileno() if path == STDIN else path).st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def is_rereadable(path: PathLike) -> bool:
    return path != STDIN and not is_stream(path)


def read_blocks(
    path: PathLike,
    encoding: str = "utf-8",
    block_bytes: int = BLOCK_BYTES,
    *,
    live: bool = False,
    tolerant: bool = False,
    raw: bool = False,
) -> Generator[Block, None, None]:
    """Read a plain or compressed file, or standard input as `-`. A byte-order mark is dropped.

    With `live`, a line from a pipe is yielded as soon as it arrives. With `tolerant`, a line that
    cannot be read is listed in its block's `faults` instead of being refused. With `raw`, the
    bytes are neither decoded nor checked.
    """
    # Freeing one large buffer raises glibc's threshold for handing memory back to the system,
    # which would otherwise fault in fresh pages for every block.
    bytes(min(8 * block_bytes, 16 << 20))
    chunks: Iterator[bytes] = decompressed(path, block_bytes, live and is_stream(path))
    chunks = _without_mark(chunks) if raw else _as_utf8(chunks, encoding)
    line = 1
    try:
        for data in _whole_lines(chunks):
            if data is None:
                reason = f"it is longer than the limit of {MAX_LINE_BYTES >> 20} MiB."
                block = Block.of(b"\n", line, (Fault(line, reason),))
            else:
                block = Block.of(data, line) if raw else _validated(Block.of(data, line), encoding)
            if block.faults and not tolerant:
                raise block.faults[0].error(path)
            yield block
            line += block.line_count
    except Unreadable as error:
        fault = Fault(line, str(error))
        if not tolerant:
            raise fault.error(path) from None
        yield Block.of(b"\n", line, (fault,))


class Unreadable(InputError):
    """Nothing from here to the end of the file can be read."""


def decompressed(
    path: PathLike, size: int = BLOCK_BYTES, live: bool = False
) -> Generator[bytes, None, None]:
    from xopen import xopen

    with ExitStack() as stack:
        if path == STDIN:
            raw = sys.stdin.buffer
        else:  # Without a name, xopen goes by the content, which a rename cannot falsify.
            named = stack.enter_context(open(path, "rb", buffering=0))
            raw = stack.enter_context(open(named.fileno(), "rb", closefd=False))
        # A zstd file may start with a skippable frame, which xopen does not recognise.
        file: Any = xopen(raw, "rb", threads=0, format="zst" if _is_skippable(raw) else None)
        if file is not raw:
            stack.enter_context(file)
        try:
            while chunk := file.read1(size) if live else file.read(size):
                yield chunk
        except Exception as error:  # Each decompressor has error types of its own.
            if file is raw or isinstance(error, MemoryError):
                raise
            raise Unreadable(f"the compressed file is cut or damaged ({error}).") from None


def byte_order_mark(path: PathLike, encoding: str = "utf-8") -> bytes:
    """The mark that a copy in UTF-8 needs: the file's own, or one for the change of encoding."""
    if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig", "ascii"):
        return codecs.BOM_UTF8
    if not is_rereadable(path):
        return b""
    with suppress(Unreadable), closing(decompressed(path, len(codecs.BOM_UTF8))) as chunks:
        if next(chunks, b"") == codecs.BOM_UTF8:
            return codecs.BOM_UTF8
    return b""


def _is_skippable(file: Any) -> bool:
    return hasattr(file, "peek") and file.peek(4)[1:4] == b"\x2a\x4d\x18"


def _without_mark(chunks: Iterator[bytes]) -> Iterator[bytes]:
    yield next(chunks, b"").removeprefix(codecs.BOM_UTF8)
    yield from chunks


def _as_utf8(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    """Undecodable input stays invalid, so that `_validated` finds its line."""
    try:
        "a".encode(encoding)
    except (LookupError, UnicodeError):
        raise InputError(f"{encoding!r} is not an encoding. Try utf-16 or cp1252.") from None
    first = next(chunks, b"")
    if reason := why_not_text(first):
        raise Unreadable(reason)
    if first.startswith(codecs.BOM_UTF8) or codecs.lookup(encoding).name.startswith("utf-8"):
        if looks_like_utf16(first):
            raise Unreadable("this is not UTF-8 text. If it is UTF-16, add --encoding utf-16.")
        yield first.removeprefix(codecs.BOM_UTF8)
        yield from chunks
        return
    decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")
    try:
        yield decoder.decode(first).removeprefix("\ufeff").encode("utf-8", "surrogatepass")
        for chunk in chunks:
            yield decoder.decode(chunk).encode("utf-8", "surrogatepass")
        yield decoder.decode(b"", final=True).encode("utf-8", "surrogatepass")
    except UnicodeError as error:
        raise Unreadable(
            f"from here on it is not {encoding} ({error}). Check --encoding."
        ) from None


def _whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes | None]:
    """Yields None in place of a line that is too long."""
    parts: list[bytes | memoryview] = []
    size, discarding = 0, False
    for chunk in _with_line_feeds(chunks):
        end = chunk.find(b"\n")
        if not discarding and size + (len(chunk) if end < 0 else end) > MAX_LINE_BYTES:
            parts, size, discarding = [], 0, True
            yield None
        if discarding:
            if end < 0:
                continue
            chunk, discarding = chunk[end + 1 :], False
        if cut := chunk.rfind(b"\n") + 1:
            yield b"".join([*parts, memoryview(chunk)[:cut]])
            parts, size = [], 0
        parts.append(chunk[cut:])
        size += len(chunk) - cut
    if size:
        yield b"".join([*parts, b"\n"])


def _with_line_feeds(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """A lone carriage return ends a line only in a file whose lines end that way."""
    for chunk in chunks:
        if b"\n" in chunk or b"\r" in chunk:
            break
        yield chunk
    else:
        return
    if ends_lines_with_returns(chunk):
        for part in chain([chunk], chunks):
            yield part.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    else:
        yield chunk
        yield from chunks


def _validated(block: Block, encoding: str) -> Block:
    if block.data.isascii():
        return block
    try:
        Utf8.of(block.data, block.offsets[[0, -1]]).column().validate(full=True)
    except pa.ArrowInvalid:
        faults = []
        for number, line in enumerate(block.data.split(b"\n"), block.first_line):
            try:
                line.decode()
            except UnicodeDecodeError as error:
                near = line[max(0, error.start - 20) : error.end + 10].decode(errors="replace")
                advice = "Name the file's encoding with --encoding, such as cp1252 or utf-16."
                faults.append(Fault(number, f"{near!r} is not valid {encoding}. {advice}"))
        repaired = block.data.decode(errors="replace").encode()
        return Block.of(repaired, block.first_line, tuple(faults))
    return block
