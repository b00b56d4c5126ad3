"""What a user adds to the application, or puts around it, applies to every endpoint."""

from typing import Annotated

import pytest
from fastapi import Depends, FastAPI, Header, HTTPException, Request, Response
from fastapi.testclient import TestClient

import tallygram as tg
from tallygram.serve import create_app
from tests.classify.tickets import read_tickets

TEXTS, LABELS = read_tickets()
QUERY = {"text": "Where is my parcel?"}
every_post = pytest.mark.parametrize("path", ["/classify", "/explain", "/score"])


@pytest.fixture(scope="module")
def models():
    return {"queues": tg.MaxEnt().fit(TEXTS, LABELS), "words": tg.LanguageModel(order=2).fit(TEXTS)}


def auth(key: Annotated[str, Header()] = ""):
    if key != "open":
        raise HTTPException(401)


def given_dependencies(models):
    return create_app(models, dependencies=[Depends(auth)]), ""


def included_with_dependencies(models):
    outer = FastAPI()
    outer.include_router(create_app(models).router, prefix="/text", dependencies=[Depends(auth)])
    return outer, "/text"


def included_in_a_guarded_application(models):
    outer = FastAPI(dependencies=[Depends(auth)])
    outer.include_router(create_app(models).router)
    return outer, ""


@every_post
@pytest.mark.parametrize(
    "make", [given_dependencies, included_with_dependencies, included_in_a_guarded_application]
)
def test_dependencies_guard_the_endpoint_and_can_be_overridden(models, make, path):
    app, prefix = make(models)
    client = TestClient(app)
    assert client.post(prefix + path, json=QUERY).status_code == 401
    assert client.get(prefix + "/models").status_code == 401
    assert client.post(prefix + path, json=QUERY, headers={"key": "open"}).status_code == 200
    app.dependency_overrides[auth] = lambda: None
    assert client.post(prefix + path, json=QUERY).status_code == 200
    assert "requestBody" in app.openapi()["paths"][prefix + path]["post"]


@every_post
def test_a_dependency_may_read_the_body_and_set_headers(models, path):
    async def measure(request: Request, response: Response):
        response.headers["x-length"] = str(len((await request.json())["text"]))

    reply = TestClient(create_app(models, dependencies=[Depends(measure)])).post(path, json=QUERY)
    assert reply.status_code == 200 and reply.headers["x-length"] == "19"


@every_post
def test_middleware_sees_the_request_and_its_route(models, path):
    app, routes = create_app(models), []

    @app.middleware("http")
    async def count(request, call_next):
        response = await call_next(request)
        routes.append(request.scope["route"].path)
        return response

    assert TestClient(app).post(path, json=QUERY).status_code == 200 and routes == [path]
