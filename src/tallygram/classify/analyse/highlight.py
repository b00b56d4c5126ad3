"""An explanation laid over its text, for the terminal, the report and the web page."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tallygram.classify.explanation import Explanation
from tallygram.classify.predictor import Predictor
from tallygram.classify.scorer import Share


class Highlight(NamedTuple):
    text: str
    share: float = 0.0
    strength: float = 0.0  # The share over the row's largest, from -1 to 1.


def highlight(explanation: Explanation, texts: Mapping[str, str]) -> dict[str, list[Highlight]]:
    """Cut each column's text into pieces that, joined, are the text again."""
    spans = {name: _spans(explanation.shares, name) for name in texts}
    largest = max((abs(share) for found in spans.values() for *_, share in found), default=0) or 1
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


def texts_of(model: Predictor, row: str | Mapping[str, Any]) -> dict[str, str]:
    """The text columns of a row as `explain` takes it."""
    names = model.scorer_.roles.text
    if isinstance(row, str):
        return dict.fromkeys(names, row)
    return {name: "" if row.get(name) is None else str(row[name]) for name in names}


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
