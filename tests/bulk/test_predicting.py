import csv
import datetime
import io
import json
import os
import select
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from xopen import xopen

import tallygram as tg

COMMAND = [sys.executable, "-m", "tallygram"]


def json_rows(text):
    return [json.loads(line) for line in text.split("\n")[:-1]]


def write_csv(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def read_csv(path, delimiter=","):
    with xopen(path, newline="", threads=0) as file:
        return list(csv.reader(file, delimiter=delimiter))


def test_one_result_for_each_line_of_standard_input(cli, model, monkeypatch):
    lines = ["ok </s> then", "", "where is my parcel"]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(lines).encode())))
    rows = [line.split("\t") for line in cli("predict", model).out.splitlines()]
    assert [label for label, _ in rows] == tg.load(model).predict(lines).tolist()
    expected = tg.load(model).predict_proba(lines).max(axis=1)
    np.testing.assert_allclose([float(p) for _, p in rows], expected, atol=1e-6)


@pytest.mark.parametrize("threads", [1, 3])
def test_results_stay_beside_their_rows_across_blocks(model, texts, tmp_path, threads):
    rows = [
        [n, "" if n % 97 == 0 else f"{texts[n % len(texts)]}\n{'.' * 90}"] for n in range(15_000)
    ]
    data = write_csv(tmp_path / "in.csv", [["id", "Text"], *rows])
    tg.predict_files(model, data, tmp_path / "out.parquet", keep_columns=True, threads=threads)
    out = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert out["id"] == [str(n) for n, _ in rows]
    labels = tg.load(model).predict([text for _, text in rows]).tolist()
    assert out["label"] == [y if text else None for y, (_, text) in zip(labels, rows, strict=True)]
    assert out["needs_review"] == [not text for _, text in rows]


def test_top_k(cli, model, texts, tmp_path):
    data = write_csv(tmp_path / "in.csv", [["text"], [texts[0]]])
    classifier = tg.load(model)
    ranked = classifier.classes_[np.argsort(-classifier.predict_proba(texts[:1])[0])].tolist()
    assert cli("predict", model, data, "--top-k", 2).out.split("\t")[::2] == ranked[:2]
    (row,) = json_rows(cli("predict", model, data, "--top-k", 99, "--json").out)
    assert (row["label"], row["labels"]) == (ranked[0], ranked)
    assert sum(row["probabilities"]) == pytest.approx(1)


def test_threshold_and_precision(cli, model, texts, tmp_path):
    data = write_csv(tmp_path / "in.csv", [["text"], *([text] for text in texts), ["żż"]])
    classifier = tg.load(model)
    best = classifier.predict_proba(texts).max(axis=1)
    limit = float(np.median(best))
    *rows, unknown = json_rows(cli("predict", model, data, "--threshold", limit, "--json").out)
    assert [row["label"] is None for row in rows] == (best < limit).tolist()
    assert [row["needs_review"] for row in rows] == (best < limit).tolist()
    assert [row["best_guess"] for row in rows] == classifier.predict(texts).tolist()
    assert json_rows(cli("predict", model, data, "--threshold", 0, "--json").out)[-1] == unknown

    classifier.decision_ = replace(
        classifier.decision_, precision_curve=((0.9, 0.1), (0.96, limit))
    )
    classifier.save(tmp_path / "m.tgm")
    by_precision = cli("predict", tmp_path / "m.tgm", data, "--precision", 0.95, "--json")
    assert json_rows(by_precision.out)[:-1] == rows
    refusal = cli("predict", tmp_path / "m.tgm", data, "--precision", 0.99, status=2)
    assert "cannot be reached" in refusal.err


