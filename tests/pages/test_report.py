"""The report: what it says, and how it looks on a desktop, on a phone and on paper."""

import html
import re
import subprocess
from datetime import date

import numpy as np
import pytest

import tallygram as tg
from tallygram.classify.analyse.results import threshold_text
from tallygram.classify.decision import NEVER
from tests.classify.tickets import TEST, TRAIN, read_tickets, with_questions
from tests.pages.browsers import DESKTOP, HEIGHT, PHONE, program
from tests.pages.models import (
    BY_STAGE,
    CASCADE,
    of_columns,
    of_several_labels,
    ticket_table,
    with_own_thresholds,
)
from tests.pages.models import MARKUP as SCRIPT

NEW, TRUTH = read_tickets(TEST)
both_widths = pytest.mark.parametrize("width", [DESKTOP, PHONE])


def many_classes(count, seed):
    """Each text has its class's word, or now and then another's."""
    random, numbers = np.random.default_rng(seed), np.arange(8 * count) % count
    words = np.where(random.random(len(numbers)) < 0.2, random.permutation(numbers), numbers)
    names = [SCRIPT] + [f"a_rather_long_name_for_label_{number}" for number in range(1, count)]
    return [f"word{w} {SCRIPT} row{r}" for r, w in enumerate(words)], [names[n] for n in numbers]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """The report on 77 labels, and its evaluation."""
    path, model = (
        tmp_path_factory.mktemp("wide") / "report.html",
        tg.MaxEnt().fit(*many_classes(77, 0)),
    )
    return path, tg.evaluate(model, *many_classes(77, 1), report=path)


def test_a_report_of_77_classes_in_a_browser(browser, wide):
    (path, result), page = wide, browser
    page.open(path.as_uri())
    assert page.texts("#accuracy") == [f"{result.accuracy:.1%}"]
    assert len(page.texts("#confusion td")) == 77 * 77 and len(page.texts("#labels tbody tr")) == 77
    assert SCRIPT in page.texts("#confusion tbody th")
    mistakes = page.texts(".mistake div")
    assert len(mistakes) == 20 and all(SCRIPT in text for text in mistakes)
    assert any(word.startswith("word") for word in page.texts(".mistake mark:not(.against)"))
    assert page.value("[...document.images].map(i => i.naturalWidth > 0)") == [True, True]
    overflowing = "[document.documentElement, document.querySelector('.scroll')]"
    assert page.value(f"{overflowing}.every(e => e.scrollWidth <= e.clientWidth)")
    assert page.value("[window.hacked, document.scripts.length]") == [None, 0]
    assert set(page.requests) <= {path.as_uri()} and not page.errors


def test_on_a_phone_names_stay_whole_and_the_mistakes_are_near(browser, wide):
    browser.open(wide[0].as_uri(), PHONE)
    assert not browser.layout_faults()
    assert browser.value("document.querySelector('nav').getBoundingClientRect().bottom") < HEIGHT
    assert all(browser.each("nav a", "document.querySelector(e.hash) != null"))
    mistakes_top = "document.querySelector('#mistakes').getBoundingClientRect().top"
    assert browser.value(mistakes_top) < 3 * HEIGHT
    browser.value("document.querySelector('nav [href$=mistakes]').click()")
    browser.until(f"Math.abs({mistakes_top}) < 2")


def test_on_a4_the_matrix_fits_and_headings_stay_with_their_rows(browser, wide, tmp_path):
    browser.open(wide[0].as_uri())
    headings = browser.texts("h2")
    browser.print_on_a4(printed := tmp_path / "report.pdf")
    command = [program("pdftotext"), "-layout", printed, "-"]
    pages = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split("\f")
    (matrix,) = (page for page in pages if "Which labels are confused?" in page)
    for number in range(1, 77):  # Once beside its row, and once above its column.
        assert len(re.findall(rf"label_{number}(?!\d)", matrix)) >= 2
    tables = [page for page in pages if re.search(r"label_\d+ +8 +\d", page)]
    assert len(tables) > 1 and all(re.search(r"Label +Rows +Precision", page) for page in tables)
    for page in pages:
        lines = list(filter(None, map(str.strip, page.splitlines())))
        assert not any(heading in line for heading in headings for line in lines[-4:])


@both_widths
def test_mistakes_show_every_column(browser, tmp_path, width):
    table = ticket_table(["Where is my parcel? It is late"] * 2, ["billing", "legal"])
    tg.evaluate(of_columns(), table, ["shipping", "returns"], report=(path := tmp_path / "r.html"))
    browser.open(path.as_uri(), width)
    first = ".mistake:first-of-type"
    assert browser.texts(f"{first} .name") == list(table)
    assert browser.texts(f"{first} p") == [
        "Where is my",
        "parcel? It is late",
        "billing-desk",
        "20",
    ]
    strengths = browser.each(
        f"{first} mark", "[+e.style.getPropertyValue('--strength'), e.textContent]"
    )
    assert max(strengths) == [1, "billing-desk"] and float(browser.texts(f"{first} .share")[2]) > 0
    assert browser.texts(".column small") == ["Unknown to the model, and ignored: legal-desk"]
    assert not browser.layout_faults()


