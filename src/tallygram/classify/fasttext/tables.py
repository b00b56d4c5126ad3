"""A stored fastText model, checked and laid out for the kernels."""

from collections.abc import Callable

import numpy as np

from tallygram.classify.fasttext import kernels
from tallygram.classify.fasttext.file import CENTROIDS
from tallygram.classify.fasttext.kernels import InputLayer, OutputLayer
from tallygram.io.container import Stored, require
from tallygram.io.utf8 import Utf8
from tallygram.runtime.errors import InputError
from tallygram.runtime.jit.simd import LANES, padded_zeros

_LINKS = {
    "softmax": kernels.SOFTMAX,
    "ova": kernels.SIGMOID,
    "ns": kernels.SIGMOID,
    "hs": kernels.TREE,
}
_LARGEST_WEIGHT = 1e9  # Far above any trained weight, and no sum of products overflows.
_BLOCK_VALUES = 1 << 18
# A process's own copy of the input matrix is faster: it is aligned, perhaps narrower, and has
# every word's subwords added in. Beyond this size the file's is used, which processes share.
MAX_PRIVATE_BYTES = 200_000_000
_WORD_ROW_BYTES = 16 << 20  # Then only this much is copied: the commonest words' rows.


def dictionary(model: Stored) -> Utf8:
    """The words, then the labels, as bytes that need not be valid UTF-8."""
    data = model.array("spellings", np.uint8, None)
    offsets = model.array("spelling_offsets", np.int64, None)
    inside = offsets[0] == 0 and offsets[-1] == len(data) and (offsets[1:] >= offsets[:-1]).all()
    require(inside and 0 <= model.settings["words"] < len(offsets) - 1, "its words do not add up")
    data.flags.writeable = offsets.flags.writeable = False
    return Utf8(data, offsets)


def end_of_sentence(model: Stored) -> np.ndarray:
    """The entry of the word `</s>`, in an array that is empty if there is none."""
    data, offsets = dictionary(model)
    entries = np.flatnonzero(np.diff(offsets[: model.settings["words"] + 1]) == 4)
    for place, byte in enumerate(b"</s>"):
        entries = entries[data[offsets[entries] + place] == byte]
    return entries