def test_several_labels(cli, tmp_path):
    texts, labels = ["red", "round", "red round"] * 9, [["a"], ["b"], ["a", "b"]] * 9
    tg.MaxEnt().fit(texts, labels).save(tmp_path / "m.tgm")
    data = write_csv(tmp_path / "in.csv", [["text"], ["red"], ["red round"], [""]])
    rows = json_rows(cli("predict", tmp_path / "m.tgm", data, "--json").out)
    assert [sorted(row["labels"]) for row in rows] == [["a"], ["a", "b"], []]
    assert [row["needs_review"] for row in rows] == [False, False, True]
    cli("predict", tmp_path / "m.tgm", data, "-o", tmp_path / "out.csv")
    assert [row[0] for row in read_csv(tmp_path / "out.csv")[1:]] == [
        ",".join(r["labels"]) for r in rows
    ]
    cli("predict", tmp_path / "m.tgm", data, "-o", tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == rows


@given(
    cells=st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), max_size=8),
    name=st.sampled_from(["o.csv", "o.tsv.gz", "o.jsonl.zst", "o.json", "o.parquet"]),
)
def test_kept_cells_are_exact(model, tmp_path, cells, name):
    pq.write_table(pa.table({"text": pa.array(cells, pa.string())}), tmp_path / "in.parquet")
    out = tmp_path / name
    tg.predict_files(model, tmp_path / "in.parquet", out, keep_columns=True, exact_cells=True)
    if "sv" in name:
        found = [row[0] for row in read_csv(out, "," if "csv" in name else "\t")[1:]]
    elif "json" in name:
        with xopen(out, newline="\n", threads=0) as file:
            rows = json_rows(file.read()) if "jsonl" in name else json.load(file)
        found = [row["text"] for row in rows]
    else:
        found = pq.read_table(out)["text"].to_pylist()
    assert found == cells


def test_formulas_become_text_in_csv(cli, model, tmp_path):
    risky = ["=1+1", "+44 20 7946", "-cmd|' /C calc'!A0", "@SUM(A1)", "\t=1", " =A1", "-1+1"]
    safe = ["-", "+", "-5", "+1.5e3", "-1,5", "a=b"]
    data = write_csv(tmp_path / "in.csv", [["text", "=x"], *([cell, ""] for cell in risky + safe)])
    outcome = cli("predict", model, data, "--keep-columns", "-o", tmp_path / "out.csv")
    header, *rows = read_csv(tmp_path / "out.csv")
    assert [row[0] for row in rows] == [f"'{cell}" for cell in risky] + safe
    assert header[1] == "'=x"
    assert "before 8 of the cells" in outcome.err and "--exact-cells" in outcome.err


