"""Which rows a split must keep together."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tallygram.io.batch import Batch
from tallygram.io.roles import Roles
from tallygram.text.tokeniser import MULTIPLIER, fingerprints


def text_keys(batch: Batch, roles: Roles) -> np.ndarray:
    """A hash per row, shared by texts that differ at most in case and spacing; 0 for no text."""
    keys = np.zeros(len(batch), np.uint64)
    for name in roles.text:
        keys = keys * MULTIPLIER + fingerprints(batch.text(name))
    return keys


def row_keys(batch: Batch, roles: Roles) -> np.ndarray:
    """The same, but a row without text duplicates nothing."""
    keys = text_keys(batch, roles)
    return np.where(keys == 0, np.arange(1, len(keys) + 1, dtype=np.uint64) * MULTIPLIER, keys)


def duplicate_numbers(batch: Batch, roles: Roles) -> np.ndarray:
    """For each row, the first row with the same text."""
    keys = row_keys(batch, roles)
    _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return first[numbers]


def group_numbers(batch: Batch, roles: Roles, given: np.ndarray | None) -> np.ndarray:
    """Duplicates and the user's groups, merged wherever they overlap."""
    duplicates, rows = duplicate_numbers(batch, roles), len(batch)
    if given is None:
        return duplicates
    nodes = rows + int(given.max(initial=0)) + 1
    links = coo_array((np.ones(rows, bool), (duplicates, rows + given)), shape=(nodes, nodes))
    return connected_components(links, directed=False)[1][duplicates]
