"""A help desk's export, as Excel saves it, through the commands of a monthly routine."""

import codecs
import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tallygram as tg
from tests.classify.tickets import read_tickets

TEXTS, QUEUES = read_tickets()
HEADER = ["id", "Mail subject", "body", "customer", "site", "queue"]
ROWS = [
    [n, f"about case {n}", f"{text}\nRegards,\nZoë", f"firm{n % 7}", f"site{n % 2}", queue]
    for n, (text, queue) in enumerate(zip(TEXTS, QUEUES, strict=True))
]


def export(path, rows=ROWS, width=None):
    with open(path, "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows(row[:width] for row in [HEADER, *rows])
    return path


def test_findings_have_the_row_numbers_of_a_spreadsheet(tmp_path):
    rows = [*ROWS, [], [*ROWS[3][:-1], "elsewhere"]]
    found = tg.audit(tg.read(export(tmp_path / "t.csv", rows))).conflicts
    assert [finding.row for finding in found] == [5, len(rows) + 1]


def test_row_numbers_run_on_through_blocks_and_unlabelled_rows(tmp_path):
    rows = [[*row[:-1], ""] if n % 9 == 0 else row for n, row in enumerate(ROWS * 100)]
    assert export(tmp_path / "t.csv", rows).stat().st_size > 2 << 20
    expected = [number for number, row in enumerate(rows, 2) if row[-1]]
    assert tg.read(tmp_path / "t.csv").batch.rows.tolist() == expected


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.parquet"])
def test_a_row_with_only_unread_cells_is_counted_as_skipped(tmp_path, caplog, name):
    rows, path = [*ROWS, [0, "", "", "", "", ""]], tmp_path / name
    records = [dict(zip(HEADER, row, strict=True)) for row in rows]
    if name == "t.csv":
        export(path, [*rows, [], [""] * 6])
    elif name == "t.jsonl":
        path.write_text("\n".join(map(json.dumps, records)) + "\n\n")
    else:
        pq.write_table(pa.Table.from_pylist(records), path)
    assert len(tg.read(path)) == len(ROWS)
    assert "Skipped 1 row with no label" in caplog.text


def test_training_gives_the_flags_that_add_the_subject(cli, tmp_path):
    command = "train", export(tmp_path / "t.csv"), "-o", tmp_path / "m.tgm", "--model", "maxent"
    assert "add: --text 'Mail subject' --text body" in cli(*command).err
    assert "add:" not in cli(*command, "--text", "body").err


@pytest.mark.parametrize(
    ("name", "options"),
    [("r.xlsx", {}), ("r.csv", {"top_k": 3}), ("r.jsonl", {"top_k": 2, "threshold": 0.5})],
)
def test_predictions_are_not_taken_for_true_labels(cli, model, tmp_path, name, options):
    routed = tmp_path / name
    tg.predict_files(model, export(tmp_path / "t.csv"), routed, keep_columns=True, **options)
    assert "a model's predictions" in cli("evaluate", model, routed, status=2).err
    with pytest.raises(tg.InputError, match="a model's predictions"):
        tg.read(routed)
    assert len(tg.read(routed, label="queue")) == len(ROWS)
    assert len(tg.read(routed, label="label")) > 0


def test_evaluating_unlabelled_rows_says_so(cli, model, tmp_path):
    error = cli("evaluate", model, export(tmp_path / "t.csv", width=5), status=2).err
    assert "holds the model's labels" in error


def test_filtered_rows_keep_the_mark_that_excel_needs(model, tmp_path):
    source = export(tmp_path / "t.csv")
    tg.filter_files(source, f"{model}:billing>=0", tmp_path / "kept.csv")
    assert source.read_bytes().startswith(codecs.BOM_UTF8)
    assert (tmp_path / "kept.csv").read_bytes() == source.read_bytes()


def test_a_model_in_the_wrong_place_is_named_as_such(cli, model, language_model, tmp_path):
    source = export(tmp_path / "t.csv")
    assert "this is a model" in cli("predict", model, language_model, status=2).err
    for condition, message in [
        (f"{model}:perplexity<100", "is a classifier"),
        (f"{language_model}:billing>0.5", "is a language model"),
    ]:
        assert message in cli("filter", source, "--keep", condition, status=2).err


def test_explaining_a_file_name_says_that_the_file_is_not_read(cli, model, tmp_path):
    assert "file's content" in cli("explain", model, export(tmp_path / "t.csv")).err
    assert "file's content" not in cli("explain", model, "see report.csv").err


def test_audit_says_how_to_give_test_rows():
    with pytest.raises(tg.InputError, match=r"a pair \(X, y\)"):
        tg.audit(TEXTS, QUEUES, test=TEXTS)


def test_audit_names_the_documents_of_a_folder(cli, tmp_path):
    for n, (text, queue) in enumerate([*zip(TEXTS, QUEUES, strict=True), (TEXTS[0], "other")]):
        (tmp_path / queue).mkdir(exist_ok=True)
        (tmp_path / queue / f"{n}.txt").write_text(text, "utf-8")
    copies = {str(tmp_path / QUEUES[0] / "0.txt"), str(tmp_path / "other" / f"{len(TEXTS)}.txt")}
    assert {finding.file for finding in tg.audit(tg.read(tmp_path)).conflicts} == copies
    printed = cli("audit", tmp_path).out
    assert all(name in printed for name in copies)


def test_a_tag_that_never_stands_alone_still_shows_several_labels(cli, tmp_path):
    rows = [[*row[:-1], row[-1] + "|urgent" * ("not" in row[2])] for row in ROWS]
    source, model = export(tmp_path / "t.csv", rows), tmp_path / "m.tgm"
    assert "--label-separator '|'" in cli("train", source, "-o", model, status=2).err
    flags = "--label-separator", "|", "--json"
    trained = cli("train", source, "-o", model, "--model", "maxent", *flags)
    assert json.loads(trained.out)["multilabel"] is True
    for command in (["evaluate", model], ["cv", "--model", "maxent", "--folds", 2]):
        result = cli(*command, source, *flags, "--report", tmp_path / "report.html")
        assert json.loads(result.out)["precision_at_1"] > 0.4


def test_commas_inside_the_names_of_queues_are_no_separators(tmp_path):
    names = {"billing": "account, billing", "returns": "goods, in", "shipping": "goods, out"}
    rows = [[*row[:-1], names.get(row[-1], row[-1])] for row in ROWS]
    assert len(tg.read(export(tmp_path / "t.csv", rows)).classes) == 5


@pytest.mark.parametrize(
    ("header", "row", "flag"),
    [
        (
            "body,labels,queue",
            lambda n: f"text {n},{['vip', 'new', '', '', ''][n % 5]},q{n % 2}",
            "--label",
        ),
        ("text,label,label", lambda n: f"text {n},p{n % 3},q{n % 2}", "--label"),
        ("body,body,queue", lambda n: f"text {n},more text {n},q{n % 2}", "--text"),
    ],
)
def test_a_familiar_name_does_not_settle_a_real_doubt(tmp_path, header, row, flag):
    (tmp_path / "t.csv").write_text("\n".join([header, *map(row, range(40))]))
    with pytest.raises(tg.InputError, match=f"could be .* with {flag}"):
        tg.read(tmp_path / "t.csv")
