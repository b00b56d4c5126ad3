"""The HTTP application and its routes."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from anyio import CapacityLimiter
from fastapi import FastAPI, params
from fastapi.responses import HTMLResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from tallygram import __version__
from tallygram.runtime.errors import InputError
from tallygram.runtime.options import parse_size
from tallygram.runtime.parallel import thread_count
from tallygram.serve import answers, schema
from tallygram.serve.answers import ServedModel
from tallygram.serve.endpoint import Endpoint, RequestLimits, problem
from tallygram.serve.options import MAX_BATCH, MAX_BODY
from tallygram.serve.page import POLICY, page_html

_PROBLEMS: dict[int | str, dict[str, Any]] = {
    400: {"model": schema.Problem, "description": "The body is not JSON."},
    404: {"model": schema.Problem, "description": "No such model is served."},
    413: {"model": schema.Problem, "description": "The body or the batch is too large."},
    422: {"model": schema.Problem, "description": "A field is missing or has a wrong value."},
}
# Name: summary, what answers it, its request and its answer. Routes are tried in this order.
_POSTS: dict[str, tuple[str, Any, type[schema.Query], Any]] = {
    "classify": (
        "Label texts",
        answers.classify,
        schema.ClassifyQuery,
        schema.Classified | schema.ClassifiedBatch,
    ),
    "score": (
        "Score texts with a language model",
        answers.score,
        schema.ScoreQuery,
        schema.Scored | schema.ScoredBatch,
    ),
    "explain": (
        "Give each word's share of a decision",
        answers.explain,
        schema.ExplainQuery,
        schema.Explained | schema.ExplainedBatch,
    ),
}


def create_app(
    models: Mapping[str, ServedModel],
    *,
    dependencies: Sequence[params.Depends] = (),
    max_body: str | int = MAX_BODY,
    max_batch: int = MAX_BATCH,
    hosts: Collection[str] | None = None,
    threads: int | None = None,
) -> FastAPI:
    """Make the FastAPI application, to run under any ASGI server or to include in your own.

    Parameters
    ----------
    models : dict
        Classifiers and language models by name. Each request looks its model up here, so
        assigning to the dict replaces a model.
    dependencies : list of fastapi.Depends, optional
        Run before every endpoint, as for authentication.
    max_body : str or int, default "4MB"
        The size of the largest request.
    max_batch : int, default 1000
        The most texts or rows in a request.
    hosts : list of str, optional
        If given, a request with any other Host header is refused.
    threads : int, optional
        How many large requests are answered at once. By default, one for each core.

    Returns
    -------
    fastapi.FastAPI

    Examples
    --------
    >>> from fastapi.testclient import TestClient
    >>> from tallygram.serve import create_app
    >>> app = create_app({"tickets": tg.MaxEnt().fit(tg.read("examples/tickets.csv"))})
    >>> TestClient(app).post("/classify", json={"text": "Where is my parcel?"}).json()["label"]
    'shipping'
    """
    if max_batch < 1 or parse_size(max_body) < 1:
        raise InputError("The limits on body and batch size must be above zero.")
    # FastAPI's documentation pages would load their scripts from another site.
    app = _Application(
        title="Tallygram",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        dependencies=dependencies,
    )
    limits = RequestLimits(parse_size(max_body), max_batch, CapacityLimiter(thread_count(threads)))
    for name, (summary, answer, query, result) in _POSTS.items():
        # The endpoint reads its own body, since FastAPI would read one of any size.
        body = {"content": {"application/json": {"schema": query.model_json_schema()}}}
        app.post(
            f"/{name}",
            name=name,
            operation_id=name,
            summary=summary,
            response_model=result,
            responses=_PROBLEMS,
            openapi_extra={"requestBody": body | {"required": True}},
        )(Endpoint(answer, query, models, limits).handle)
    app.routes.append(app.routes.pop(0))  # The schema's route would be tried before /classify.
    if hosts is not None:
        app.add_middleware(_HostCheck, hosts)
    html = page_html()

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/models")
    async def list_models() -> list[schema.ModelInfo]:
        return [answers.describe(name, model) for name, model in models.items()]

    @app.get("/", include_in_schema=False)
    async def page() -> HTMLResponse:
        return HTMLResponse(html, headers={"Content-Security-Policy": POLICY})

    return app


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """The schema with the request bodies among its named types, for client generators."""
        document = super().openapi()
        for name, (_, _, query, _) in _POSTS.items():
            document["components"]["schemas"][query.__name__] = query.model_json_schema()
            body = document["paths"][f"/{name}"]["post"]["requestBody"]["content"]
            body["application/json"] = {
                "schema": {"$ref": f"#/components/schemas/{query.__name__}"}
            }
        return document


class _HostCheck:
    """Stops a web page from reaching a local server by pointing its own domain name at it."""

    def __init__(self, app: ASGIApp, hosts: Collection[str]) -> None:
        self.app, self.hosts = app, {host.lower().strip("[]").encode() for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        respond = self.app
        if not self._is_allowed(scope):
            respond = problem(400, "Unknown Host header. Allow it with --allow-host.")
        await respond(scope, receive, send)

    def _is_allowed(self, scope: Scope) -> bool:
        for name, value in scope.get("headers", ()):
            if name == b"host":
                host = value[1:].partition(b"]") if value[:1] == b"[" else value.partition(b":")
                return host[0].lower() in self.hosts
        return True
