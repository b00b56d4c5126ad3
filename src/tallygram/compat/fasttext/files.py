"""fastText's files of labelled lines. To fastText they are bytes, in any encoding."""

import os
import re
from collections.abc import Iterator

from tallygram.io.atomic import PathLike
from tallygram.io.lines import BLOCK_BYTES, STDIN, Block, read_blocks
from tallygram.runtime.errors import InputError

GAPS = b" \t\n\v\f\r\0"  # What separates words.


def line_blocks(
    path: PathLike, live: bool = False, block_bytes: int = BLOCK_BYTES
) -> Iterator[Block]:
    """A file's lines, or those of standard input for `-`."""
    if path != STDIN and not os.path.exists(path):
        raise InputError(f"{path} cannot be opened: there is no such file.")
    return read_blocks(path, block_bytes=block_bytes, live=live, raw=True)


def as_utf8(data: bytes) -> bytes:
    r"""A byte that is not UTF-8 is spelled out, as in `caf\xe9`, so that words stay distinct."""
    return data if data.isascii() else data.decode(errors="backslashreplace").encode()


def label_pattern(prefix: bytes) -> re.Pattern[bytes]:
    """Matches a word that starts with `prefix`, as its group, and the spaces after it."""
    # The prefix leads, so that the search can skip to it; the look back finds a word's start.
    pattern = b"(%s(?<![^%s].{%d})[^%s]*) *" % (re.escape(prefix), GAPS, len(prefix), GAPS)
    return re.compile(pattern)
