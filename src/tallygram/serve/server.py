"""Running the application until it is told to stop."""

import gc
import ipaddress
import os
import signal
import socket
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import uvicorn

from tallygram.io.atomic import PathLike
from tallygram.lm.model import NgramModel
from tallygram.loading import load
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform, note
from tallygram.serve import answers, schema
from tallygram.serve.answers import ServedModel
from tallygram.serve.app import create_app
from tallygram.serve.options import HOST, MAX_BATCH, MAX_BODY, PORT
from tallygram.serve.reloading import ModelFiles

_SHUTDOWN_SECONDS = 30
_OBJECTS_PER_COLLECTION = 20_000


def serve(
    models: PathLike | Iterable[PathLike] | Mapping[str, ServedModel],
    host: str = HOST,
    port: int = PORT,
    *,
    max_body: str | int = MAX_BODY,
    max_batch: int = MAX_BATCH,
    allow_hosts: Sequence[str] = (),
    threads: int | None = None,
    device: str | None = None,
) -> None:
    """Answer HTTP requests until Ctrl-C or SIGTERM, then finish the open ones and return.

    Parameters
    ----------
    models : path, list of paths, or dict of models by name
        A file is served under its name without the suffix, and is loaded again when it is
        replaced. If the new file is not a whole and valid model, the old model stays.
    host : str, default "127.0.0.1"
        The address to listen on.
    port : int, default 8000
        The port, or 0 for any free one.
    max_body, max_batch, threads
        As in `create_app`.
    allow_hosts : list of str, optional
        Names by which a proxy's clients reach the server.
    device : str, optional
        Where the files' models predict, as in `load`.

    Examples
    --------
    >>> from tallygram.serve import serve
    >>> tg.MaxEnt().fit(tg.read("examples/tickets.csv")).save("tickets.tgm")
    >>> serve("tickets.tgm")  # doctest: +SKIP
    """
    watching: AbstractContextManager[None] = nullcontext()
    if isinstance(models, Mapping):
        if device is not None:
            raise InputError("These models are loaded already. Give the device to `load` instead.")
        for model in models.values():
            _warm_up(model)
    else:
        files = ModelFiles(
            _by_name(models), lambda path: _warm_up(load(path, threads, device=device))
        )
        models, watching = files.models, files.watched()
    with _listen(host, port) as listener, watching:
        address, port = listener.getsockname()[:2]
        local = ipaddress.ip_address(address).is_loopback
        own = ["localhost", "127.0.0.1", "::1", address, host]
        hosts = [*own, *allow_hosts] if local or allow_hosts else None
        app = create_app(
            models, max_body=max_body, max_batch=max_batch, hosts=hosts, threads=threads
        )
        if not local:
            note("Anyone who can reach this port can use the models: there is no password.")
        shown = f"[{address}]" if ":" in address else address
        with _until_stopped():
            inform(f"Serving {', '.join(models)} at http://{shown}:{port}/ (Ctrl-C stops it).")
            run_app(app, listener)


@contextmanager
def _until_stopped() -> Iterator[None]:
    """End the block, and not the process, on Ctrl-C or SIGTERM.

    Uvicorn raises the signal again once it has stopped. A program's own handler is left to run.
    """
    would_kill = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    replaced = would_kill and threading.current_thread() is threading.main_thread()
    if replaced:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        if replaced:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def run_app(app: Any, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        access_log=False,  # A client could put its text in the address.
        log_config=None,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    # By default the collector runs while each wave of requests is still alive, and frees nothing.
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        uvicorn.Server(config).run([listener])
    finally:
        gc.set_threshold(*thresholds)


def _by_name(paths: PathLike | Iterable[PathLike]) -> dict[str, PathLike]:
    named = {}
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if (name := Path(path).stem.removesuffix(".arpa")) in named:
            raise InputError(f"Two models would be served as {name!r}. Rename one of the files.")
        named[name] = path
    return named


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError, TypeError) as error:
        raise InputError(
            f"Cannot listen there: {error}. Choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _warm_up(model: ServedModel) -> ServedModel:
    """Try each endpoint, so that no request has to wait while kernels compile."""
    if isinstance(model, NgramModel):
        answers.score(model, ["a text"], schema.ScoreQuery(per_token=True))
        return model
    roles = model.scorer_.roles
    if "vector" in roles.features.values():
        raise InputError("A model that was trained on a ready-made matrix cannot be served.")
    row = dict.fromkeys(roles.text, "a text") | dict.fromkeys(roles.features)
    for items in ([row], ["a text"]) if roles.only_text else ([row],):
        answers.classify(model, items, schema.ClassifyQuery())
    answers.explain(model, [row], schema.ExplainQuery())
    return model
