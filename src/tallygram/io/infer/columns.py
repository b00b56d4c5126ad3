"""Which column holds the text and which the label. Where two are plausible, the user decides."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from tallygram.io.infer.tools import guess_tool, matching
from tallygram.io.infer.values import kind_of_cells
from tallygram.io.labels import NotLabels, label_key, labels_in
from tallygram.io.names import (
    LABEL_NAMES,
    TEXT_NAMES,
    first_of_heading,
    heading_of,
    is_position_name,
    listed,
    name_key,
    repeats_of,
)
from tallygram.runtime.errors import InputError

Sample = Mapping[str, Sequence[Any]]

# A column's rank is that of its name in `TEXT_NAMES` or `LABEL_NAMES`. Lower is likelier.
_PLAIN_NAME = 0  # `text` or `label` itself, which needs no look at the cells.
_TITLE_NAME = 2  # From here on a text's name is that of a title, and a label's is loose.
_VAGUE_LABEL_NAME = 3  # Such as `type`: it may be the label, but does not win by its name.
_SPARSE_SHARE = 0.1  # A column that is filled no more often than this holds remarks.
_WORDY_WORDS = 1.8  # A cell's words on average. Categories have one word, or now and then two.
_EXTRA_BYTES_A_WORD = 6  # In scripts without spaces: three characters of three bytes.
_CELL_CHARACTERS, _KIND_SAMPLE_CELLS = 300, 100  # More would show nothing new.
_CATEGORY_CHARACTERS = 20  # Cells that are longer on average are texts, even if they repeat.
_TELLING_ROWS = 20  # In fewer, a column may pair off with the labels by chance.
_LIST_STARTS = ('["', "['", "[{", '{"', "{'")
_ID_WORDS = ("id", "ids", "idx", "index", "uuid", "guid", "key", "nr", "no", "number")
_PREDICTED = re.compile(
    r"\w*labels? \w*probabilit(y|ies)( \w*label(s|_\d+) \w*probabilit\w+)* \w*needs_review"
)


class Column:
    """What the first cells of a column look like."""

    def __init__(self, name: str, cells: Sequence[Any]) -> None:
        self.name, self.rows = name, len(cells)
        self.is_list = any(isinstance(cell, list) for cell in cells)
        items = (item for cell in cells for item in (cell if isinstance(cell, list) else [cell]))
        self.values = [
            text
            for i in items
            if i is not None and (text := str(i)[:_CELL_CHARACTERS].strip()) not in ("", "{}")
        ]
        self.distinct = len(set(self.values))

    @cached_property
    def kind(self) -> str:
        return "tokens" if self.is_list else kind_of_cells(self.values[:_KIND_SAMPLE_CELLS])

    @property
    def is_varied(self) -> bool:
        return self.distinct > len(self.values) / 2

    @property
    def is_sparse(self) -> bool:
        return len(self.values) <= self.rows * _SPARSE_SHARE

    @cached_property
    def is_wordy(self) -> bool:
        words = sum(
            len(value.split()) + (len(value.encode()) - len(value)) // _EXTRA_BYTES_A_WORD
            for value in self.values
        )
        structured = all(
            value[0] + value[-1] in ("{}", "<>") or value[:2] in _LIST_STARTS
            for value in self.values
        )
        return (
            words >= _WORDY_WORDS * len(self.values) and not structured and self.kind == "category"
        )

    @property
    def is_prose(self) -> bool:
        return self.is_wordy and self.is_varied and not self.is_sparse

    @property
    def is_id(self) -> bool:
        if self.distinct < max(len(self.values), 2) or self.is_wordy:
            return False
        if _last_word(self.name) in _ID_WORDS or self.name.startswith("Unnamed: "):
            return True
        if all(value.isdecimal() for value in self.values):
            numbers = sorted(map(int, self.values))
            return len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1
        coded = all(re.search(r"\d", value) for value in self.values)
        return coded and self.kind == "category"

    @property
    def is_named_as_text(self) -> bool:
        return self.rank(TEXT_NAMES) < len(TEXT_NAMES)

    @property
    def is_named_as_body(self) -> bool:
        return self.rank(TEXT_NAMES) < _TITLE_NAME

    def rank(self, ranks: Sequence[str]) -> float:
        """Lower is likelier. `Ticket description` comes just after `description`."""
        heading = heading_of(self.name)
        for rank, names in enumerate(map(str.split, ranks)):
            if name_key(heading) in names:
                return rank
        for rank, names in enumerate(map(str.split, ranks)):
            if _last_word(heading) in names:
                return max(rank, 1) + 0.5
        return len(ranks)


def _last_word(name: str) -> str:
    return ["", *re.findall(r"[A-Z]?[^\WA-Z_]+|[A-Z]+", name)][-1].casefold()


def _candidates(sample: Sample, taken: Sequence[str]) -> list[Column]:
    """All but the `taken` columns, and those that the exporting tool keeps for itself."""
    names = [name for name in sample if name not in taken]
    own = matching(guess_tool(list(sample)).bookkeeping, names)
    return [Column(name, sample[name]) for name in names if name not in own or own == names]


def guess_text(sample: Sample, taken: Sequence[str], source: str, likely: str | None = None) -> str:
    """`likely` is a column that wins among plausible ones."""
    columns = _candidates(sample, taken)
    found = [column for column in columns if column.rank(TEXT_NAMES) == _PLAIN_NAME]
    if not found:
        usual = guess_tool(list(sample)).text
        found = [
            c for name in usual for c in columns if c.name == name and 2 * len(c.values) > c.rows
        ][:1]
    if not found:
        columns = [c for c in columns if c.rank(LABEL_NAMES) > _PLAIN_NAME and not c.is_id]
        strings = [c for c in columns if c.kind == "category" and not c.is_sparse]
        named = [c for c in strings if c.is_named_as_text]
        found = (
            [c for c in strings if c.is_prose]
            or named
            or [c for c in strings if c.is_wordy and c.rank(LABEL_NAMES) > _VAGUE_LABEL_NAME]
            or [c for c in strings if c.is_varied and c.rank(LABEL_NAMES) > _VAGUE_LABEL_NAME]
            or strings
            or [c for c in columns if c.is_named_as_text or len(sample) == 1]
        )
        # A title does not outrank a column of prose whose name is merely unfamiliar.
        found = (
            [c for c in found if c.name == likely]
            or [c for c in found if c.is_named_as_body]
            or found
        )
    if len(found) > 1:
        raise InputError(
            f"The text of {source} could be {_described(found, sample)}. "
            "Name it with --text, which can be repeated."
        )
    if not found:
        raise InputError(
            f"Found no column of text among {listed(list(sample))} in {source}. "
            "Name it with --text."
        )
    return found[0].name


def other_texts(sample: Sample, taken: Sequence[str]) -> list[str]:
    """Columns, such as a subject beside a body, that are named like texts and hold prose."""
    named = [n for n in sample if n not in taken and Column(n, ()).is_named_as_text]
    return [name for name in named if Column(name, sample[name]).is_prose]


def guess_label(
    sample: Sample,
    taken: Sequence[str],
    source: str,
    classes: Sequence[Any] = (),
    declared: Sequence[str] = (),
) -> str:
    """A model's `classes` give away the column that holds them.

    `declared` are the columns that the file itself marks as labels.
    """
    columns, tool = _candidates(sample, taken), guess_tool(list(sample))
    columns = [c for c in columns if c.name in declared] or _without_repeats(
        columns, bool(tool.name)
    )
    found = [
        column
        for column in columns
        if column.rank(LABEL_NAMES) == _PLAIN_NAME and (column.values or not tool.name)
    ]
    found = found or [c for c in columns if matching(tool.label, [c.name])]
    if not found and len(columns) == 1 and declared:
        found = columns
    if found and len(found[0].values) < found[0].rows / 2:  # Optional tags, beside a real label?
        rivals = [c for c in columns if _PLAIN_NAME < c.rank(LABEL_NAMES) < _VAGUE_LABEL_NAME]
        found += [c for c in rivals if len(c.values) > len(found[0].values)]
    if classes and not (len(found) == 1 and _overlap(found[0], classes)):
        found = [c for c in columns if _overlap(c, classes) > 0.5 and not c.is_id] or found
    if not found:
        named = [c for c in columns if c.rank(LABEL_NAMES) < _VAGUE_LABEL_NAME]
        if (
            classes
            and len(columns) > 1
            and not (named or any(_overlap(c, classes) for c in columns))
        ):
            raise InputError(
                f"No column of {source} holds the model's labels ({listed(classes, 3)}). "
                "This needs labelled rows. If they are, name the column with --label."
            )
        filled = [c for c in columns if c.values and not (c.is_sparse and is_position_name(c.name))]
        possible = [c for c in filled if not c.is_id and c.kind != "date"]
        repeating = [c for c in possible if not c.is_varied or c.is_list]
        found = named or repeating or [c for c in possible if not c.is_prose] or possible
        if not found and len(filled) == 1:
            found = [c for c in filled if _last_word(c.name) not in _ID_WORDS]
    if predicted := [c.name for c in found if _is_prediction(c.name, list(sample))]:
        raise InputError(
            f"The column {predicted[0]!r} of {source} holds a model's predictions. "
            "Name the true labels with --label, even if they are corrections in that column."
        )
    if len(found) > 1:
        advice = " Repeat that if each column is one label." * all(c.distinct < 3 for c in found)
        raise InputError(
            f"The label of {source} could be {_described(found, sample)}. "
            f"Name it with --label.{advice}"
        )
    if not found:
        raise InputError(
            f"Found no column of labels among {listed(list(sample))} in {source}. "
            "Name it with --label."
        )
    return found[0].name


def guess_optional_label(
    sample: Sample,
    taken: Sequence[str],
    source: str,
    known: Sequence[Any],
    all_known: bool,
    declared: Sequence[str],
) -> str | None:
    """For a file that may have no labels: a column must show that it holds them.

    It does so by the plain name, or by holding `known` labels. Unless they are `all_known`, any
    usual name will do, as will repeated cells in a file with no header.
    """
    columns, tool = _candidates(sample, taken), guess_tool(list(sample))
    found = [
        c
        for c in columns
        if c.name in declared
        or c.rank(LABEL_NAMES) == _PLAIN_NAME
        or matching(tool.label, [c.name])
    ]
    if not found and known:
        shares = [0.0 if c.is_id else _overlap(c, known) for c in columns]
        found = [c for c, share in zip(columns, shares, strict=True) if share > max(shares) / 2]
    if not (found or all_known):
        found = [
            c
            for c in columns
            if c.rank(LABEL_NAMES) < _VAGUE_LABEL_NAME
            or (is_position_name(c.name) and c.values and not c.is_varied)
        ]
    if not found:
        return None
    others = [name for name in sample if all(name != c.name for c in found)]
    return guess_label(sample, others, source, (), [c.name for c in found])


def _without_repeats(columns: list[Column], from_tool: bool) -> list[Column]:
    """Columns under one heading are one list, if a tool wrote them or the later ones thin out."""
    filled = {column.name: len(column.values) for column in columns}
    return [
        column
        for column in columns
        if (first := first_of_heading(column.name)) == column.name
        or first not in filled
        or not (from_tool or filled[column.name] < filled[first])
    ]


def is_free_text(column: Column) -> bool:
    """Whether a data frame's column of strings is a text, and not a category."""
    long = sum(map(len, column.values)) > _CATEGORY_CHARACTERS * len(column.values)
    return (
        column.rank(TEXT_NAMES) == _PLAIN_NAME
        or column.is_prose
        or (column.is_wordy and (long or column.is_named_as_text))
    )


