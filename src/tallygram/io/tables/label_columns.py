"""Each row's labels, from the column or columns that hold them."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tallygram.io.batch import Batch, numbers_of, python_values
from tallygram.io.conforming import text_column
from tallygram.io.infer.labels import vector_positions, vector_width
from tallygram.io.infer.tools import guess_tool
from tallygram.io.labels import EMPTY_LIST, NONE_APPLIES, REJECTED, NotLabels, label_key, labels_in
from tallygram.io.lines import Fault
from tallygram.io.names import listed, match_name
from tallygram.io.tables.hugging_face import NO_LABEL
from tallygram.io.tables.table import Table
from tallygram.runtime.errors import InputError

Cell = list[str] | None  # A row's labels, or None where it has not been labelled.

_ANSWERS: dict[str, bool | None] = (
    {"": None}
    | dict.fromkeys(("0", "false", "no", "n"), False)
    | dict.fromkeys(("1", "true", "yes", "y", "x", "✓"), True)
)
_ACCEPT, _REJECT = "accept", "reject"
_VERDICTS = (_ACCEPT, _REJECT, "ignore")


class Labels(NamedTuple):
    """The rows' labels one after another, as positions in `spellings`."""

    spellings: list[Any]
    codes: np.ndarray
    counts: dict[Any, int]
    sizes: np.ndarray | None  # How many each row has, unless every row has one.

    @classmethod
    def of(cls, coded: np.ndarray, cells: Sequence[Sequence[Any] | None]) -> "Labels":
        """The labels of rows that each have the cell `cells[coded[row]]`."""
        uses = np.bincount(coded, minlength=len(cells)).tolist()
        lists = [cell if cell and used else [] for cell, used in zip(cells, uses, strict=True)]
        counts: dict[Any, int] = defaultdict(int)
        for labels, used in zip(lists, uses, strict=True):
            for label in labels:
                counts[label] += used
        numbers = {label: number for number, label in enumerate(counts)}
        flat = np.array([numbers[label] for label in chain(*lists)], np.int32)
        lengths = np.array(list(map(len, lists)), np.int64)
        starts = np.cumsum(lengths) - lengths
        if all(len(labels) == 1 for labels, used in zip(lists, uses, strict=True) if used):
            return cls(list(counts), np.append(flat, np.int32(0))[starts].take(coded), counts, None)
        sizes = lengths[coded]
        picks = np.repeat(starts[coded] - (np.cumsum(sizes) - sizes), sizes) + np.arange(
            sizes.sum()
        )
        return cls(list(counts), flat[picks], counts, sizes)


