"""Labels as files spell them: which spellings are one label, and which cells hold several."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tallygram.io.infer.values import literal_list
from tallygram.io.names import listed
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note

LABEL_PREFIX = "__label__"  # fastText's usual one. Its models do not store theirs.

_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_EDGES = re.compile(r"^[\s\u200b\ufeff]+|(?<![\s\u200b\ufeff])[\s\u200b\ufeff]+$")
WHOLE_WITH_POINT = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")
_BRACKETED = re.compile(r"\{[^{}]*\}|\[[^\[\]]*\]")


def trimmed(label: str) -> str:
    return _EDGES.sub("", label)


def label_key(label: object) -> str:
    """Equal for labels that differ only in case or surrounding space, and for 1 and 1.0."""
    key = unicodedata.normalize("NFC", trimmed(str(label)).translate(_FULL_WIDTH).casefold())
    return whole[1] if (whole := WHOLE_WITH_POINT.fullmatch(key)) else key


def fold_labels(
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


def split_labels(cell: str, separator: str | None) -> list[str] | None:
    """The labels of a cell that is a list of them. None if it is one label, or blank."""
    if separator == "none" or not trimmed(cell):
        return None
    if (items := literal_list(cell)) is None and separator:
        items = _parts(cell, separator)
    return items


def _parts(cell: str, separator: str) -> list[str]:
    """PostgreSQL and Spark put brackets around a list, and quote its items rarely or never."""
    parts = _unbracketed(cell).split(separator)
    return [_unbracketed(part).strip(' "') for part in parts]


def _unbracketed(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1] if _BRACKETED.fullmatch(cell) else cell


def refuse_joined_labels(labels: Sequence[str], known: Iterable[str]) -> None:
    """`sauce,cheese` may be two labels, beside `sauce` and either `cheese` or `wine,cheese`."""
    for separator in ",;|":
        parts = {s: set(map(label_key, _parts(s, separator))) for s in labels if separator in s}
        if not parts:
            continue
        lone = (s for s in [*labels, *known] if separator not in s)
        keys = {label_key(_parts(s, separator)[0]) for s in lone}
        uses = Counter(part for own in set(map(frozenset, parts.values())) for part in own)
        joined = [
            label
            for label, own in parts.items()
            if own & keys and all(uses[part] > 1 for part in own - keys)
        ]
        if joined and not all(re.fullmatch(r"\d+,\d+", label) for label in joined):
            raise InputError(
                f"Labels such as {listed(joined[:3])} may each be several. Add "
                f"--label-separator '{separator}' to split them, or --label-separator none."
            )
