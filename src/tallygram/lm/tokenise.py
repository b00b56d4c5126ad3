"""How a model cuts text into tokens."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from tallygram.io.utf8 import Utf8
from tallygram.lm.options import CountingOptions
from tallygram.lm.vocabulary import CHARACTERS, MARKERS, SPACE, WORDS, Vocabulary, without_markers
from tallygram.runtime.errors import InputError

_MODES = {"words": WORDS, "characters": CHARACTERS, "pieces": WORDS}
_UNKNOWN_AS_A_WORD = "tallygramunknownword"
_PROTO = "sentencepiece"  # The stored array.


@dataclass(frozen=True)
class Splitter:
    """Splits on ASCII whitespace, after `prepare` and the classifiers' tokeniser if it has them."""

    unit: str = "words"
    tokenise: bool = False
    prepare: Callable[[Utf8], Utf8] | None = None  # Given lines. For pieces, a PieceSplitter.
    gap: str = SPACE  # For characters, the token between two words.
    verbatim: bool = False  # Whether `<s>hi` is a word, as it is to KenLM. This is not stored.

    @classmethod
    def of(cls, options: CountingOptions) -> "Splitter":
        unit, gap = options.unit or "words", SPACE if options.gap is None else options.gap
        if options.gap is not None and unit != "characters":
            raise InputError("gap names a token of a character model. Add --unit characters.")
        if not _is_token(gap):
            raise InputError(f"gap must be one token, and not a marker such as <s>; got {gap!r}")
        if options.sentencepiece is None:
            return cls(unit, options.tokenise, None, gap, options.verbatim)
        if unit != "words" or options.tokenise:
            raise InputError("sentencepiece splits the text. Leave out --unit and --tokenise.")
        from tallygram.lm.pieces import PieceSplitter

        path = options.sentencepiece
        return cls("pieces", prepare=PieceSplitter(Path(path).read_bytes(), path))

    def to_json(self) -> dict[str, Any]:
        """A named gap is part of the unit, so that a reader which knows of no gaps refuses it."""
        unit = self.unit if self.gap == SPACE else f"{self.unit}:{self.gap}"
        return {"unit": unit, "tokenise": self.tokenise}

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """What a `.tgm` holds beside `to_json`."""
        proto = getattr(self.prepare, "proto", None) if self.unit == "pieces" else None
        return {} if proto is None else {_PROTO: np.frombuffer(proto, np.uint8)}

    @classmethod
    def from_json(
        cls, stored: dict[str, Any], arrays: Mapping[str, np.ndarray] | None = None
    ) -> "Splitter":
        """Raises ValueError or LookupError for settings that `to_json` cannot have made.

        Without `arrays`, as from an ARPA file, a model of pieces expects text that is split.
        """
        unit, named, gap = stored["unit"].partition(":")
        gap = gap if named else SPACE
        if unit not in _MODES or not isinstance(stored["tokenise"], bool) or not _is_token(gap):
            raise ValueError(stored)
        if unit != "pieces":
            return cls(unit, stored["tokenise"], None, gap)
        if not arrays or _PROTO not in arrays:
            return cls()
        from tallygram.lm.pieces import PieceSplitter

        return cls(unit, prepare=PieceSplitter(arrays[_PROTO].tobytes(), "The stored splitter"))

    def join(self, tokens: Sequence[str]) -> str:
        """Tokens as the text that they add to a line: a word or a gap brings a space before it."""
        if self.unit == "characters":
            return "".join(" " if token == self.gap else token for token in tokens)
        if self.unit == "pieces":
            return "".join(tokens).replace("▁", " ")
        return "".join(" " + token for token in tokens)

    def encode(
        self, texts: Utf8, vocabulary: Vocabulary, grow: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ids of a sentence for each line, and where each text starts among them."""
        texts = texts if self.verbatim else without_markers(texts)
        if not (self.prepare or self.tokenise):
            return vocabulary.encode(texts, _MODES[self.unit], grow, self.gap)
        lines, first_lines = _lines(texts)
        if self.prepare:
            lines = self.prepare(lines)
        if self.tokenise:
            lines = _tokenised(lines)
        tokens, starts = vocabulary.encode(lines, _MODES[self.unit], grow, self.gap)
        return tokens, starts[first_lines]

    def first_tokens(self, texts: Utf8, size: int) -> list[str]:
        """Those of about the first `size` bytes, with `<s>` and `</s>`: a sample to judge by."""
        ends = texts.offsets[: texts.offsets.searchsorted(texts.offsets[0] + size) + 1].tolist()
        parts = (texts.data[a:b][:size].tobytes().rstrip() for a, b in pairwise(ends))
        sample, seen = b"\n".join(parts).decode(errors="ignore"), Vocabulary()
        ids = self.encode(Utf8.of_text(sample), seen, grow=True)[0]
        return [seen.words[i] for i in ids.tolist()]


def _is_token(gap: Any) -> bool:
    plain = isinstance(gap, str) and gap.isprintable() and gap.split() == [gap]
    return plain and gap.lower() not in MARKERS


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
    """The tokeniser would take `<unk>` apart, so that is kept from it."""
    from tallygram.text.tokeniser import tokenised

    if not (lines.data[lines.offsets[0] : lines.offsets[-1]] == ord("<")).any():
        return tokenised(lines)
    from pyarrow import compute

    column = compute.replace_substring_regex(
        lines.column(), "<unk>|<UNK>", f" {_UNKNOWN_AS_A_WORD} "
    )
    column = tokenised(Utf8.of_column(column)).column()
    return Utf8.of_column(compute.replace_substring(column, _UNKNOWN_AS_A_WORD, "<unk>"))
