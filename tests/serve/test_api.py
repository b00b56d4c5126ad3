import asyncio
import json
import math
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

import tallygram as tg
from tallygram.classify.decision import NEVER
from tallygram.serve import create_app, schema
from tests.classify.tickets import TEST, read_tickets, with_questions
from tests.pages.models import BY_STAGE, CASCADE, of_several_labels, with_own_thresholds

TEXTS, LABELS = read_tickets()
NEW = read_tickets(TEST)[0]


@pytest.fixture(scope="module")
def models():
    table = {"body": TEXTS, "length": [len(text) for text in TEXTS]}
    return {
        "queues": tg.MaxEnt().fit(TEXTS, LABELS),
        "tags": tg.MaxEnt().fit(TEXTS, with_questions(TEXTS, LABELS)),
        "columns": tg.MaxEnt(text="body", features=["length"]).fit(table, LABELS),
        "words": tg.LanguageModel(order=3).fit(TEXTS),
        "unsmoothed": tg.LanguageModel(order=2, smoothing="mle").fit(TEXTS),
    }


@pytest.fixture(scope="module")
def client(models):
    with TestClient(create_app(models, max_body="300kB", max_batch=500)) as client:
        yield client


def ask(client, path, shape, **query):
    response = client.post(path, json=query)
    assert response.status_code == 200, response.text
    assert TypeAdapter(shape).validate_python(response.json()) == response.json()
    return response.json()


@pytest.mark.parametrize("copies", [1, 7])  # Seven copies are answered on a thread.
def test_classify_agrees_with_the_library(client, models, copies):
    texts, model = NEW * copies, models["queues"]
    results = ask(client, "/classify", schema.ClassifiedBatch, model="queues", texts=texts)[
        "results"
    ]
    assert [result["label"] for result in results] == model.predict(texts).tolist()
    expected = model.predict_proba(texts).max(axis=1)
    assert [result["probability"] for result in results] == pytest.approx(expected)


def test_concurrent_requests_share_calls_and_each_gets_its_own_answer(client, models, monkeypatch):
    options = [{}, {"top_k": 2}, {"threshold": 0.8}, {"precision": 1}, {"model": "tags"}]
    queries = [{"model": "queues", "text": text} | more for text in NEW for more in options]
    alone = [client.post("/classify", json=query).json() for query in queries]
    decide, calls = models["queues"].decide, []
    monkeypatch.setattr(models["queues"], "decide", lambda *a: calls.append(a) or decide(*a))

    async def together():
        transport = httpx.ASGITransport(create_app(models))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as many:
            return await asyncio.gather(*(many.post("/classify", json=q) for q in queries))

    assert [response.json() for response in asyncio.run(together())] == alone
    assert len(calls) < len(NEW)


def test_unsure_and_unknown_texts_need_review(client):
    def classify(text, **more):
        return ask(client, "/classify", schema.Classified, model="queues", text=text, **more)

    sure = classify("where is my parcel", top_k=9)
    assert not sure["needs_review"] and sum(r["probability"] for r in sure["top"]) == pytest.approx(
        1
    )
    assert classify("where is my parcel", threshold=1)["needs_review"]
    assert classify("")["needs_review"]


def test_multi_label_answers_list_what_predict_gives(client, models):
    results = ask(client, "/classify", schema.ClassifiedBatch, model="tags", texts=NEW)["results"]
    assert [sorted(result["labels"]) for result in results] == models["tags"].predict(NEW)


