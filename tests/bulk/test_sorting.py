"""Shares of the records, conditions on several labels, and sorting into folders."""

import csv
import json
from collections import defaultdict

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from xopen import xopen

import tallygram as tg
from tests.cluster import dask_cluster  # noqa: F401


@pytest.fixture
def data(texts, tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(2):
        with xopen(tmp_path / f"in/{number}.jsonl.zst", "w", threads=0) as file:
            file.writelines(json.dumps({"text": text}) + "\n" for text in texts[number::2])
    return tmp_path / "in"


def sorted_into(folder):
    """Each subfolder's texts."""
    found = defaultdict(set)
    for path in folder.rglob("*.zst"):
        with xopen(path, threads=0) as file:
            found[path.parent.relative_to(folder).as_posix()] |= {
                json.loads(r)["text"] for r in file
            }
    return found


def ranked(texts, scores):
    return [texts[row] for row in np.argsort(scores, kind="stable")]


def probability(model, texts, *labels):
    loaded = tg.load(model)
    return loaded.predict_proba(texts)[:, np.isin(loaded.classes_, labels)].sum(axis=1)


def kept(data, condition):
    tg.filter_files(data, condition, data.parent / "kept/", overwrite=True)
    return sorted_into(data.parent / "kept")["."]


def test_shares_from_either_end(model, language_model, texts, data):
    order, count = ranked(texts, probability(model, texts, "billing")), round(len(texts) / 4)
    assert kept(data, f"{model}:billing in highest 25%") == set(order[-count:])
    assert kept(data, f"{model}:billing in lowest 25%") == set(order[:count])
    low, high = (
        kept(data, f"{language_model}:perplexity in {share}")
        for share in ("lowest 25%", "highest 75%")
    )
    assert low == kept(data, f"{language_model}:perplexity<25%") == set(texts) - high


def test_several_labels_and_any_label(model, texts, data):
    texts, either = np.array(texts), probability(model, texts, "billing", "returns")
    assert kept(data, f"{model}:billing | Returns>0.6") == set(texts[either > 0.6])
    best = tg.load(model).predict_proba(texts).max(axis=1)
    assert kept(data, f"{model}:*<0.99") == set(texts[best < 0.99]) != set()


def test_independent_labels_are_not_added_up(tmp_path):
    labels = [["a"], ["b"], ["a", "b"], ["c"]] * 9
    tg.MaxEnt().fit(["red", "round", "red round", "blue"] * 9, labels).save(tmp_path / "m.tgm")
    (tmp_path / "in.txt").write_text("red round\n")
    out = tmp_path / "out.jsonl"
    tg.filter_files(tmp_path / "in.txt", f"{tmp_path}/m.tgm:a|b>0", out, scores=True)
    expected = tg.load(tmp_path / "m.tgm").predict_proba(["red round"]).max()
    assert json.loads(out.read_text())["m_a|b"] == pytest.approx(expected, abs=1e-5)


def test_ties_at_a_cut_are_reported(model, tmp_path, caplog):
    (tmp_path / "in.txt").write_text("refund\n" * 50)
    tg.filter_files(tmp_path / "in.txt", f"{model}:billing in highest 10%", tmp_path / "out.txt")
    assert "100% of the records have exactly the score" in caplog.text


def test_sorting_by_label(cli, model, texts, data, tmp_path):
    report = json.loads(cli("filter", data, "--sort-by", model, "-o", tmp_path / "o", "--json").out)
    labels = tg.load(model).predict(texts)
    expected = {label: set(np.array(texts)[labels == label]) for label in labels}
    assert sorted_into(tmp_path / "o") == expected
    assert report["folders"] == {label: len(rows) for label, rows in expected.items()}


def test_buckets(model, language_model, texts, data, tmp_path):
    def buckets(spelling):
        tg.filter_files(data, (), tmp_path / "out", sort_by=spelling, overwrite=True)
        return sorted_into(tmp_path / "out")

    scores = probability(model, texts, "billing")
    order, third = ranked(texts, scores), round(len(texts) / 3)
    thirds = map(set, (order[:third], order[third:-third], order[-third:]))
    assert buckets(f"{model}:billing in a, b, c") == dict(zip("abc", thirds, strict=True))
    # Each of these runs also removes the outputs of the one before.
    assert buckets(f"{model}:billing in rest=90%,top=10%") == {
        "rest": set(order[:-6]),
        "top": set(order[-6:]),
    }
    assert buckets(f"{model}:billing in no<0.5,yes")["yes"] == set(np.array(texts)[scores >= 0.5])
    head = buckets(f"{language_model}:perplexity in head,middle,tail")["head"]
    assert head == kept(data, f"{language_model}:perplexity in lowest 33.3%")


def test_sorting_resumes_and_runs_on_a_cluster(model, language_model, data, tmp_path, dask_cluster):  # noqa: F811
    levels = [model, f"{language_model}:perplexity in low,high"]

    def run(name, **options):
        keep = f"{model}:billing<0.5"
        return tg.filter_files(data, keep, tmp_path / name, sort_by=levels, **options)

    whole, expected = run("here"), sorted_into(tmp_path / "here")
    assert "shipping/low" in expected and whole.folders.total() == whole.rows_written
    assert run("there", cluster=dask_cluster.address) == whole
    next(tmp_path.glob("there/*/*/0.jsonl.zst")).unlink()
    again = run("there")
    assert (again.files_resumed, again.folders) == (1, whole.folders)
    assert sorted_into(tmp_path / "there") == expected


@pytest.mark.parametrize("name", ["in.csv", "in.json", "in.parquet", "in.xlsx"])
def test_every_folder_gets_a_whole_file(model, tmp_path, name):
    rows = [["id", "text"], ["1", "where is my parcel"], ["2", "żż"], ["3", "I was charged twice"]]
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    path = tmp_path / name
    if name == "in.xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    elif name == "in.parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    else:
        spelled = json.dumps(records) if name == "in.json" else "\n".join(map(",".join, rows))
        path.write_text(spelled, "utf-8")
    tg.filter_files(path, output=tmp_path / "out", sort_by=model)
    read = {
        "in.csv": lambda path: list(csv.DictReader(path.read_text("utf-8").splitlines())),
        "in.json": lambda path: json.loads(path.read_bytes()),
        "in.parquet": lambda path: pq.read_table(path).to_pylist(),
        "in.xlsx": lambda path: [
            dict(zip(*openpyxl.load_workbook(path).active.values, strict=True))
        ],
    }[name]
    for folder, record in zip(["shipping", "_unscored", "billing"], records, strict=True):
        assert read(tmp_path / "out" / folder / name) == [record]


def test_a_label_is_one_harmless_folder(tmp_path):
    labels = ["../up", "/", "..", ".tallygram", "_unscored", "NUL", "a", "A", "é: x", "y" * 300]
    words = [f"word{letter}" for letter in "abcdefghij"]
    tg.NaiveBayes().fit(words * 2, labels * 2).save(tmp_path / "m.tgm")
    (tmp_path / "in.txt").write_text("\n".join(words))
    out = tmp_path / "out"
    report = tg.filter_files(tmp_path / "in.txt", (), out, sort_by=tmp_path / "m.tgm")
    assert len({folder.casefold() for folder in report.folders}) == len(labels)
    assert sorted(path.read_text().strip() for path in out.glob("[!._]*/in.txt")) == words


def test_mistakes_are_named(cli, model, language_model, data, tmp_path):
    for flag, spelling, message in [
        ("--keep", r"C:\typo.tgm:en>0.5", r"C:\typo.tgm: No such file"),
        ("--keep", f"{model}:billing>90%", "billing in highest 10%"),
        ("--keep", f"{model}:billing in highest 0.1", "in quotes"),
        ("--keep", f"{model}:billing,returns>0.5", "Put | between"),
        ("--sort-by", r"C:\typo.tgm", r"C:\typo.tgm: No such file"),
        ("--sort-by", language_model, "in head,middle,tail"),
        ("--sort-by", f"{model}:billing in a=10%,b=10%", "add up to 100%"),
        ("--sort-by", f"{model}:billing in a<0.5,b<0.2,c", "rising limits"),
        ("--sort-by", f"{model}:billing in a<30,b", "probabilities"),
        ("--sort-by", f"{model}:billing in a,a", "a name of its own"),
    ]:
        assert message in cli("filter", data, flag, spelling, "-o", tmp_path / "o", status=2).err
    for output in ([], ["-o", tmp_path / "o.csv"]):
        assert "give -o a folder" in cli("filter", data, "--sort-by", model, *output, status=2).err
