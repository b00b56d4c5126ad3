"""Answering concurrent requests with one call to the model."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any

Work = Callable[[list[str]], list[Any]]

_MOST_TEXTS = 256


class Batcher:
    """Joins the texts that arrive in one turn of the event loop. No request is held back.

    A call to a model costs about ten times what one more short text adds to it.
    """

    def __init__(self) -> None:
        self._waiting: dict[Hashable, list[tuple[str, asyncio.Future[Any]]]] = {}

    def submit(self, key: Hashable, work: Work, text: str) -> asyncio.Future[Any]:
        """The result for `text`. Calls with equal keys must have interchangeable `work`."""
        loop = asyncio.get_running_loop()
        group = self._waiting.get(key := (loop, key))
        if group is None or len(group) >= _MOST_TEXTS:
            group = self._waiting[key] = []
            loop.call_soon(self._answer, key, work, group)
        group.append((text, future := loop.create_future()))
        return future

    def _answer(self, key: Hashable, work: Work, group: list[tuple[str, Any]]) -> None:
        self._waiting.pop(key, None)
        texts, futures = zip(*group, strict=True)
        try:
            for future, result in zip(futures, work(list(texts)), strict=True):
                if not future.done():  # It may have been cancelled.
                    future.set_result(result)
        except Exception as error:
            for future in futures:
                if not future.done():
                    future.set_exception(error)
