"""The programs' standard input and output."""

import shutil
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from tallygram.io.lines import STDIN, Block, is_stream
from tallygram.io.snapshot import check_unprotected_files
from tallygram.io.temporary import scratch_folder
from tallygram.lm.model import NgramModel
from tallygram.loading import load
from tallygram.runtime.errors import InputError
from tallygram.runtime.parallel import thread_count

T = TypeVar("T")


def load_language_model(path: str) -> NgramModel:
    """From a file, or from a pipe as in `lmplz | build_binary /dev/stdin model.binary`."""
    if path == STDIN or is_stream(path):
        with scratch_folder() as folder:
            source = sys.stdin.buffer if path == STDIN else open(path, "rb")  # noqa: SIM115
            with source, open(folder / "piped", "wb") as copy:
                shutil.copyfileobj(source, copy, 1 << 20)
            model = load(folder / "piped")
    else:
        model = load(path)
    if not isinstance(model, NgramModel):
        raise InputError(f"{path} is a classifier, not a language model.")
    return model


def print_answers(answer: Callable[[Block], tuple[Any, T]], blocks: Iterable[Block]) -> Iterator[T]:
    """Print the bytes that `answer` gives for each block, in order, and yield what else it gives.

    A thread of its own prints, so that a program which waits for each answer before it sends
    the next line gets it, while one that sends many lines keeps every core busy.
    """

    def show(answering: Future[tuple[Any, T]]) -> T:
        text, result = answering.result()
        check_unprotected_files()
        sys.stdout.buffer.write(text)
        sys.stdout.buffer.flush()
        return result

    threads, pending = thread_count(None), deque[Future[T]]()
    with ThreadPoolExecutor(threads) as workers, ThreadPoolExecutor(1) as printer:
        for block in blocks:
            pending.append(printer.submit(show, workers.submit(answer, block)))
            while pending and (len(pending) > 2 * threads or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
