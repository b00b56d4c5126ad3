"""A POST endpoint: reading a request within the limits, and answering or refusing it."""

import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import HTTPException, Response
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.types import Receive

from tallygram.lm.model import NgramModel
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import logger
from tallygram.serve import answers, schema
from tallygram.serve.answers import TooLargeError
from tallygram.serve.batching import Gatherer

# A smaller request is answered sooner than it could be handed to a thread.
_INLINE_BYTES = 1 << 14


@dataclass(frozen=True)
class Limits:
    body: int
    batch: int
    threads: CapacityLimiter


@dataclass(frozen=True)
class Endpoint:
    answer: Callable[..., answers.Answers]
    query: type[schema.Query]
    kind: str
    models: Mapping[str, Any]
    limits: Limits
    gatherer: Gatherer = field(default_factory=Gatherer)

    async def handle(self, receive: Receive) -> Response:
        try:
            body = await _read(receive, self.limits.body)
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
            return problem(status, f"{place}: {first['msg']}")
        except InputError as error:
            return problem(413 if isinstance(error, TooLargeError) else 422, str(error)[:500])
        except HTTPException as error:
            return problem(error.status_code, error.detail)
        except Exception as error:
            # The message is left out of the log, since it could quote the request.
            frames = "".join(traceback.format_tb(error.__traceback__))
            logger.error("A request failed with %s:\n%s", type(error).__name__, frames)
            return problem(500, "The server failed to answer. Its log says where.")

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


async def _read(receive: Receive, limit: int) -> bytearray:
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > limit:
            raise TooLargeError(f"A request holds at most {limit:,} bytes.")
        if not message.get("more_body"):
            return body
    raise HTTPException(400, "The request was cut short.")


def _json(content: Any, status: int = 200) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), status, media_type="application/json")


def problem(status: int, detail: str) -> Response:
    return _json({"detail": detail}, status)
