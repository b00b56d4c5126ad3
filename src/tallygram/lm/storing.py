"""The one way to save a language model, in any format, and the size that its file will have."""

from typing import Any

import numpy as np

from tallygram.io.atomic import PathLike, atomic_output
from tallygram.io.container import Pieces, Stored, require, stored_size, write_model
from tallygram.lm.formats import FileFormat
from tallygram.lm.tables.hashed_layout import region_sizes
from tallygram.lm.tables.shards import even_routes, shards_for
from tallygram.lm.tokenise import Splitter
from tallygram.lm.vocabulary import Vocabulary
from tallygram.runtime.notes import note

HASHED_KIND = "ngram"
KENLM_KIND = "kenlm"  # Its array `file` is a whole KenLM binary.

_HEADER_STEP = 64  # A header is padded to this, so a digit more in a number may add as much.


def save_model(
    path: PathLike,
    form: FileFormat,
    splitter: Splitter,
    vocabulary: Vocabulary,
    tables: Any,
    threads: int | None,
) -> None:
    """`tables` are HashTables, an Estimate of them, or a trie that `is_in_format`."""
    form.check_order(tables.order)
    form.note_limits(tables.order)
    if form.kind != "tgm" and splitter.arrays:
        note(
            f"{path} cannot hold the SentencePiece model. Name that with --sentencepiece to score."
        )
    if form.kind == "arpa":
        from tallygram.lm.arpa.write import write_arpa

        write_arpa(path, splitter, vocabulary, tables.counts, tables.listings, threads)
    elif not form.has_kenlm_tables:
        write_model(path, stored_hash_tables(splitter, vocabulary, tables))
    else:
        from tallygram.lm.kenlm.write import binary_file

        binary = binary_file(form, splitter, vocabulary, tables, threads)
        if form.kind == "tgm":
            write_model(path, stored_binary(splitter, binary))
        else:
            with atomic_output(path) as file:
                file.writelines(binary.parts)  # type: ignore[arg-type]


def file_size(
    form: FileFormat,
    splitter: Splitter,
    vocabulary: Vocabulary,
    counts: list[int],
    routes: np.ndarray | None = None,
) -> int:
    """The bytes in a file with so many n-grams of each order, in any format but ARPA.

    It is exact for KenLM's tables. For ours it is a close upper bound, which depends on the
    `routes`: by default, those of `build_tables`.
    """
    if form.has_kenlm_tables:
        from tallygram.lm.kenlm.write import binary_size

        size = binary_size(form, vocabulary, counts)
        wrapped = stored_binary(splitter, _sized(np.uint8, size))
        return size if form.kind == "kenlm" else stored_size(wrapped)
    empty = int(routes is None)  # Even routes leave the shared shard so.
    routes = even_routes(shards_for(sum(counts))) if routes is None else routes
    shards, each = int(routes.max()) + 1, np.array([counts[1:]], np.int64)
    filled = shards - empty
    # Regions take the most room when they are equally full. Rounding may cost each a slot.
    cells = (empty * region_sizes(0 * each) + filled * (region_sizes(-(-each // filled)) + 4)).sum()
    per_region = _sized(np.int64, shards, len(counts) - 1)
    arrays = _sized(np.float32, counts[0], 2), routes, per_region, per_region
    stored = _stored(splitter, vocabulary, *arrays, _sized(np.uint32, int(cells)))
    return stored_size(stored) + _HEADER_STEP


def working_bytes(form: FileFormat, counts: list[int]) -> int:
    """About the memory that writing takes, beside the model's own. It cannot go to disk."""
    if not form.has_kenlm_tables:
        return 0
    each = 48 if form.layout == "probing" else 20 if 0 < form.probability_bits <= 8 else 38
    return each * max(counts)


def _sized(dtype: Any, *shape: int) -> Pieces:
    return Pieces(np.dtype(dtype), shape, ())


def _stored(splitter: Splitter, vocabulary: Vocabulary, *tables: np.ndarray | Pieces) -> Stored:
    names = "unigrams", "routes", "region_entries", "region_starts", "cells"
    arrays = {"words": np.frombuffer(vocabulary.spelling, np.uint8)} | splitter.arrays
    return Stored(HASHED_KIND, splitter.to_json(), arrays | dict(zip(names, tables, strict=True)))


def stored_hash_tables(splitter: Splitter, vocabulary: Vocabulary, tables: Any) -> Stored:
    layout = tables.unigrams, tables.routes, tables.entries_in, tables.starts, tables.cells
    return _stored(splitter, vocabulary, *layout)


def stored_binary(splitter: Splitter, file: np.ndarray | Pieces) -> Stored:
    return Stored(KENLM_KIND, splitter.to_json(), {"file": file} | splitter.arrays)


def stored_vocabulary(stored: Stored) -> Vocabulary:
    spelling = stored.array("words", np.uint8, None).tobytes()
    require(b"\n\n" not in spelling, "a word is empty")
    vocabulary = Vocabulary.of(spelling)
    require(vocabulary.spelling == spelling, "its words are not distinct")
    return vocabulary