def copies_labels(column: Column, keys: Sequence[str], labels: Sequence[str]) -> bool:
    """Whether a column's cells pair off with the labels. Both come as `label_key`s."""
    are_enough = len(labels) >= max(_TELLING_ROWS, 2 * len(set(labels)))
    is_suspect = column.rank(LABEL_NAMES) < _TITLE_NAME or (
        are_enough and not column.is_named_as_text
    )
    return keys == labels or (
        bool(labels)
        and is_suspect
        and len(set(zip(keys, labels, strict=True))) == len(set(keys)) == len(set(labels))
    )


def _is_prediction(name: str, names: Sequence[str]) -> bool:
    """Whether `predict` added this column. A model would agree with it, right or wrong."""
    return _PREDICTED.match(" ".join(names[names.index(name) :])) is not None


def _overlap(column: Column, classes: Sequence[Any]) -> float:
    keys = set(map(label_key, classes))
    known = sum(
        label_key(value) in keys or label_key(_first_label(value)) in keys
        for value in column.values
    )
    return known / max(len(column.values), 1)


def _first_label(cell: str) -> str:
    with suppress(NotLabels):
        return re.split("[,;|#]", (labels_in(cell) or [cell])[0])[0].strip("{}[]")
    return cell


def _described(columns: Sequence[Column], sample: Sample) -> str:
    names = list(sample)
    shown = [
        (
            f"column {names.index(c.name) + 1}"
            if is_position_name(c.name) or repeats_of(names, c.name)
            else repr(c.name)
        )
        + (f" (such as {c.values[0][:30]!r})" if c.values else "")
        for c in columns[:6]
    ]
    return " or ".join(shown + ["others"] * (len(columns) > 6))