def test_answers_carry_thresholds_and_a_whole_set_s_confidence():
    careful = with_own_thresholds(tg.MaxEnt().fit(TEXTS, LABELS), 0.4, billing=NEVER)
    tags = with_own_thresholds(of_several_labels(), 0.7)
    client = TestClient(create_app({"careful": careful, "tags": tags}))
    query = {"texts": NEW, "precision": 0.95, "top_k": 5}
    first, *_ = ask(client, "/classify", schema.ClassifiedBatch, model="careful", **query)[
        "results"
    ]
    needed = {entry["label"]: entry["threshold"] for entry in first["top"]}
    assert needed == dict.fromkeys(LABELS, 0.4) | {"billing": None} and "stage" not in first
    results = ask(client, "/classify", schema.ClassifiedBatch, model="tags", **query)["results"]
    expected = tags.decision_.confidence(tags.predict_proba(NEW))
    assert [result["confidence"] for result in results] == pytest.approx(expected)
    passes = [r["familiar"] and r["confidence"] >= r["confidence_threshold"] for r in results]
    assert passes == [not result["needs_review"] for result in results] and len(set(passes)) == 2


def test_a_cascade_s_answers_name_their_stage():
    pytest.importorskip("onnxruntime")
    client = TestClient(create_app({"cascade": tg.load(CASCADE)}))
    for path, shape in ("/classify", schema.ClassifiedBatch), ("/explain", schema.ExplainedBatch):
        results = ask(client, path, shape, texts=list(BY_STAGE.values()))["results"]
        assert [result["stage"] for result in results] == list(BY_STAGE)


def test_a_model_of_several_columns_takes_rows(client, models):
    row = {"body": "my invoice is wrong", "length": None, "other": 1}
    result = ask(client, "/explain", schema.Explained, model="columns", row=row)
    assert result["label"] == "billing" and list(result["highlights"]) == ["body"]
    assert (
        ask(client, "/classify", schema.Classified, model="columns", row=row)["label"] == "billing"
    )


@given(st.text())
def test_highlights_join_up_to_the_text_and_shares_to_the_score(client, text):
    text = f"😀 My PARCEL {text} is late"
    result = ask(client, "/explain", schema.Explained, model="queues", text=text, label="shipping")
    pieces = result["highlights"]["text"]
    assert "".join(piece["text"] for piece in pieces) == text
    assert any(piece["text"] == "PARCEL" and piece["share"] > 0 for piece in pieces)
    total = result["bias"] + math.fsum(share["share"] for share in result["shares"])
    assert total == pytest.approx(result["score"])


def test_score_agrees_with_the_library(client, models):
    query = {"model": "words", "texts": [*NEW[:5], ""], "per_token": True}
    results = ask(client, "/score", schema.ScoredBatch, **query)["results"]
    assert [r["log_prob"] for r in results] == pytest.approx(models["words"].score(query["texts"]))
    assert [token["token"] for token in results[0]["per_token"]] == [*NEW[0].split(), "</s>"]


def test_infinite_perplexity_is_valid_json(client):
    assert (
        ask(client, "/score", schema.Scored, model="unsmoothed", text="zebra")["perplexity"] is None
    )


