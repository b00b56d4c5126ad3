"""Windows of tokens, and pooling a window's states into one vector."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tallygram.classify.embedding.ragged import Ragged, offsets_of
from tallygram.io.container import require

# Attention takes time and memory as the square of a window, so longer texts get more windows.
MAX_WINDOW = 512
# As sentence-transformers names them.
MODES = ("cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken")


@dataclass(frozen=True)
class Pooling:
    """An embedding is the mean of each earlier layer, then the last layer in each of `modes`."""

    window: int  # The most tokens read at once, with the markers and the prompt.
    modes: tuple[str, ...] = ("mean",)
    skipped: int = 0  # Tokens at a window's start that are read but not pooled.

    def __post_init__(self) -> None:
        whole = type(self.window) is int and type(self.skipped) is int
        require(whole and 0 <= self.skipped < self.window <= MAX_WINDOW, "its window is wrong")
        known = self.modes and len(self.modes) == len(set(self.modes) & set(MODES))
        require(known, f"its pooling is {self.modes!r:.60}")

    def parts(self, states: list[Any]) -> list[tuple[Any, str]]:
        """For each part of an embedding, the layer's states and how they are pooled."""
        earlier = [(layer, "mean") for layer in states[:-1]]
        return earlier + [(states[-1], mode) for mode in self.modes]

    def token_weights(self, mode: str, lengths: np.ndarray) -> np.ndarray:
        """Windows by places: each token's weight in the pooled sum. `max` weighs as `mean` does."""
        places, lengths = np.arange(lengths.max()), lengths[:, None]
        weights = (places >= self.skipped) & (places < lengths)
        if mode in ("cls", "lasttoken"):
            weights = places == (
                np.full_like(lengths, self.skipped) if mode == "cls" else lengths - 1
            )
        elif mode == "weightedmean":
            weights = weights * (places + 1)
        total = weights.sum(1, keepdims=True).clip(1)
        return (weights / (total**0.5 if mode == "mean_sqrt_len_tokens" else total)).astype(
            np.float32
        )

    def pooled(self, states: list[np.ndarray]) -> np.ndarray:
        """The embeddings of windows of one length."""
        lengths = np.array([states[0].shape[1]])
        parts = [
            layer[:, self.skipped :].max(1)
            if mode == "max"
            else (layer * self.token_weights(mode, lengths)[:, :, None]).sum(1)
            for layer, mode in self.parts(states)
        ]
        return np.concatenate(parts, 1)


def cut_windows(
    rows: Ragged, window: int, before: list[int], after: list[int]
) -> tuple[Ragged, np.ndarray]:
    """Each row as windows of nearly equal length, between these ids; and the row of each."""
    frame = len(before) + len(after)
    counts = np.maximum(-(-rows.lengths // (window - frame)), 1)
    owners = np.repeat(np.arange(len(rows)), counts)
    number = np.arange(len(owners)) - offsets_of(counts)[owners]
    whole, spare = np.divmod(rows.lengths[owners], counts[owners])
    offsets = offsets_of(whole + (number < spare) + frame)
    ids = np.full(offsets[-1], -1)
    ids[offsets[:-1, None] + np.arange(len(before))] = before
    ids[offsets[1:, None] + np.arange(-len(after), 0)] = after
    ids[ids < 0] = rows.ids
    return Ragged(ids, offsets), owners


def window_shares(windows: Ragged, owners: np.ndarray) -> np.ndarray:
    """Each window's weight in its row's embedding: its share of the row's tokens."""
    totals = np.bincount(owners, windows.lengths).clip(1)
    return (windows.lengths / totals[owners]).astype(np.float32)
