import datetime
import json
import logging

import numpy as np
import pytest

import tallygram as tg
from tallygram import InputError
from tallygram.classify.data import classes
from tallygram.classify.data.from_files import LabelledFiles, row_files

ROWS = [(f"this is message number {n}", "ab"[n % 2]) for n in range(12)]


@pytest.fixture
def write(tmp_path):
    def call(content, name="t.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return call


def table(header, row):
    lines = [row.format(text=text, label=label, n=n) for n, (text, label) in enumerate(ROWS)]
    return "\n".join([header] * bool(header) + lines) + "\n"


def labels_of(data):
    return [
        data.classes[row].tolist()
        for row in np.split(data.labels.indices, data.labels.indptr[1:-1])
    ]


def rows_of(data):
    texts = data.batch.columns[next(iter(data.roles.text))].to_pylist()
    return list(zip(texts, data.classes[data.y], strict=True))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("text,label", "{text},{label}"),
        ("", "{label},{text}"),
        ("", "{n}\t{text}\t{label}"),
        (",Ticket Description,Queue,Priority", "{n},{text},{label},high"),
        ("ticket_id;Anliegen;Zuständig;Eingang", "T-{n};{text};{label};01.02.2024"),
        ("label_text,sentence,label", "class {label} here,{text},{label}"),
        ("id,subject,body,category", "{n},Re: our order {n},{text},{label}"),
        ("What did the customer say?,Which team handled it?", "{text},{label}"),
        ("0,1", "{text},{label}"),
        ("text,label", "{text},{label}\n,\ntext,label"),
        ("", "__label__{label} {text}"),
        ("label,text", "{label},{text},,"),
    ],
)
def test_columns_need_no_flags(write, header, row):
    data = tg.read(write(table(header, row)))
    assert rows_of(data) == ROWS
    assert not data.roles.features and not data.multilabel


@pytest.mark.parametrize(
    ("header", "row", "flag"),
    [
        ("", "{label},About our order {n},{text}", "--text"),
        ("", "{text},{label},x{label}", "--label"),
        ("text,category,sentiment", "{text},{label},good", "--label"),
        ("id,text", "{n},{text}", "--label"),
        ("text,label,body", ",{label},{text}", "--text"),
        ("", "{label} {text}", "--delimiter"),
    ],
)
def test_two_plausible_readings_name_the_flag(write, header, row, flag):
    with pytest.raises(InputError, match=flag):
        tg.read(write(table(header, row)))


def test_columns_by_position_and_in_any_case(write, caplog):
    caplog.set_level(logging.INFO, "tallygram")
    data = tg.read(
        write(table("", "{label},About our order {n},{text}")), text=[3, "2:0.5"], label=1
    )
    assert data.roles.text == {"column 3": 1.0, "column 2": 0.5}
    assert "text from 'column 3', 'column 2'; labels from 'column 1'" in caplog.text
    path = write(table("My Text,THE LABEL", "{text},{label}"))
    assert rows_of(tg.read(path, text="my_text", label="the label")) == ROWS
    with pytest.raises(InputError, match=r"no column 'body'.* It has 'My Text', 'THE LABEL'"):
        tg.read(path, text="body")
    with pytest.raises(InputError, match="is the label"):
        tg.read(path, label=2, features=[2])


def test_words_are_never_missing(write):
    assert rows_of(tg.read(write("text,label\nnull,NA\nnan,None\n"))) == [
        ("null", "NA"),
        ("nan", "None"),
    ]


def test_label_spellings(write, caplog):
    cells = [
        "Spam",
        "Spam",
        " spam",
        "SPAM\xa0",
        "1",
        "1.0",
        "007",
        "7",
        "1.1",
        "1.10",
        "é",
        "e\u0301",
    ]
    path = write("text,label\n" + "".join(f"some text,{cell}\n" for cell in cells))
    expected = ["Spam"] * 4 + ["1", "1", "007", "7", "1.1", "1.10", "é", "é"]
    assert [label for _, label in rows_of(tg.read(path))] == expected
    assert caplog.text.count("--exact-labels") == 1
    assert [label for _, label in rows_of(tg.read(path, exact_labels=True))] == cells


def test_rows_without_a_label_are_counted_and_empty_ones_are_not(write, caplog):
    data = tg.read(write("text,label\none,a\n\ntwo,\n,\nthree,  \n,b\n"))
    assert rows_of(data) == [("one", "a"), ("", "b")]
    assert data.batch.rows.tolist() == [2, 7]
    assert "Skipped 2 rows with no label" in caplog.text and "line 4" in caplog.text


def test_a_label_pushed_aside_is_refused(write):
    with pytest.raises(InputError, match="line 14: its label has slipped"):
        tg.read(write(table("text,label,", "{text},{label},") + "Hello, world,a\n"))


