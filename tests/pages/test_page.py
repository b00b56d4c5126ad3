"""The server's page, used as a person would, in each browser."""

import asyncio
import json
import socket
import threading
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import uvicorn
from fastapi.responses import HTMLResponse

import tallygram as tg
from tallygram.classify.decision import NEVER
from tallygram.serve import answers, create_app
from tests.pages.browsers import DESKTOP, PHONE, program, started, wait_for
from tests.pages.models import (
    BY_STAGE,
    CASCADE,
    LABELS,
    MARKUP,
    TEXTS,
    of_columns,
    of_several_labels,
    with_own_thresholds,
)

LONG_NAME = "support_tickets_" + "retrained_with_the_spring_data_" * 3
LONG_LABEL = "application_crashes_after_the_latest_update_was_installed"
PARCEL = "Where is my parcel?"
both_widths = pytest.mark.parametrize("width", [DESKTOP, PHONE])


@pytest.fixture(scope="module")
def models():
    renamed = {"account": MARKUP, "technical": LONG_LABEL}
    dates = [f"2024-03-{at % 28 + 1:02}" for at in range(len(TEXTS))]
    dated = {"text": TEXTS, "opened": np.array(dates, "datetime64[s]")}
    # As in the Penn Treebank, <unk> is among the commonest words.
    sentences = [*TEXTS, *["<unk> <unk> <unk>"] * 100]
    return {
        "queues": tg.MaxEnt().fit(TEXTS, [renamed.get(label, label) for label in LABELS]),
        "words": tg.LanguageModel(order=2).fit(sentences),
        "columns": of_columns(),
        "tags": of_several_labels(question=1, shipping=0.1, billing=0.999, returns=0.999),
        "dated": tg.MaxEnt(text="text", features=["opened"]).fit(dated, LABELS),
        "careful": with_own_thresholds(
            tg.MaxEnt().fit(TEXTS, LABELS), 0.4, shipping=1, billing=NEVER
        ),
        "careful tags": with_own_thresholds(of_several_labels(), 0.1, shipping=1, question=1),
        LONG_NAME: tg.NaiveBayes().fit(TEXTS, LABELS),
    }


class Server:
    """The application on a thread, behind a switch that holds up requests or answers for it."""

    def __init__(self, app):
        self.app, self.is_paused, self.stand_in = app, False, None

    async def __call__(self, scope, receive, send):
        while self.is_paused:
            await asyncio.sleep(0.01)
        await (self.stand_in or self.app)(scope, receive, send)

    @contextmanager
    def running(self, port=0):
        server = uvicorn.Server(uvicorn.Config(self, lifespan="off", log_config=None, ws="none"))
        with socket.create_server(("127.0.0.1", port)) as listener:
            self.port = listener.getsockname()[1]
            self.url = f"http://127.0.0.1:{self.port}/"
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            try:
                yield self
            finally:
                server.should_exit, self.is_paused = True, False
                thread.join(60)


@pytest.fixture(scope="module")
def shared_server(models):
    with Server(create_app(models)).running() as server:
        yield server


@pytest.fixture
def server(shared_server):
    yield shared_server
    shared_server.is_paused, shared_server.stand_in = False, None


class Page:
    def __init__(self, browser, url, width=DESKTOP):
        self.browser, self.texts, self.value = browser, browser.texts, browser.value
        browser.open(url, width)
        browser.until("document.activeElement.tagName == 'TEXTAREA'")

    def type(self, **cells):
        for name, text in cells.items():
            field = f"document.querySelector('[name={name}]')"
            self.value(f"{field}.value = {json.dumps(text)}")
            self.value(f"{field}.dispatchEvent(new Event('input', {{bubbles: true}}))")
        return self

    def choose(self, value, menu="model"):
        self.value(f"$('{menu}').value = {value!r}, $('{menu}').dispatchEvent(new Event('change'))")
        return self

    def status(self):
        """What the page says, once it has its answer."""
        self.browser.until("!document.querySelector('[aria-busy]')")
        return self.texts("#status")[0]

    def fields(self):
        return dict(self.browser.each("#fields [name]", "[e.name, e.value]"))

    def darkest(self):
        marks = self.browser.each(
            "#words mark", "[getComputedStyle(e).backgroundColor, e.textContent]"
        )
        return max(marks, key=lambda mark: float(mark[0].strip(")").split(",")[3]))[1]


