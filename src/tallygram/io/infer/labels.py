"""What the labels show of how a file was read: joined labels, vectors, headings, pieces of JSON."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tallygram.io.labels import label_key, split_labels
from tallygram.io.names import LABEL_NAMES, is_known_name, listed, name_key
from tallygram.runtime.errors import InputError

SEPARATOR_ESCAPES = {"\n": r"\n", "\t": r"\t"}

_LIST_MARKS = ",;|#\n\t"  # These are rare inside a name, unlike a space, a dash or a slash.
_BETWEEN_WORDS = re.compile(r" (?:and|or) |[\W_]+")
_MOST_SEPARATORS = 12  # The commonest are tried.
_TELLING_COMBINATIONS = 5  # Fewer, such as `cancel_order`, count only if they are half of all.
_DECIMAL_PARTS = frozenset(("0", "00", "5", "50", "25", "75"))
_YES, _NO = ("1", "true"), ("0", "false")
_PIECE_OF_JSON = re.compile(r"""^[\[{]\s*["'{\[]|["']\s*[\]}]$|["']\s*:\s*["'\[{\d]""")
_FRACTION = re.compile(r"0?\.\d*[1-9]\d*|\d(\.\d+)?e-\d+")
_GENERIC_HEADINGS = frozenset(" ".join(LABEL_NAMES[:2]).split()) - {"y"}
_HEADING_SHARE = 0.02  # A header comes once a file. A class that is commoner is a class.
_TELLING_ROWS = 10  # In fewer, a label may be on every row by chance.
_OVERRIDE = "If the labels are meant as they are, add --exact-labels."


class Joined(NamedTuple):
    separator: str
    examples: list[str]
    is_certain: bool  # Whether nothing suggests that the separator is also part of a name.

    def error(self) -> InputError:
        flag = shlex.quote(SEPARATOR_ESCAPES.get(self.separator, self.separator))
        flag = flag if flag.startswith("'") else f"'{flag}'"
        return InputError(
            f"Labels such as {listed(self.examples[:3])} may each be several. Add "
            f"--label-separator {flag} to split them, or --label-separator none."
        )


def find_joined(labels: Sequence[str], known: Iterable[str]) -> Joined | None:
    """What joins labels, if some are combinations of the others or of a model's `known` ones."""
    runs = Counter(run for label in labels for run in _BETWEEN_WORDS.findall(label.strip()))
    others = [run for run, _ in runs.most_common(_MOST_SEPARATORS)]
    others = [run if run.strip().isalpha() else run.strip() or " " for run in others]
    everything = [*labels, *known]
    for separator in dict.fromkeys([*_LIST_MARKS, *others, " "]):
        if any(separator in run for run in runs) and (
            found := _joined_by(separator, labels, everything)
        ):
            # SharePoint's `;#` holds a `;`, which would make two classes of `a` and `#a`.
            longer = [run for run in others if separator in run]
            best = min([separator, *longer], key=lambda mark: _count_parts(everything, mark))
            return _joined_by(best, labels, everything) or found
    return None


def _count_parts(labels: Sequence[str], separator: str) -> int:
    return len({part for label in labels for part in split_labels(label, separator)})


def _joined_by(separator: str, labels: Sequence[str], everything: Sequence[str]) -> Joined | None:
    """`sauce,cheese` may be two labels, beside `sauce` and either `cheese` or `wine,cheese`."""
    is_list_mark = separator in _LIST_MARKS
    key = label_key if is_list_mark else str  # `pt-BR` is not `pt` and `br`.
    split = {label: list(map(key, split_labels(label, separator))) for label in everything}
    lone = {parts[0] for parts in split.values() if len(parts) == 1}
    holders = {label: split[label] for label in labels if len(split[label]) > 1}
    combinations = set(map(frozenset, holders.values()))
    uses = Counter(part for parts in combinations for part in parts)
    # Where no label ever stands alone, one that comes both first and later gives the lists away.
    moving = {p[0] for p in holders.values()} & {part for p in holders.values() for part in p[1:]}
    anchors = lone | moving if is_list_mark else lone
    joined = [
        label
        for label, parts in holders.items()
        if not anchors.isdisjoint(parts) and all(part in lone or uses[part] > 1 for part in parts)
    ]
    whole = [label for label in joined if lone.issuperset(holders[label])]
    if not joined or _are_numbers(joined, separator, len(whole) == len(holders)):
        return None
    if not is_list_mark and 2 * len(joined if len(whole) >= _TELLING_COMBINATIONS else whole) < len(
        holders
    ):
        return None
    # A comma may be part of an answer, whose halves then come only together, and a `#` of `C#`.
    strangers = (
        [frozenset(c for c in combinations if part in c) for part in uses.keys() - lone]
        if separator == ","
        else []
    )
    is_certain = len(set(strangers)) == len(strangers) and not (
        separator == "#" and any(label.endswith("#") or "##" in label for label in labels)
    )
    return Joined(separator, joined, bool(whole) and is_certain)


def _are_numbers(labels: Sequence[str], separator: str, parts_are_labels: bool) -> bool:
    """Whether these are decimals, ranges or codes, and not lists of numbered labels."""
    if separator not in ",.-:/" or not all(re.fullmatch(r"\d+\W\d+", label) for label in labels):
        return False
    decimals = {label.partition(",")[2] for label in labels}
    return separator != "," or not parts_are_labels or decimals <= _DECIMAL_PARTS


def vector_width(cells: Iterable[Sequence[Any] | None]) -> int | None:
    """The length of the cells, if each is a one or a zero for every label, as in `[0, 1, 1]`."""
    widths = set()
    for cell in cells:
        if cell is not None:
            widths.add(len(cell))
            if len(widths) > 1 or vector_positions(cell) is None:
                return None
    return max(widths) if max(widths, default=0) > 1 else None


def vector_positions(cell: Sequence[Any]) -> list[int] | None:
    """Where the ones are. None if there is anything but ones and zeros."""
    keys = list(map(label_key, cell))
    if not all(key in _YES or key in _NO for key in keys):
        return None
    return [position for position, key in enumerate(keys) if key in _YES]


def misreading(
    counts: Mapping[str, int], rows: int, multilabel: bool, headings: Sequence[str]
) -> str | None:
    """Why these cannot be the labels that were meant. `counts` has the rows of each."""
    if pieces := [label for label in counts if _PIECE_OF_JSON.search(label.strip())]:
        return f"Labels such as {listed(pieces[:3])} are pieces of JSON or of a list."
    if (
        multilabel
        and (joined := find_joined(sorted(counts), ()))
        and joined.is_certain
        and joined.separator in _LIST_MARKS
    ):
        return (
            f"Labels such as {listed(joined.examples[:3])} are still several, joined in another "
            "way than the rest. Use one separator throughout."
        )
    names = _GENERIC_HEADINGS | {name_key(name) for name in headings if is_known_name(name)} - {"y"}
    rare = [label for label, count in counts.items() if count <= max(1, _HEADING_SHARE * rows)]
    if 2 * len(rare) <= len(counts) + 1 and (
        found := [label for label in rare if name_key(label) in names]
    ):
        return f"The label {found[0]!r} is a heading, so a header stands among the rows. Delete it."
    if multilabel and 2 * sum(bool(_FRACTION.fullmatch(label)) for label in counts) > len(counts):
        return f"Labels such as {listed(list(counts)[:3])} are scores. Make each a 1 or a 0."
    constant = [label for label, count in counts.items() if count >= rows >= _TELLING_ROWS]
    if multilabel and constant:
        return f"Every row has the label {listed(constant, 3)}, so it tells no rows apart."
    return None


def refuse_misread(
    counts: Mapping[str, int], rows: int, multilabel: bool, headings: Sequence[str]
) -> None:
    if reason := misreading(counts, rows, multilabel, headings):
        raise InputError(f"{reason} {_OVERRIDE}")
