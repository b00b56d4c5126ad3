"""Pickles that outlive the code that wrote them.

A pickle of a model names its public class, such as `tallygram.MaxEnt`, and otherwise holds only
built-in types and arrays: the options, what `save` would write, and what `partial_fit` needs.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

import tallygram
from tallygram.io.container import FORMAT_VERSION, Stored
from tallygram.runtime.errors import InputError

LEARNED = "_learned"  # The key of a pickle's state that holds the stored model.


class Picklable:
    """Pickles its attributes as they are, but for `_internal`, which go as a stored model."""

    _internal: ClassVar[tuple[str, ...]]  # The first is set once there is a model.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("tallygram.") and cls.__name__ in tallygram.__all__:
            cls.__module__ = "tallygram"  # Where pickle will look for it.

    def _to_stored(self) -> tuple[Stored, dict[str, np.ndarray]]:
        """The model, and any arrays that a pickle keeps although a `.tgm` does not."""
        raise NotImplementedError

    def _from_stored(self, stored: Stored, unsaved: dict[str, np.ndarray]) -> None:
        """Set the `_internal` attributes. The others are already set."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name not in self._internal}
        if self._internal[0] in vars(self):
            stored, unsaved = self._to_stored()
            state[LEARNED] = {
                "format": FORMAT_VERSION,
                "kind": stored.kind,
                "settings": stored.settings,
                "arrays": dict(stored.arrays),
                "unsaved": unsaved,
            }
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if (learned := vars(self).pop(LEARNED, None)) is None:
            return
        if learned["format"] > FORMAT_VERSION:
            raise InputError("This pickle comes from a newer Tallygram. Upgrade Tallygram.")
        stored = Stored(learned["kind"], learned["settings"], _read_only(learned["arrays"]))
        self._from_stored(stored, {name: np.asarray(a) for name, a in learned["unsaved"].items()})


def _read_only(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """As when mapped from a file, so that the same compiled kernels serve both."""
    views = {name: np.asarray(array).view() for name, array in arrays.items()}
    for view in views.values():
        view.flags.writeable = False
    return views
