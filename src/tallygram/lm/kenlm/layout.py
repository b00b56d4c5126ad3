"""What KenLM's two layouts share: reading bits, the meaning of weights, and checking them."""

from collections.abc import Callable

import numpy as np

from tallygram.io.container import require
from tallygram.runtime.jit.intrinsics import load_eight
from tallygram.runtime.jit.kernel import inline
from tallygram.runtime.parallel import ordered_map

U64 = np.uint64
SIGN = np.uint32(1 << 31)
BLOCK = 256  # The tokens that are searched for together.

_LARGEST_BACKOFF = 1e6
_CHECKED = 1 << 21


@inline
def eight_at(data: np.ndarray, at: int) -> np.uint64:
    """The eight bytes from `at`, as one number."""
    data[U64(at + 7)]  # Compiled away, unless bounds are being checked.
    return load_eight(data, at)


@inline
def as_float(bits: int) -> np.float32:
    """The float that has these 32 bits."""
    return np.uint32(bits).view(np.float32)


@inline
def is_context(backoff: float) -> bool:
    """KenLM gives a back-off of minus zero to an n-gram that no longer one starts with."""
    return np.float32(backoff).view(np.uint32) != SIGN


@inline
def are_weights(log_prob: float, backoff: float) -> bool:
    """Whether both are in range, as they are in an undamaged file."""
    return (log_prob <= 0) & (abs(backoff) < _LARGEST_BACKOFF)


def check_unigrams(weights: np.ndarray) -> None:
    with np.errstate(invalid="ignore"):
        sound = (weights[:, 0] <= 0) & (abs(weights[:, 1]) < _LARGEST_BACKOFF)
    require(sound.all(), "a word's weights are out of range")


def check_entries(are_sound: Callable[..., bool], sizes: list[int], threads: int | None) -> None:
    """Run `are_sound(level, start, stop)` over every table from the bigrams up.

    These files have no checksum. Reading them through also maps their pages, which prefetching
    needs.
    """
    parts = [
        (level, start, min(start + _CHECKED, size))
        for level, size in enumerate(sizes)
        for start in range(0, size, _CHECKED)
    ]
    for part, sound in zip(
        parts, ordered_map(lambda p: are_sound(*p), parts, threads), strict=True
    ):
        require(sound, f"its {part[0] + 2}-grams are malformed")