def matrix(model: Stored, name: str) -> tuple[int, Callable[[slice | np.ndarray], np.ndarray]]:
    """The number of rows of the `input` or `output` matrix, and a function that reads some."""
    dimension = model.settings["dimension"]
    require(dimension > 0, "its dimension is not positive")
    if name in model.arrays:
        dense = model.array(name, np.float32, None, dimension)
        return len(dense), lambda rows: _checked(dense[rows])
    width = model.settings[f"{name}_block_width"]
    require(width > 0, "its quantiser is malformed")
    codes = model.array(f"{name}_codes", np.uint8, None, -(-dimension // width))
    centroids = _checked(model.array(f"{name}_centroids", np.float32, CENTROIDS * dimension))
    codebooks = [
        centroids[CENTROIDS * start : CENTROIDS * (start + width)].reshape(CENTROIDS, -1)
        for start in range(0, dimension, width)
    ]

    def decode(rows: slice | np.ndarray) -> np.ndarray:
        blocks = zip(codebooks, codes[rows].T, strict=True)
        values = np.hstack([book.take(column, axis=0) for book, column in blocks])
        if f"{name}_norms" in model.arrays:
            norms = _checked(model.array(f"{name}_norms", np.float32, CENTROIDS))
            values *= norms[model.array(f"{name}_norm_codes", np.uint8, len(codes))[rows], None]
        return _checked(values)

    return len(codes), decode


def _checked(weights: np.ndarray) -> np.ndarray:
    weights = np.require(weights, requirements="A")  # fastText does not align its arrays.
    with np.errstate(invalid="ignore"):
        sane = weights.min(initial=0) > -_LARGEST_WEIGHT < _LARGEST_WEIGHT > weights.max(initial=0)
    require(sane, "a weight is huge or not a number")
    return weights


def layers(model: Stored) -> tuple[InputLayer, OutputLayer]:
    """Where the labels are few, the output layer is multiplied into the rows beforehand."""
    labels = len(dictionary(model).offsets) - 1 - model.settings["words"]
    count, read = matrix(model, "output")
    require(count == labels, "its output does not fit its labels")
    weights, projection = read(slice(None)).copy(), None
    if 2 * labels <= weights.shape[1] and not _stays_in_file(model, labels):
        weights, projection = np.eye(labels, dtype=np.float32), weights.T.copy()
    link = _LINKS[model.settings["loss"]]
    counts = model.array("counts", np.int64, model.settings["words"] + labels)[-labels:]
    children = _huffman_tree(counts.tolist() if link == kernels.TREE else [0])
    return input_layer(model, projection), OutputLayer(weights, weights.T.copy(), children, link)


def _stays_in_file(model: Stored, width: int) -> bool:
    """Whether the input matrix can be used as it is, and is too large to copy at this width."""
    plain = "input" in model.arrays and "kept_buckets" not in model.arrays
    return plain and 4 * len(model.arrays["input"]) * width > MAX_PRIVATE_BYTES


def input_layer(model: Stored, projection: np.ndarray | None = None) -> InputLayer:
    """With a `projection`, each row is multiplied by it."""
    names = "words", "buckets", "shortest_subword", "longest_subword", "word_ngrams"
    words, buckets, shortest, longest, word_ngrams = (int(model.settings[n]) for n in names)
    require(0 <= buckets < 2**31 and max(abs(shortest), abs(longest)) < 2**31, "a size is wrong")
    if word_ngrams > kernels.MAX_WORD_NGRAMS:
        limit = kernels.MAX_WORD_NGRAMS
        raise InputError(f"This fastText model has wordNgrams {word_ngrams}; the limit is {limit}.")
    count, read = matrix(model, "input")
    if "kept_buckets" in model.arrays:
        kept, order = _kept_buckets(model.array("kept_buckets", np.int32, None, 2), words, buckets)
        buckets *= len(order) > words
    else:
        kept, order = np.zeros(0, np.uint64), None
    wanted = words + buckets if order is None else len(order)
    require(count == wanted < 2**32, "its input does not fit its words and buckets")

    dimension = model.settings["dimension"]
    width = dimension if projection is None else projection.shape[1]
    step = _BLOCK_VALUES // dimension + 1
    parts = [slice(start, start + step) for start in range(0, count, step)]
    if projection is None and _stays_in_file(model, width):
        for part in parts:
            read(part)  # This checks the weights.
        rows = model.arrays["input"][:]
        word_rows = _aligned_zeros(min(words, _WORD_ROW_BYTES // (4 * width)), width)
        word_rows[:] = rows[: len(word_rows)]
    else:
        rows = _aligned_zeros(count, width)
        for part in parts:
            values = read(part if order is None else order[part])
            rows[part] = values if projection is None else values @ projection
        word_rows = rows[:words]
    rows.flags.writeable = False

    spellings = dictionary(model)
    slots = np.zeros(4 << len(spellings.offsets).bit_length(), np.uint64)
    longest, word_ngrams = (max(longest, 0), max(word_ngrams, 1)) if buckets else (0, 1)
    inputs = InputLayer(
        slots, rows, word_rows, kept, words, buckets, shortest, longest, word_ngrams
    )
    kernels.index_words(inputs, *spellings, np.empty(rows.shape[1], np.float32))
    return inputs


def _aligned_zeros(rows: int, width: int) -> np.ndarray:
    return padded_zeros(rows * width)[:-LANES].reshape(rows, width)


def _kept_buckets(pairs: np.ndarray, words: int, buckets: int) -> tuple[np.ndarray, np.ndarray]:
    """`InputLayer.kept`, and the stored rows in the order that it expects: by bucket."""
    bucket, row = pairs[np.argsort(pairs[:, 0])].astype(np.int64).T
    inside = (bucket >= 0) & (bucket < buckets) & (row >= 0) & (row < len(pairs))
    require(inside.all() and np.diff(bucket).all(), "its list of kept buckets is wrong")
    kept = np.zeros(buckets // 32 + 1, np.int64)
    groups, first = np.unique(bucket >> 5, return_index=True)
    kept[groups] = (words + first) << 32
    np.bitwise_or.at(kept, bucket >> 5, 1 << (bucket & 31))
    return kept.view(np.uint64), np.append(np.arange(words), words + row)


def _huffman_tree(counts: list[int]) -> np.ndarray:
    """The children of each inner node, with fastText's way of breaking ties."""
    labels = len(counts)
    children = np.empty((labels - 1, 2), np.int32)
    leaf, inner = labels - 1, labels
    for pair in children:
        for side in (0, 1):
            if leaf >= 0 and (inner == len(counts) or counts[leaf] < counts[inner]):
                pair[side], leaf = leaf, leaf - 1
            else:
                pair[side], inner = inner, inner + 1
        counts.append(counts[pair[0]] + counts[pair[1]])
    return children