def test_a_workbook_comes_back_with_its_types(cli, model, tmp_path):
    rows = [
        ["Label", "Text", "When", "Amount", "Paid", "Code"],
        ["x", '=HYPERLINK("a")', datetime.datetime(2024, 1, 31, 9, 30), 12.5, True, "007"],
        [None] * 6,
        [7, "<r><t>where is my parcel</t></r>", datetime.datetime(2024, 2, 1), 3, False, 7],
    ]
    options = {"strings_to_formulas": False, "default_date_format": "yyyy-mm-dd hh:mm"}
    with xlsxwriter.Workbook(tmp_path / "in.xlsx", options) as book:
        sheet = book.add_worksheet("Tickets")
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        sheet.write_rich_string(3, 1, "<", "r", rows[3][1][2:])
    cli("predict", model, tmp_path / "in.xlsx", "-o", tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx")["Tickets"]
    found = [list(row) for row in sheet.values]
    assert [row[:6] for row in found] == rows
    assert found[0][6:] == ["predicted_label", "probability", "needs_review"]
    assert [row[8] for row in found[2:]] == [True, False]
    assert sheet["B2"].data_type == "s"
    cli("predict", model, tmp_path / "in.xlsx", "--keep-columns", "-o", tmp_path / "out.parquet")
    out = pq.read_table(tmp_path / "out.parquet").to_pydict()
    assert (out["Label"], out["Amount"]) == (["x", None, "7"], [12.5, None, 3])


def test_a_text_too_long_for_a_cell_is_refused_not_cut(cli, model, tmp_path):
    data = write_csv(tmp_path / "in.csv", [["text"], ["word " * 7000]])
    assert "32,767" in cli("predict", model, data, "-o", tmp_path / "out.xlsx", status=2).err
    assert os.listdir(tmp_path) == ["in.csv"]


def test_json_records_are_never_altered(cli, model, tmp_path):
    filler = [json.dumps({"text": "a " * 500, "n": 1})] * 1100
    last = '{"text":"b\\u00e9", "n":1.10, "label":"mine", "meta":{"k":[1]}}'
    (tmp_path / "in.jsonl").write_text("\n".join([*filler, "", last]))
    out = cli("predict", model, tmp_path / "in.jsonl", "--keep-columns", "--json").out
    assert out.splitlines()[-1].startswith(last[:-1] + ', "predicted_label": ')
    assert list(json_rows(out)[-2]) == ["label", "probability", "needs_review"]
    cli("predict", model, tmp_path / "in.jsonl", "--keep-columns", "-o", tmp_path / "out.parquet")
    row = pq.read_table(tmp_path / "out.parquet").to_pylist()[-1]
    assert (row["n"], row["label"], row["meta"]) == (1.1, "mine", {"k": [1]})


def test_a_model_finds_its_columns(cli, tmp_path):
    rows = [
        [f"subject {n % 3}", f"the body number {n}", f"{n + 9}/02/2024", "ab"[n % 2]]
        for n in range(9)
    ]
    data = tg.read(
        write_csv(tmp_path / "train.csv", [["title", "body", "day", "label"], *rows]),
        text=["title:2", "body"],
        features="day",
    )
    classifier = tg.MaxEnt().fit(data)
    classifier.save(tmp_path / "m.tgm")
    new = write_csv(tmp_path / "new.csv", [["DAY", "Body ", "Title"], rows[0][2::-1]])
    (row,) = json_rows(cli("predict", tmp_path / "m.tgm", new, "--json").out)
    assert row["probability"] == pytest.approx(classifier.predict_proba(data.batch)[0].max())
    new = write_csv(tmp_path / "new.csv", [["body", "title"], ["a", "b"]])
    assert "column 'day'" in cli("predict", tmp_path / "m.tgm", new, status=2).err


def test_a_position_from_training_is_not_trusted_blindly(cli, texts, tmp_path):
    train = write_csv(tmp_path / "train.csv", [[text, "ab"[n % 2]] for n, text in enumerate(texts)])
    classifier = tg.NaiveBayes().fit(tg.read(train))
    classifier.save(tmp_path / "m.tgm")
    new = write_csv(tmp_path / "new.csv", list(enumerate(texts, 100)))
    rows = json_rows(cli("predict", tmp_path / "m.tgm", new, "--json").out)
    assert [row["label"] for row in rows] == classifier.predict(texts).tolist()


def test_another_column_stands_in_only_if_it_is_plainly_the_text(cli, tmp_path):
    tg.NaiveBayes().fit({"body": ["one two", "three four"]}, ["a", "b"]).save(tmp_path / "m.tgm")
    data = write_csv(tmp_path / "in.csv", [["id", "message"], [1, "three four"]])
    assert cli("predict", tmp_path / "m.tgm", data).out.startswith("b\t")
    data = write_csv(tmp_path / "in.csv", [["id", "subject"], [1, "three four"]])
    assert "--text" in cli("predict", tmp_path / "m.tgm", data, status=2).err
    assert cli("predict", tmp_path / "m.tgm", data, "--text", "subject").out.startswith("b\t")


def test_a_folder_of_documents(cli, model, tmp_path):
    for name in ("a/1.txt", "b/2.txt"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("where is\nmy parcel\n")
    lines = cli("predict", model, tmp_path).out.splitlines()
    assert [line.split("\t")[:2] for line in lines] == [
        ["a/1.txt", "shipping"],
        ["b/2.txt", "shipping"],
    ]


def test_bad_records_stop_the_run_or_are_listed(cli, model, tmp_path):
    content = (
        b'{"text": "refund"}\n{"text": "caf\xe9"}\n{"text": \n{"text": {}}\n{"text": "parcel"}\n'
    )
    (tmp_path / "in.jsonl").write_bytes(content)
    arguments = "predict", model, tmp_path / "in.jsonl", "-o", tmp_path / "out.jsonl"
    assert "line 2" in cli(*arguments, status=2).err
    assert os.listdir(tmp_path) == ["in.jsonl"]
    outcome = cli(*arguments, "--on-error", "skip", "--keep-columns")
    assert all(f"in.jsonl, line {line}:" in outcome.err for line in (2, 3, 4))
    rows = json_rows((tmp_path / "out.jsonl").read_text())
    assert [row["label"] is None for row in rows] == [False, True, True, True, False]


def test_a_bad_cell_is_skipped_alone(tmp_path):
    table = {"text": ["a b", "c d"] * 3, "n": [1.0, 2.0] * 3}
    classifier = tg.MaxEnt(text="text", features=["n"]).fit(table, ["x", "y"] * 3)
    data = write_csv(tmp_path / "in.csv", [["text", "n"], ["a", 1], ["a", "one"], ["c", 2]])
    report = tg.predict_files(classifier, data, tmp_path / "out.csv", on_error="skip")
    assert [row[0] for row in read_csv(tmp_path / "out.csv")[1:]] == ["x", "", "y"]
    assert report.bad_records == 1 and "line 3: 'one'" in report.faults[0]


def test_an_output_never_overwrites_an_input(cli, model, tmp_path):
    data = write_csv(tmp_path / "in.csv", [["text"], ["a"]])
    (tmp_path / "link.csv").symlink_to(data)
    for output in (data, tmp_path / "link.csv", model, tmp_path):
        assert "is an input too" in cli("predict", model, data, "-o", output, status=2).err
    assert read_csv(data) == [["text"], ["a"]]


def test_files_share_an_output_by_column_name(cli, model, tmp_path):
    first = write_csv(tmp_path / "a.csv", [["id", "text"], [1, "refund"]])
    second = write_csv(tmp_path / "b.csv", [["text", "id"], ["parcel", 2]])
    (tmp_path / "empty.csv").touch()
    cli(
        "predict",
        model,
        tmp_path / "empty.csv",
        first,
        second,
        "--keep-columns",
        "-o",
        tmp_path / "o.csv",
    )
    assert [row[:2] for row in read_csv(tmp_path / "o.csv")] == [
        ["id", "text"],
        ["1", "refund"],
        ["2", "parcel"],
    ]
    third = write_csv(tmp_path / "c.csv", [["text"], ["parcel"]])
    assert "Give -o a folder" in cli("predict", model, first, third, "--keep-columns", status=2).err


def test_a_terminal_gets_no_escape_sequence(cli, model, tmp_path, monkeypatch):
    data = write_csv(tmp_path / "in.csv", [["text"], ["\x1b[31m[b]red\x9b\r"]])
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert r"\u001b[31m[b]red\u009b\u000d" in cli("predict", model, data, "--keep-columns").out


def test_language_model_scores(language_model, tmp_path):
    lines = ["where is my parcel", "", "żż"]
    (tmp_path / "in.txt").write_text("\n".join(lines), encoding="utf-8")
    tg.score_files(language_model, tmp_path / "in.txt", tmp_path / "out.jsonl")
    rows = json_rows((tmp_path / "out.jsonl").read_text())
    assert [row["log_prob"] for row in rows] == pytest.approx(tg.load(language_model).score(lines))
    assert [(row["tokens"], row["oov"]) for row in rows][1:] == [(1, 0), (2, 1)]


def answer(process, line):
    process.stdin.write(line)
    assert select.select([process.stdout], [], [], 120)[0], "no answer"
    return process.stdout.readline()


@pytest.mark.skipif(os.name != "posix", reason="needs pipes that select can watch")
@pytest.mark.parametrize(
    ("header", "form"), [(b"", b"%s\n"), (b"id,text\n", b'1,"%s"\n'), (b"", b'{"text": "%s"}\n')]
)
def test_a_pipe_is_answered_line_by_line(model, header, form):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "predict", model], bufsize=0, **pipes) as process:
        process.stdin.write(header)
        assert answer(process, form % b"where is my parcel").startswith(b"shipping\t")
        assert answer(process, form % b"I was charged twice").startswith(b"billing\t")
        process.stdout.close()
        process.stdin.write(form % b"nobody is listening")
        assert process.stderr.read() == b""


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_an_interrupted_run_leaves_the_old_output(model, tmp_path, name):
    (tmp_path / "out.csv").write_text("old")
    command = [*COMMAND, "predict", model, "-o", tmp_path / "out.csv"]
    with subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE) as process:
        process.stdin.write(b"where is my parcel\n")
        while not any(path.stat().st_size for path in tmp_path.glob(".*.partial")):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(getattr(signal, name))
        assert process.wait(60)
    assert (tmp_path / "out.csv").read_text() == "old"
    assert name == "SIGKILL" or os.listdir(tmp_path) == ["out.csv"]
