"""An explanation laid over its row, for the terminal, the report and the web page.

`style.css` turns a strength into a colour, for both pages.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from importlib.resources import files
from typing import Any, NamedTuple

from tallygram.classify.predictor import Explanation
from tallygram.classify.scorer import Share
from tallygram.io.batch import Batch
from tallygram.io.conforming import conform
from tallygram.io.frames import to_batch
from tallygram.io.roles import Roles
from tallygram.io.utf8 import Utf8
from tallygram.text.tokeniser import fingerprints

_ITEM_KINDS = ("category", "tokens")
_EMPTY = "(empty)"


class Highlight(NamedTuple):
    text: str
    share: float = 0.0
    strength: float = 0.0  # The share over the row's largest, from -1 to 1.


class HighlightedColumn(NamedTuple):
    """A cell and its part in a score. Two crossed columns make one more, of the kind "cross"."""

    name: str
    kind: str
    share: float
    pieces: list[Highlight]  # A text's words; any other cell is one piece.
    unknown: list[str]  # The category or tokens that the model does not know, and so ignores.


def shared_style() -> str:
    return files(__package__).joinpath("style.css").read_text("utf-8")


def highlight_row(explanation: Explanation, roles: Roles, row: Any) -> list[HighlightedColumn]:
    """Every column that the model reads. Their shares and the bias add up to the score.

    Words and other cells are on one scale, so that what counted most is darkest.
    """
    cells = _cells(conform(to_batch(row), roles))
    shares: dict[str, list[Share]] = defaultdict(list)
    for share in explanation.shares:
        shares[_owner(share, roles)].append(share)
    others: dict[str, tuple[str, str]]  # Name: its kind, and the cell as it is shown.
    others = {name: (kind, _shown(cells[name])) for name, kind in roles.features.items()}
    others |= {_crossed(*pair): ("cross", "in combination") for pair in roles.crosses}
    totals = {name: math.fsum(s.share for s in shares[name]) for name in [*roles.text, *others]}
    words = [abs(share) for name in roles.text for *_, share in _spans(shares[name], name)]
    largest = max([*words, *(abs(totals[name]) for name in others)], default=0) or 1
    texts = highlight(explanation, {name: cells[name] or "" for name in roles.text}, largest)
    columns = [HighlightedColumn(name, "text", totals[name], texts[name], []) for name in texts]
    for name, (kind, text) in others.items():
        piece = Highlight(text, totals[name], totals[name] / largest)
        unknown = _unknown(name, cells[name], shares[name]) if kind in _ITEM_KINDS else []
        columns.append(HighlightedColumn(name, kind, totals[name], [piece], unknown))
    return columns


def highlight(
    explanation: Explanation, texts: Mapping[str, str], largest: float | None = None
) -> dict[str, list[Highlight]]:
    """Cut each text into pieces that, joined, are the text again.

    `largest` is the share of full strength: by default, the largest among these words.
    """
    spans = {name: _spans(explanation.shares, name) for name in texts}
    largest = largest or max((abs(s) for own in spans.values() for *_, s in own), default=0) or 1
    marked = {}
    for name, text in texts.items():
        pieces, done = [], 0
        for start, end, share in spans[name]:
            pieces += [
                Highlight(text[done:start]),
                Highlight(text[start:end], share, share / largest),
            ]
            done = end
        marked[name] = [piece for piece in [*pieces, Highlight(text[done:])] if piece.text]
    return marked


def excerpt(pieces: list[Highlight], length: int) -> list[Highlight]:
    """About `length` characters, from a little before the piece that counted most."""
    if sum(len(piece.text) for piece in pieces) <= length:
        return pieces
    start, lead = max(range(len(pieces)), key=lambda at: pieces[at].strength), 0
    while start and (lead := lead + len(pieces[start - 1].text)) <= length // 3:
        start -= 1
    kept, room = [Highlight("… ")] if start else [], length
    for piece in pieces[start:]:
        kept.append(piece._replace(text=piece.text[:room]))
        if (room := room - len(piece.text)) < 0:
            return [*kept, Highlight(" …")]
    return kept


def _spans(shares: list[Share], column: str) -> list[tuple[int, int, float]]:
    """A column's shares in the order of the text, with those that overlap added together."""
    placed = [
        (share.start, share.end, share.share)
        for share in shares
        if share.column == column and share.start is not None and share.end is not None
    ]
    merged: list[tuple[int, int, float]] = []
    for start, end, share in sorted(placed):
        if merged and start < merged[-1][1]:
            start, before, earlier = merged.pop()
            end, share = max(end, before), share + earlier
        merged.append((start, end, share))
    return merged


def _cells(row: Batch) -> dict[str, Any]:
    return {name: column[0].as_py() for name, column in row.columns.items()}


def _shown(cell: Any) -> str:
    if isinstance(cell, list):
        return ", ".join(filter(None, cell)) or _EMPTY
    if isinstance(cell, datetime):
        return str(cell).removesuffix(" 00:00:00")
    if isinstance(cell, float):
        return f"{cell:.12g}"
    return _EMPTY if cell is None else str(cell)


def _crossed(first: str, second: str) -> str:
    return f"{first} × {second}"


def _owner(share: Share, roles: Roles) -> str:
    """A share's column or, if it is named `a=... & b=...`, the cross of those two."""
    for pair in roles.crosses if share.start is None else ():
        for a, b in (pair, pair[::-1]):
            if share.name.startswith(f"{a}=") and f" & {b}=" in share.name:
                return _crossed(*pair)
    return share.column


def _unknown(column: str, cell: str | list[str] | None, shares: list[Share]) -> list[str]:
    """The items that no share is named after, in any spelling."""
    items = [item for item in (cell if isinstance(cell, list) else [cell]) if item]
    named = [share.name.removeprefix(f"{column}=") for share in shares]
    keys = fingerprints(Utf8.of_texts(items + named)).tolist()
    known = set(keys[len(items) :])
    return [item for item, key in zip(items, keys, strict=False) if key not in known]
