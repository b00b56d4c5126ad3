"""The HTTP application and its routes."""

from collections.abc import Collection, Mapping
from importlib.resources import files
from typing import Any

from anyio import CapacityLimiter
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from tallygram import __version__
from tallygram.classify.predictor import Predictor
from tallygram.lm.model import NgramModel
from tallygram.runtime.errors import InputError
from tallygram.runtime.options import parse_size
from tallygram.runtime.parallel import thread_count
from tallygram.serve import answers, schema
from tallygram.serve.endpoint import Endpoint, Limits, problem
from tallygram.serve.options import MAX_BATCH, MAX_BODY

_PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:; "
    "connect-src 'self'; frame-ancestors 'none'"
)
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    400: {"model": schema.Problem, "description": "The body is not JSON."},
    404: {"model": schema.Problem, "description": "No such model is served."},
    413: {"model": schema.Problem, "description": "The body or the batch is too large."},
    422: {"model": schema.Problem, "description": "A field is missing or has a wrong value."},
}
_DOCUMENTED = {
    "/classify": ("Label texts", schema.Classified | schema.ClassifiedBatch),
    "/explain": ("Give each word's share of a decision", schema.Explained | schema.ExplainedBatch),
    "/score": ("Score texts with a language model", schema.Scored | schema.ScoredBatch),
}


def create_app(
    models: Mapping[str, Predictor | NgramModel],
    *,
    max_body: str | int = MAX_BODY,
    max_batch: int = MAX_BATCH,
    hosts: Collection[str] | None = None,
    threads: int | None = None,
) -> FastAPI:
    """An ASGI application for models by name. With `hosts`, other Host headers are refused."""
    if max_batch < 1 or parse_size(max_body) < 1:
        raise InputError("The limits on body and batch size must be above zero.")
    # FastAPI's documentation pages would load their scripts from another site.
    app = FastAPI(title="Tallygram", version=__version__, docs_url=None, redoc_url=None)
    limits = Limits(parse_size(max_body), max_batch, CapacityLimiter(thread_count(threads)))
    classifiers = {name: m for name, m in models.items() if not isinstance(m, NgramModel)}
    language_models = {name: m for name, m in models.items() if name not in classifiers}
    endpoints = {
        "/classify": Endpoint(
            answers.classify, schema.ClassifyQuery, "classifier", classifiers, limits
        ),
        "/explain": Endpoint(
            answers.explain, schema.ExplainQuery, "classifier", classifiers, limits
        ),
        "/score": Endpoint(
            answers.score, schema.ScoreQuery, "language model", language_models, limits
        ),
    }
    for path, endpoint in endpoints.items():
        _document(app, path, endpoint.query)
    app.add_middleware(_Front, endpoints, hosts)
    described = [answers.describe(name, model) for name, model in models.items()]
    html = files(__package__).joinpath("page.html").read_text("utf-8")

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/models")
    async def list_models() -> list[schema.ModelInfo]:
        return described

    @app.get("/", include_in_schema=False)
    async def page() -> HTMLResponse:
        return HTMLResponse(html, headers={"Content-Security-Policy": _PAGE_POLICY})

    return app


def _document(app: FastAPI, path: str, query: type) -> None:
    """A route for the OpenAPI schema. `_Front` takes its requests."""

    def signature(query: Any) -> None: ...

    signature.__annotations__["query"] = query
    summary, result = _DOCUMENTED[path]
    app.post(
        path, operation_id=path[1:], summary=summary, response_model=result, responses=_PROBLEMS
    )(signature)


class _Front:
    """Checks the host, and calls endpoints directly.

    FastAPI's own handler would read a body of any size, and take longer than the prediction.
    """

    def __init__(
        self, app: ASGIApp, endpoints: Mapping[str, Endpoint], hosts: Collection[str] | None
    ) -> None:
        self.app, self.endpoints = app, endpoints
        self.hosts = None if hosts is None else {h.lower().strip("[]").encode() for h in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        respond = self.app
        if scope["type"] == "http":
            # What is left below a mount point or a proxy's prefix.
            path = "/" + scope["path"].removeprefix(scope.get("root_path", "") + "/").lstrip("/")
            if not self._is_for_us(scope):
                respond = problem(400, "Unknown Host header. Allow it with --allow-host.")
            elif scope["method"] == "POST" and path in self.endpoints:
                respond = await self.endpoints[path].handle(receive)
        await respond(scope, receive, send)

    def _is_for_us(self, scope: Scope) -> bool:
        """Stops a web page from reaching a local server by pointing its own domain name at it."""
        for name, value in scope["headers"]:
            if name == b"host" and self.hosts is not None:
                host = value[1:].partition(b"]") if value[:1] == b"[" else value.partition(b":")
                return host[0].lower() in self.hosts
        return True
