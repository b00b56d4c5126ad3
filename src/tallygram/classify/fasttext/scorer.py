"""A model that fastText trained, as a `Scorer`."""

import math
import re
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tallygram.classify.decision import Decision
from tallygram.classify.fasttext import kernels
from tallygram.classify.fasttext.file import read_fasttext
from tallygram.classify.fasttext.kernels import InputLayer
from tallygram.classify.fasttext.tables import dictionary, end_of_sentence, layers
from tallygram.classify.predictor import Predictor, class_array
from tallygram.classify.scorer import Contributions, Scorer, Scores, Share
from tallygram.io.atomic import PathLike
from tallygram.io.batch import Batch
from tallygram.io.container import Stored
from tallygram.io.labels import LABEL_PREFIX
from tallygram.io.roles import PLAIN_TEXT
from tallygram.io.utf8 import Utf8
from tallygram.runtime.jit.direct import direct
from tallygram.runtime.jit.kernel import Function

WORD = re.compile("[^ \t\n\v\f\r\0]+")


class FastTextScorer(Scorer):
    kind = "fasttext"
    roles = PLAIN_TEXT

    def __init__(self, model: Stored) -> None:
        self.model = model
        self.inputs, self.outputs = layers(model)
        self.width = len(self.outputs.weights)
        self.labels = self.spellings(self.inputs.words, self.inputs.words + self.width)

    def __reduce__(self) -> tuple[Any, ...]:
        return FastTextScorer, (self.model,)

    def spellings(self, start: int, stop: int) -> list[bytes]:
        """Part of the dictionary, in which the labels follow the words."""
        data, offsets = (self.model.arrays[name] for name in ("spellings", "spelling_offsets"))
        return [data[a:b].tobytes() for a, b in pairwise(offsets[start : stop + 1].tolist())]

    def scores(self, batch: Batch, threads: int) -> Scores:
        data, offsets = batch.text("text")
        sums, counts, known = sum_spans(self.inputs, data, offsets[:-1], offsets[1:], add_eos=True)
        return Scores(self._link(self._logits(sums, counts)), known)

    def text_scores(self, text: str) -> Scores:
        total = np.empty(self.inputs.rows.shape[1], np.float32)
        logits = np.empty((1, self.width), np.float32)
        known = self._text_logits(text.encode("utf-8", "replace"), total, logits)
        return Scores(self._link(logits), np.array([known]))

    @cached_property
    def _text_logits(self) -> Function:
        both, logits = (self.inputs, self.outputs), np.empty((1, 1), np.float32)
        return partial(direct(kernels.text_logits, *both, b"", logits[0], logits), *both)

    def _logits(self, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        logits = np.empty((len(sums), self.width), np.float32)
        kernels.multiply(self.outputs, sums, counts, logits)
        return logits

    def _link(self, logits: np.ndarray) -> np.ndarray:
        """Scores whose softmax or sigmoid is what fastText reports, less its small offset."""
        if self.outputs.link == kernels.SOFTMAX:
            return logits
        if self.outputs.link == kernels.TREE:
            right = _log_sigmoid(logits)
            return self._sum_paths(right - logits, right)
        scores = np.empty(logits.shape)
        kernels.step_logits(logits, scores)
        return scores

    def _sum_paths(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        nodes = np.empty((len(left), 2 * self.width - 1), np.float32)
        kernels.sum_paths(self.outputs.children, left, right, nodes)
        return nodes[:, : self.width]

    def contributions(self, row: Batch, label: int) -> Contributions:
        """A word n-gram is shared between its first and last word. `</s>` is part of the bias."""
        text, labels = row.text("text").column()[0].as_py(), set(self.labels)
        words = [
            word
            for word in WORD.finditer(text)
            if not word[0].startswith(LABEL_PREFIX) and word[0].encode() not in labels
        ]
        parts = self._word_logits([word[0].encode() for word in words] + [b"</s>"])
        if self.outputs.link == kernels.TREE:
            # A label's score sums log-sigmoids along its path in the tree. Each is shared among
            # the words by the slope of its chord, from the logit of `</s>` alone to the whole.
            base, full = parts[-1].astype(np.float64), parts.sum(axis=0, dtype=np.float64)
            full = np.where(abs(full - base) < 1e-6, base + 1e-6, full)
            slope = ((_log_sigmoid(full) - _log_sigmoid(base)) / (full - base)).astype(np.float32)
            parts = self._sum_paths(parts * (slope - 1), parts * slope)
        values = parts[:-1, label].tolist()
        shares = [Share(w[0], v, "text", *w.span()) for w, v in zip(words, values, strict=True)]
        score = float(self.scores(row, 1).values[0, label])
        return Contributions(score - math.fsum(values), shares)

    def _word_logits(self, words: list[bytes]) -> np.ndarray:
        """Each word's part of the logits, which add up to those of all the words together.

        It is the mean of what the word adds when put after the words before it, and when put
        before the words after it. That counts its own features whole, and half of each word
        n-gram that it ends or starts.
        """
        offsets = np.array([0, *accumulate(len(word) + 1 for word in words)], np.int64)
        data = Utf8.of(b" ".join([*words, b""]), offsets).data

        def span(first: np.ndarray, stop: np.ndarray) -> tuple[np.ndarray, ...]:
            starts, ends = offsets.take(first, mode="clip"), offsets.take(stop, mode="clip")
            starts.flags.writeable = ends.flags.writeable = False
            return sum_spans(self.inputs, data, starts, ends, add_eos=False)

        at, reach = np.arange(len(words)), self.inputs.word_ngrams
        sums = span(at - reach + 1, at + 1)[0] - span(at - reach + 1, at)[0]
        sums += span(at, at + reach)[0] - span(at + 1, at + reach)[0]
        (count,) = span(at[:1], at[-1:] + 1)[1]
        return self._logits(sums, np.full(len(words), 2 * count))

    def strongest(self, count: int) -> list[list[tuple[str, float]]]:
        """The words that give each class its highest score when they stand alone."""
        words, step = self.inputs.words, (1 << 20) // max(self.width, self.inputs.rows.shape[1]) + 1
        data, offsets = dictionary(self.model)
        best, weights = np.empty((0, self.width), np.int64), np.empty((0, self.width))
        for start in range(0, words, step):
            part = slice(start, min(start + step, words))
            sums, counts, _ = sum_spans(self.inputs, data, offsets[part], offsets[1:][part], False)
            scores = self._logits(sums, counts)
            if self.outputs.link == kernels.TREE:
                # Log-probabilities level off at zero, so take the lead over the next best class.
                scores = self._link(scores)
                scores = scores - np.sort(scores, axis=1)[:, -2:][:, :1]
            numbers = np.broadcast_to(np.arange(start, part.stop)[:, None], scores.shape)
            best, weights = np.vstack([best, numbers]), np.vstack([weights, scores])
            order = np.argsort(-weights, axis=0, kind="stable")[:count]
            best = np.take_along_axis(best, order, axis=0)
            weights = np.take_along_axis(weights, order, axis=0)
        return [
            [(_text(self.spellings(w, w + 1)[0]), v) for w, v in zip(ws, vs, strict=True)]
            for ws, vs in zip(best.T.tolist(), weights.T.tolist(), strict=True)
        ]

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return self.model.settings, dict(self.model.arrays)

    def describe(self) -> dict[str, Any]:
        shown = "loss", "dimension", "words", "word_ngrams", "buckets", "longest_subword"
        facts = {name: self.model.settings[name] for name in shown}
        return facts | {"quantised": "input_codes" in self.model.arrays}


def sum_spans(
    inputs: InputLayer, data: np.ndarray, starts: np.ndarray, ends: np.ndarray, add_eos: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each span: the sum of its features' rows, their number, and whether any is a word's."""
    sums = np.empty((len(starts), inputs.rows.shape[1]), np.float32)
    counts, known = np.empty(len(starts), np.int64), np.empty(len(starts), bool)
    kernels.sum_texts(inputs, data, starts, ends, add_eos, sums, counts, known)
    return sums, counts, known


def _log_sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.minimum(logits, 0) - np.log(1 + np.exp(-np.minimum(abs(logits), 80)))


def _text(spelling: bytes) -> str:
    return spelling.decode("utf-8", "backslashreplace")


def restore(stored: Stored) -> FastTextScorer:
    return FastTextScorer(stored)


def open_file(path: PathLike, threads: int | None) -> Predictor:
    """A `.bin` or `.ftz` file. Its labels lose their prefix, as they do in a data file."""
    scorer = FastTextScorer(read_fasttext(path))
    names = [_text(label).removeprefix(LABEL_PREFIX) for label in scorer.labels]
    counts = scorer.model.arrays["counts"][scorer.inputs.words :].tolist()
    decision = Decision()
    if scorer.outputs.link == kernels.SIGMOID:
        several = sum(counts) > _lines_trained_on(scorer.model)
        decision = Decision("sigmoid", thresholds=(0.5,) * scorer.width * several)
    summary = {"model": "fasttext", "labels": dict(zip(names, counts, strict=True))}
    return Predictor.of(scorer, class_array(names), decision, summary, threads)


def _lines_trained_on(model: Stored) -> int:
    """The count of `</s>`, plus one for a last line with no line break."""
    return int(model.arrays["counts"][end_of_sentence(model)].sum()) + 1
