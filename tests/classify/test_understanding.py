"""`compare`, `explain` and `audit`."""

import csv
import json
import sys

import numpy as np
import pytest
from scipy.stats import binomtest

import tallygram as tg
from tallygram.classify.metrics.measures import paired_p_value
from tests.classify.tickets import TEST, TRAIN, read_tickets

TEXTS, LABELS = read_tickets()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    tg.MaxEnt().fit(TEXTS[:12], LABELS[:12]).save(folder / "old.tgm")
    tg.MaxEnt().fit(TEXTS, LABELS).save(folder / "new.tgm")
    return folder / "old.tgm", folder / "new.tgm"


@pytest.mark.parametrize("wins, losses", [(12, 3), (0, 9), (4, 4)])
def test_the_paired_test_agrees_with_scipy(wins, losses):
    first = np.repeat([True, False, True, False], [wins, losses, 50, 7])
    second = np.repeat([False, True, True, False], [wins, losses, 50, 7])
    assert paired_p_value(first, second) == pytest.approx(binomtest(wins, wins + losses).pvalue)
    assert paired_p_value(first, first) == 1


def test_kinds_are_compared_on_the_same_folds():
    best, other = tg.compare(["naive-bayes", tg.MaxEnt()], iter(TEXTS), iter(LABELS))
    assert best.accuracy >= other.accuracy and best.p_value is None and 0 < other.p_value <= 1
    assert (best.evaluation.folds == other.evaluation.folds).all()
    maxent = best if best.name == "maxent" else other
    assert maxent.accuracy == tg.cross_validate(tg.MaxEnt(), TEXTS, LABELS, folds=5).accuracy
    assert min(maxent.train_seconds, maxent.rows_per_second, maxent.size_bytes) > 0


def test_saved_models_are_compared_on_one_file(cli, saved):
    new, old = json.loads(cli("compare", *saved, TEST, "--json").out)["models"]
    assert new["name"] == str(saved[1]) and new["size_bytes"] == saved[1].stat().st_size
    assert new["accuracy"] == tg.evaluate(tg.load(saved[1]), *read_tickets(TEST)).accuracy
    assert old["p_value"] < 0.01 and old["train_seconds"] is None
    assert "best" in cli("compare", *saved, TEST).out


def test_compare_gives_each_kind_its_own_options(cli):
    kinds = "--model", "maxent", "--model", "naive-bayes", "--folds", 2
    printed = json.loads(cli("compare", TRAIN, *kinds, "--alpha", 100, "--json").out)["models"]
    expected = tg.cross_validate(tg.NaiveBayes(alpha=100), TEXTS, LABELS, folds=2).accuracy
    assert [(m["name"], m["accuracy"]) for m in printed][1] == ("naive-bayes", expected)
    assert "does not apply" in cli("compare", TRAIN, *kinds, "--widths", 3, status=2).err


def test_unfair_comparisons_are_refused(cli, saved):
    assert "not both" in cli("compare", saved[0], TEST, "--model", "maxent", status=2).err
    assert "two models" in cli("compare", saved[0], TEST, status=2).err
    assert "labelled file" in cli("compare", *saved, status=2).err


def test_explain_lists_each_label_s_words(cli, saved):
    strongest = json.loads(cli("explain", saved[1], "--json").out)
    assert "parcel" in [entry["feature"] for entry in strongest["shipping"]]
    out = cli("explain", saved[1], "--for", "Returns", "--top", 3).out
    assert "return" in out and "shipping" not in out and len(out.splitlines()) == 4
    assert "'shipping'" in cli("explain", saved[1], "--for", "other", status=2).err


def test_the_printed_shares_add_up(cli, saved):
    out = cli("explain", saved[1], "my parcel is late, where is my parcel?", "--top", 2).out
    *shares, score = [float(line.split()[-1]) for line in out.splitlines()[3:]]
    assert out.startswith("shipping") and out.splitlines()[3].startswith("parcel")
    assert len(shares) == 4 and sum(shares) == pytest.approx(score, abs=0.003)


