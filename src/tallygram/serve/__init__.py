"""Models over HTTP: `serve` runs a server, and `create_app` gives its ASGI application."""

from importlib import import_module
from typing import Any

from tallygram.runtime.errors import require_extra

_HOMES = {"create_app": "app", "serve": "server"}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_extra("serve", "fastapi", "uvicorn")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
