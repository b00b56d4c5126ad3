"""The kinds of classifier, by the names that `--model` takes."""

from typing import Any

import tallygram
from tallygram.classify.options import MaxEntOptions
from tallygram.runtime.errors import InputError

# Name: the public class, and its options.
MODELS: dict[str, tuple[str, type]] = {
    "maxent": ("MaxEnt", MaxEntOptions),
}
DEFAULT_MODEL = "maxent"


def make_learner(name: str, **options: Any) -> Any:
    if name not in MODELS:
        raise InputError(f"There is no model {name!r}. Choose from: {', '.join(MODELS)}.")
    return getattr(tallygram, MODELS[name][0])(**options)