@both_widths
def test_a_plain_model(browser, server, width):
    text = f"😀 {PARCEL} {MARKUP}"
    page = Page(browser, server.url, width).type(text=text)
    assert "shipping" in page.status() and page.texts("#labels button")[0].startswith("shipping")
    assert sum(float(p[:-1]) for p in page.texts("#labels .value")) == pytest.approx(100, abs=0.3)
    assert page.texts("#words p") == [text]
    assert "parcel" in page.texts("#words mark:not(.against)")
    assert LONG_LABEL in page.texts("#labels .name") and not browser.layout_faults()

    page.value("[...$('labels').children].find(b => b.textContent.startsWith('bill')).click()")
    browser.until("$('legend').textContent.includes('billing')")
    assert "parcel" in page.texts("#words mark.against")

    assert LONG_LABEL in page.type(text="The app crashes").status() and not browser.layout_faults()

    page.type(text=text).choose("words").status()
    assert page.texts("#words p")[0].split() == [*text.split(), "</s>"]
    assert page.choose(LONG_NAME).status() and not browser.layout_faults()
    assert page.value("[window.hacked, document.images.length]") == [None, 0]
    assert not browser.errors and all(url.startswith(server.url) for url in browser.requests)


@both_widths
def test_every_column_is_named_and_shown_with_its_share(browser, server, models, width):
    page = Page(browser, server.url, width).choose("columns")
    assert "billing" not in page.type(title="Where is it", body="Please send this").status()
    assert "billing" in page.type(desk="billing-desk", amount="30").status()
    row = {
        "title": "Where is it",
        "body": "Please send this",
        "desk": "billing-desk",
        "amount": 30,
    }
    shares = models["columns"].explain(row).shares
    assert page.texts("#words .name") == list(row)
    assert page.texts("#words p") == list(map(str, row.values()))
    assert list(map(float, page.texts("#words .share"))) == pytest.approx(
        [sum(share.share for share in shares if share.column == name) for name in row], abs=0.006
    )
    assert page.darkest() == "billing-desk" and not browser.layout_faults()
    assert not any(page.texts(".hint"))

    page.type(desk="legal-desk").status()
    assert page.texts(".hint")[2] == "The model does not know “legal-desk”, and ignores it."


@both_widths
def test_unknown_words_stand_out_and_flatter_no_figure(browser, server, models, width):
    words, page = models["words"], Page(browser, server.url, width).choose("words")
    assert (
        page.type(text=TEXTS[0])
        .status()
        .startswith(f"Perplexity {words.perplexity([TEXTS[0]]):.1f}")
    )
    for text in ("asdf qwer zxcv", "我的 包裹 在哪里"):
        assert words.perplexity([text]) < words.perplexity([TEXTS[0]])
        status = page.type(text=text).status()
        assert status == "Unknown to the model: 3 of 3 words. It cannot judge this text."
        assert page.texts("#words .unknown") == text.split()
    colours = browser.each("#words .unknown", "getComputedStyle(e).backgroundColor")
    assert set(colours) == {"rgb(180, 35, 24)"}
    rest = words.evaluate([text := f"{TEXTS[0]} zxcv"]).perplexity_without_oov
    status = page.type(text=text).status()
    assert status.startswith("Unknown to the model: 1 of") and f"the rest: {rest:.1f}" in status


@both_widths
def test_given_labels_are_marked_and_selected_and_thresholds_show(browser, server, models, width):
    text, model = "Can I ask you how this parcel works?", models["tags"]
    assert model.classes_[model.predict_proba([text]).argmax()] == "question"
    page = Page(browser, server.url, width).choose("tags")
    assert page.type(text=text).status() == "Label given: shipping."
    assert page.texts(".given .name") == page.texts("[aria-pressed=true] .name") == ["shipping"]
    assert "“shipping”" in page.texts("#legend")[0]
    needed = dict(zip(page.texts("#labels .name"), page.texts(".threshold"), strict=True))
    assert (needed["question"], needed["shipping"]) == ("needs 100.0%", "needs 10.0%")
    assert not browser.layout_faults()
    status = page.type(text="I was charged twice on my invoice, refund my payment").status()
    assert "no label reaches its threshold" in status and not page.texts(".given")


@both_widths
def test_a_precision_brings_each_label_s_own_threshold(browser, server, models, width):
    page = Page(browser, server.url, width).type(text=PARCEL)
    assert not page.value("$('precision').checkVisibility()")
    assert page.choose("careful").status() == "Label given: shipping."
    assert page.texts("#precision option") == ["any", "80%", "90%", "95%"]
    assert "“shipping” does not reach its threshold" in page.choose("0.95", "precision").status()
    needed = dict(zip(page.texts("#labels .name"), page.texts(".threshold"), strict=True))
    assert [needed[label] for label in ("shipping", "returns", "billing")] == [
        "needs 100.0%",
        "needs 40.0%",
        "never given",
    ]
    assert not page.texts(".given") and not browser.layout_faults()
    assert "“billing” is never reliable" in page.type(text="My invoice is wrong").status()

    model, status = models["careful tags"], page.type(text=PARCEL).choose("careful tags").status()
    chance = model.decision_.confidence(model.predict_proba([PARCEL]))[0]
    assert f"is {chance:.1%}, and this precision needs 100.0%" in status
    assert "“shipping”" in status and "“question”" in status


