"""Opening KenLM's binary files."""

import numpy as np

from tallygram.io.atomic import PathLike
from tallygram.io.binary import Cursor
from tallygram.lm.kenlm.header import PROBING_WITH_REST, BinaryHeader
from tallygram.lm.kenlm.probing import ProbingTables, read_probing
from tallygram.lm.kenlm.trie import TrieTables, read_trie
from tallygram.lm.kenlm.vocabulary import read_words
from tallygram.lm.model import NgramModel


def open_file(source: PathLike | np.ndarray, threads: int | None) -> NgramModel:
    """From a file or its bytes. The n-grams stay where they are, in KenLM's layout."""
    cursor = Cursor(source)
    header = BinaryHeader.read(cursor)
    counts = header.counts
    if header.is_trie:
        hashes, trie = read_trie(cursor, counts, header.is_quantised, header.is_compressed)
    else:
        has_rest = header.kind == PROBING_WITH_REST
        hashes, probing = read_probing(cursor, counts, header.multiplier, has_rest)
    # With no words, other programs' data may follow, as in DeepSpeech's scorer files.
    spelling = cursor.data[cursor.at :].tobytes() if header.has_words else None
    vocabulary, ids = read_words(hashes, spelling, header.is_trie)
    tables = (
        TrieTables(trie, ids, counts, threads)
        if header.is_trie
        else ProbingTables(probing, ids, counts, threads)
    )
    return NgramModel(header.splitter(vocabulary), vocabulary, tables, threads)
