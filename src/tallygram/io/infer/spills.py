"""Cells under no heading, at the end of a row.

A delimiter in an unquoted text pushes the rest of its row to the right. Once a spreadsheet has
padded every row to that width, only the header shows it.
"""

from collections.abc import Sequence
from typing import Literal

from tallygram.io.infer.columns import Column
from tallygram.io.infer.header import Row, are_categories, filled, shape_of, usual_shape


class SpillJudge:
    """What the first rows of a table show of its last column with a heading."""

    def __init__(self, rows: Sequence[Row], width: int, delimiter: str) -> None:
        """`width` counts the columns up to the last heading."""
        self._width, self._delimiter = width, delimiter
        full = [row for row in rows if len(row) >= width]
        sound = [row for row in full if not filled(row[width:])] or full
        last = [cell for row in sound if (cell := row[width - 1].strip())]
        # Where every text has a comma, none is whole in its own cell.
        whole = [
            delimiter.join(row[width - 1 :]) for row in full if "".join(row[width:])[:1] == " "
        ]
        self._is_rare = 2 * sum(bool(filled(row[width:])) for row in rows) < len(rows)
        self._is_text = Column("", whole if sound is full and whole else last).is_prose
        self._values, self._shape = {cell.casefold() for cell in last}, usual_shape(last)
        self._spaced = {at for row in sound for at, cell in enumerate(row) if cell[:1] == " "}
        self.last_column = "label" if are_categories(last) else "last cell"

    def judge(self, row: Row) -> Literal["slipped", "text", "remark"]:
        """Whether the row's named cells have slipped, its last text goes on, or neither."""
        named, spill = row[: self._width], row[self._width :]
        # A comma in a sentence has a space after it.
        if any(at and at not in self._spaced and c[:1] == " " for at, c in enumerate(named)):
            return "slipped"
        if not self._is_text:
            slipped = not self._fits(named[-1]) and any(map(self._fits, spill))
            return "slipped" if slipped else "remark"
        was_quoted = self._delimiter in named[-1]
        goes_on = spill[0].startswith(" ") or (self._is_rare and spill[0] and not was_quoted)
        return "text" if goes_on else "remark"

    def _fits(self, cell: str) -> bool:
        cell = cell.strip()
        return cell.casefold() in self._values or bool(
            self._shape and shape_of(cell) == self._shape
        )
