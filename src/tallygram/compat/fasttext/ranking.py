"""The likeliest labels of lines, from a model of fastText's or of Tallygram's."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tallygram.classify.fasttext.scorer import FastTextScorer
from tallygram.classify.predictor import Predictor
from tallygram.compat.fasttext.files import as_utf8, label_pattern
from tallygram.compat.fasttext.kernels import rank_lines
from tallygram.io.frames import blocks
from tallygram.io.labels import LABEL_PREFIX
from tallygram.io.lines import Block
from tallygram.runtime.errors import InputError
from tallygram.runtime.jit.direct import direct
from tallygram.runtime.parallel import ordered_map

ONE_LINE = "predict processes one line at a time (remove '\\n')"

_NO_ENDS = np.empty(0, np.int64)
_BLOCK_BYTES = 1 << 17
_BLOCK_RESULTS = 1 << 12
_BLOCK_PROBABILITIES = 1 << 20


class Ranked(NamedTuple):
    """A row for each line, best first, and at least `k` wide. The label -1 ends a short list."""

    probabilities: np.ndarray  # float64
    labels: np.ndarray  # int64
    shortest: int  # The length of the shortest list.


class Ranker(ABC):
    spellings: list[bytes]  # The labels, with their prefix.
    label_word: re.Pattern[bytes]  # Finds the words of a line that may be labels.

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor

    def checked(self, k: int) -> int:
        """How many labels a request for `k` can get."""
        if k < 1 and k != -1:
            raise InputError("k needs to be 1 or higher!")
        return k if 0 < k < len(self.spellings) else len(self.spellings)

    def cleaned(self, data: bytes) -> bytes:
        """Lines as this model's training saw them."""
        return data

    @abstractmethod
    def line(self, data: bytes, add_eos: bool, k: int, threshold: float) -> tuple[Any, Any, int]:
        """The fields of `Ranked`, for one line."""

    @abstractmethod
    def texts(self, texts: list[str], k: int, threshold: float) -> Iterable[Ranked]:
        """For a list of lines, in parts, on the model's threads."""

    @abstractmethod
    def block(self, block: Block, k: int, threshold: float) -> Iterator[Ranked]:
        """For lines of a file, in parts, on this thread."""


def ranker_for(predictor: Predictor) -> Ranker:
    is_fasttext = isinstance(predictor.scorer_, FastTextScorer)
    return _FastTextRanker(predictor) if is_fasttext else _TallygramRanker(predictor)


class _FastTextRanker(Ranker):
    """Gives fastText's own numbers, and its order among ties."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__(predictor)
        scorer = predictor.scorer_
        assert isinstance(scorer, FastTextScorer)
        self.spellings = scorer.labels
        # fastText does not store the prefix, and knows its labels by their spelling alone.
        prefix = os.path.commonprefix(self.spellings) or b""  # noqa: RUF071
        self.label_word = label_pattern(prefix)
        self._scratch_size = scorer.inputs.rows.shape[1] + 2 * scorer.width
        layers, example = (scorer.inputs, scorer.outputs), self._room(1, 1)
        self._rank = partial(
            direct(rank_lines, *layers, b"", _NO_ENDS, True, 0.0, *example), *layers
        )

    def _room(self, lines: int, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        shape = lines, k + 1
        return np.empty(self._scratch_size, np.float32), np.empty(shape), np.empty(shape, np.int64)

    def line(self, data: bytes, add_eos: bool, k: int, threshold: float) -> tuple[Any, Any, int]:
        scratch, values, labels = self._room(1, k)
        return (
            values,
            labels,
            self._rank(data, _NO_ENDS, add_eos, threshold, scratch, values, labels),
        )

    def _lines(self, data: bytes, ends: np.ndarray, k: int, threshold: float) -> Ranked:
        scratch, values, labels = self._room(len(ends) + 1, k)
        return Ranked(
            values, labels, self._rank(data, ends, True, threshold, scratch, values, labels)
        )

    def texts(self, texts: list[str], k: int, threshold: float) -> Iterable[Ranked]:
        def rank(part: list[str]) -> Ranked:
            data = "\n".join(part).encode("utf-8", "replace")
            ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")).astype(np.int64)
            if len(ends) >= len(part):
                raise InputError(ONE_LINE)
            return self._lines(data, ends, k, threshold)

        parts = blocks(texts, _BLOCK_BYTES, _BLOCK_RESULTS // k + 1)
        return ordered_map(rank, parts, self.predictor.threads)

    def block(self, block: Block, k: int, threshold: float) -> Iterator[Ranked]:
        for part in _parts(block, _BLOCK_PROBABILITIES // k + 1):
            yield self._lines(part.data, part.offsets[1:-1].copy(), k, threshold)


class _TallygramRanker(Ranker):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__(predictor)
        self._prefix = predictor.summary_.get("label_prefix", LABEL_PREFIX)
        self.spellings = [f"{self._prefix}{name}".encode() for name in predictor.classes_.tolist()]
        self.label_word = label_pattern(self._prefix.encode())
        parts = predictor.scorer_, predictor.classes_, predictor.decision_, predictor.summary_
        self._on_this_thread = Predictor.of(*parts, 1)

    def cleaned(self, data: bytes) -> bytes:
        return as_utf8(data)

    def _without_labels(self, data: bytes) -> bytes:
        """A test file's `__label__billing` must not count as the word "billing"."""
        return self.label_word.sub(b"", as_utf8(data))

    def line(self, data: bytes, add_eos: bool, k: int, threshold: float) -> tuple[Any, Any, int]:
        text = self._without_labels(data).decode()
        return _best(self.predictor.predict_proba([text]), k, threshold)

    def texts(self, texts: list[str], k: int, threshold: float) -> Iterator[Ranked]:
        if any("\n" in text for text in texts):
            raise InputError(ONE_LINE)
        if any(self._prefix in text for text in texts):
            texts = [self._without_labels(t.encode("utf-8", "replace")).decode() for t in texts]
        rows = 4 * _BLOCK_PROBABILITIES // len(self.spellings) + 1
        for part in blocks(texts, _BLOCK_BYTES << 7, rows):
            yield _best(self.predictor.predict_proba(part), k, threshold)

    def block(self, block: Block, k: int, threshold: float) -> Iterator[Ranked]:
        if (data := self._without_labels(block.data)) is not block.data:
            block = Block.of(data, block.first_line)
        for part in _parts(block, _BLOCK_PROBABILITIES // len(self.spellings) + 1):
            texts = part.bare_lines().column()
            yield _best(self._on_this_thread.predict_proba(texts), k, threshold)


def _parts(block: Block, lines: int) -> Iterator[Block]:
    return (block.slice(at, at + lines) for at in range(0, block.line_count, lines))


def _best(probabilities: np.ndarray, k: int, threshold: float) -> Ranked:
    if k == 1:
        labels = probabilities.argmax(axis=1)[:, None]
    else:
        labels = np.argsort(-probabilities, axis=1, kind="stable")[:, :k].copy()
    values = probabilities[np.arange(len(labels))[:, None], labels]
    if threshold <= 0:
        return Ranked(values, labels, k)
    labels[values < threshold] = -1
    return Ranked(values, labels, int((labels >= 0).sum(axis=1).min()))