def test_test_files_meet_the_model(write):
    model = tg.NaiveBayes().fit(["one", "two", "three"], [1, 2, 2])
    data = tg.read(
        write("id;Satz;Wert;Gruppe\n7;one more;2.0;x\n8;and another;1;x\n9;a third;z;y\n"),
        like=model,
    )
    assert data.classes.tolist() == [1, 2, "z"]
    assert rows_of(data) == [("one more", 2), ("and another", 1), ("a third", "z")]


def test_files_are_joined_by_column_name(write):
    paths = [
        write("Body,Queue\none,a\n", "a.csv"),
        write('{"queue": "B", "extra": 1, "body": "two"}\n', "b.jsonl"),
        write("__label__B three\n", "c.txt"),
    ]
    data = tg.read(paths)
    assert rows_of(data) == [("one", "a"), ("two", "B"), ("three", "B")]
    assert row_files(data).tolist() == list(map(str, paths))
    with pytest.raises(InputError, match="no column 'Queue'"):
        tg.read([paths[0], write("body,category\nfour,high\n", "d.csv")])
    with pytest.raises(InputError, match="no column 'label'"):
        tg.read([write("text,label\none,a\n"), write("text,priority\ntwo,high\n", "d.csv")])


def test_folders(write, tmp_path):
    for name, text in [
        ("pos/1.txt", "fine\r\nindeed\n"),
        ("neg/old/2", "bad"),
        ("pos/.DS_Store", "x"),
    ]:
        write(text, f"classes/{name}")
    write("Not a class", "classes/README")
    assert rows_of(tg.read(tmp_path / "classes")) == [("bad", "neg"), ("fine\nindeed", "pos")]
    for name in ("x/part-0.csv", "y/part-1.csv"):
        write(table("text,label", "{text},{label}"), f"shards/{name}")
    assert rows_of(tg.read(tmp_path / "shards")) == ROWS * 2


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("t.txt", "__label__a __label__B one\n__label__B two\n__label__a __label__A x\n", {}),
        ("t.csv", "text,tags\none,a; B\ntwo,B\nx,a;a\n", {"label_separator": ";"}),
        ("t.csv", "text,tags\none,\"['a', 'B']\"\ntwo,['B']\nx,['a']\n", {}),
        ("t.csv", "text,tags\none,\"{'a', 'B'}\"\ntwo,{'B'}\nx,\"('a',)\"\n", {}),
        ("t.tsv", "text\ttags\none\t{a,B}\ntwo\t{B}\nx\t[a, a]\n", {"label_separator": ","}),
        ("t.tsv", "text\ttags\none\t[a],[B]\ntwo\t[B]\nx\t[a]\n", {"label_separator": ","}),
        ("t.json", '[{"text":"1","y":["a","B"]},{"text":"2","y":"B"},{"text":"3","y":["a"]}]', {}),
    ],
)
def test_several_labels(write, name, content, options):
    data = tg.read(write(content, name), **options)
    assert data.multilabel and data.labels.max() == 1
    assert labels_of(data) == [["B", "a"], ["B"], ["a"]]


def test_joined_labels_are_not_silently_one(write):
    path = write("text\tlabel\none\ta,b\ntwo\tb\nthree\ta\n")
    with pytest.raises(InputError, match="--label-separator ','"):
        tg.read(path)
    assert tg.read(path, label_separator="none").classes.tolist() == ["a", "a,b", "b"]


@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("1.0", "0.0"), ("TRUE", "no"), ("x", "")])
def test_a_column_for_each_label(write, yes, no):
    rows = f"text,a,B\none,{yes},{yes}\ntwo,{no},{yes}\nskipped,,\nsix,{yes},{no}\nten,0,0\n"
    path, expected = write(rows * 2), [["B", "a"], ["B"], ["a"], []] * 2
    data = tg.read(path, label=["a", "b"])
    assert data.multilabel and labels_of(data) == expected
    assert labels_of(tg.read(path, like=tg.MaxEnt().fit(data))) == expected


def test_columns_with_one_tick_a_row_give_single_labels(write):
    data = tg.read(write("text,a,b\none,1,0\ntwo,0,1\n"), label=["a", "b"])
    assert not data.multilabel and rows_of(data) == [("one", "a"), ("two", "b")]
    assert tg.read(write("text,a,b\none,1,0\ntwo,0,0\n"), label=["a", "b"]).multilabel
    with pytest.raises(InputError, match="line 3: 'high' in column 'b' is neither"):
        tg.read(write("text,a,b\none,1,0\ntwo,0,high\n"), label=["a", "b"])


def test_bracketed_labels_are_not_silently_one(write):
    with pytest.raises(InputError, match="--label-separator ','"):
        tg.read(write("text\tlabel\none\t{a,b}\ntwo\t{b}\nthree\t{a}\n"))
    ranges = write("text\tlabel\none\t(0, 5)\ntwo\t(5, 9)\nthree\t[9, 20)\n")
    assert tg.read(ranges).classes.tolist() == ["(0, 5)", "(5, 9)", "[9, 20)"]