def test_text_on_a_terminal_is_neither_markup_nor_an_escape(cli, saved, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "dumb")
    out = cli("explain", saved[1], "[bold]parcel[/bold] \x1b]0;title\x07").out
    assert "[bold]parcel[/bold] \\x1b]0;title\\x07" in out and "\x1b" not in out


def test_explain_takes_the_cells_of_a_row(cli, tmp_path):
    table = {"body": TEXTS, "desk": [label[:2] for label in LABELS]}
    tg.MaxEnt(text="body", features=["desk"]).fit(table, LABELS).save(path := tmp_path / "m.tgm")
    found = json.loads(cli("explain", path, "hello", "--cell", "Desk=re", "--json").out)
    assert found["label"] == "returns" and "desk" in {share["column"] for share in found["shares"]}


def test_audit_puts_flipped_labels_first():
    texts = [f"{word} item{row}" for row, word in enumerate(["red", "green", "blue"] * 40)]
    labels = [text[0] for text in texts]
    labels[3], labels[50] = "g", "r"
    found = tg.audit(texts, labels, learner=tg.MaxEnt())
    assert {(s.row, s.label, s.suggested) for s in found.suspects} == {
        (3, "g", "r"),
        (50, "r", "b"),
    }
    assert not found.conflicts and not found.shared


def test_audit_finds_a_missing_and_a_surplus_label():
    labels = [[colour, shape] for colour in ("red", "blue") for shape in ("box", "ball")] * 30
    texts = [f"{colour} item{row} {shape}" for row, (colour, shape) in enumerate(labels)]
    labels[0], labels[1] = ["red"], ["red", "ball", "blue"]
    suspects = tg.audit(texts, labels, learner=tg.MaxEnt()).suspects[:2]
    assert {s.row: set(s.suggested) for s in suspects} == {0: {"red", "box"}, 1: {"red", "ball"}}


def test_audit_names_files_and_rows(cli, tmp_path):
    extra, test, output = (tmp_path / name for name in ("extra.csv", "test.csv", "found.csv"))
    other = next(label for label in LABELS if label != LABELS[0])
    with open(extra, "w", newline="") as file:
        rows = [("text", "label"), ("two\nlines", other), (TEXTS[0].upper(), other)]
        csv.writer(file).writerows([*rows, (TEXTS[1], LABELS[1]), ("=1+1", other)])
    test.write_text(f"text,label\nnot seen before,{other}\n=1+1,{other}\n")
    out = cli("audit", TRAIN, extra, "--test", test, "--model", "maxent", "-o", output).out
    with open(output, newline="", encoding="utf-8-sig") as file:
        found = [row for row in csv.DictReader(file) if row["problem"] != "suspect label"]
    places = [(row["file"], row["row"], row["other_file"], row["other_row"]) for row in found]
    assert places == [
        (str(TRAIN), "2", str(extra), "3"),
        (str(extra), "3", str(TRAIN), "2"),
        (str(test), "3", str(extra), "5"),
    ]
    assert found[2]["text"] == "'=1+1" and "extra.csv:3" in out


@pytest.mark.parametrize("suffix", ["tsv", "jsonl", "json", "parquet", "xlsx", "csv.gz"])
@pytest.mark.parametrize("several", [False, True])
def test_findings_are_saved_in_every_format(tmp_path, suffix, several):
    labels = [[label] if several else label for label in [*LABELS, "other"]]
    found = tg.audit([*TEXTS, TEXTS[0]], labels, folds=2)
    found.save(path := tmp_path / f"found.{suffix}")
    saved = tg.read(path, text="text", label="problem")
    assert saved.class_counts.tolist() == [2, len(found.suspects)]
    type(found)(0, [], [], [], []).save(path)
