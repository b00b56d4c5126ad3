"""Where a table starts and ends, and columns that are not at the top of their file."""

import csv
import json
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import tallygram as tg
from tallygram import InputError
from tallygram.io.lines import read_blocks
from tallygram.io.tables import json_records, opening
from tests.io.test_tables import read

TEXTS = [f"This is what the customer wrote to us in message {n}." for n in range(40)]
ROWS = [[str(n), text, "ab"[n % 2]] for n, text in enumerate(TEXTS)]
SHORT = ["refund", "reset password", "late delivery", "invoice copy"]
HEADER = ["Ref", "Customer said", "Routed to"]
FOOTER = [[], [], ["Cases report"], [], ["Copyright (c) 2024, all rights reserved."]]


def save_csv(folder, rows):
    with open(folder / "t.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return folder / "t.csv"


def save_padded(folder, rows):
    width = max(map(len, rows))
    return save_csv(folder, [row + [""] * (width - len(row)) for row in rows])


def save_sheet(folder, rows):
    with xlsxwriter.Workbook(folder / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return folder / "t.xlsx"


@pytest.fixture(params=[save_csv, save_padded, save_sheet])
def save(request, tmp_path):
    return partial(request.param, tmp_path)


@pytest.mark.parametrize(
    "cells",
    [
        ["where is my parcel", *SHORT],
        ["where is my parcel", *SHORT * 10],
        ["Maria de la Cruz", *(f"John {name}" for name in ("Smith", "Rossi", "Chen", "Khan"))],
        ["Where is my parcel?", *TEXTS[:5], "Can I have a refund?"],
    ],
)
def test_the_first_row_of_one_column_is_kept(save, caplog, cells):
    rows = [[cell] for cell in cells]
    assert read(save(rows), scoring=True)[1] == rows
    assert "If it is the header, add --header" in caplog.text


@pytest.mark.parametrize(
    "cells",
    [
        ["What went wrong?", *TEXTS],
        ["Why did you give us this score?", *TEXTS],
        ["where is my parcel?", *SHORT],
    ],
)
def test_a_question_that_stands_out_could_be_either(save, cells):
    rows = [[cell] for cell in cells]
    with pytest.raises(InputError, match="Cannot tell whether"):
        read(save(rows), scoring=True)
    assert read(save(rows), scoring=True, header=True) == (cells[:1], rows[1:])
    assert read(save(rows), scoring=True, header=False)[1] == rows


def test_only_a_guessed_header_of_one_column_gets_a_note(save, caplog):
    rows = [[cell] for cell in SHORT * 5]
    assert read(save([["text"], *rows]), scoring=True)[1] == rows and not caplog.text
    assert read(save([["Why did you call us?"], *rows]), scoring=True)[1] == rows
    assert "If it is a row, add --no-header" in caplog.text


@pytest.mark.parametrize("others", ["ababa", "12345"])
def test_a_long_first_text_beside_a_value_is_a_row(save, others):
    rows = list(map(list, zip(["where is my parcel", *SHORT], others, strict=True)))
    assert read(save(rows))[1] == rows


@pytest.mark.parametrize(
    "top",
    [
        [["Exported on", "2024-03-01"], []],
        [["Exported on", "2024-03-01"]],
        [["Date", "2024-03-01"], ["Source", "Help desk"], []],
        [["Tickets"], [], ["Exported by", "Finance"], [], ["Filter", "Open"], [], []],
        [["Exported", "by", "Finance"], []],
    ],
)
@pytest.mark.parametrize("header", [None, True])
def test_details_above_an_unfamiliar_header(save, caplog, top, header):
    assert read(save([*top, HEADER, *ROWS]), header=header) == (HEADER, ROWS)
    assert f" {len(top) + 1}: the table starts here" in caplog.text


@pytest.mark.parametrize("header", [None, False])
def test_details_above_no_header(save, header):
    assert read(save([["Exported on", "March 1"], [], *ROWS]), header=header)[1] == ROWS


def test_a_blank_row_near_the_top_costs_no_rows(save):
    rows = [[""] * 3, *ROWS]
    assert read(save([HEADER, *rows])) == (HEADER, rows)
    rows = [["99", "not routed yet", ""], *rows]
    assert read(save(rows))[1] == rows


@pytest.mark.parametrize("footer", [FOOTER, [[], ["Total", "40", ""], ["Cases report"], []]])
@pytest.mark.parametrize("size", [30, 100, 1 << 20])
def test_a_footer_is_left_out_with_a_note(tmp_path, monkeypatch, caplog, footer, size):
    monkeypatch.setattr(opening, "read_blocks", partial(read_blocks, block_bytes=size))
    rows = [*ROWS, ["", "", ""], *ROWS, ["", "", ""], ["99", "not routed yet", ""]]
    assert read(save_csv(tmp_path, [HEADER, *rows, *footer])) == (HEADER, rows)
    assert "footer that starts here is left out" in caplog.text and "Cases report" in caplog.text


def test_a_footer_that_could_be_rows_is_kept_with_a_note(tmp_path, caplog):
    for save in (save_padded, save_sheet):
        caplog.clear()
        assert len(read(save(tmp_path, [HEADER, *ROWS, *FOOTER]))[1]) == len(ROWS + FOOTER)
        assert " 44: from here on it looks like a footer" in caplog.text


def test_what_is_no_footer(tmp_path):
    rows = [*ROWS, ["99", "Hello,\n\nThanks", "a\n\nb"]]
    assert read(save_csv(tmp_path, [HEADER, *rows]))[1] == rows
    for end in ([["Cases report"]], [*FOOTER, ROWS[0]]):
        with pytest.raises(InputError, match=r"'Cases report' fills 1 .* If it is a footer"):
            read(save_csv(tmp_path, [HEADER, *ROWS, *end]))


def save_records(folder, records):
    (folder / "t.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return folder / "t.jsonl"


def texts_and_labels(data):
    (texts,) = data.batch.columns.values()
    return sorted(zip(texts.to_pylist(), data.classes[data.y], strict=True))


LABELLED = sorted((text, label) for _, text, label in ROWS)


def test_nested_fields_are_found_and_read_by_arrow(tmp_path, monkeypatch):
    records = [{"id": n, "data": {"text": t}, "meta": {"label": y}} for n, t, y in ROWS]
    path = save_records(tmp_path, records)
    assert texts_and_labels(tg.read(path)) == LABELLED
    with opening.open_table(path, expected=["data.text"]) as table:
        monkeypatch.delattr(json_records, "parse_objects")
        assert next(table.batches(["data.text"])).columns["data.text"].to_pylist() == TEXTS


@pytest.mark.parametrize("odd", [{}, {"a": None}, {"a": {"b": None}}, {"a": "flat"}])
def test_nested_fields_by_name(tmp_path, odd):
    records = [{"the.words": t, "a": {"b": {"Routed": y}}} for _, t, y in ROWS]
    path = save_records(tmp_path, [*records, {"the.words": "no label", **odd}])
    assert texts_and_labels(tg.read(path, text="the.words", label="a.b.routed")) == LABELLED
    with pytest.raises(InputError, match=r"Name a field inside it: 'a\.b'"):
        tg.read(path, text="the.words", label="a")


def test_partition_folders_are_columns(tmp_path):
    labels = ["a/b c", "d", None] * 4
    table = pa.table({"text": TEXTS[:12], "label": labels, "year": [2023, 2024] * 6})
    pq.write_to_dataset(table, tmp_path, partition_cols=["year", "label"])
    expected = sorted(row for row in zip(TEXTS, labels, strict=False) if row[1])
    assert texts_and_labels(tg.read(tmp_path)) == expected


def test_partition_folders_around_csv_are_named_as_the_cause(tmp_path, caplog):
    (tmp_path / "label=a").mkdir()
    save_csv(tmp_path / "label=a", [["text"], TEXTS[:1]])
    with pytest.raises(InputError):
        tg.read(tmp_path)
    assert "'label=a' are read as a column only around Parquet" in caplog.text
