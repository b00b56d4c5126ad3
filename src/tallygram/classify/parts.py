"""The stored form of a scorer that is made of other scorers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tallygram.classify.scorer import Scorer
from tallygram.io.container import Stored


def stored_parts(parts: Sequence[Scorer]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Settings and arrays that hold these scorers. `load` restores them, and passes them on to
    the `restore(stored, *parts)` of the scorer that they make up."""
    listed, arrays = [], {}
    for number, part in enumerate(parts):
        settings, own = part.stored()
        listed.append({"kind": part.kind, "settings": settings | {"roles": part.roles.to_json()}})
        arrays |= {f"part.{number}.{name}": array for name, array in own.items()}
    return {"parts": listed}, arrays


def parts_of(stored: Stored) -> list[Stored]:
    """What `stored_parts` put in a model; nothing, for a model of one piece."""

    def part(kind: str, settings: dict[str, Any], prefix: str) -> Stored:
        arrays = {n.removeprefix(prefix): a for n, a in stored.arrays.items() if n.startswith(prefix)}
        return Stored(kind, settings | {"classes": stored.settings["classes"]}, arrays)

    if stored.kind == "blended" and "parts" not in stored.settings:  # Format version 1.
        encoder = part("encoder", stored.settings["encoder"], "encoder.")
        return [part("linear", stored.settings, ""), encoder]
    return [
        part(about["kind"], about["settings"], f"part.{number}.")
        for number, about in enumerate(stored.settings.get("parts", ()))
    ]
