"""Outputs that follow their input: a row a file, a spreadsheet's CSV, nested and parted data."""

import codecs
import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tallygram as tg
from tests.bulk.test_predicting import json_rows, read_csv
from tests.io.test_tables import read

MAILS = {"0.txt": "Hello,\n\nwhere is my parcel", "1.eml": "Hello,\n\nI was charged twice"}
ROWS = [["Nr", "text"], ["1", "where is my parcel; Zoë asks"], ["2", "charged twice, it seems"]]


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    for name, text in MAILS.items():
        (tmp_path / "inbox" / name).write_text(text + "\n")
    return tmp_path / "inbox"


def test_one_result_for_each_file(cli, model, language_model, inbox, tmp_path):
    out, flags = tmp_path / "out.csv", ("--delimiter", "file")
    cli("predict", model, inbox, *flags, "--keep-columns", "-o", out)
    assert [row[:3] for row in read_csv(out)] == [
        ["file", "text", "label"],
        ["0.txt", MAILS["0.txt"], "shipping"],
        ["1.eml", MAILS["1.eml"], "billing"],
    ]
    files = [str(inbox / name) for name in MAILS]
    scored = json_rows(cli("lm", "score", language_model, *files, *flags, "--json").out)
    assert [row["file"] for row in scored] == files
    cli("filter", inbox, "--keep", f"{model}:billing>0.5", *flags, "-o", out)
    assert read_csv(out) == [["file", "text"], ["1.eml", MAILS["1.eml"]]]
    assert "a file's name" in cli("predict", model, inbox, *flags, "-o", tmp_path, status=2).err
    assert "standard input" in cli("predict", model, *flags, status=2).err


def test_reading_several_files_by_line_is_never_silent(cli, model, inbox, tmp_path):
    for data in ([inbox], list(inbox.iterdir())):
        outcome = cli("predict", model, *data)
        assert len(outcome.out.splitlines()) == 6 and outcome.err.count("--delimiter file") == 1
    assert "--delimiter file" in cli("predict", model, inbox, "-o", tmp_path / "out").err
    assert not cli("predict", model, inbox, "--delimiter", "none").err
    assert not cli("predict", model, inbox / "0.txt").err


def export(folder, rows=ROWS, delimiter=";", encoding="utf-8-sig"):
    with open(folder / "in.csv", "w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return folder / "in.csv"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("given", "name", "written"),
    [(";", "o.csv", ";"), ("|", "o.csv", "|"), ("\t", "o.csv", ","), (";", "o.tsv", "\t")],
)
def test_a_csv_comes_back_in_its_own_style(model, tmp_path, encoding, given, name, written):
    source, out = export(tmp_path, ROWS, given, encoding), tmp_path / name
    for write, column in [
        (lambda **o: tg.predict_files(model, source, out, keep_columns=True, **o), 3),
        (lambda **o: tg.filter_files(source, f"{model}:billing>=0", out, scores=True, **o), 2),
    ]:
        write(encoding=encoding)
        mark = codecs.BOM_UTF8 * (encoding != "utf-8")
        assert out.read_bytes().startswith(mark + f"Nr{written}text".encode())
        names, rows = read(out)
        assert [row[:2] for row in [names, *rows]] == ROWS
        assert rows[1][column].startswith("0," if written == ";" else "0.")


def test_semicolons_beside_decimal_points(model, tmp_path):
    out = tmp_path / "o.csv"
    source = export(tmp_path, [["Betrag", "text"], ["12.50", "charged twice"]])
    for options, start in [({}, "0."), ({"decimal": ","}, "0,")]:
        tg.predict_files(model, source, out, keep_columns=True, **options)
        assert read(out)[1][0][3].startswith(start)


def test_several_probabilities_with_decimal_commas(tmp_path):
    texts, labels = ["red", "round", "red round"] * 9, [["1.1"], ["b"], ["1.1", "b"]] * 9
    source, out = export(tmp_path, [["Nr", "text"], [1, "red round"]]), tmp_path / "o.csv"
    tg.predict_files(tg.MaxEnt().fit(texts, labels), source, out, keep_columns=True)
    ((_, _, found, probabilities, _),) = read(out)[1]
    assert sorted(found.split(",")) == ["1.1", "b"]
    assert [float(p.replace(",", ".")) > 0.5 for p in probabilities.split("; ")] == [True, True]


def test_results_alone_are_plain_csv(cli, model, tmp_path):
    cli("predict", model, export(tmp_path), "-o", tmp_path / "o.csv")
    assert (tmp_path / "o.csv").read_bytes().startswith(b"label,probability")
    assert cli("predict", model, export(tmp_path), "--keep-columns").out.startswith("Nr\t")


def test_nested_records_pass_through(model, tmp_path):
    lines = [json.dumps({"n": 1, "data": {"said": text}}) + " \n" for text in MAILS.values()]
    source, out = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    source.write_text("".join(lines))
    tg.filter_files(source, f"{model}:billing>0.5", out, text="data.said")
    assert out.read_text() == lines[1]
    tg.predict_files(model, source, tmp_path / "o.parquet", text="data.said", keep_columns=True)
    assert pq.read_table(tmp_path / "o.parquet")["data.said"].to_pylist() == [*MAILS.values()]


def test_partition_columns_reach_the_output_once(model, tmp_path):
    rows = {"text": list(MAILS.values()), "label": ["a", "b"]}
    pq.write_to_dataset(pa.table(rows), tmp_path / "in", partition_cols=["label"])
    for name in ("one.parquet", "each"):
        tg.predict_files(model, tmp_path / "in", tmp_path / name, keep_columns=True)
        found = pq.read_table(tmp_path / name, columns=[*rows, "predicted_label"]).to_pydict()
        assert found == rows | {"predicted_label": ["shipping", "billing"]}
