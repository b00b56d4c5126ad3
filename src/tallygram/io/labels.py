"""Labels as files spell them: which spellings are one label, and which cells hold several."""

import ast
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from tallygram.io.infer.values import literal_list
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note

LABEL_PREFIX = "__label__"  # fastText's usual one. Its models do not store theirs.
# What a cell may say in place of labels. No label holds a NUL.
EMPTY_LIST = "\0[]"  # No label applies or, where no row has several, the row is not labelled yet.
NONE_APPLIES = "\0none"  # Each label was considered and turned down.
REJECTED = "\0not "  # Followed by a label that was put to the annotator, and turned down.
UNLABELLED = "\0blank"  # The row awaits a label, and its reader has asked for such rows.
CHOICE_KEYS = ("choices", "taxonomy", "rating")  # Label Studio's, for labels of a whole text.

_NAME_KEYS = ("cats", "uri", "label", "labels", "name", "value", "tag", "category", "intent")
_SCORE_KEYS = ("value", "score", "confidence")
_SPANS = "marks spans of the text, and a classifier needs labels for the whole text."
_SPAN = re.compile(r"""\[["']?\d+["']?, ["']?\d+["']?, ["']""")  # As `[0, 5, "NAME"]`.
_URIS = re.compile(r"(\s*<\w+:[^<>\s]+>)+\s*")  # As Annif lists subjects.
_TAGS = re.compile(r"(<[^<>\s]+>){2,}")  # As Stack Exchange does.
_NESTED = re.compile(r"""\{\s*(["'].*["']\s*:|\})|\[\s*[\[{]""", re.DOTALL)
_ONES_AND_ZEROS = re.compile(
    r"\[(\s*([01](\.0*)?|true|false)(,|\s|(?=\]))\s*+){2,}+\]", re.IGNORECASE
)
_BARE_ONES_AND_ZEROS = re.compile(r"\(?[01]((, ?|[ ;|])[01]){2,}\)?")  # Two may be a decimal.
_LIST_STARTS = "[{(01sc"  # With `set()` and R's `c(...)`.
_WRAPPED_LABEL = re.compile(
    rf"(?:{LABEL_PREFIX})?(?:<(\w+:[^<>\s]+)>|(.+?)(?:(?<![,;|.])[,;|.])?)", re.DOTALL
)
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_EDGES = re.compile(r"^[\s\u200b\ufeff]+|(?<![\s\u200b\ufeff])[\s\u200b\ufeff]+$")
WHOLE_WITH_POINT = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")
_BRACKETED = re.compile(r"\{[^{}]*\}|\[[^\[\]]*\]")


class NotLabels(InputError):
    """A cell that holds something other than labels. Whoever knows its row says where it is."""

    def __init__(self, reason: str, fields: Sequence[Any] = ()) -> None:
        super().__init__(f"A label {reason}")
        self.reason, self.fields = reason, fields


def trimmed(label: str) -> str:
    return _EDGES.sub("", label)


def label_key(label: object) -> str:
    """Equal for labels that differ only in case or what surrounds them, and for 1 and 1.0.

    Space, fastText's prefix, a closing comma or full stop, and a URI's brackets do not count.
    """
    key = unicodedata.normalize("NFC", trimmed(str(label)).translate(_FULL_WIDTH).casefold())
    if key.startswith((LABEL_PREFIX, "<")) or key.endswith((",", ";", "|", ".")):
        key = bare[1] or bare[2] if (bare := _WRAPPED_LABEL.fullmatch(key)) else key
    return whole[1] if (whole := WHOLE_WITH_POINT.fullmatch(key)) else key


