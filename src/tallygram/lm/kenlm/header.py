"""The start of a KenLM binary of format version 5.

KenLM has no place for how a model splits text. We keep that in the header's padding, which KenLM
never reads, behind a mark that tells it from whatever another writer left there.
"""

import struct
import zlib
from typing import NamedTuple

from tallygram.io.binary import Cursor
from tallygram.io.container import require
from tallygram.lm.formats import FileFormat
from tallygram.lm.options import MAX_ORDER
from tallygram.lm.tokenise import Splitter
from tallygram.lm.vocabulary import SPACE, Vocabulary

_MAGIC = b"mmap lm http://kheafield.com/code "
_VERSION = b"format version 5\n"
_TEST_VALUES = (0.0, 1.0, -0.5, 1, 2**32 - 1, 0, 1)
_SANITY, _SETTINGS = "56s3f3IQ", "B3sfI?3sI"
_MARK = b"TGM"

# The kinds of tables. A trie's kind is TRIE, plus QUANTISED and COMPRESSED if it is so.
PROBING, PROBING_WITH_REST, TRIE = range(3)
QUANTISED, COMPRESSED = 1, 2


class BinaryHeader(NamedTuple):
    kind: int
    multiplier: float
    has_words: bool
    counts: list[int]
    characters: bool = False
    tokenise: bool = False
    gap: int = 0  # For characters, the CRC-32 of the token between words.

    @classmethod
    def of(cls, form: FileFormat, counts: list[int], splitter: Splitter) -> "BinaryHeader":
        kind = TRIE + QUANTISED * bool(form.probability_bits)
        kind += COMPRESSED * (form.pointer_bits is not None)
        tables = PROBING if form.layout == "probing" else kind, form.multiplier, form.with_words
        characters = splitter.unit == "characters"
        return cls(*tables, counts, characters, splitter.tokenise, _crc(splitter.gap) * characters)

    @classmethod
    def read(cls, cursor: Cursor) -> "BinaryHeader":
        magic, *test_values = cursor.fields(_SANITY)
        require(not magic.startswith(_MAGIC + b"incomplete"), "build_binary did not finish it")
        is_known = magic.rstrip(b"\0") == _MAGIC + _VERSION and tuple(test_values) == _TEST_VALUES
        require(is_known, "it is not a little-endian KenLM file of format version 5")
        order, mark, multiplier, kind, has_words, flags, version = cursor.fields(_SETTINGS)
        require(2 <= order <= MAX_ORDER, "its order is out of range")
        is_known = kind <= TRIE + QUANTISED + COMPRESSED and version == (kind >= TRIE)
        require(is_known, "its layout is unknown")
        *counts, gap = cursor.fields(f"{order}QI")
        require(max(counts) < 8 * len(cursor.data), "it is cut short")
        splitting = (bool(flags[0]), bool(flags[1]), gap) if mark == _MARK else ()
        return cls(kind, multiplier, has_words, counts, *splitting)

    @property
    def is_trie(self) -> bool:
        return self.kind >= TRIE

    @property
    def is_quantised(self) -> bool:
        return self.is_trie and bool((self.kind - TRIE) & QUANTISED)

    @property
    def is_compressed(self) -> bool:
        return self.is_trie and bool((self.kind - TRIE) & COMPRESSED)

    def to_bytes(self) -> bytes:
        flags = bytes([self.characters, self.tokenise, 0])
        mark, order = _MARK if any(flags) else b"", len(self.counts)
        settings = order, mark, self.multiplier, self.kind, self.has_words, flags, self.is_trie
        fields = _MAGIC + _VERSION, *_TEST_VALUES, *settings, *self.counts, self.gap
        return struct.pack(f"<{_SANITY}{_SETTINGS}{order}QI", *fields)

    def splitter(self, vocabulary: Vocabulary) -> Splitter:
        if not self.characters:
            return Splitter("words", self.tokenise)
        words = vocabulary.words if self.has_words else []
        gap = next((word for word in words if _crc(word) == self.gap), SPACE)
        return Splitter("characters", self.tokenise, gap=gap)


def _crc(token: str) -> int:
    return zlib.crc32(token.encode())
