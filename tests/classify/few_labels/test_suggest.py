import csv

import numpy as np
import openpyxl
import pytest

import tallygram as tg
from tallygram.classify.few_labels.choosing import most_uncertain, varied
from tallygram.classify.few_labels.rows import partly_labelled
from tallygram.classify.few_labels.sheets import save_sheet
from tallygram.classify.few_labels.space import unit_rows
from tests.classify.neural.samples import TOPICS, topics
from tests.classify.tickets import EXAMPLES, TEST, TRAIN

UNLABELLED, NAMES = EXAMPLES / "unlabelled.csv", EXAMPLES / "queues.txt"


def test_the_loop_in_workbooks(cli, tmp_path, truth):
    common, seen = [UNLABELLED, "--names", NAMES], []
    for sheet in (tmp_path / "1.xlsx", tmp_path / "2.xlsx"):
        cli("suggest", *common, "-n", 80, "-o", sheet)
        book = openpyxl.load_workbook(sheet)
        header, *rows = book.active.rows
        assert [cell.value for cell in header] == ["id", "text", "suggested", "label", "picked"]
        (rule,) = book.active.data_validations.dataValidation
        assert str(rule.sqref).startswith("D2:") and rule.formula1 == "choices!$A$1:$A$5"
        assert not rule.showErrorMessage
        assert [row[0] for row in book["choices"].values] == sorted(set(truth.values()))
        for number, text, suggested, label, _ in rows:
            assert label.value is None and suggested.value in truth.values()
            assert list(truth)[int(number.value) - 1001] == text.value
            label.value = truth[text.value]
            seen.append(text.value)
        book.save(sheet)
        common += ["--corrections", sheet]
    assert len(set(seen)) == 160
    done = cli("train", *common, "-o", tmp_path / "m.tgm")
    assert done.err.count("Applied 80 labels") == 2 and "32 held-out rows" in done.out
    model = tg.load(tmp_path / "m.tgm")
    assert model.score(tg.read(TEST, like=model)) > 0.7
    assert "holds labels" in cli("suggest", UNLABELLED, "-o", sheet, status=2).err


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "json", "parquet", "xlsx", "csv.gz"])
def test_every_format_comes_back(tmp_path, write, suffix, caplog):
    texts = ["=1+1 is odd", "two\nlines here", 'a "quoted" word', "déjà vu again", "-5 degrees"]
    data = write("d.csv", [("picked", "suggested"), *enumerate(texts)])
    sheet = tg.suggest(data, n=9, text="suggested")
    assert "left to label: 5." in caplog.text
    sheet.save(path := tmp_path / f"s.{suffix}")
    assert not len(partly_labelled(data, None, None, path, {"text": "suggested"}, 1).labelled)
    columns = sheet._columns() | {"label": list("abcde")}
    assert list(columns)[:2] == ["input_picked", "input_suggested"]
    save_sheet(path, columns, ["<r>", "a,b"], [])
    back = partly_labelled(data, None, None, path, {"text": "suggested"}, 1)
    assert back.labelled.row_labels() == np.array(list("abcde"))[np.argsort(sheet.rows)].tolist()
    assert back.at_random.sum() == 1


def test_no_duplicate_and_no_labelled_row_is_picked(truth):
    long = [f"{a} {b} {c}" for a, b, c in np.reshape(list(truth)[:90], (30, 3))]
    texts = [*long, *(text.upper() for text in long), *(f"{text} thanks" for text in long)]
    labels = ["x", "y"] * 5 + [None] * 80
    assert sorted(tg.suggest(texts, labels, n=50).rows % 30) == list(range(10, 30))


def test_a_table_keeps_its_columns(truth):
    frame = tg.suggest({"id": list(range(len(truth))), "text": list(truth)}, n=5).to_frame()
    assert [list(truth)[number] for number in frame["id"]] == frame["text"].tolist()


def test_with_an_encoder_picks_do_not_depend_on_threads(tiny_encoder):
    texts, labels = topics(300)
    some = [label if row % 30 == 0 else None for row, label in enumerate(labels)]
    options = {"n": 20, "names": list(TOPICS), "pretrained": tiny_encoder}
    one, two = (tg.suggest(texts, some, **options, threads=threads) for threads in (1, 2))
    assert one.rows.tolist() == two.rows.tolist() and (one.rows % 30).all()
    assert np.mean(np.array(labels)[one.rows] == one.suggested) > 0.5


def test_varied_rows_cover_the_clusters_that_have_no_label():
    random = np.random.default_rng(0)
    clusters = np.repeat(np.arange(8), [200, 100, 50, 20, 20, 10, 10, 10])
    points = unit_rows(np.eye(16)[clusters] + random.normal(0, 0.03, (420, 16))).astype("f")
    assert clusters[varied(points, points[:0], 8, random)].tolist() == list(range(8))
    assert clusters[varied(points, points[[0, 200]], 6, random)].tolist() == list(range(2, 8))
    assert len(varied(np.ones((9, 1), "f"), np.ones((1, 1), "f"), 4, random)) == 4


def test_uncertain_rows_come_first():
    scores = np.array([[5.0, 0.1, -5], [3, 2.9, -5], [1, -1, 0.5]])
    assert most_uncertain(scores, False, 2).tolist() == [1, 2]
    assert most_uncertain(scores, True, 2).tolist() == [0, 2]


def test_what_cannot_be_suggested_or_replaced(cli, tmp_path, write):
    sheet = tmp_path / "s.csv"
    assert "--label none" in cli("suggest", TRAIN, "-o", sheet, status=2).err
    assert "5,000" in cli("suggest", UNLABELLED, "-n", 5001, "-o", sheet, status=2).err
    other = write("other.csv", [("text", "queue"), ("keep me", "x")])
    assert "would replace" in cli("suggest", UNLABELLED, "-o", other, status=2).err
    blank = write("s.csv", [("text", "suggested", "label"), ("unfilled", "x", "")])
    cli("suggest", UNLABELLED, "-n", 7, "-o", blank)
    with open(blank, encoding="utf-8-sig") as file:
        assert len(list(csv.DictReader(file))) == 7
