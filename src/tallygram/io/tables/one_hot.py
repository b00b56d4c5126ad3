"""Labels that have a column each, with a yes or a no in each row."""

from collections.abc import Sequence

import numpy as np

from tallygram.io.batch import Batch, numbers_of
from tallygram.io.conforming import text_column
from tallygram.io.labels import label_key
from tallygram.io.lines import Fault
from tallygram.io.tables.table import Table

_BLANK, _NO, _YES, _HEADING, _OTHER = range(5)
_MEANINGS = (
    {"": _BLANK}
    | dict.fromkeys(("0", "false", "no", "n"), _NO)
    | dict.fromkeys(("1", "true", "yes", "y", "x", "✓"), _YES)
)


def holds_yes_or_no(table: Table, name: str) -> bool:
    meanings = _meanings(name)
    return all(label_key(cell or "") in meanings for cell in table.sample[name])


def _meanings(name: str) -> dict[str, int]:
    return {label_key(name): _HEADING} | _MEANINGS


def one_hot_labels(
    table: Table, batch: Batch, names: Sequence[str]
) -> tuple[np.ndarray, list[list[str] | None]]:
    """Each row's place among the distinct lists of labels. A row that is all blank has None.

    A repeated header has the first column's name, as it would with one column of labels.
    """
    marks = np.stack([_marks(table, batch, name) for name in names], axis=1)
    patterns, coded = np.unique(marks.view(f"V{len(names)}").ravel(), return_inverse=True)
    cells: list[list[str] | None] = []
    for pattern in patterns.view(np.uint8).reshape(-1, len(names)):
        chosen = [0] if (pattern == _HEADING).all() else np.flatnonzero(pattern >= _YES).tolist()
        cells.append([names[column] for column in chosen] if pattern.any() else None)
    return coded, cells


def _marks(table: Table, batch: Batch, name: str) -> np.ndarray:
    coded = text_column(batch.columns[name], name).dictionary_encode(null_encoding="encode")
    spellings, meanings = coded.dictionary.to_pylist(), _meanings(name)
    by_code = np.array([meanings.get(label_key(s or ""), _OTHER) for s in spellings], np.uint8)
    marks = by_code[numbers_of(coded.indices)]
    if _OTHER in by_code:
        row = int(marks.argmax())
        reason = (
            f"{coded[row].as_py()[:40]!r} in column {name!r} is neither a yes nor a no, such as "
            "1 or 0. Repeat --label only where each column is one label."
        )
        raise Fault(int(batch.rows[row]), reason).error(table.path, table.unit)
    return marks
