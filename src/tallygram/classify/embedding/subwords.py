"""A pretrained encoder's own tokeniser."""

import unicodedata
from itertools import chain
from typing import Any

import numpy as np

from tallygram.classify.embedding.ragged import Ragged, offsets_of
from tallygram.io.utf8 import Utf8


class Subwords:
    """Gives ids without markers. `before` and `after` are those that frame each window."""

    def __init__(self, tokeniser: Any) -> None:
        tokeniser.no_padding()
        tokeniser.no_truncation()
        tokeniser.encode_special_tokens = True  # A user's `[SEP]` or `</s>` is ordinary text.
        self._tokeniser = tokeniser
        framed = tokeniser.encode("a")
        inside = [place for place, text in enumerate(framed.sequence_ids) if text is not None]
        self.before, self.after = framed.ids[: inside[0]], framed.ids[inside[-1] + 1 :]
        vocabulary = tokeniser.get_vocab()
        self.largest_id = max([*vocabulary.values(), *framed.ids])
        added = tokeniser.get_added_tokens_decoder()
        self._no_words = [number for number, token in added.items() if token.special]
        self._no_words += [
            number
            for token, number in vocabulary.items()
            if len(token) == 1 and unicodedata.category(token).startswith("P")
        ]

    def __deepcopy__(self, memo: Any) -> "Subwords":
        return self  # It never changes, and a copy would forget `encode_special_tokens`.

    @classmethod
    def from_json(cls, text: str) -> "Subwords":
        from tokenizers import Tokenizer

        return cls(Tokenizer.from_str(text))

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
        return np.array(found.ids, np.int64), np.array(found.offsets, np.int64).reshape(-1, 2)

    def known(self, rows: Ragged) -> np.ndarray:
        return rows.any(~np.isin(rows.ids, self._no_words))

    def _encode(self, text: str) -> Any:
        return self._tokeniser.encode(text.strip() and text, add_special_tokens=False)
