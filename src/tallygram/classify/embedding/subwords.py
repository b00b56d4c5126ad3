"""A pretrained encoder's own tokeniser."""

import unicodedata
from itertools import chain
from typing import Any

import numpy as np

from tallygram.classify.embedding.ragged import Ragged, offsets_of
from tallygram.io.utf8 import Utf8


class Subwords:
    """Gives a text's own ids. `before` and `after` frame each window: markers, and the prompt."""

    def __init__(self, tokeniser: Any, prompt: str = "") -> None:
        tokeniser.no_padding()
        tokeniser.no_truncation()
        tokeniser.encode_special_tokens = True  # A user's `[SEP]` or `</s>` is ordinary text.
        self._tokeniser = tokeniser
        framed = tokeniser.encode("a")
        inside = [place for place, text in enumerate(framed.sequence_ids) if text is not None]
        self.before, self.after = framed.ids[: inside[0]], framed.ids[inside[-1] + 1 :]
        # The space that ends a prompt belongs to the next word, whose ids it may change.
        self.prompt, self._gap = prompt, prompt[len(prompt.rstrip()) :]
        self.before += tokeniser.encode(prompt.rstrip(), add_special_tokens=False).ids
        vocabulary = tokeniser.get_vocab()
        self.largest_id = max([*vocabulary.values(), *self.before, *self.after])
        added = tokeniser.get_added_tokens_decoder()
        self._no_words = [number for number, token in added.items() if token.special]
        self._no_words += [
            number
            for token, number in vocabulary.items()
            if len(token) == 1 and unicodedata.category(token).startswith("P")
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        """A plain copy of the tokeniser would forget `encode_special_tokens`."""
        return Subwords.from_json, (self.to_json(), self.prompt)

    @classmethod
    def from_json(cls, text: str, prompt: str = "") -> "Subwords":
        from tokenizers import Tokenizer

        return cls(Tokenizer.from_str(text), prompt)

    def to_json(self) -> str:
        return self._tokeniser.to_str()

    def encode(self, texts: Utf8) -> Ragged:
        # One at a time: the library's own thread pool heeds no limit, and does not survive a fork.
        rows = [self._encode(text).ids for text in texts.column().to_pylist()]
        offsets = offsets_of(np.fromiter(map(len, rows), np.int64, len(rows)))
        return Ragged(np.fromiter(chain.from_iterable(rows), np.int64, offsets[-1]), offsets)

    def with_spans(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """One text's ids, and the characters at which each starts and ends."""
        found = self._encode(text)
        spans = np.array(found.offsets, np.int64).reshape(-1, 2) - len(self._gap)
        return np.array(found.ids, np.int64), spans.clip(0)

    def known(self, rows: Ragged) -> np.ndarray:
        return rows.any(~np.isin(rows.ids, self._no_words))

    def _encode(self, text: str) -> Any:
        return self._tokeniser.encode(text.strip() and self._gap + text, add_special_tokens=False)
