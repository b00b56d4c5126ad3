"""A POST endpoint: reading a request within the limits, and answering or refusing it."""

import re
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import HTTPException, Request, Response
from pydantic import ValidationError
from pydantic_core import to_json

from tallygram.io.conforming import BadCell
from tallygram.io.snapshot import check_unprotected_files
from tallygram.lm.model import NgramModel
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import logger
from tallygram.serve import schema
from tallygram.serve.answers import Answers, ServedModel, TooLargeError, kind_of
from tallygram.serve.batching import Batcher

# A request within both limits is answered sooner than it could be handed to a thread.
_INLINE_BYTES = 1 << 14
_INLINE_ROWS = 32

_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z`-])")
_FLAG = re.compile(r"(?<![\w-])--[a-z]")


@dataclass(frozen=True)
class RequestLimits:
    body: int
    batch: int
    threads: CapacityLimiter


class Endpoint:
    def __init__(
        self,
        answer: Callable[..., Answers],
        query: type[schema.Query],
        models: Mapping[str, ServedModel],
        limits: RequestLimits,
    ) -> None:
        self.answer, self.query, self.models, self.limits = answer, query, models, limits
        self.batcher = Batcher(self._checked_answer)

    async def handle(self, request: Request, response: Response) -> Response:
        try:
            body = await _read(request, self.limits.body)
            query = self.query.model_validate_json(body)
            model, items = self._model(query.model), query.items()
            if len(body) > _INLINE_BYTES or not _is_quick(model, items, query):
                threads = self.limits.threads
                reply = await to_thread.run_sync(self._reply, model, items, query, limiter=threads)
            elif isinstance(items, str):
                reply = _JsonReply(await self.batcher.submit(model, items, query))
            else:
                reply = self._reply(model, items, query)
        except Exception as error:
            reply = _refusal(error)
        # FastAPI leaves it to us to pass on the headers that dependencies have set.
        reply.raw_headers += response.raw_headers
        return reply

    def _model(self, name: str | None) -> ServedModel:
        kind, fitting = self.query.model_kind, []
        for own, model in self.models.items():
            if kind_of(model) == kind:
                if own == name:
                    return model
                fitting.append(own)
        if name is None and len(fitting) == 1:
            return self.models[fitting[0]]
        if not fitting:
            raise HTTPException(404, f"No {kind} is served here.")
        raise HTTPException(
            422 if name is None else 404,
            f"`model` must name a {kind} that is served: {', '.join(fitting)}.",
        )

    def _reply(self, model: ServedModel, items: Any, query: schema.Query) -> Response:
        if not isinstance(items, list):
            return _JsonReply(self._checked_answer(model, [items], query)[0])
        if len(items) > self.limits.batch:
            raise TooLargeError(f"A batch holds at most {self.limits.batch:,}; got {len(items):,}.")
        return _JsonReply({"results": self._checked_answer(model, items, query) if items else []})

    def _checked_answer(self, model: ServedModel, items: list[Any], query: schema.Query) -> Answers:
        _check_files()
        answers = self.answer(model, items, query)
        _check_files()
        return answers


def _check_files() -> None:
    """A file too large to copy is used in place, so nothing may be answered once it is written."""
    try:
        check_unprotected_files()
    except InputError:
        raise HTTPException(503, "A model's file is being replaced. Try again soon.") from None


def _is_quick(model: ServedModel, items: Any, query: schema.Query) -> bool:
    """Whether the event loop can answer a short request without holding up the others."""
    if query.is_word_by_word() or (isinstance(items, list) and len(items) > _INLINE_ROWS):
        return False
    return isinstance(model, NgramModel) or not model.scorer_.has_own_threads


async def _read(request: Request, limit: int) -> bytes | bytearray:
    """The body. `request.body()` has no limit, and it and `request.stream()` are slower."""
    body, more = getattr(request, "_body", None), False  # There if a dependency has read it.
    if body is None:
        body, more = bytearray(), True
    while more and len(body) <= limit:
        message = await request.receive()
        if message["type"] != "http.request":
            raise HTTPException(400, "The request was cut short.")
        body += message.get("body", b"")
        more = message.get("more_body", False)
    if len(body) > limit:
        raise TooLargeError(f"A request holds at most {limit:,} bytes.")
    return body


def _refusal(error: Exception) -> Response:
    match error:
        case ValidationError():
            first = error.errors(include_url=False, include_input=False)[0]
            place = ".".join(str(part)[:60] for part in first["loc"][:2]) or "body"
            status = 400 if first["type"] == "json_invalid" else 422
            return problem(status, f"{place}: {first['msg']}")
        case HTTPException():
            return problem(error.status_code, error.detail)
        case TooLargeError():
            return problem(413, str(error))
        case BadCell():
            reason = _without_flags(error.fault.reason)
            return problem(422, f"{reason} Write a number as 1234.5, and a date as 2024-12-31.")
        case InputError():
            return problem(422, _without_flags(str(error)))
    # The message is left out of the log, since it could quote the request.
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("A request failed with %s:\n%s", type(error).__name__, frames)
    return problem(500, "The server failed to answer. Its log says where.")


def _without_flags(message: str) -> str:
    """The cause, without any advice on command-line flags, which a client cannot give."""
    cause, *advice = _SENTENCE_END.split(message[:500])
    return " ".join([cause, *(sentence for sentence in advice if not _FLAG.search(sentence))])


class _JsonReply(Response):
    """Sets its two headers directly, in half the time that `Response` takes to work them out."""

    def __init__(self, content: Any, status: int = 200) -> None:
        self.status_code, self.background = status, None
        self.body = to_json(content, inf_nan_mode="null")
        length = b"%d" % len(self.body)
        self.raw_headers = [(b"content-length", length), (b"content-type", b"application/json")]


def problem(status: int, detail: str) -> Response:
    return _JsonReply({"detail": detail}, status)
