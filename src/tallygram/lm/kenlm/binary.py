"""KenLM's binary files, of format version 5."""

from tallygram.io.atomic import PathLike
from tallygram.io.binary import Cursor
from tallygram.io.container import require
from tallygram.lm.kenlm.probing import ProbingTables, read_probing
from tallygram.lm.kenlm.trie import TrieTables, read_trie
from tallygram.lm.kenlm.vocabulary import read_words
from tallygram.lm.model import NgramModel
from tallygram.lm.options import MAX_ORDER
from tallygram.lm.tokenise import Splitter
from tallygram.runtime.errors import InputError

_MAGIC = b"mmap lm http://kheafield.com/code "
_TEST_VALUES = (0.0, 1.0, -0.5, 1, 2**32 - 1, 0, 1)
_PROBING, _PROBING_WITH_REST, _TRIE, _QUANTISED, _COMPRESSED, _BOTH = range(6)


def open_file(path: PathLike, threads: int | None) -> NgramModel:
    """The n-grams stay in the mapped file, in KenLM's layout."""
    return read_binary(Cursor(path), str(path), threads)


def read_binary(cursor: Cursor, path: str, threads: int | None) -> NgramModel:
    (magic,) = cursor.fields("56s")
    require(not magic.startswith(_MAGIC + b"incomplete"), "build_binary did not finish it")
    if (
        magic.rstrip(b"\0") != _MAGIC + b"format version 5\n"
        or cursor.fields("3f3IQ") != _TEST_VALUES
    ):
        raise InputError(
            f"{path} is damaged, or not a little-endian KenLM file of format version 5. "
            "Use the ARPA file that it was built from."
        )
    order, multiplier, kind, has_words, version = cursor.fields("B3xfI?3xI")
    require(2 <= order <= MAX_ORDER, "its order is out of range")
    require(kind <= _BOTH and version == (kind >= _TRIE), "its layout is unknown")
    counts = list(cursor.fields(f"{order}Q4x"))
    require(max(counts) < 8 * len(cursor.data), "it is cut short")

    if kind < _TRIE:
        hashes, probing = read_probing(cursor, counts, multiplier, kind == _PROBING_WITH_REST)
    else:
        hashes, trie = read_trie(cursor, counts, kind in (_QUANTISED, _BOTH), kind >= _COMPRESSED)
    # With no words, other programs' data may follow, as in DeepSpeech's scorer files.
    spelling = cursor.data[cursor.at :].tobytes() if has_words else None
    vocabulary, ids = read_words(hashes, spelling, is_trie=kind >= _TRIE)
    tables = (
        ProbingTables(probing, ids, counts, threads)
        if kind < _TRIE
        else TrieTables(trie, ids, counts, threads)
    )
    vars(tables)["file"] = cursor.data  # What a pickle holds.
    return NgramModel(Splitter(), vocabulary, tables, threads)
