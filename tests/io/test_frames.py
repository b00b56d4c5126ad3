import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tallygram import InputError
from tallygram.io.conforming import conform
from tallygram.io.frames import roles_of, to_batch
from tallygram.io.roles import PLAIN_TEXT, Roles


def texts_of(rows):
    column = conform(to_batch(rows), PLAIN_TEXT).text("text").column()
    return column.to_pylist()


@pytest.mark.parametrize(
    "rows",
    [
        ["nan", None],
        ("nan", float("nan")),
        ["nan", pd.NA],
        iter(["nan", np.float32("nan")]),
        np.array([["nan"], [None]], object),
        pd.Series(["nan", np.nan], index=["columns", "b"]),
        pd.Series(["nan", None], dtype="category"),
        pl.Series(["nan", None]),
        pl.Series(["nan", None], dtype=pl.Categorical),
        pa.chunked_array([["nan"], [None]], pa.string()),
        pd.DataFrame({" Text": ["nan", None], "other": [1, "mixed"]}),
        pl.DataFrame({"body": ["nan", None]}),
        pa.table({"text": ["nan", None]}),
        [{"text": "nan"}, {"id": 2}],
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_a_missing_text_is_empty_and_never_a_word(rows):
    assert texts_of(rows) == ["nan", ""]


def test_untidy_columns():
    assert texts_of(pd.Series([np.nan, np.nan])) == ["", ""]
    assert texts_of(pd.Series(["a\ud83d", 5, None], dtype=object)) == ["a?", "5", ""]


@pytest.mark.parametrize(
    "rows",
    [
        "one text",
        [1, 2],
        {"text": ["a"], "n": [1, 2]},
        {"text": "abc"},
        {},
        pd.DataFrame([[1, 2]], columns=["a", "a"]),
    ],
)
def test_refusals(rows):
    with pytest.raises(InputError):
        to_batch(rows)


def test_strings_are_read_as_the_model_read_its_file():
    roles = Roles({}, {"n": "number", "day": "date"}, spellings={"n": ",", "day": "day-first"})
    batch = conform(to_batch({"N": ["1.234"], "Day": ["01/02/2024"]}), roles)
    assert [c[0].as_py() for c in batch.columns.values()] == [1234, datetime.datetime(2024, 2, 1)]
    with pytest.raises(InputError, match="Row 1: 'soon' in column 'day' is not a date"):
        conform(to_batch({"n": [1, 2], "day": ["", "soon"]}), roles)


def test_a_renamed_copy_of_the_label_is_left_out():
    frame = {"text": ["hi", "yo"] * 10, "team": ["red", "blue"] * 10, "sender": list("aabb") * 5}
    roles = roles_of(to_batch(frame), labels=[7, 3] * 10)
    assert roles.names == ["text", "sender"]


def test_roles_leave_out_ids_and_copies_of_the_label(caplog):
    labels = ["spam", "ham"] * 3
    frame = pd.DataFrame(
        {
            "id": range(6),
            "text": ["hi", "yo"] * 3,
            "notes": [f"written on day {n}" for n in range(6)],
            "kind": labels,
            "class": [1, 0] * 3,
            "sender": list("aabbcc"),
            "amount": [1.5, 2, 2, 9, 1, 7],
        }
    )
    roles = roles_of(to_batch(frame), labels=pd.Series(labels))
    assert list(roles.text) == ["text", "notes"]
    assert roles.features == {"sender": "category", "amount": "number"}
    assert "Left out 'id', 'kind', 'class'" in caplog.text
    assert roles_of(to_batch(frame), "text", ["id"]).features == {"id": "number"}
