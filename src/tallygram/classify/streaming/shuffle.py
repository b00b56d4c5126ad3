"""Featurised rows dealt at random into files, each small enough to shuffle in memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from tallygram.classify.linear.fit import Examples
from tallygram.text.featuriser import CsrRows


class Shuffled:
    """A row is kept as one sparse vector: its features, then its labels, then its weight."""

    def __init__(
        self,
        blocks: Iterable[Examples],
        features: int,
        entries: int,
        room: int,
        folder: Path,
        seed: int,
    ) -> None:
        """`entries` is about how many non-zero values there are, and `room` how many to hold."""
        self._features, self._width = features, 0
        self._files = [folder / f"rows-{number}" for number in range(entries // room + 1)]
        self._pieces = [0] * len(self._files)
        random = np.random.default_rng(seed)
        waiting: list[csr_array] = []
        for rows, labels, weights in blocks:
            waiting.append(
                hstack([rows.matrix(features), labels, csr_array(weights[:, None])], "csr")
            )
            if sum(part.nnz for part in waiting) >= room:
                self._deal(waiting, random)
        self._deal(waiting, random)

    def _deal(self, waiting: list[csr_array], random: np.random.Generator) -> None:
        if not waiting:
            return
        matrix = vstack(waiting, "csr")
        waiting.clear()
        self._width, homes = (
            matrix.shape[1],
            random.integers(len(self._files), size=matrix.shape[0]),
        )
        for number in np.unique(homes):
            piece = matrix[np.flatnonzero(homes == number)]
            self._pieces[number] += 1
            with open(self._files[number], "ab") as file:
                for array in (piece.data, piece.indices, piece.indptr):
                    np.save(file, array)

    def blocks(self, random: np.random.Generator) -> Iterator[Examples]:
        for number in random.permutation(np.flatnonzero(self._pieces)):
            with open(self._files[number], "rb") as file:
                matrix = vstack([self._read(file) for _ in range(self._pieces[number])], "csr")
            own, rest = matrix[:, : self._features], csr_array(matrix[:, self._features :])
            del matrix
            rows = CsrRows(
                own.indices.astype(np.int32, copy=False), own.data, own.indptr.astype(np.int64)
            )
            yield Examples(rows, rest[:, :-1], rest[:, -1:].toarray()[:, 0])

    def _read(self, file: BinaryIO) -> csr_array:
        values, ids, offsets = (np.load(file) for _ in range(3))
        return csr_array((values, ids, offsets), (len(offsets) - 1, self._width))
