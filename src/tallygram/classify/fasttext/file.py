"""fastText's `.bin` and `.ftz` files, as settings and named arrays."""

import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from tallygram.io.atomic import PathLike, atomic_output
from tallygram.io.binary import Cursor
from tallygram.io.container import Stored, require
from tallygram.runtime.errors import InputError
from tallygram.runtime.jit.kernel import kernel

CENTROIDS = 256  # In each block of a product quantiser.

_MAGIC, _VERSION = 793712314, 12
_LOSSES = {1: "hs", 2: "ns", 3: "softmax", 4: "ova"}
_SUPERVISED = 3
_TRAILER = 10  # After each word: a NUL, its count, and whether it is a label.


def read_fasttext(path: PathLike) -> Stored:
    """Open a supervised model. Its arrays lie within the file; the scorer checks what they hold."""
    cursor = Cursor(path)
    _, version = cursor.fields("2i")
    if version not in (11, 12):
        raise InputError(f"{path} has fastText format version {version}; only 11 and 12 are known.")
    dim, _, _, _, _, word_ngrams, loss, model, buckets, minn, maxn, _, _ = cursor.fields("12id")
    if model != _SUPERVISED:
        raise InputError(f"{path} holds fastText word vectors, not a supervised model with labels.")
    require(loss in _LOSSES, "its loss is unknown")
    entries, words, labels, _, kept = cursor.fields("3i2q")
    require(words >= 0 and labels > 0 and entries == words + labels, "its words do not add up")
    arrays = _dictionary(cursor, entries, words)
    if kept >= 0:
        arrays["kept_buckets"] = cursor.array(np.int32, kept, 2).copy()
    settings = {
        "dimension": dim,
        "loss": _LOSSES[loss],
        "words": words,
        "word_ngrams": word_ngrams,
        "buckets": buckets,
        "shortest_subword": minn,
        "longest_subword": maxn if version == 12 else 0,
    }
    quantised = True  # The output's flag counts only if the input's is set.
    for name in ("input", "output"):
        quantised &= cursor.fields("?")[0]
        if quantised:
            _quantised_matrix(cursor, name, settings, arrays)
        else:
            arrays[name] = cursor.array(np.float32, *cursor.fields("2q"))
    require(cursor.at == len(cursor.data), "it goes on after its last matrix")
    return Stored("fasttext", settings, arrays)


def _dictionary(cursor: Cursor, entries: int, words: int) -> dict[str, np.ndarray]:
    """The words, then the labels: their bytes, where each starts, and their counts."""
    rest = cursor.data[cursor.at :]
    require(entries * _TRAILER <= len(rest), "it is cut short")
    ends = np.empty(entries, np.int64)
    require(_find_ends(rest, ends), "it is cut short")
    data = cursor.array(np.uint8, int(ends[-1]) + _TRAILER)
    trailers, spelling = np.empty((entries, _TRAILER), np.uint8), np.ones(len(data), bool)
    for byte in range(_TRAILER):
        trailers[:, byte], spelling[ends + byte] = data[ends + byte], False
    is_label = np.arange(entries) >= words
    require((trailers[:, -1] == is_label).all(), "its words and labels are out of order")
    return {
        "spellings": data[spelling],
        "spelling_offsets": np.append(0, ends - _TRAILER * np.arange(entries)),
        "counts": trailers[:, 1:-1].copy().view(np.int64).reshape(-1),
    }


@kernel
def _find_ends(data: np.ndarray, ends: np.ndarray) -> bool:
    """Where each entry's spelling ends. Returns whether all the entries lie within `data`."""
    at = 0
    for entry in range(len(ends)):
        while at < len(data) and data[at]:
            at += 1
        ends[entry] = at
        at += _TRAILER
    return at <= len(data)


def _quantised_matrix(
    cursor: Cursor, name: str, settings: dict[str, Any], arrays: dict[str, np.ndarray]
) -> None:
    has_norms, rows, _, size = cursor.fields("?2qi")
    codes = cursor.array(np.uint8, size)
    dim, blocks, settings[f"{name}_block_width"], _ = cursor.fields("4i")
    require(min(rows, blocks) > 0 and rows * blocks == size, "its codes do not fit its rows")
    arrays[f"{name}_codes"] = codes.reshape(rows, blocks)
    arrays[f"{name}_centroids"] = cursor.array(np.float32, CENTROIDS * dim)
    if has_norms:
        arrays[f"{name}_norm_codes"] = cursor.array(np.uint8, rows)
        require(cursor.fields("4i") == (1, 1, 1, 1), "its norms are malformed")
        arrays[f"{name}_norms"] = cursor.array(np.float32, CENTROIDS)


def write_fasttext(path: PathLike, model: Stored) -> None:
    """The inverse of `read_fasttext`. Settings that only training uses get their defaults."""
    settings, arrays = model.settings, model.arrays
    loss = next(number for number, name in _LOSSES.items() if name == settings["loss"])
    window, epochs, min_count, negatives, update_rate, sampling = 5, 5, 1, 5, 100, 1e-4
    header = [_MAGIC, _VERSION, settings["dimension"], window, epochs, min_count, negatives]
    header += [settings["word_ngrams"], loss, _SUPERVISED, settings["buckets"]]
    header += [settings["shortest_subword"], settings["longest_subword"], update_rate, sampling]
    words, counts, kept = settings["words"], arrays["counts"].tolist(), arrays.get("kept_buckets")
    header += [len(counts), words, len(counts) - words, sum(counts)]
    spellings, spans = arrays["spellings"].tobytes(), pairwise(arrays["spelling_offsets"].tolist())
    with atomic_output(path) as file:
        file.write(struct.pack("<14id3i2q", *header, -1 if kept is None else len(kept)))
        file.writelines(
            spellings[start:end] + struct.pack("<xq?", counts[entry], entry >= words)
            for entry, (start, end) in enumerate(spans)
        )
        file.write(b"" if kept is None else kept.tobytes())
        for name in ("input", "output"):
            file.writelines(_matrix_parts(model, name))


def _matrix_parts(model: Stored, name: str) -> Iterator[Any]:
    arrays, dimension = model.arrays, model.settings["dimension"]
    if name in arrays:
        yield struct.pack("<?2q", False, *arrays[name].shape)
        yield arrays[name].reshape(-1).view(np.uint8)
        return
    codes, width = arrays[f"{name}_codes"], model.settings[f"{name}_block_width"]
    has_norms, (rows, blocks) = f"{name}_norms" in arrays, codes.shape
    yield struct.pack("<2?2qi", True, has_norms, rows, dimension, codes.size)
    yield codes.tobytes()
    yield struct.pack("<4i", dimension, blocks, width, dimension - width * (blocks - 1))
    yield arrays[f"{name}_centroids"].tobytes()
    if has_norms:
        yield arrays[f"{name}_norm_codes"].tobytes() + struct.pack("<4i", 1, 1, 1, 1)
        yield arrays[f"{name}_norms"].tobytes()