def test_a_model_remembers_its_label_separator(write, tmp_path):
    path = write("text,tags\none,a/B\ntwo,B\nx,a\n")
    tg.MaxEnt().fit(tg.read(path, label_separator="/")).save(tmp_path / "m.tgm")
    model = tg.load(tmp_path / "m.tgm")
    data = tg.read(path, like=model)
    assert labels_of(data) == [["B", "a"], ["B"], ["a"]]
    assert model.predict(data) == model.predict(["one", "two", "x"])


def test_features_read_alike_in_every_spelling(write):
    forms = [
        "text,label,amount,day,zip\none,a,1234.5,2024-02-01,01234\ntwo,b,1.25,2024-02-13,9\nx,b,,,\n",
        "text;label;amount;day;zip\none;a;1.234,5;1.2.2024; 01234\ntwo;b;1,250;13.2.24;9\nx;b;-;;",
        'text,label,amount,day,zip\none,a,"$1,234.50",2/1/24,01234\ntwo,b,1.250,2/13/24,9\nx,b,NA,,\n',
    ]
    for form in forms:
        data = tg.read(write(form), features=["amount", "day", "zip"])
        assert data.roles.features == {"amount": "number", "day": "date", "zip": "category"}
        days = [datetime.datetime(2024, 2, 1), datetime.datetime(2024, 2, 13), None]
        expected = [["one", "two", "x"], [1234.5, 1.25, None], days, ["01234", "9", None]]
        assert [column.to_pylist() for column in data.batch.columns.values()] == expected


def test_an_open_spelling_is_looked_for_to_the_end_of_the_file(write):
    start = "text,label,day\n" + f"{'word ' * 200},a,01/02/2024\n" * 2500
    data = tg.read(write(start + "last,b,01/13/2024\n"), features="day", time="day")
    assert data.batch.columns["day"][0].as_py() == datetime.datetime(2024, 1, 2)
    assert data.times[-1] - data.times[0] == 11 * 86_400
    with pytest.raises(InputError, match=r"line 2: '01/02/2024' in column 'day'.*--dates"):
        tg.read(write(start), features="day")
    data = tg.read(write(start), features="day", dates="day-first")
    assert data.batch.columns["day"][0].as_py() == datetime.datetime(2024, 2, 1)
    with pytest.raises(InputError, match="--decimal"):
        tg.read(write("text;label;n\none;a;1.234\n"), features="n")


def test_a_bad_number_is_named(write):
    path = write(table("text,label,n", "{text},{label},{n}") + "x,a,about 5\n")
    with pytest.raises(InputError, match="line 14: 'about 5' in column 'n' is not a number"):
        tg.read(path, features="n")
    assert tg.read(path, features="n:category").roles.features == {"n": "category"}


def test_groups_and_conjunctions(write):
    path = write("text,label,who,where\none,a,Ann,x\ntwo,b,ann ,y\nthree,a,,x\nfour,b,,y\n")
    data = tg.read(path, group="who", cross=["who,where"])
    assert data.source.groups.tolist() == [0, 0, 1, 2]
    assert data.roles.crosses == (("who", "where"),)
    assert data.roles.features == {"who": "category", "where": "category"}


def test_an_id_as_the_label_is_refused_early(write, monkeypatch):
    monkeypatch.setattr(classes, "MAX_LABELS", 10)
    with pytest.raises(InputError, match="more than 10 different labels"):
        tg.read(write(table("id,text", "{n},{text}")), label="id")


def test_blocks_add_up_to_the_whole(write):
    lines = (f"{'word ' * 100}{n},{'Aab'[n // 2000]}\n" for n in range(6000))
    path = write("text,label\n" + "".join(lines))
    files = LabelledFiles(path)
    parts, whole = list(files.datasets()), tg.read(path)
    assert len(parts) > 2 and all(part.classes.tolist() == ["a", "b"] for part in parts)
    assert [row for part in parts for row in rows_of(part)] == rows_of(whole)
    assert (files.row_count, files.class_counts.tolist()) == (6000, [4000, 2000])


AMBIGUOUS = {
    "agnews_two_text_columns.csv": {"text": 3},
    "germeval_label_last.txt": {"label": 2},
    "liar_stray_quotes.tsv": {"text": 3, "label": 2},
}


def test_files_as_they_were_published(data_folder):
    folder = data_folder / "as_published"
    for name, facts in json.loads((folder / "expected.json").read_text()).items():
        options = {"encoding": "latin-1"} if facts["encoding"] == "latin-1" else {}
        if name in AMBIGUOUS or facts["format"] == "label_first":
            with pytest.raises(InputError, match=r"--text|--label|--delimiter"):
                tg.read(folder / name, **options)
        if facts["format"] == "label_first":
            continue
        data = tg.read(folder / name, **options, **AMBIGUOUS.get(name, {}))
        assert len(data) == facts["rows"], name
        assert dict(zip(data.classes, data.class_counts, strict=True)) == facts["label_counts"]
        column = facts["text_column"] if facts["text_column"] is not None else "text"
        assert list(data.roles.text) == [column if type(column) is str else f"column {column + 1}"]
