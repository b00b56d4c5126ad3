"""Giving pyctcdecode the words of a `.tgm` model.

It reads its word list only from a file named `.arpa`, and without one makes several times as many
errors. KenLM's binaries are left as they are, so that a program's results do not change.
"""

import inspect
import os
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from tallygram.io.container import is_container
from tallygram.loading import load


def supply_to_pyctcdecode() -> None:
    """From when it is imported."""
    if not any(isinstance(finder, _DecoderFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _DecoderFinder())


class _DecoderFinder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "pyctcdecode.decoder" else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _DecoderLoader(name, spec.loader.path)
        return spec


class _DecoderLoader(SourceFileLoader):
    def exec_module(self, module: Any) -> None:
        super().exec_module(module)
        module.build_ctcdecoder = _with_word_list(module.build_ctcdecoder)


def _with_word_list(build: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(build)
    def build_ctcdecoder(*positional: Any, **named: Any) -> Any:
        given = inspect.signature(build).bind(*positional, **named).arguments
        path = given.get("kenlm_model_path")
        if given.get("unigrams") is None and path and os.path.isfile(path):
            with open(path, "rb") as file:
                if is_container(file.read(64)):
                    given["unigrams"] = getattr(load(path), "vocabulary", None)
        return build(**given)

    return build_ctcdecoder
