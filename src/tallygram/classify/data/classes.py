"""Label coding: from labels as files and programs spell them, to a matrix of rows by classes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from tallygram.io.infer.labels import find_joined
from tallygram.io.labels import (
    EMPTY_LIST,
    NONE_APPLIES,
    REJECTED,
    UNLABELLED,
    label_key,
    split_labels,
    unify_labels,
)
from tallygram.io.tables.label_columns import Labels
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform, note

MAX_LABELS = 50_000


class LabelCoding(NamedTuple):
    classes: list[Any]
    # The classes of each spelling. A row that has only spellings with None is left out.
    numbers: Mapping[Any, Sequence[int] | None]

    def matrix(self, parts: Sequence[Labels]) -> tuple[csr_array, np.ndarray | None]:
        """The rows of all the parts by classes, and which to keep unless all."""
        positions = {spelling: at for at, spelling in enumerate(self.numbers)}
        if not all(positions.keys() >= set(part.spellings) for part in parts):
            raise InputError("The files changed while they were being read.")
        targets = list(self.numbers.values())
        is_direct = all(numbers is not None and len(numbers) == 1 for numbers in targets)
        if is_direct:  # As nearly always: each spelling is one class.
            positions = {
                spelling: numbers[0] for spelling, numbers in self.numbers.items() if numbers
            }
        codes = [
            np.array([positions[s] for s in p.spellings], np.int32).take(p.codes) for p in parts
        ]
        sizes = None
        if any(part.sizes is not None for part in parts):
            sizes = np.concatenate(
                [np.ones(len(p.codes), int) if p.sizes is None else p.sizes for p in parts]
            )
        matrix = _ones(np.concatenate(codes), sizes, len(self.classes if is_direct else targets))
        if is_direct:
            return matrix, None
        flat = np.array([number for numbers in targets for number in numbers or ()], np.int32)
        lengths = np.array([len(numbers or ()) for numbers in targets])
        kept = matrix @ np.array([numbers is not None for numbers in targets]) > 0
        kept |= np.diff(matrix.indptr) == 0
        matrix = (matrix @ _ones(flat, lengths, len(self.classes))).tocsr()
        matrix.sort_indices()
        matrix.data[:] = 1
        return matrix, None if kept.all() else kept


def _ones(columns: np.ndarray, sizes: np.ndarray | None, width: int) -> csr_array:
    """A matrix whose rows have `sizes` of these columns in turn, or else one each."""
    offsets = np.arange(len(columns if sizes is None else sizes) + 1, dtype=np.int32)
    if sizes is not None:
        np.cumsum(sizes, out=offsets[1:])
    matrix = csr_array(
        (np.ones(len(columns), np.float32), columns, offsets), (len(offsets) - 1, width)
    )
    if sizes is not None:  # A row may name a label twice.
        matrix.sum_duplicates()
        matrix.data[:] = 1
    return matrix


def coding_of(labels: Mapping[Any, Sequence[Any] | None], first: Sequence[Any]) -> LabelCoding:
    """For spellings that stand for these `labels`. The classes start with `first`."""
    found = {label for own in labels.values() for label in own or ()} - set(first)
    check_label_count(len(found))
    classes = [*first, *sorted(found, key=lambda label: (isinstance(label, str), label))]
    positions = {label: number for number, label in enumerate(classes)}
    numbers = {
        spelling: None if own is None else list(dict.fromkeys(positions[label] for label in own))
        for spelling, own in labels.items()
    }
    return LabelCoding(classes, numbers)


def check_label_count(count: int, column: str | None = None) -> None:
    if count > MAX_LABELS:
        subject = "There are" if column is None else f"The column {column!r} holds"
        advice = (
            "Is the label column an id?"
            if column is None
            else "If it is an id, name the labels with --label."
        )
        raise InputError(
            f"{subject} more than {MAX_LABELS:,} different labels, which is the limit. {advice}"
        )


def note_skipped(count: int, reason: str, first: str | None = None) -> None:
    if count:
        place = f" ({'the first: ' * (count > 1)}{first})" if first else ""
        note(f"Skipped {count:,} row{'s' * (count > 1)} {reason}{place}.")


def is_label(spelling: str) -> bool:
    return not spelling.startswith((EMPTY_LIST, NONE_APPLIES, REJECTED, UNLABELLED))


def separator_of(spellings: Iterable[str], known: Sequence[Any], usual: str) -> str | None:
    """What joins labels, if it is plainly one of the exporting tool's `usual` separators."""
    names = set(map(str, known))
    if not (joined := find_joined(sorted(set(filter(is_label, spellings)) - names), names)):
        return None
    if not (joined.is_certain and joined.separator in set(usual)):
        raise joined.error()
    inform(
        f"Reading cells such as {joined.examples[0]!r} as several labels. "
        "--label-separator none keeps them whole."
    )
    return joined.separator


def file_coding(
    counts: Mapping[str, int],
    first: Sequence[Any],
    separator: str | None,
    multilabel: bool,
    exact: bool,
) -> tuple[LabelCoding, bool]:
    """For a file's spellings, each with its number of rows. Also says if rows have several labels.

    `separator` is one that the spellings have not been split on yet.
    """
    parts = {s: split_labels(s, separator) if separator else [s] for s in counts if is_label(s)}
    part_counts: dict[str, int] = {}
    for spelling, own in parts.items():
        for part in own:
            part_counts[part] = part_counts.get(part, 0) + counts[spelling]
    unified = unify_labels(part_counts, first, exact)
    labels: dict[str, list[Any] | None] = {s: [unified[p] for p in own] for s, own in parts.items()}
    multilabel = multilabel or any(len(own) > 1 for own in parts.values())
    names = [*first, *sorted(set(unified.values()) - set(first))]
    only = None if multilabel else only_label(names)
    for spelling in counts.keys() - parts.keys():
        if only is not None and (
            spelling in (EMPTY_LIST, NONE_APPLIES)
            or label_key(spelling) == label_key(f"{REJECTED}{only}")
        ):
            labels[spelling] = [f"not {only}"]
        elif spelling.startswith((REJECTED, UNLABELLED)):
            labels[spelling] = None
        else:
            labels[spelling] = [] if multilabel or NONE_APPLIES in counts else None
    dropped = [s for s, own in labels.items() if own is None and s != UNLABELLED]
    note_skipped(sum(counts[s] for s in dropped if s != EMPTY_LIST), "whose label was rejected")
    note_skipped(sum(counts[s] for s in dropped if s == EMPTY_LIST), "with an empty list of labels")
    return coding_of(labels, first), multilabel or [] in labels.values()


def only_label(classes: Sequence[Any]) -> Any:
    """The label of a yes-or-no task, whose other rows are the class `not` that label."""
    positive = [
        label for label in classes if not any(label == f"not {other}" for other in classes[:2])
    ]
    return positive[0] if len(positive) == 1 else None
