"""Reading unlabelled rows, names and corrections."""

import pytest

import tallygram as tg
from tallygram.classify.few_labels.names import label_names
from tallygram.classify.few_labels.rows import partly_labelled

TEXTS = ["my parcel is late", "wrong invoice sent", "=SUM(A1) on my bill", "où est le colis\nmerci"]


def gather(X, y=None, names=None, corrections=(), **reading):
    return partly_labelled(X, y, names, corrections, reading, 1)


def labels_of(data):
    texts = next(iter(data.labelled.batch.columns.values())).to_pylist()
    return dict(zip(texts, data.labelled.row_labels(), strict=True))


@pytest.fixture
def tickets(write):
    rows = [(n, text, ["high", "low"][n % 2]) for n, text in enumerate(TEXTS)]
    return write("tickets.csv", [("id", "body", "priority"), *rows])


def test_names_file(tmp_path):
    lines = "\ufefflabel\tdescription\r\ncard_arrival\r\n\r\n topUp \tadding money\r\n"
    (tmp_path / "names.txt").write_bytes(lines.encode())
    expected = [("card_arrival", "card arrival"), ("topUp", "top Up: adding money")]
    assert label_names(tmp_path / "names.txt") == expected
    with pytest.raises(tg.InputError, match="two labels"):
        label_names(["billing", "billing"])


@pytest.mark.parametrize("names", [None, ["shipping", "billing"]])
def test_another_column_is_not_taken_for_the_labels(tickets, names):
    data = gather(tickets, names=names)
    assert (len(data.labelled), len(data.unlabelled(0))) == (0, 4)
    assert data.labelled.classes.tolist() == sorted(names or [])


def test_names_give_away_the_label_column_and_none_overrules_it(write):
    rows = zip(TEXTS, "abab", ["Shipping", "", "", ""], strict=True)
    path = write("t.csv", [("text", "category", "desk"), *rows])
    data = gather(path, names=["shipping", "billing"])
    assert labels_of(data) == {TEXTS[0]: "Shipping"} and len(data.labelled.classes) == 2
    assert len(gather(path).labelled) == 4 and not len(gather(path, label="none").labelled)


@pytest.mark.parametrize("step", [1, -1])
def test_labelled_and_unlabelled_files_together(write, tmp_path, step):
    labelled = write("a.csv", [("text", "label"), (TEXTS[0], "x"), (TEXTS[1], ""), ("", "")])
    lines = tmp_path / "b.txt"
    lines.write_text(f"hello, is it there\n\nyes, it is here\n{TEXTS[0].upper()}\n")
    data = gather([labelled, lines][::step])
    assert labels_of(data) == {TEXTS[0]: "x"}
    others = data.unlabelled(0).batch.columns["text"].to_pylist()
    assert sorted(others) == ["hello, is it there", TEXTS[1], "yes, it is here"]


def test_a_sheet_as_excel_hands_it_back(tickets, write, caplog):
    caplog.set_level("INFO", "tallygram")
    rows = [
        ("label", "picked", "body"),
        (" Shipping", "at random", TEXTS[3].replace("\n", "\r\n")),
        ("", "to teach", TEXTS[0]),
        ("billing", "to teach", "not in the data"),
        ("fraud", "to teach", "'" + TEXTS[2]),
    ]
    before, sheet = tickets.read_bytes(), write("r.csv", rows, "utf-8-sig", delimiter=";")
    data = gather(tickets, names=["shipping", "billing"], corrections=sheet)
    assert labels_of(data) == {TEXTS[2]: "fraud", TEXTS[3]: "shipping"}
    assert data.at_random.tolist() == [False, True] and tickets.read_bytes() == before
    for said in ("Applied 2 labels", "1 of its rows had none", "not used: 4.", "labels: 'fraud'"):
        assert said in caplog.text


def test_corrections_replace_every_copy_and_the_later_sheet_wins():
    texts, labels = ["a b", "A  b", "c d", "e f", "e f"], ["x", "typo", "y", None, None]
    first = {"text": ["a b", "e f"], "label": ["y", "y"], "picked": ["", "at random"]}
    data = gather(texts, labels, corrections=[first, {"text": ["e f"], "label": ["x"]}])
    assert labels_of(data) == {"a b": "y", "A  b": "y", "c d": "y", "e f": "x"}
    assert data.labelled.classes.tolist() == ["x", "y"] and data.at_random.tolist() == [True] * 4
    assert not len(data.unlabelled(0))


def test_numbers_stay_numbers_and_lists_are_several_labels(write):
    sheet = {"text": ["c d"], "label": [2.0]}
    data = gather(["a b", "c d"], [1, None], names={1: "one", 2: "two"}, corrections=sheet)
    assert labels_of(data) == {"a b": 1, "c d": 2}
    path = write("t.csv", [("text", "tags"), ("a b", "x;y"), ("c d", ""), ("e f", "x")])
    data = gather(path, corrections={"text": ["c d"], "label": ["y;z"]}, label_separator=";")
    assert labels_of(data) == {"a b": ["x", "y"], "c d": ["y", "z"], "e f": ["x"]}


@pytest.mark.parametrize(
    ("rows", "encoding", "cause"),
    [
        ([("body", "label"), (TEXTS[0], "a"), (TEXTS[0], "b")], "utf-8", "Rows 2 and 3 .* same"),
        ([("body", "label"), ("other rows", "a")], "utf-8", "No labelled row of"),
        ([("body", "suggested"), (TEXTS[0], "a")], "utf-8", "no column 'label'"),
        ([("body", "label"), (TEXTS[3], "a")], "cp1252", "CSV UTF-8"),
    ],
)
def test_unusable_sheets_are_refused(tickets, write, rows, encoding, cause):
    with pytest.raises(tg.InputError, match=cause):
        gather(tickets, corrections=write("r.csv", rows, encoding))