def unify_labels(
    counts: Mapping[str, int], classes: Sequence[Any] = (), exact: bool = False
) -> dict[str, Any]:
    """The label of each spelling: one of `classes`, or else its own commonest spelling."""
    key = str if exact else label_key
    as_spelled = {str(name): name for name in classes}
    by_key = {key(name): name for name in reversed(classes)}
    spellings: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for spelling, count in counts.items():
        spellings[key(spelling)][spelling if exact else trimmed(spelling)] += count
    for shared, alike in spellings.items():
        by_key.setdefault(shared, min(alike, key=lambda s: (-alike[s], len(s), s.swapcase())))
    labels = {spelling: as_spelled.get(spelling, by_key[key(spelling)]) for spelling in counts}
    if merged := [
        f"{spelling[:40]!r} as {str(label)[:40]!r}"
        for spelling, label in sorted(labels.items())
        if spelling != str(label)
    ]:
        more = f" and {len(merged) - 5:,} more" if len(merged) > 5 else ""
        note(f"Read the labels {', '.join(merged[:5])}{more}. --exact-labels keeps them apart.")
    return labels


def labels_in(cell: Any, separator: str | None = None) -> list[str] | None:
    """The labels of a cell, however tools wrap them. None where it is blank.

    It may be one label, a list, Label Studio's `{"choices": [...]}`, spaCy's scores by label, or
    objects such as `{"name": ...}`, and any of these may be spelled out in a string.
    """
    if isinstance(cell, list | tuple):
        if cell and _SPAN.match(str(cell[0])):
            raise NotLabels(_SPANS)
        return [label for item in cell for label in labels_in(item, separator) or ()]
    if isinstance(cell, Mapping):
        return _labels_of_object(cell)
    if cell is None or not trimmed(
        cell := str(cell).lower() if isinstance(cell, bool) else str(cell)
    ):
        return None
    if (
        cell.lstrip()[:1] in _LIST_STARTS
        and (parsed := _parsed(cell.strip(), separator)) is not None
    ):
        return labels_in(parsed, separator)
    if separator == "none":
        return [cell]
    if _URIS.fullmatch(cell):
        return re.findall("<(.*?)>", cell)
    if _TAGS.fullmatch(cell):
        return re.findall("<.*?>", cell)
    if cell.count(LABEL_PREFIX) > 1:
        return re.findall(rf"{LABEL_PREFIX}[^\s,;|]+", cell)
    return split_labels(cell, separator) if separator else [cell]


def _parsed(cell: str, separator: str | None) -> Any:
    """A list or an object that a string spells, as JSON or as Python or R prints it."""
    if separator != "none":
        if _ONES_AND_ZEROS.fullmatch(cell) or _BARE_ONES_AND_ZEROS.fullmatch(cell):
            return re.findall(r"[\w.]+", cell)
        if (items := literal_list(re.sub(r"^c(?=\()", "", cell))) is not None:
            return items
    if _NESTED.match(cell):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(cell)
    return None


def _labels_of_object(cell: Mapping[Any, Any]) -> list[str] | None:
    cell = {key: value for key, value in cell.items() if value is not None}
    if not cell:
        return None
    if all(map(_is_score, cell.values())) and cell.keys().isdisjoint(("id", "label", "rating")):
        return [str(key) for key, value in cell.items() if _applies(value)] or [NONE_APPLIES]
    if not cell.keys().isdisjoint(("start", "start_offset")):
        raise NotLabels(_SPANS)
    if isinstance(paths := cell.get("taxonomy"), list):
        return ["/".join(labels_in(path, "none") or ()) for path in paths]
    for key in (*CHOICE_KEYS, *_NAME_KEYS):
        if key in cell and not (key == "value" and _is_score(cell[key])):
            scores = [cell[k] for k in _SCORE_KEYS if k != key and _is_score(cell.get(k))]
            return labels_in(cell[key]) if all(map(_applies, scores)) else []
    raise NotLabels("is an object, with no field that is known to hold a label.", list(cell))


def _is_score(value: Any) -> bool:
    with suppress(ValueError, TypeError):
        return 0 <= float(value) <= 1
    return False


def _applies(score: Any) -> bool:
    return float(score) >= 0.5


def split_labels(cell: str, separator: str) -> list[str]:
    """PostgreSQL and Spark put brackets around a list, and quote its items rarely or never."""
    parts = (_unbracketed(part).strip(' "') for part in _unbracketed(cell).split(separator))
    return [part for part in parts if trimmed(part)]


def _unbracketed(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1] if _BRACKETED.fullmatch(cell) else cell
