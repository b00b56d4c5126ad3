"""Writing ARPA files, in KenLM's dialect."""

import io
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from tallygram.io.atomic import PathLike, atomic_output
from tallygram.io.suffixes import COMPRESSIONS
from tallygram.lm.tables.base import Listing
from tallygram.lm.tokenise import Splitter
from tallygram.lm.vocabulary import Vocabulary
from tallygram.runtime.jit.intrinsics import (
    choose,
    load_eight,
    lowest_byte,
    store_eight,
    used_bytes,
)
from tallygram.runtime.jit.kernel import inline, kernel, prefetch
from tallygram.runtime.notes import progress
from tallygram.runtime.parallel import ordered_map

U64 = np.uint64
SPLITTER_COMMENT = "# tallygram: unit={unit} tokenise={tokenise}\n"
_ZEROS = U64(0x3030303030303030)
_MINUS, _POINT, _ZERO, _TAB, _SPACE, _LINE_FEED = b"-.0\t \n"
_NUMBER_BYTES = 32  # The most that writing one may touch.


@inline
def _digits(number: int) -> np.uint64:
    """The eight decimal digits of a number, a byte each, the first lowest."""
    fours = U64(number) // U64(10_000) | (U64(number) % U64(10_000)) << U64(32)
    high = ((fours * U64(10486)) >> U64(20)) & U64(0x0000007F0000007F)
    twos = high | (fours - high * U64(100)) << U64(16)
    high = ((twos * U64(103)) >> U64(10)) & U64(0x000F000F000F000F)
    return high | (twos - high * U64(10)) << U64(8)


@inline
def _write_number(out: np.ndarray, at: int, value: np.float32) -> int:
    """With enough decimals to read back as the same number, for any above 1e-7."""
    size: float = abs(np.float64(value))
    if not size < 1e7:  # ARPA has -99 for the logarithm of zero.
        value, size = np.float32(-99), 99.0
    out[U64(at)] = _MINUS
    at += int(value < 0)
    seven, eight = np.int64(size * 1e7 + 0.5) * 10, np.int64(size * 1e8 + 0.5)
    scaled, rest = choose(np.float32(seven / 1e8) == np.float32(size), seven, eight), np.int64(0)
    if np.float32(scaled / 1e8) != np.float32(size):  # Only below 1/8.
        precise = np.int64(size * (1e10 if size > 0.002 else 1e16) + 0.5)
        scaled, rest = divmod(precise * (1_000_000 if size > 0.002 else 1), 100_000_000)
    whole, fraction = U64(scaled) // U64(100_000_000), U64(scaled) % U64(100_000_000)
    if whole < 10:
        out[U64(at)] = U64(_ZERO) + whole
        at += 1
    else:
        skipped = lowest_byte(_digits(whole))
        store_eight(out, at, (_digits(whole) | _ZEROS) >> U64(8 * skipped))
        at += 8 - skipped
    out[U64(at)], last = _POINT, _digits(fraction)
    store_eight(out, at + 1, last | _ZEROS)
    if rest:
        at, last = at + 8, _digits(rest)
        store_eight(out, at + 1, last | _ZEROS)
    return at + used_bytes(last) + (last != 0)


@kernel
def _format(
    spelling: np.ndarray,
    offsets: np.ndarray,
    words: np.ndarray,
    log_prob: np.ndarray,
    backoff: np.ndarray,
    with_backoff: bool,
    out: np.ndarray,
) -> int:
    """Write a line of ARPA for each n-gram. Returns the bytes written."""
    at, order = 0, words.shape[1]
    for i in range(len(words)):
        for word in words[min(i + 4, len(words) - 1)]:
            prefetch(spelling, offsets[word])
        at = _write_number(out, at, log_prob[i])
        out[U64(at)] = _TAB
        at += 1
        for k in range(order):
            start, size = offsets[words[i, k]], offsets[U64(words[i, k] + 1)] - offsets[words[i, k]]
            store_eight(out, at, load_eight(spelling, start))
            store_eight(out, at + 8, load_eight(spelling, start + 8))
            for more in range(16, size, 8):
                store_eight(out, at + more, load_eight(spelling, start + more))
            at += size
            out[U64(at - 1)] = _SPACE
        if with_backoff:
            out[U64(at - 1)] = _TAB
            at = _write_number(out, at, backoff[i]) + 1
        out[U64(at - 1)] = _LINE_FEED
    return at


@kernel
def _spelled_size(offsets: np.ndarray, words: np.ndarray) -> int:
    """The bytes in these words, with a separator after each."""
    size = 0
    for word in words:
        size += offsets[U64(word + 1)] - offsets[word]
    return size


def _render(
    spelling: np.ndarray,
    offsets: np.ndarray,
    order: int,
    suffix: str,
    advance: Callable[[float], None],
    part: Listing | str,
) -> bytes | memoryview:
    """Compressed formats allow streams to be joined, so each part is compressed by itself."""
    if isinstance(part, str):
        text = memoryview(part.encode())
    else:
        entries = part()
        advance(len(entries.words))
        size = _spelled_size(offsets, entries.words.ravel()) + 2 * _NUMBER_BYTES * len(
            entries.words
        )
        out = np.empty(size, np.uint8)
        text = out[: _format(spelling, offsets, *entries, entries.words.shape[1] < order, out)].data
    if suffix not in COMPRESSIONS:
        return text
    from xopen import xopen

    packed = io.BytesIO()
    with xopen(packed, "wb", threads=0, format=suffix[1:]) as file:
        file.write(text)
    return packed.getvalue()


def write_arpa(
    path: PathLike,
    splitter: Splitter,
    vocabulary: Vocabulary,
    counts: list[int],
    listings: Callable[[int], Iterable[Listing]],
    threads: int | None,
) -> None:
    def parts() -> Iterator[Listing | str]:
        settings = splitter.to_json()
        comment = "" if settings == Splitter().to_json() else SPLITTER_COMMENT.format(**settings)
        yield comment + "\\data\\\n" + "".join(f"ngram {k}={n}\n" for k, n in enumerate(counts, 1))
        for order in range(1, len(counts) + 1):
            yield f"\n\\{order}-grams:\n"
            yield from listings(order)
        yield "\n\\end\\\n"

    spelling = np.frombuffer(vocabulary.spelling + bytes(16), np.uint8)
    render = partial(
        _render, spelling, vocabulary.arrays[2], len(counts), Path(path).suffix.lower()
    )
    with atomic_output(path) as file, progress("Writing", sum(counts)) as advance:
        file.writelines(ordered_map(partial(render, advance), parts(), threads))
