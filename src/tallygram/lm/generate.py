"""The distribution of the next word, and text drawn from it."""

from numbers import Integral
from typing import Any

import numpy as np

from tallygram.lm.tables.base import NO_BOUNDARY, Tables
from tallygram.lm.vocabulary import BOS, EOS, UNK
from tallygram.runtime.errors import InputError


def check_number(value: Any, name: str, kind: type, least: int) -> None:
    if not (isinstance(value, kind) and least <= value < np.inf):  # type: ignore[operator]
        whole = "whole " * (kind is Integral)
        raise InputError(f"{name} must be a {whole}number, at least {least}; got {value!r}")


def next_log_probs(tables: Tables, history: np.ndarray, words: np.ndarray) -> np.ndarray:
    """The log10 probability of each of these words after a history of ids.

    A word that is not stored after some context is not stored after a longer one either, so each
    order searches only among the words that the one below it found.
    """
    log_probs = tables.find(words, 1, NO_BOUNDARY).log_prob.astype(np.float64)
    history, places = history[max(len(history) - tables.order + 1, 0) :], np.arange(len(words))
    if len(history):
        context = tables.find(history, len(history), NO_BOUNDARY)
        for k in range(1, context.length[-1] + 1):
            rows = np.empty((len(places), k + 1), np.uint32)
            rows[:, :k], rows[:, k] = history[-k:], words[places]
            # As a boundary, the oldest word spares a search from each row into the one before.
            oldest = int(history[-k])
            is_once = np.count_nonzero(rows == oldest) == len(rows)
            matches = tables.find(rows.ravel(), k + 1, oldest if is_once else NO_BOUNDARY)
            stored = np.flatnonzero(matches.length[k :: k + 1] == k + 1)
            log_probs += context.backoff[k - 1, -1]
            places = places[stored]
            log_probs[places] = matches.log_prob[k :: k + 1][stored]
    log_probs[words == BOS] = -np.inf
    return log_probs


def sample_sentence(
    tables: Tables, history: np.ndarray, limit: int, temperature: float, random: np.random.Generator
) -> list[int]:
    """The ids that follow a history, up to the end of the sentence. UNK is never drawn."""
    tokens, words = history.tolist(), np.arange(tables.counts[0], dtype=np.uint32)
    for _ in range(limit):
        log_probs = next_log_probs(tables, np.array(tokens[-tables.order :], np.uint32), words)
        log_probs[UNK] = -np.inf
        word = int(log_probs.argmax())
        if not np.isfinite(log_probs[word]):
            raise InputError("The model gives no known word any probability after this text.")
        if temperature > 0:
            with np.errstate(over="ignore"):
                running = np.exp((log_probs - log_probs[word]) * np.log(10) / temperature).cumsum()
            word = int(np.searchsorted(running, random.random() * running[-1], "right"))
        if word == EOS:
            break
        tokens.append(word)
    return tokens[len(history) :]