def test_a_cascade_names_the_stage_that_answered(browser):
    pytest.importorskip("onnxruntime")
    with Server(create_app({"cascade": tg.load(CASCADE)})).running() as server:
        page = Page(browser, server.url, PHONE)
        for stage, text in BY_STAGE.items():
            assert page.type(text=text).status().endswith(f"Answered by the {stage} stage.")
            assert page.texts("#words p") == [text]
        assert not browser.layout_faults()


def test_an_unfamiliar_text_is_given_no_label(browser, server):
    page = Page(browser, server.url, PHONE).type(text="我的包裹在哪里")
    assert "unlike those that the model learned from" in page.status() and not page.texts(".given")


def test_an_old_answer_is_dimmed_or_cleared_while_the_server_is_slow(browser, server):
    page = Page(browser, server.url).type(text=PARCEL)
    assert "shipping" in page.status()
    server.is_paused = True
    page.type(text="My invoice is wrong")
    browser.until("getComputedStyle($('answer')).opacity < 0.3 && $('waiting').textContent")
    page.choose(LONG_NAME)
    assert not page.value("$('answer').innerText").strip() and page.texts("#waiting") != [""]
    server.is_paused = False
    assert "billing" in page.status() and page.texts("#waiting") == [""]
    assert page.value("getComputedStyle($('answer')).opacity") == "1"


def test_changing_the_model_keeps_every_field(browser, server):
    row = {"title": PARCEL, "body": "It is late", "desk": "shipping-desk", "amount": "3"}
    page = Page(browser, server.url).choose("columns").type(**row)
    assert page.choose("queues").fields() == {"text": PARCEL}
    assert page.choose("words").choose("columns").fields() == row


def test_keys_leave_the_focus_where_it_is(browser, server):
    page = Page(browser, server.url).type(text=PARCEL)
    page.status()
    page.value("$('labels').children[1].focus()")
    browser.press("Enter")
    second = page.texts("#labels .name")[1]
    browser.until(f"$('legend').textContent.includes({json.dumps(second)})")
    assert page.texts(":focus[aria-pressed=true] .name") == [second]
    page.type(text=PARCEL + " ").status()
    assert page.texts(":focus .name") == [second]

    page.value("$('model').focus()")
    for expected in ("words", "columns"):
        browser.press("ArrowDown")
        browser.until(f"$('model').value == {expected!r}")
        assert page.value("document.activeElement.id") == "model"


def test_a_text_too_long_to_explain_keeps_its_labels(browser, server, monkeypatch):
    monkeypatch.setattr(answers, "MAX_DETAILED_CHARACTERS", 40)
    page = Page(browser, server.url).type(text=PARCEL * 3)
    assert "shipping" in page.status() and len(page.texts("#labels button")) == 5
    assert "at most 40 characters" in page.texts("#legend")[0]


def test_a_bad_cell_gets_advice_that_works(browser, server):
    page = Page(browser, server.url).choose("dated").type(text=PARCEL, opened="01/02/2024")
    assert "'opened'" in page.status() and "2024-12-31" in page.status()
    assert "--" not in page.status()
    assert "shipping" in page.type(opened="2024-12-31").status()


def test_a_lost_server_is_explained_and_can_be_tried_again(browser, models):
    server = Server(create_app(models))
    with server.running():
        page = Page(browser, server.url)
        server.stand_in = HTMLResponse("<form>Sign in</form>")
        assert "sign in" in page.type(text="parcel").status()
        server.stand_in = None
    assert "cannot be reached" in page.type(text=PARCEL).status()
    with server.running(server.port):
        assert page.value("$('retry').checkVisibility()")
        page.value("$('retry').click()")
        assert "shipping" in page.status() and not page.value("$('retry').checkVisibility()")


NGINX = """
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .;
  fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port};
    client_max_body_size 2k;
    location /tools/text/ {{ proxy_pass {upstream}; }}
    location = /tools/text {{ proxy_pass {upstream}; }}
  }}
}}
"""


@contextmanager
def nginx(folder, upstream):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(NGINX.format(port=port, upstream=upstream))
    with started([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "error.log"]):
        wait_for((folder / "nginx.pid").exists)
        yield f"http://127.0.0.1:{port}/tools/text"


def test_behind_nginx_under_a_path_prefix(browser, models, tmp_path):
    server = Server(create_app(models, hosts=["127.0.0.1"]))
    with ExitStack() as proxy:
        with server.running():
            url = proxy.enter_context(nginx(tmp_path, server.url))
            for address in (url, url + "/"):
                page = Page(browser, address).type(text=PARCEL)
                assert "shipping" in page.status() and page.texts("#words p") == [PARCEL]
                assert page.value("$('schema').href") == url + "/openapi.json"
                assert all(request.startswith(url) for request in browser.requests)
            assert page.type(text=PARCEL * 200).status() == "The text is too long for this server."
        assert "not answering (HTTP 502)" in page.type(text=PARCEL).status()
