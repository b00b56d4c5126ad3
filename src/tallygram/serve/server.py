"""Running the application until it is told to stop."""

import gc
import ipaddress
import os
import socket
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn

from tallygram.io.atomic import PathLike
from tallygram.lm.model import NgramModel
from tallygram.loading import load
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform, note
from tallygram.serve import answers, schema
from tallygram.serve.app import create_app
from tallygram.serve.options import HOST, MAX_BATCH, MAX_BODY, PORT

_SHUTDOWN_SECONDS = 30
_OBJECTS_PER_COLLECTION = 20_000


def serve(
    models: PathLike | Iterable[PathLike] | Mapping[str, Any],
    host: str = HOST,
    port: int = PORT,
    *,
    max_body: str | int = MAX_BODY,
    max_batch: int = MAX_BATCH,
    allow_hosts: Sequence[str] = (),
    threads: int | None = None,
) -> None:
    """Serve model files, each under its name without the suffix, or a dict of models by name.

    On Ctrl-C or SIGTERM, it finishes the open requests and returns.
    """
    if not isinstance(models, Mapping):
        models = _load_all([models] if isinstance(models, str | os.PathLike) else models, threads)
    for model in models.values():
        _compile_kernels(model)
    with _listen(host, port) as listener:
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
        inform(f"Serving {', '.join(models)} at http://{shown}:{port}/ (Ctrl-C stops it).")
        run_app(app, listener)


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
        with suppress(KeyboardInterrupt):  # Uvicorn raises the signal again once it has stopped.
            uvicorn.Server(config).run([listener])
    finally:
        gc.set_threshold(*thresholds)


def _load_all(paths: Iterable[PathLike], threads: int | None) -> dict[str, Any]:
    models = {}
    for path in paths:
        if (name := Path(path).stem.removesuffix(".arpa")) in models:
            raise InputError(f"Two models would be served as {name!r}. Rename one of the files.")
        models[name] = load(path, threads)
    return models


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


def _compile_kernels(model: Any) -> None:
    """Now, so that the first request does not hold up the server."""
    if isinstance(model, NgramModel):
        answers.score(model, ["a text"], schema.ScoreQuery(per_token=True))
        return
    roles = model.scorer_.roles
    if "vector" in roles.features.values():
        raise InputError("A model that was trained on a ready-made matrix cannot be served.")
    row = dict.fromkeys(roles.text, "a text") | dict.fromkeys(roles.features)
    for items in ([row], ["a text"]) if roles.only_text else ([row],):
        answers.classify(model, items, schema.ClassifyQuery())
    answers.explain(model, [row], schema.ExplainQuery())
