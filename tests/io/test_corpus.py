import gzip
import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.io.corpus import text_blocks

LINES = ["well , it rained", "", "so , we left , at once"]


def read(texts, block_bytes=1 << 20):
    blocks = text_blocks(texts, block_bytes)
    return [text for block in blocks for text in block.column().to_pylist()]


@given(st.lists(st.text(max_size=40), max_size=200), st.integers(1, 300))
def test_blocks_keep_every_text_in_order(texts, block_bytes):
    for form in (texts, iter(texts), pa.array(["skipped", *texts])[1:]):
        assert read(form, block_bytes) == texts


@pytest.mark.parametrize("form", [pd.Series, pl.Series, tuple, lambda x: pd.DataFrame({"a": x})])
def test_columns(form):
    assert read(form(LINES)) == LINES


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.txt", "\n".join(LINES).encode(), {}),
        ("a.txt", "\r\n".join(LINES).encode("utf-16"), {"encoding": "utf-16"}),
        ("a.txt.gz", gzip.compress("\n".join(LINES).encode(), mtime=0), {}),
        ("corpus.en", "\n".join(LINES).encode(), {}),
        ("a.jsonl", "".join(json.dumps({"id": 1, "text": x}) + "\n" for x in LINES).encode(), {}),
        (
            "a.csv",
            ("a,b\n" + "".join(f'other words,"{x}"\n' for x in LINES)).encode(),
            {"text": "b"},
        ),
    ],
    ids=range(6),
)
def test_files_and_folders(name, content, options, tmp_path):
    (tmp_path / name).write_bytes(content)
    for path in (tmp_path / name, tmp_path):
        assert [text.strip() for text in read(tg.Corpus(path, **options))] == LINES


def test_a_lone_string_is_not_taken_for_a_corpus():
    with pytest.raises(tg.InputError, match="Corpus"):
        read("corpus.txt")
