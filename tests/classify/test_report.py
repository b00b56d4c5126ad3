import numpy as np
import pytest

import tallygram as tg
from tallygram.classify.analyse.highlight import Highlight, excerpt, highlight
from tallygram.classify.explanation import Explanation
from tallygram.classify.scorer import Share
from tests.browser import chromium
from tests.classify.tickets import TEST, TRAIN, read_tickets, with_questions

SCRIPT = '"><script>window.hacked=1</script><img src=x>'


def many_classes(count, seed):
    """Each text has its class's word, or now and then another's."""
    random, numbers = np.random.default_rng(seed), np.arange(8 * count) % count
    words = np.where(random.random(len(numbers)) < 0.2, random.permutation(numbers), numbers)
    names = [SCRIPT] + [f"a_rather_long_name_for_label_{number}" for number in range(1, count)]
    return [f"word{w} {SCRIPT} row{r}" for r, w in enumerate(words)], [names[n] for n in numbers]


def test_a_report_of_77_classes_in_a_browser(tmp_path):
    model, path = tg.MaxEnt().fit(*many_classes(77, 0)), tmp_path / "report.html"
    result = tg.evaluate(model, *many_classes(77, 1), report=path)
    with chromium() as page:
        page.open(path.as_uri())
        assert page.texts("#accuracy") == [f"{result.accuracy:.1%}"]
        assert (
            len(page.texts("#confusion td")) == 77 * 77
            and len(page.texts("#labels tbody tr")) == 77
        )
        assert SCRIPT in page.texts("#confusion tbody th")
        mistakes = page.texts(".mistake div")
        assert len(mistakes) == 20 and all(SCRIPT in text for text in mistakes)
        assert any(word.startswith("word") for word in page.texts(".mistake mark:not(.against)"))
        assert page.value("[...document.images].map(i => i.naturalWidth > 0)") == [True, True]
        overflowing = "[document.documentElement, document.querySelector('.scroll')]"
        assert page.value(f"{overflowing}.every(e => e.scrollWidth <= e.clientWidth)")
        assert page.value("[window.hacked, document.scripts.length]") == [None, 0]
        assert page.requests == [path.as_uri()] and not page.errors


def test_a_thousand_classes_make_a_small_page(tmp_path):
    model, path = tg.NaiveBayes().fit(*many_classes(1000, 0)), tmp_path / "report.html"
    tg.evaluate(model, *many_classes(1000, 1), report=path)
    assert path.stat().st_size < 500_000 and "80 labels with the most errors" in path.read_text(
        "utf-8"
    )


@pytest.mark.parametrize("mistakes", [0, 5])
def test_cv_quotes_only_as_many_rows_as_asked(cli, tmp_path, mistakes):
    path = tmp_path / "report.html"
    cli("cv", TRAIN, "--model", "maxent", "--folds", 3, "--report", path, "--mistakes", mistakes)
    page = path.read_text("utf-8")
    assert page.count('class="mistake"') == mistakes and "3 folds" in page
    assert mistakes or "parcel" not in page


def test_multi_label_rows_and_learning_curves(tmp_path):
    (texts, labels), (new, truth) = read_tickets(), read_tickets(TEST)
    model, path = tg.MaxEnt().fit(texts, with_questions(texts, labels)), tmp_path / "report.html"
    model.summary_ |= {"curves": {"train_loss": [2, 1], "dev_loss": [3, 2]}, "best_epoch": 2}
    tg.evaluate(model, new, with_questions(new, truth), report=path)
    assert all(words in path.read_text("utf-8") for words in ("Precision at 1", "Loss by epoch"))


def test_a_model_that_knows_no_row_still_gets_a_report(tmp_path):
    model, path = tg.MaxEnt().fit(*read_tickets()), tmp_path / "report.html"
    assert tg.evaluate(model, [""], ["returns"], report=path).automation(0.9)["coverage"] == 0
    assert "not shown to be reachable" in path.read_text("utf-8")


def test_overlapping_shares_are_added_and_placeless_ones_left_out():
    shares = [Share("c", -1, "t", 4, 5), Share("ab", 1, "t", 0, 2), Share("b", 1, "t", 1, 2)]
    found = Explanation("x", 1, 0, 0, [*shares, Share("length", 9, "t")])
    assert highlight(found, {"t": "ab, c!"})["t"] == [
        Highlight("ab", 2, 1),
        Highlight(", "),
        Highlight("c", -1, -0.5),
        Highlight("!"),
    ]


def test_an_excerpt_holds_the_strongest_word():
    pieces = [Highlight("dull ")] * 1000 + [Highlight("key", 1, 1)] + [Highlight(" dull" * 1000)]
    text = "".join(piece.text for piece in excerpt(pieces, 100))
    assert text.startswith("… ") and text.endswith(" …") and "key" in text and len(text) < 110
