"""Labels that show a misreading stop the reader, and labels that only resemble them do not."""

import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram import InputError
from tests.io.samples import SEVERAL, as_table, contents, expected, save

WORDS = st.lists(st.text("abcdé語", min_size=2, max_size=6), min_size=3, max_size=6, unique=True)
JOINERS = [*",;|#/+& \n\t:~^>", ", ", " | ", "||", "::", " / ", " and ", " + ", "_", "-", "、"]


@given(
    names=WORDS,
    joiner=st.sampled_from(JOINERS),
    suffix=st.sampled_from([".csv", ".jsonl", ".parquet"]),
    data=st.data(),
)
def test_joined_labels_are_never_classes(tmp_path, names, joiner, suffix, data):
    several = st.lists(st.sampled_from(names), min_size=2, max_size=3, unique=True)
    sets = [[name] for name in names] * 2 + data.draw(st.lists(several, min_size=1, max_size=9))
    rows = [(f"this is text number {n}", labels) for n, labels in enumerate(sets)]
    records = [{"text": text, "label": joiner.join(labels)} for text, labels in rows]
    path = save(tmp_path / f"t{suffix}", as_table(records) if suffix == ".csv" else records)
    with pytest.raises(InputError, match="may each be several") as stop:
        tg.read(path)
    advised = str(stop.value).split("--label-separator '")[1].partition("' to split")[0]
    assert contents(tg.read(path, label_separator=advised)) == expected(rows)
    assert not tg.read(path, label_separator="none").multilabel


@pytest.mark.parametrize(
    "labels",
    [
        ["positive", "negative", "very positive", "very negative", "neutral"],
        ["pt", "br", "pt-BR", "zh-CN"],
        ["1", "5", "1,5", "2", "2,5"],
        ["1", "2", "1.2", "1-2"],
        ["comp", "comp/graphics", "rec/graphics", "rec"],
        ["order", "order_status", "cancel", "cancel_order", "flight_status", "book_hotel"],
        ["Smith, John", "Smith, Anna", "Rossi, Anna"],
        ["text", "image", "y", "n"],
    ],
    ids=str,
)
def test_labels_that_are_not_joined(read, labels):
    records = [{"text": f"text number {n}", "label": y} for n, y in enumerate(labels * 3)]
    assert read(".jsonl", records).classes.tolist() == sorted(labels)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["0,1", "1,2", "0", "1", "2"], "may each be several"),
        (["a,b", "b,c", "c,a"], "may each be several"),
        ([["a,b"], ["a"], ["b"]], "may each be several"),
        (["['a', 'b'", "a"], "pieces of JSON"),
        ([["all", "a"], ["all", "b"]], "Every row has the label 'all'"),
        ([[0.9, 0.1], [0.3, 0.7]], "are scores"),
        (["a", "b"] * 30 + ["Category"], "is a heading"),
    ],
)
def test_labels_that_show_a_misreading(read, labels, cause):
    labels = labels * (1 if len(labels) > 9 else 6)
    records = [{"text": f"text number {n}", "label": y} for n, y in enumerate(labels)]
    with pytest.raises(InputError, match=cause):
        read(".jsonl", records)


@pytest.mark.parametrize(
    "spell",
    [
        lambda labels: f"c({json.dumps(labels)[1:-1]})" if labels[1:] else labels[0],
        lambda labels: str(np.array(labels)),
        lambda labels: "".join(f"<{label}>" for label in labels),
    ],
)
def test_lists_as_other_programs_print_them(read, spell):
    data = read(".csv", [["text", "tags"], *([text, spell(labels)] for text, labels in SEVERAL)])
    assert [(t, {y.strip("<>") for y in ys}) for t, ys in contents(data)] == expected(SEVERAL)


def test_a_second_separator_is_not_overlooked(read):
    rows = [[text, ",;"[n % 2].join(labels)] for n, (text, labels) in enumerate(SEVERAL)]
    with pytest.raises(InputError, match="are still several"):
        read(".csv", [["text", "tags"], *rows], label_separator=",")


def test_python_is_told_of_lists_that_came_as_strings(caplog):
    tg.NaiveBayes().dataset([t for t, _ in SEVERAL], [str(labels) for _, labels in SEVERAL])
    tg.NaiveBayes().dataset([t for t, _ in SEVERAL], ["|".join(labels) for _, labels in SEVERAL])
    assert "pieces of JSON" in caplog.text and "give each row a list" in caplog.text


@pytest.mark.parametrize("joiner", [";#", "|~|", "-|-"])
def test_the_advised_separator_is_the_whole_of_it(read, joiner):
    table = [["text", "label"], *([text, joiner.join(labels)] for text, labels in SEVERAL)]
    with pytest.raises(InputError, match=re.escape(f"--label-separator '{joiner}' ")):
        read(".csv", table)
    assert contents(read(".csv", table, label_separator=joiner)) == expected(SEVERAL)
