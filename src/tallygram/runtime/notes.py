"""Notes and progress. Both go to standard error, through the `tallygram` logger and Rich."""

import logging
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

logger = logging.getLogger("tallygram")

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_bar_in_use = threading.Lock()
_recorded: ContextVar[list[str] | None] = ContextVar("recorded_notes", default=None)


def note(message: str) -> None:
    """Something the user should know about their data or result. Shown by default everywhere."""
    logger.warning(message)
    if (recorded := _recorded.get()) is not None:
        recorded.append(message)


@contextmanager
def recorded_notes() -> Iterator[list[str]]:
    """Yield a list that gets a copy of each note made in the block, for a report to repeat."""
    notes: list[str] = []
    token = _recorded.set(notes)
    try:
        yield notes
    finally:
        _recorded.reset(token)


def inform(message: str) -> None:
    """What is being done. The command line shows it; Python does at logging level INFO."""
    logger.info(message)


def printable(text: object) -> str:
    """Users' text with control characters spelled out, so that a terminal cannot act on it."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`. Only the outermost job draws a bar, and only on a terminal."""
    if not (sys.stderr and sys.stderr.isatty() and _bar_in_use.acquire(blocking=False)):
        yield lambda amount: None
        return
    try:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(escape(printable(description)), total=total)
            yield lambda amount: bar.advance(task, amount)
    finally:
        _bar_in_use.release()
