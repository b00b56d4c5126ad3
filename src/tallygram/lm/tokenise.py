"""How a model cuts text into tokens."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallygram.io.utf8 import Utf8
from tallygram.lm.vocabulary import CHARACTERS, WORDS, Vocabulary

_MODES = {"words": WORDS, "characters": CHARACTERS}
_UNKNOWN_AS_A_WORD = "tallygramunknownword"


@dataclass(frozen=True)
class Splitter:
    """Splits on ASCII whitespace, after `prepare` and the classifiers' tokeniser if it has them."""

    unit: str = "words"
    tokenise: bool = False
    prepare: Callable[[Utf8], Utf8] | None = None  # Given lines. It is not stored with a model.

    def to_json(self) -> dict[str, Any]:
        return {"unit": self.unit, "tokenise": self.tokenise}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Splitter":
        """Raises ValueError or LookupError for settings that `to_json` cannot have made."""
        if stored["unit"] not in _MODES or not isinstance(stored["tokenise"], bool):
            raise ValueError(stored)
        return cls(stored["unit"], stored["tokenise"])

    def encode(
        self, texts: Utf8, vocabulary: Vocabulary, grow: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ids of a sentence for each line, and where each text starts among them."""
        if not (self.prepare or self.tokenise):
            return vocabulary.encode(texts, _MODES[self.unit], grow)
        lines, first_lines = _lines(texts)
        if self.prepare:
            lines = self.prepare(lines)
        if self.tokenise:
            lines = _tokenised(lines)
        tokens, starts = vocabulary.encode(lines, _MODES[self.unit], grow)
        return tokens, starts[first_lines]


def _lines(texts: Utf8) -> tuple[Utf8, np.ndarray]:
    """The lines of all the texts without their line feeds, and the first line of each text."""
    data = texts.data[texts.offsets[0] : texts.offsets[-1]]
    starts = texts.offsets - texts.offsets[0]
    is_feed = data == ord("\n")
    breaks = np.flatnonzero(is_feed) + 1
    inner = breaks[starts[np.searchsorted(starts, breaks)] != breaks]
    offsets = np.sort(np.concatenate([starts, inner]), kind="stable")
    offsets -= np.searchsorted(breaks, offsets, "right")
    first_lines = np.arange(len(starts)) + np.searchsorted(inner, starts)
    return Utf8.of(data[~is_feed].tobytes(), offsets), first_lines


def _tokenised(lines: Utf8) -> Utf8:
    """The tokeniser would take the markers apart, so they are kept from it."""
    from tallygram.text.tokeniser import tokenised

    if not (lines.data[lines.offsets[0] : lines.offsets[-1]] == ord("<")).any():
        return tokenised(lines)
    from pyarrow import compute

    column = compute.replace_substring_regex(lines.column(), r"^\s*<s>\s|\s</s>\s*$", " ")
    column = compute.replace_substring_regex(column, "<unk>|<UNK>", f" {_UNKNOWN_AS_A_WORD} ")
    column = tokenised(Utf8.of_column(column)).column()
    return Utf8.of_column(compute.replace_substring(column, _UNKNOWN_AS_A_WORD, "<unk>"))
