import math

import pytest

import tallygram as tg
from tallygram.classify.analyse.highlight import Highlight, excerpt, highlight, highlight_row
from tallygram.classify.explanation import Explanation
from tallygram.classify.scorer import Share
from tests.classify.tickets import read_tickets


def test_overlapping_shares_are_added_and_placeless_ones_left_out():
    shares = [Share("c", -1, "t", 4, 5), Share("ab", 1, "t", 0, 2), Share("b", 1, "t", 1, 2)]
    found = Explanation("x", 1, 0, 0, [*shares, Share("length", 9, "t")])
    assert highlight(found, {"t": "ab, c!"})["t"] == [
        Highlight("ab", 2, 1),
        Highlight(", "),
        Highlight("c", -1, -0.5),
        Highlight("!"),
    ]


def test_an_excerpt_holds_the_strongest_word():
    pieces = [Highlight("dull ")] * 1000 + [Highlight("key", 1, 1)] + [Highlight(" dull" * 1000)]
    text = "".join(piece.text for piece in excerpt(pieces, 100))
    assert text.startswith("… ") and text.endswith(" …") and "key" in text and len(text) < 110


def test_columns_and_crosses_share_out_the_whole_score():
    texts, labels = read_tickets()
    table = {"body": texts, "desk": [s[:2] for s in labels], "tags": [[s, "x"] for s in labels]}
    learner = tg.MaxEnt(text="body", features=["desk", "tags"], cross=[("body", "desk")])
    model = learner.fit(table, labels)
    row = {"body": "my parcel", "desk": "SH", "tags": ["x", "X", "new", "shipping"]}
    found = model.explain(row)
    columns = highlight_row(found, model.scorer_.roles, [row])
    assert [column.name for column in columns] == ["body", "desk", "tags", "body × desk"]
    assert [column.unknown for column in columns] == [[], [], ["new"], []]
    assert all(column.share > 0 for column in columns)
    assert found.bias + math.fsum(column.share for column in columns) == pytest.approx(found.score)