@dataclass(frozen=True)
class LabelColumns:
    """How to read one table's labels. A row has those of all the `names`."""

    table: Table
    names: Sequence[str]
    separator: str | None = None
    one_hot: bool = False  # Whether each column is a label, which a yes gives to a row.
    verdict: str | None = None  # A column that accepts, rejects or ignores the row's label.
    width: int | None = None  # Of cells that have a one or a zero for each label.
    renamed: Mapping[str, str | None] = field(default_factory=dict)  # The names of numbers.

    @classmethod
    def of(
        cls, table: Table, names: Sequence[str], separator: str | None, one_hot: bool
    ) -> "LabelColumns":
        """With what the table's sample shows of verdicts and vectors."""
        usual = guess_tool(table.names).verdict
        verdict = match_name(table.names, usual) if usual else None
        answers = {label_key(cell) for cell in table.sample[verdict] if cell} if verdict else set()
        if verdict in names or answers.isdisjoint(_VERDICTS):
            verdict = None
        # Prodigy's choices, or else its one suggestion.
        both = [name for own in ("accept", "label") if (name := match_name(table.names, own))]
        if verdict and set(names) < set(both):
            names = both
        table.object_columns = names
        columns = cls(table, names, separator, one_hot, verdict)
        width = vector_width(columns.sample()) if len(names) == 1 else None
        return replace(columns, width=width, renamed=_option_names(table) if verdict else {})

    @property
    def columns(self) -> list[str]:
        return [*self.names, *filter(None, [self.verdict])]

    @property
    def is_one_question_a_row(self) -> bool:
        """Whether a row accepts or rejects one label, so that a text may have several rows."""
        return self.verdict is not None and len(self.names) == 1 and self.names[0] != _ACCEPT

    def sample(self) -> list[Cell]:
        """The first column's cells as they are spelled. Bad ones are left for `read` to report."""
        cells = []
        for cell in {repr(cell): cell for cell in self.table.sample[self.names[0]]}.values():
            with suppress(NotLabels):
                cells.append(labels_in(cell, self.separator))
        return cells

    def with_names(self, names: Sequence[str]) -> "LabelColumns":
        """Numbers are read as these names, and -1 as no label."""
        renamed: dict[str, str | None] = {str(number): name for number, name in enumerate(names)}
        return replace(self, renamed=renamed | {NO_LABEL: None})

    def read(self, batch: Batch) -> tuple[np.ndarray, list[Cell]]:
        """The distinct cells, after each row's position among them."""
        codes, cells = zip(*(self._column(batch, name) for name in self.columns), strict=True)
        if len(codes) == 1:
            return codes[0], [
                cell if cell and len(cell) == 1 else self._combined([cell]) for cell in cells[0]
            ]
        patterns, coded = np.unique(np.stack(codes, axis=1), axis=0, return_inverse=True)
        rows = (
            [column[code] for column, code in zip(cells, row, strict=True)]
            for row in patterns.tolist()
        )
        return coded.ravel(), list(map(self._combined, rows))

    def _column(self, batch: Batch, name: str) -> tuple[np.ndarray, list[Cell]]:
        column = batch.columns[name]
        if is_nested := pa.types.is_nested(column.type):
            values = python_values(column)
            if pa.types.is_map(column.type):
                values = [pairs and dict(pairs) for pairs in values]
            distinct: dict[str, tuple[int, Any]] = {}
            numbers = (distinct.setdefault(repr(v), (len(distinct), v))[0] for v in values)
            codes = np.fromiter(numbers, np.int32, len(values))
            values = [value for _, value in distinct.values()]
        else:
            coded = text_column(column, name).dictionary_encode(null_encoding="encode")
            codes, values = numbers_of(coded.indices), coded.dictionary.to_pylist()
        cells: list[Cell] = []
        try:
            for value in values:
                cells.append(
                    self._cell(value, name) if is_nested else self._cached_cell(value, name)
                )
        except NotLabels as bad:
            raise self._error(
                bad, name, values[len(cells)], batch.rows[codes == len(cells)][0]
            ) from None
        return codes, cells

    @cached_property
    def _cached_cell(self) -> Callable[[str | None, str], Cell]:
        """Every block has much the same cells."""
        return lru_cache(maxsize=4096)(self._cell)

    def _cell(self, value: Any, name: str) -> Cell:
        if name == self.verdict:
            return [label_key(value or _ACCEPT)]
        if self.one_hot:
            if (key := label_key("" if value is None else value)) not in _ANSWERS:
                raise NotLabels(
                    "is neither a yes nor a no, such as 1 or 0. "
                    "Repeat --label only where each column is one label."
                )
            return None if _ANSWERS[key] is None else [name] if _ANSWERS[key] else [NONE_APPLIES]
        labels = labels_in(value, self.separator)
        if self.width and labels is not None:
            if (ones := vector_positions(labels)) is None or len(labels) != self.width:
                raise NotLabels(f"is not {self.width} ones and zeros, as the cells above it are.")
            labels = list(map(str, ones)) or [NONE_APPLIES]
        if labels and self.renamed:
            named = (self.renamed.get(label_key(label), label) for label in labels)
            return [label for label in named if label is not None] or None
        # fastText has no way to say that no label applies.
        return labels or None if self.table.format == "fasttext" else labels

    def _combined(self, cells: list[Cell]) -> Cell:
        """A row's labels from its cell in each of the `columns`."""
        verdict = cells.pop() if self.verdict else [_ACCEPT]
        given = [cell for cell in cells if cell is not None]
        if not given or verdict not in ([_ACCEPT], [_REJECT]):
            return None
        labels = list(dict.fromkeys(chain(*given[: 1 if self.verdict else None])))
        if verdict == [_REJECT]:
            return [REJECTED + ", ".join(labels)]
        return [label for label in labels if label != NONE_APPLIES] or labels or [EMPTY_LIST]

    def _error(self, bad: NotLabels, name: str, value: Any, row: int) -> InputError:
        reason = f"{str(value)[:40]!r} in column {name!r} {bad.reason}"
        if bad.fields and self.table.format == "jsonl":
            reason += (
                f" Name a field inside it: {listed([f'{name}.{key}' for key in bad.fields], 5)}."
            )
        return Fault(int(row), reason).error(self.table.path, self.table.unit)


def holds_yes_or_no(table: Table, name: str) -> bool:
    keys = {label_key(cell or "") for cell in table.sample[name]}
    return keys - {label_key(name)} <= _ANSWERS.keys()


def _option_names(table: Table) -> dict[str, str | None]:
    """Prodigy lists what was chosen by id. Where ids are numbers, the options' texts name them."""
    pairs = set()
    for option in chain.from_iterable(
        c for c in table.sample.get("options", ()) if type(c) is list
    ):
        with suppress(ValueError, TypeError, KeyError):
            option = json.loads(option) if isinstance(option, str) else option
            pairs.add((str(int(option["id"])), str(option["text"])))
    return dict(pairs) if len(dict(pairs)) == len(pairs) else {}
