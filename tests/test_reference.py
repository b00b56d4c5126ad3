"""The public docstrings are complete, and docs/reference.md is made from them."""

import tallygram as tg
from tools import reference


def test_every_public_name_documents_its_parameters_and_results_and_has_an_example():
    assert reference.gaps() == []


def test_a_gap_is_found(monkeypatch):
    monkeypatch.setattr(tg.shrink, "__doc__", "Shrinks.\n\nParameters\n---\nmodel : any\n    It.")
    lacks = "does not describe max_size", "has no Returns", "has no example"
    assert [gap for gap in reference.gaps() if "shrink" in gap] == [f"tg.shrink {x}" for x in lacks]


def test_options_are_listed_from_their_help():
    listed = reference.sections(tg.NBSVM)["Parameters"]
    assert "beta : float, default 0.25\n    The SVM's share of the weights" in listed


def test_the_page_is_current():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "Run: python -m tools.reference"
