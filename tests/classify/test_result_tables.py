"""Evaluations, comparisons and audits as data frames, and in a notebook."""

import pandas as pd
import polars as pl
import pytest
from sklearn import metrics

import tallygram as tg
from tests.classify.tickets import TEST, read_tickets, with_questions

MARKUP = "<b>account</b>"
TEXTS, LABELS = read_tickets()
NEW, TRUTH = read_tickets(TEST)
LABELS, TRUTH = ([MARKUP if s == "account" else s for s in own] for own in (LABELS, TRUTH))


def test_an_evaluation_s_frames_are_by_label():
    model = tg.MaxEnt().fit(TEXTS, LABELS)
    result, given = tg.evaluate(model, [*NEW, "hello"], [*TRUTH, None]), model.predict(NEW)
    frame, matrix = result.to_frame(), result.confusion_frame()
    assert frame["label"].tolist() == list(matrix.index) == list(matrix) == sorted(set(TRUTH))
    assert frame["f1"].tolist() == pytest.approx(metrics.f1_score(TRUTH, given, average=None))
    assert (matrix.to_numpy() == metrics.confusion_matrix(TRUTH, given)).all()
    assert pl.DataFrame(result).to_dict(as_series=False) == frame.to_dict("list")
    html = result._repr_html_()
    assert f"Accuracy {result.accuracy:.1%}" in html and "Skipped 1 row" in html
    assert "&lt;b&gt;account" in html and MARKUP not in html


def test_a_comparison_is_a_list_and_a_table():
    ranked = tg.compare(["naive-bayes", "maxent"], TEXTS, LABELS, folds=2)
    for frame in (ranked.to_frame(), pd.DataFrame(ranked), pl.DataFrame(ranked)):
        assert list(frame.columns) == list(ranked[0].to_json())
        assert list(frame["accuracy"]) == [standing.evaluation.accuracy for standing in ranked]
    assert isinstance(ranked, list) and "<td>naive-bayes</td>" in ranked._repr_html_()


@pytest.mark.parametrize("several", [False, True])
def test_findings_are_tables_with_labels(several):
    texts, labels = [*TEXTS, TEXTS[0]], [*LABELS, "other"]
    found = tg.audit(texts, with_questions(texts, labels) if several else labels, folds=2)
    rows = [*found.suspects, *found.conflicts]
    for frame in (found.to_frame(), pl.DataFrame(found).to_dict(as_series=False)):
        assert list(frame["label"]) == [row.label for row in rows]
    assert list(found.conflicts.to_frame()["other_row"]) == [len(TEXTS), 0]
    assert len(pl.DataFrame(found.suspects)) == len(found.suspects)
    assert found.shared.to_frame().empty and "No findings" in found.shared._repr_html_()
    assert "Conflicting labels: 2" in found._repr_html_() and MARKUP not in found._repr_html_()
