"""The Python interfaces of fastText and KenLM, over Tallygram's models."""

import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import Distribution, DistributionFinder
from pathlib import Path
from typing import Any

from tallygram.runtime.notes import note

_MODULES = ("fasttext", "fasttext.FastText", "kenlm")
# Some libraries look for an installed distribution by name before they import it.
_DISTRIBUTIONS = {"fasttext": "0.9.3", "fasttext-numpy2-wheel": "0.9.2", "kenlm": "0.3.0"}


def install() -> None:
    """Make `import fasttext` and `import kenlm` give Tallygram's modules, in this process.

    Call it before importing the library that uses them.
    """
    for name in _MODULES:
        ours = import_module(f"{__name__}.{name}")
        if sys.modules.get(name) not in (None, ours) and "." not in name:
            note(f"{name} was imported before compat.install(). Code that has it keeps using it.")
        sys.modules[name] = ours
    if not any(isinstance(finder, _StandIns) for finder in sys.meta_path):
        sys.meta_path.append(_StandIns())


class _StandIn(Distribution):
    def __init__(self, name: str) -> None:
        self._metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {_DISTRIBUTIONS[name]}\n"

    def read_text(self, filename: str) -> str | None:
        return self._metadata if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parent / path


class _StandIns(DistributionFinder):
    def find_spec(self, *_: Any, **__: Any) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[Distribution]:
        wanted = getattr(context, "name", None)
        for name in _DISTRIBUTIONS:
            if wanted is None or wanted.lower().replace("_", "-") == name:
                yield _StandIn(name)
