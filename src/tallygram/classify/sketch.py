"""Telling whether a model was trained on many of some rows, with no record of any one row.

Each training row casts a vote, by a hash of its text, for one of a few bits, and a bit is the
majority of about four votes. A training row then agrees with its bit seven times in ten, and any
other row five times in ten: too little to tell for one row, and plain for some dozens.
"""

from dataclasses import dataclass

import numpy as np

from tallygram.io.batch import Batch
from tallygram.io.roles import Roles
from tallygram.runtime.jit.kernel import kernel
from tallygram.text.tokeniser import extend

U = np.uint64

_ROWS_PER_BYTE = 32
_MOST_BYTES = 1 << 15
_END_BYTES = 32  # A row is hashed by its length and this much of either end, which costs little.
_STANDARD_ERRORS = 3.1  # Chance reaches this once in a thousand times.


def row_hashes(batch: Batch, roles: Roles) -> np.ndarray:
    """The distinct hashes of the rows' texts. Stored sketches depend on this exact function."""
    hashes = np.zeros(len(batch), np.uint64)
    for name in roles.text:
        _hash_ends(*batch.text(name), hashes)
    hashes.sort()
    return hashes[np.diff(hashes, prepend=U(0)) != 0]


@dataclass(frozen=True, eq=False)
class RowSketch:
    bits: np.ndarray  # uint8, packed.
    agreement: float  # The mean agreement of the training rows with their bits, from -1 to 1.

    def trained_share(self, hashes: np.ndarray) -> float:
        """About what share of these rows were trained on; 0 unless chance cannot explain it."""
        places, votes = _votes(hashes, 8 * len(self.bits))
        total = float(votes @ (2.0 * np.unpackbits(self.bits)[places] - 1))
        if not total > _STANDARD_ERRORS * len(hashes) ** 0.5:
            return 0.0
        return total / max(total, len(hashes) * self.agreement)


class SketchBuilder:
    """Takes the training rows' hashes a block at a time."""

    def __init__(self, rows: int) -> None:
        self._sums = np.zeros(8 * min(max(1, rows // _ROWS_PER_BYTE), _MOST_BYTES))
        self._rows = 0

    def add(self, hashes: np.ndarray) -> "SketchBuilder":
        np.add.at(self._sums, *_votes(hashes, len(self._sums)))
        self._rows += len(hashes)
        return self

    def sketch(self) -> RowSketch | None:
        """None if the rows are so few that a bit could stand for one of them."""
        if self._rows < _ROWS_PER_BYTE:
            return None
        agreement = round(float(np.abs(self._sums).sum()) / self._rows, 4)
        return RowSketch(np.packbits(self._sums > 0), agreement)


def sketch_of(batch: Batch, roles: Roles) -> RowSketch | None:
    """For training rows that are all in one batch."""
    return SketchBuilder(len(batch)).add(row_hashes(batch, roles)).sketch()


def _votes(hashes: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's bit, and its vote: 1 or -1."""
    return ((hashes >> U(1)) % U(bits)).astype(np.intp), 2.0 * (hashes & U(1)) - 1


@kernel
def _hash_ends(data: np.ndarray, offsets: np.ndarray, hashes: np.ndarray) -> None:
    """Mix each text's length, first bytes and last bytes into its hash, unless it is empty."""
    for row in range(len(hashes)):
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        head = tail = U(size)
        for at in range(size if size < _END_BYTES else _END_BYTES):
            head = head * U(0x100000001B3) + U(data[U(start + at)])
            tail = tail * U(0x100000001B3) + U(data[U(start + size - 1 - at)])
        if size:
            hashes[row] = extend(extend(hashes[row], head), tail)