@pytest.mark.parametrize(
    "path, body, status, words",
    [
        ("classify", b"{", 400, "Invalid JSON"),
        ("classify", b'{"text": "caf\xe9"}', 400, "Invalid JSON"),
        ("classify", b'{"text": "\\ud800"}', 400, "Invalid JSON"),
        ("classify", b"[" * 100_000, 400, "Invalid JSON"),
        ("classify", [], 422, "object"),
        ("classify", {"model": "queues"}, 422, "exactly one"),
        ("classify", {"model": "queues", "text": "a", "texts": []}, 422, "exactly one"),
        ("classify", {"model": "queues", "text": 7}, 422, "text"),
        ("classify", {"model": "queues", "texts": ["a", None]}, 422, "texts.1"),
        ("classify", {"model": "queues", "text": "a", "topk": 2}, 422, "topk"),
        ("classify", {"model": "queues", "text": "a", "threshold": 2}, 422, "threshold"),
        ("classify", {"model": "queues", "text": "a", "precision": 1}, 422, "held-out"),
        ("classify", {"text": "a"}, 422, "queues, tags, columns"),
        ("classify", {"model": "words", "text": "a"}, 404, "classifier"),
        ("classify", {"model": "columns", "text": "a"}, 422, "`row`"),
        ("classify", {"model": "columns", "row": {"body": "a"}}, 422, "length"),
        ("classify", {"model": "columns", "row": {"body": "a", "length": "long"}}, 422, "long"),
        ("classify", {"model": "queues", "texts": ["a"] * 501}, 413, "500"),
        ("classify", {"model": "queues", "text": "a" * 300_000}, 413, "300,000"),
        ("explain", {"model": "queues", "text": "a " * 110_000}, 413, "200,000"),
        ("explain", {"model": "queues", "text": "a", "label": {"x": 1}}, 422, "no label"),
        ("score", {"model": "queues", "text": "a"}, 404, "language model"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_requests_get_a_reason(client, path, body, status, words):
    response = client.post(path, content=body if isinstance(body, bytes) else json.dumps(body))
    assert response.status_code == status and words in response.json()["detail"]


cells = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.lists(st.text())


@given(st.lists(st.fixed_dictionaries({"body": st.text(), "length": cells}), max_size=3))
def test_no_cell_makes_the_server_fail(client, rows):
    for path in ("/classify", "/explain"):
        response = client.post(path, content=json.dumps({"model": "columns", "rows": rows}))
        assert response.status_code in (200, 400, 422)


def test_a_body_of_unstated_length_is_limited_too(client):
    assert client.post("/classify", content=iter([b" " * 200_000] * 2)).status_code == 413


@pytest.mark.parametrize(
    "path, query",
    [
        ("/explain", {"model": "queues", "texts": ["a"] * 500}),
        ("/classify", {"model": "queues", "texts": ["a"] * 500, "top_k": 100}),
        ("/score", {"model": "words", "texts": ["a"] * 500, "per_token": True}),
    ],
)
def test_many_tiny_texts_hold_up_no_other_request(client, models, monkeypatch, path, query):
    """The model's work waits here for another request's answer, so it cannot be on the loop."""
    model, statuses = models[query["model"]], []
    method = {"/explain": "explain", "/classify": "decide", "/score": "measure"}[path]
    work = getattr(model, method)

    def after_another_request(*arguments):
        if not statuses:
            statuses.append(pool.submit(client.get, "/health").result(20).status_code)
        return work(*arguments)

    monkeypatch.setattr(model, method, after_another_request)
    with ThreadPoolExecutor(1) as pool:
        assert client.post(path, json=query).status_code == 200 and statuses == [200]


def test_no_error_advises_a_command_line_flag(client):
    for query in (
        {"model": "queues", "text": "a", "precision": 0.9},
        {"model": "columns", "row": {"body": "a", "length": "1,234"}},
    ):
        reply = client.post("/classify", json=query)
        assert reply.status_code == 422 and "--" not in reply.json()["detail"]


def test_information_and_schema_hold_no_vocabulary(client):
    assert client.get("/health").json() == {"status": "ok"}
    described, openapi = client.get("/models"), client.get("/openapi.json")
    assert described.json()[0]["classes"] == sorted(set(LABELS))
    assert described.json()[3]["order"] == 3
    assert "parcel" not in described.text + openapi.text
    assert set(openapi.json()["paths"]) == {"/classify", "/explain", "/score", "/health", "/models"}
    assert "threshold" in openapi.json()["components"]["schemas"]["ClassifyQuery"]["properties"]


def test_the_application_can_be_mounted(models):
    outer = FastAPI()
    outer.mount("/text", create_app({"queues": models["queues"]}))
    client = TestClient(outer)
    assert client.post("/text/classify", json={"text": "parcel"}).json()["label"] == "shipping"
    assert client.get("/text/classify").status_code == 405


def test_a_failure_logs_no_text(client, models, monkeypatch, caplog):
    def fail(texts, *options):
        raise RuntimeError(texts)

    monkeypatch.setattr(models["queues"], "decide", fail)
    response = client.post("/classify", json={"model": "queues", "text": "a secret"})
    assert response.status_code == 500 and "RuntimeError" in caplog.text
    assert "a secret" not in caplog.text + response.text
