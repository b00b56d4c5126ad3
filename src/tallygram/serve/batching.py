"""Answering concurrent requests with one call to the model."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any

from tallygram.serve.answers import Answers, ServedModel
from tallygram.serve.schema import Query

_MOST_TEXTS = 256

Waiting = list[tuple[str, asyncio.Future[Any]]]


class Batcher:
    """Joins texts until a turn of the event loop brings no more. No request waits on a timer.

    A call to a model costs about ten times what one more short text adds to it.
    """

    def __init__(self, answer: Callable[[ServedModel, list[str], Query], Answers]) -> None:
        self._answer = answer
        self._waiting: dict[Hashable, Waiting] = {}

    def submit(self, model: ServedModel, text: str, query: Query) -> asyncio.Future[Any]:
        """The answer for `text`, made together with others for the same model and options."""
        loop = asyncio.get_running_loop()
        batch = self._waiting.get(key := (loop, id(model), query.options()))
        if batch is None or len(batch) >= _MOST_TEXTS:
            batch = self._waiting[key] = []
            loop.call_soon(self._run, key, model, batch, query, 1)
        batch.append((text, future := loop.create_future()))
        return future

    def _run(
        self, key: Hashable, model: ServedModel, batch: Waiting, query: Query, seen: int
    ) -> None:
        if len(batch) > seen:
            asyncio.get_running_loop().call_soon(self._run, key, model, batch, query, len(batch))
            return
        self._waiting.pop(key, None)
        texts, futures = zip(*batch, strict=True)
        try:
            for future, answer in zip(
                futures, self._answer(model, list(texts), query), strict=True
            ):
                if not future.done():  # It may have been cancelled.
                    future.set_result(answer)
        except Exception as error:
            for future in futures:
                if not future.done():
                    future.set_exception(error)
