"""Which rows a split must keep together: duplicates, near-duplicates and the user's groups."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import coo_array, csr_array, hstack
from scipy.sparse.csgraph import connected_components

from tallygram.classify.data.near_duplicates import similar_pairs
from tallygram.io.batch import Batch
from tallygram.io.roles import Roles
from tallygram.text.counts import TermCounts, row_frequencies
from tallygram.text.families import Words
from tallygram.text.hash_index import HashIndex
from tallygram.text.tokeniser import MULTIPLIER, fingerprints

if TYPE_CHECKING:
    from tallygram.classify.data.dataset import Dataset

# More near-duplicates than this many, and this share of the rows, are a form letter. New rows
# will have it too, and a fold that lacked it would teach the model to distrust it.
_FORM_ROWS, _FORM_SHARE = 30, 0.05


def text_keys(batch: Batch, roles: Roles) -> np.ndarray:
    """A hash per row, shared by texts that differ at most in case and spacing; 0 for no text."""
    keys = np.zeros(len(batch), np.uint64)
    for name in roles.text:
        keys = keys * MULTIPLIER + fingerprints(batch.text(name))
    return keys


def row_keys(batch: Batch, roles: Roles) -> np.ndarray:
    """The same, but a row without text duplicates nothing."""
    return _distinct_if_empty(text_keys(batch, roles))


def source_keys(data: "Dataset") -> np.ndarray:
    """The `text_keys` of all the rows of the data's source, made once."""
    return data.shared(("text keys", *data.roles.text), partial(text_keys, roles=data.roles))


def word_counts(data: "Dataset", column: str) -> TermCounts:
    """Words and word pairs in the data's source. The linear models share these counts."""
    family = Words(column, 2)
    return data.shared(family, partial(TermCounts.of, family, threads=1))


def text_numbers(data: "Dataset") -> np.ndarray:
    """For each row, the first row with the same text."""
    return first_alike(_distinct_if_empty(source_keys(data)[data.positions]))


def first_alike(keys: np.ndarray) -> np.ndarray:
    """For each key, the place of its first occurrence."""
    _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return first[numbers]


def near_duplicate_numbers(*sets: "Dataset") -> np.ndarray:
    """For each row of these data sets' sources in turn, the first of its near-duplicates."""
    exact = first_alike(_distinct_if_empty(np.concatenate(list(map(source_keys, sets)))))
    if not sets[0].roles.text:
        return exact
    pairs = similar_pairs(*_word_sets(sets))
    near = _components(exact, pairs[:, 0], pairs[:, 1])
    texts = np.bincount(near[np.unique(exact)], minlength=len(near))[near]
    return np.where(texts > max(_FORM_ROWS, _FORM_SHARE * len(near)), exact, near)


def near_duplicates_in(data: "Dataset", others: "Dataset") -> np.ndarray:
    """For each of the `others`, a row of `data` with the same text or else nearly; or -1."""
    if others.source is data.source:
        near = np.r_[data.near_duplicates, others.near_duplicates]
    else:
        both = np.r_[data.positions, len(data.source.batch) + others.positions]
        near = near_duplicate_numbers(data, others)[both]
    keys = np.concatenate([source_keys(rows)[rows.positions] for rows in (data, others)])
    same, nearly = (first_alike(k)[len(data) :] for k in (_distinct_if_empty(keys), near))
    return np.where(same < len(data), same, np.where(nearly < len(data), nearly, -1))


def merged_groups(numbers: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Two groupings of the same rows, merged wherever they overlap."""
    return _components(first_alike(numbers), np.arange(len(numbers)), first_alike(given))


def _distinct_if_empty(keys: np.ndarray) -> np.ndarray:
    return np.where(keys == 0, np.arange(1, len(keys) + 1, dtype=np.uint64) * MULTIPLIER, keys)


def _components(first_rows: np.ndarray, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each row's first row, once the groups of `rows` are joined to those of `others`."""
    edges = np.ones(len(rows), bool), (first_rows[rows], first_rows[others])
    graph = coo_array(edges, shape=(len(first_rows),) * 2)
    return first_alike(connected_components(graph, directed=False)[1][first_rows])


def _word_sets(sets: Sequence["Dataset"]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All the rows' words and word pairs under one numbering: ids, offsets and frequencies."""
    columns = []
    for name in sets[0].roles.text:
        first, *later = (word_counts(data, name) for data in sets)
        ids, offsets = first.counted.ids, first.counted.offsets
        index = HashIndex(first.keys) if later else first.keys
        for counts in later:
            assert isinstance(index, HashIndex)
            ids = np.r_[ids, index.add(counts.keys)[counts.counted.ids]]
            offsets = np.r_[offsets, offsets[-1] + counts.counted.offsets[1:]]
        columns.append((ids, offsets, len(index)))
    ids, offsets, width = columns[0]
    if len(columns) > 1:
        parts = [csr_array((np.ones(len(i), bool), i, o), (len(o) - 1, w)) for i, o, w in columns]
        whole = hstack(parts, "csr")
        ids, offsets = whole.indices.astype(np.int32), whole.indptr.astype(np.int64)
        width = whole.shape[1]
    return ids, offsets, row_frequencies(ids, offsets, np.arange(len(offsets) - 1), width)
