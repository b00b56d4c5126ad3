"""Pruning and quantising a model that fastText trained, in a form that fastText can hold too.

The rows with the largest norms stay, as in fastText. A weight takes four bits: one of 16 evenly
spaced levels, times its row's scale. Two weights make a byte, so the result is a product
quantiser whose centroids are a grid, and nothing has to be clustered.
"""

import numpy as np

from tallygram.classify.fasttext.file import CENTROIDS
from tallygram.classify.fasttext.scorer import FastTextScorer
from tallygram.classify.fasttext.tables import dictionary, end_of_sentence, matrix
from tallygram.classify.predictor import Predictor
from tallygram.io.container import Stored, stored_size
from tallygram.runtime.errors import InputError

_LEVELS = np.linspace(-1, 1, 16, dtype=np.float32)
_SCALE_RANGE = 1e-5  # The smallest scale, as a share of the largest.
_BLOCK_VALUES = 1 << 20
_HEADER_SLACK = 256  # For the numbers in a file's header to grow.


def quantise(model: Predictor, rows: int | None = None, max_size: int | None = None) -> Predictor:
    """A copy that keeps at most this many rows, or as many as fit a file of this many bytes."""
    assert isinstance(model.scorer_, FastTextScorer)
    stored = model.scorer_.model
    norms = _row_norms(stored)
    best_first = np.argsort(-norms, kind="stable")[:rows]

    def keeping(count: int) -> Predictor:
        scorer = FastTextScorer(_quantised(stored, np.sort(best_first[:count])))
        return Predictor.of(scorer, model.classes_, model.decision_, model.summary_, model.threads)

    if max_size is None:
        return keeping(len(best_first))
    needed = stored_size(keeping(1).stored()) + _HEADER_SLACK
    if max_size < needed:
        raise InputError(f"max_size is too small: this model needs at least {needed:,} bytes.")
    sizes = np.cumsum(_row_bytes(stored, len(norms))[best_first[1:]])
    return keeping(1 + int(np.searchsorted(sizes, max_size - needed, "right")))


def _row_norms(model: Stored) -> np.ndarray:
    """That of `</s>` is infinite: it is in every text, and is the model's only bias."""
    count, read = matrix(model, "input")
    step = _BLOCK_VALUES // model.settings["dimension"] + 1
    norms = np.concatenate(
        [np.linalg.norm(read(slice(at, at + step)), axis=1) for at in range(0, count, step)]
    )
    norms[end_of_sentence(model)] = np.inf
    return norms


def _row_bytes(model: Stored, count: int) -> np.ndarray:
    """What each row takes in a file: its codes, and a word's entry or a bucket's."""
    words, codes = model.settings["words"], (model.settings["dimension"] + 1) // 2 + 1
    sizes = np.full(count, codes + 8)
    sizes[:words] += np.diff(dictionary(model).offsets[: words + 1]) + 8
    return sizes


def _quantised(model: Stored, rows: np.ndarray) -> Stored:
    """With only these rows of the input matrix, which are in rising order."""
    (count, read), (data, offsets) = matrix(model, "input"), dictionary(model)
    words, dimension = model.settings["words"], model.settings["dimension"]
    is_kept = np.arange(len(offsets) - 1) >= words
    is_kept[rows[rows < words]] = True
    arrays = {name: array for name, array in model.arrays.items() if name.startswith("output")}
    arrays |= {
        "spellings": data[np.repeat(is_kept, np.diff(offsets))],
        "spelling_offsets": np.append(0, np.cumsum(np.diff(offsets)[is_kept])),
        "counts": model.arrays["counts"][is_kept],
    }
    if len(rows) < count or "kept_buckets" in model.arrays:
        buckets = rows[rows >= words] - words
        if (earlier := model.arrays.get("kept_buckets")) is not None:
            buckets = earlier[np.argsort(earlier[:, 1]), 0][buckets]
        arrays["kept_buckets"] = np.column_stack([buckets, range(len(buckets))]).astype(np.int32)

    parts = np.array_split(rows, len(rows) * dimension // _BLOCK_VALUES + 1)
    largest = np.concatenate([abs(read(part)).max(axis=1) for part in parts])
    scales = np.geomspace(_SCALE_RANGE, 1, CENTROIDS) * max(float(largest.max()), 1e-20)
    scale_codes = np.searchsorted(scales, largest).clip(max=CENTROIDS - 1).astype(np.uint8)
    scales = scales.astype(np.float32)
    by_part = zip(parts, np.array_split(scales[scale_codes], len(parts)), strict=True)
    grid = np.column_stack([np.repeat(_LEVELS, 16), np.tile(_LEVELS, 16)])
    arrays |= {
        "input_codes": np.vstack([_codes(read(part) / scale[:, None]) for part, scale in by_part]),
        "input_centroids": np.concatenate(
            [*[grid.ravel()] * (dimension // 2), *[grid[:, 0]] * (dimension % 2)]
        ),
        "input_norm_codes": scale_codes,
        "input_norms": scales,
    }
    changed = {"words": int(np.count_nonzero(rows < words)), "input_block_width": 2}
    return Stored(model.kind, model.settings | changed, arrays)


def _codes(weights: np.ndarray) -> np.ndarray:
    """A byte for each two columns, of weights from -1 to 1."""
    levels = np.rint((weights + 1) * 7.5).clip(0, 15).astype(np.uint8)
    codes = levels[:, ::2] << 4
    codes[:, : levels.shape[1] // 2] |= levels[:, 1::2]
    return codes
