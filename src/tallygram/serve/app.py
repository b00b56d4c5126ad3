"""The HTTP application: routes, limits and errors."""

import traceback
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files
from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.types import ASGIApp, Receive, Scope, Send

from tallygram import __version__
from tallygram.classify.predict.predictor import Predictor
from tallygram.lm.model import NgramModel
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import logger
from tallygram.runtime.options import parse_size
from tallygram.runtime.parallel import thread_count
from tallygram.serve import answers, schema
from tallygram.serve.answers import TooLargeError
from tallygram.serve.gathering import Gatherer
from tallygram.serve.options import MAX_BATCH, MAX_BODY

# A smaller request is answered sooner than it could be handed to a thread.
_INLINE_BYTES = 4096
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
    limits = _Limits(parse_size(max_body), max_batch, CapacityLimiter(thread_count(threads)))
    classifiers = {name: m for name, m in models.items() if not isinstance(m, NgramModel)}
    language_models = {name: m for name, m in models.items() if name not in classifiers}
    _Endpoint(answers.classify, schema.ClassifyQuery, "classifier", classifiers, limits).add_to(
        app, "Label texts", schema.Classified | schema.ClassifiedBatch
    )
    _Endpoint(answers.explain, schema.ExplainQuery, "classifier", classifiers, limits).add_to(
        app, "Give each word's share of a decision", schema.Explained | schema.ExplainedBatch
    )
    _Endpoint(answers.score, schema.ScoreQuery, "language model", language_models, limits).add_to(
        app, "Score texts with a language model", schema.Scored | schema.ScoredBatch
    )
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

    if hosts is not None:
        app.add_middleware(_KnownHosts, hosts)
    return app


@dataclass(frozen=True)
class _Limits:
    body: int
    batch: int
    threads: CapacityLimiter


@dataclass(frozen=True)
class _Endpoint:
    answer: Callable[..., answers.Answers]
    query: type[schema.Query]
    kind: str
    models: Mapping[str, Any]
    limits: _Limits
    gatherer: Gatherer = field(default_factory=Gatherer)

    def add_to(self, app: FastAPI, summary: str, result: Any) -> None:
        """FastAPI documents the route from a signature. Its general handler, which would read a
        body of any size and take longer than the prediction, is replaced."""
        handle, name = self.handle, self.answer.__name__

        class Route(APIRoute):
            def get_route_handler(self) -> Any:
                return handle

        def signature(query: Any) -> None: ...

        signature.__annotations__["query"] = self.query
        app.router.add_api_route(
            f"/{name}",
            signature,
            methods=["POST"],
            operation_id=name,
            summary=summary,
            response_model=result,
            responses=_PROBLEMS,
            route_class_override=Route,
        )

    async def handle(self, request: Request) -> Response:
        try:
            body = await _read(request, self.limits.body)
            query = self.query.model_validate_json(body)
            model, items = self._model(query.model), query.items()
            if len(body) > _INLINE_BYTES or not _is_quick(model):
                threads = self.limits.threads
                return await to_thread.run_sync(self._respond, model, items, query, limiter=threads)
            if not isinstance(items, str) or (options := query.batch_key()) is None:
                return self._respond(model, items, query)
            work = partial(self.answer, model, query=query)
            return _json(await self.gatherer.submit(options, work, items))
        except ValidationError as error:
            first = error.errors(include_url=False, include_input=False)[0]
            place = ".".join(str(part)[:60] for part in first["loc"][:2]) or "body"
            status = 400 if first["type"] == "json_invalid" else 422
            return _problem(status, f"{place}: {first['msg']}")
        except InputError as error:
            return _problem(413 if isinstance(error, TooLargeError) else 422, str(error)[:500])
        except HTTPException:
            raise
        except Exception as error:
            # The message is left out of the log, since it could quote the request.
            frames = "".join(traceback.format_tb(error.__traceback__))
            logger.error("A request failed with %s:\n%s", type(error).__name__, frames)
            return _problem(500, "The server failed to answer. Its log says where.")

    def _model(self, name: str | None) -> Any:
        if name is None and len(self.models) == 1:
            return next(iter(self.models.values()))
        if name is not None and name in self.models:
            return self.models[name]
        if not self.models:
            raise HTTPException(404, f"No {self.kind} is served here.")
        raise HTTPException(
            422 if name is None else 404,
            f"`model` must name a {self.kind} that is served: {', '.join(self.models)}.",
        )

    def _respond(self, model: Any, items: Any, query: schema.Query) -> Response:
        if not isinstance(items, list):
            return _json(self.answer(model, [items], query)[0])
        if len(items) > self.limits.batch:
            raise TooLargeError(f"A batch holds at most {self.limits.batch:,}; got {len(items):,}.")
        return _json({"results": self.answer(model, items, query) if items else []})


def _is_quick(model: Any) -> bool:
    return isinstance(model, NgramModel) or not model.scorer_.has_own_threads


async def _read(request: Request, limit: int) -> bytearray:
    body = bytearray()
    while (message := await request.receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > limit:
            raise TooLargeError(f"A request holds at most {limit:,} bytes.")
        if not message.get("more_body"):
            return body
    raise HTTPException(400, "The request was cut short.")


def _json(content: Any, status: int = 200) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, media_type="application/json")


def _problem(status: int, detail: str) -> Response:
    return _json({"detail": detail}, status)


class _KnownHosts:
    """Stops a web page from reaching a local server by pointing its own domain name at it."""

    def __init__(self, app: ASGIApp, hosts: Collection[str]) -> None:
        self.app, self.hosts = app, {host.lower().strip("[]").encode() for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        for name, value in scope.get("headers", ()):
            if name == b"host":
                host = value[1:].partition(b"]") if value[:1] == b"[" else value.partition(b":")
                if host[0].lower() not in self.hosts:
                    app = _problem(400, "Unknown Host header. Allow it with --allow-host.")
                break
        await app(scope, receive, send)