@both_widths
def test_mistakes_list_all_the_labels_given_and_labels_their_thresholds(browser, tmp_path, width):
    model, path = of_several_labels(shipping=0.25), tmp_path / "report.html"
    texts = ["Where is my parcel?", "Where is my parcel?", "My parcel is late"]
    assert model.predict(texts) == [["question", "shipping"]] * 2 + [["shipping"]]
    labels = [["shipping"], ["question", "shipping"], ["shipping", "returns"]]
    tg.evaluate(model, texts, labels, report=path)
    browser.open(path.as_uri(), width)
    wrong, missed = (" ".join(line.split()) for line in browser.texts(".mistake > small"))
    assert wrong.startswith("Row 0: labelled shipping; given ")
    assert set(re.findall(r"(\w+) \(", wrong)) == {"question", "shipping"}
    assert re.search(r"given shipping \(.*\), not returns \(", missed)
    assert browser.texts(".mistake u") == ["question", "returns"]
    rows = browser.each("#labels tbody tr", "[e.cells[0].textContent, e.cells[2].textContent]")
    assert dict(rows) == {"returns": "0.500", "question": "0.500", "shipping": "0.250"}
    assert not browser.layout_faults()


@both_widths
def test_labels_own_thresholds_and_unfamiliar_rows_show(browser, tmp_path, width):
    model = with_own_thresholds(tg.MaxEnt().fit(*read_tickets()), 0.4, shipping=0.75, billing=NEVER)
    texts, path = [*NEW, "我的包裹在哪里"], tmp_path / "report.html"
    tg.evaluate(model, texts, [*TRUTH, "legal"], report=path)
    browser.open(path.as_uri(), width)
    decided = model.decide(texts, precision=0.95)
    card = " ".join(browser.texts("#automated")[0].split())
    assert f"{decided.accepted.mean():.1%} At the threshold 0.400, or a label's own" in card
    rows = dict(
        browser.each("#labels tbody tr", "[e.cells[0].textContent, e.cells[2].textContent]")
    )
    shown = [rows[label] for label in ("shipping", "returns", "billing", "legal")]
    assert shown == ["0.750", "0.400", "never", "–"]
    assert browser.texts("#unfamiliar")[0].startswith(
        f"Unfamiliar rows: {sum(~decided.familiar)} ("
    )
    (foreign,) = (text for text in browser.texts(".mistake") if texts[-1] in text)
    assert "Unfamiliar" in foreign and not browser.layout_faults()


def words_of(path):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", path.read_text("utf-8"))).split())


def test_the_report_repeats_the_terminal_s_notes_and_names_its_sources(cli, tmp_path):
    model, test, path = (tmp_path / name for name in ("spring.tgm", "new.csv", "report.html"))
    tg.MaxEnt().fit(*read_tickets()).save(model)
    test.write_text(TEST.read_text("utf-8") + "See you in court,legal\nHello there,\n", "utf-8")
    notes = cli("evaluate", model, test, "--report", path).err.splitlines()
    page = words_of(path)
    for cause in ("'legal'", "with no label"):
        (note,) = (line for line in notes if cause in line)
        assert note.replace(str(test), "new.csv") in page
    assert f"Model file: spring.tgm Data: new.csv Date: {date.today()}" in page
    assert tmp_path.name not in page


def test_a_cascade_s_report_has_each_stage_s_rows(tmp_path):
    pytest.importorskip("onnxruntime")
    model, path = tg.load(CASCADE), tmp_path / "report.html"
    texts = [BY_STAGE["linear"]] * 3 + [BY_STAGE["encoder"]]
    labels = (model.predict(texts) + np.array([0, 0, 1, 1])) % 3
    tg.evaluate(model, texts, labels, report=path)
    page = " ".join(re.sub("<[^>]*>", " ", path.read_text("utf-8")).split())
    assert "linear 3 75.0% 66.7% encoder 1 25.0% 0.0%" in page
    assert sorted(re.findall(r"Answered by the (\w+) stage", page)) == ["encoder", "linear"]


def test_the_automation_card_agrees_with_the_table(tmp_path):
    model, path = tg.MaxEnt().fit(*read_tickets()), tmp_path / "report.html"
    point = tg.evaluate(model, NEW * 3, TRUTH * 3, report=path).automation(0.95)
    coverage, threshold = point["coverage"], threshold_text(point["threshold"])
    assert f"95% precision {coverage:.1%} At the threshold {threshold}" in words_of(path)
    tg.evaluate(model, NEW[:5], TRUTH[:5], report=path)
    assert "Automated at 90% precision Not shown to be reachable" in words_of(path)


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
