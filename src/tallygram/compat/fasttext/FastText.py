"""fastText's model class, under the names that programs import."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

import tallygram
from tallygram.classify.fasttext.kernels import InputLayer
from tallygram.classify.fasttext.scorer import WORD, FastTextScorer, sum_spans
from tallygram.classify.fasttext.tables import input_layer
from tallygram.classify.predictor import Predictor
from tallygram.compat.fasttext.ranking import rank_lines
from tallygram.compat.fasttext.training import bind_arguments, labelled_lines, train
from tallygram.io.atomic import PathLike
from tallygram.io.container import stored_size
from tallygram.io.frames import blocks
from tallygram.io.labels import LABEL_PREFIX
from tallygram.io.utf8 import Utf8
from tallygram.runtime.errors import InputError
from tallygram.runtime.jit.direct import direct
from tallygram.runtime.notes import note
from tallygram.runtime.parallel import ordered_map

EOS = "</s>"

_ONE_LINE = "predict processes one line at a time (remove '\\n')"
_NO_ENDS = np.empty(0, np.int64)
_BLOCK_BYTES = 1 << 17
_BLOCK_RESULTS = 1 << 12


class _FastText:
    """A classifier from fastText or from Tallygram. `predictor` is the same, as `tg.load` gives."""

    def __init__(self, model_path: PathLike | Predictor, threads: int | None = None) -> None:
        if isinstance(model_path, Predictor):
            self._use(model_path)
            return
        if not os.path.isfile(model_path):
            raise InputError(f"{model_path} cannot be opened for loading!")
        model = tallygram.load(model_path, threads)
        if not (isinstance(model, Predictor) and model.scorer_.roles.only_text):
            raise InputError(f"{model_path} is not a classifier of plain text.")
        self._use(model)

    def __reduce__(self) -> tuple[Any, ...]:
        return _FastText, (self.predictor,)

    def _use(self, predictor: Predictor) -> None:
        self.predictor, scorer = predictor, predictor.scorer_
        self._prefix = predictor.summary_.get("label_prefix", LABEL_PREFIX)
        self._fasttext = scorer if isinstance(scorer, FastTextScorer) else None
        if isinstance(scorer, FastTextScorer):
            self._spellings = scorer.labels
            self._scratch = scorer.inputs.rows.shape[1] + 2 * scorer.width
            layers, results = (scorer.inputs, scorer.outputs), self._results(1, 1)
            self._rank = partial(direct(rank_lines, *layers, b"", _NO_ENDS, 0.0, *results), *layers)
        else:
            self._spellings = [f"{self._prefix}{c}".encode() for c in predictor.classes_.tolist()]
        self._names: dict[str, np.ndarray] = {}
        for stale in ("labels", "words", "_unprojected"):
            vars(self).pop(stale, None)

    def _results(self, rows: int, k: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        shape = rows, k + 1
        return np.empty(self._scratch, np.float32), np.empty(shape), np.empty(shape, np.int64)

    def _decoded(self, errors: str) -> np.ndarray:
        names = [label.decode("utf-8", errors) for label in self._spellings]
        self._names[errors] = np.array(names, object)
        return self._names[errors]

    def predict(
        self,
        text: str | list[str],
        k: int = 1,
        threshold: float = 0.0,
        on_unicode_error: str = "strict",
    ) -> tuple[Any, Any]:
        """The `k` likeliest labels (all, for -1) and their probabilities, of a line or of each."""
        if (names := self._names.get(on_unicode_error)) is None:
            names = self._decoded(on_unicode_error)
        if k == -1 or k > len(names):
            k = len(names)
        elif k < 1:
            raise InputError("k needs to be 1 or higher!")
        if not isinstance(text, str):
            return self._predict_lines(list(text), k, float(threshold), names)
        if "\n" in text:
            raise InputError(_ONE_LINE)
        if self._fasttext:
            scratch, values, labels = self._results(1, k)
            data = text.encode("utf-8", "replace")
            held = self._rank(data, _NO_ENDS, float(threshold), scratch, values, labels)
        else:
            values, labels, held = self._rank_own([text], k, threshold)
        if held == 1:
            return (names[labels.item(0)],), values[0, :1]
        return tuple(names[labels[0, :held]].tolist()), values[0, :held]

    def _rank_own(self, texts: list[str], k: int, least: float) -> tuple[Any, Any, int]:
        """What `rank_lines` gives, for a model that Tallygram trained."""
        probabilities = self.predictor.predict_proba(texts)
        if k == 1:
            labels = probabilities.argmax(axis=1)[:, None]
        else:
            labels = np.argsort(-probabilities, axis=1, kind="stable")[:, :k]
        values = probabilities[np.arange(len(texts))[:, None], labels]
        if least <= 0:
            return values, labels, k
        labels[values < least] = -1
        return values, labels, int((labels >= 0).sum(axis=1).min())

    def _rank_fasttext(self, texts: list[str], k: int, least: float) -> tuple[Any, Any, int]:
        data = "\n".join(texts).encode("utf-8", "replace")
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")).astype(np.int64)
        if len(ends) >= len(texts):
            raise InputError(_ONE_LINE)
        scratch, values, labels = self._results(len(texts), k)
        return values, labels, self._rank(data, ends, least, scratch, values, labels)

    def _predict_lines(
        self, texts: list[str], k: int, threshold: float, names: np.ndarray
    ) -> tuple[list[list[str]], list[np.ndarray]]:
        if not texts:
            return [], []
        ranked: Iterator[tuple[Any, Any, int]]
        if self._fasttext:
            parts = blocks(texts, _BLOCK_BYTES, _BLOCK_RESULTS // k + 1)
            rank = partial(self._rank_fasttext, k=k, least=threshold)
            ranked = ordered_map(rank, parts, self.predictor.threads)
        elif any("\n" in text for text in texts):
            raise InputError(_ONE_LINE)
        else:
            parts = blocks(texts, _BLOCK_BYTES << 7, (_BLOCK_RESULTS << 10) // len(names) + 1)
            ranked = (self._rank_own(part, k, threshold) for part in parts)
        all_labels, all_values = [], []
        for values, labels, shortest in ranked:
            if shortest == k:
                all_labels += names[labels[:, :k]].tolist()
                all_values += list(values[:, :k].astype(np.float32))
                continue
            kept = labels[:, :k] >= 0
            found, ends = names[labels[:, :k][kept]].tolist(), kept.sum(axis=1).cumsum().tolist()
            spans = list(map(slice, [0, *ends], ends))
            all_labels += map(found.__getitem__, spans)
            all_values += map(values[:, :k][kept].astype(np.float32).__getitem__, spans)
        return all_labels, all_values

    def _count_outcomes(
        self, path: PathLike, k: int, threshold: float
    ) -> tuple[int, list[Counter[str]]]:
        """The lines with a known label; and by label, the predicted, the true and the correct."""
        known, lines = set(self.labels), 0
        predicted, true, correct = Counter[str](), Counter[str](), Counter[str]()
        prefix = self._prefix
        if not all(label.startswith(prefix) for label in known):
            # fastText does not store the prefix, and finds these labels by their spelling alone.
            prefix = os.path.commonprefix(self.labels)  # noqa: RUF071
        for texts, labels in labelled_lines(path, prefix):
            if self._fasttext and prefix != LABEL_PREFIX:
                unknown = ([label for label in row if label not in known] for row in labels)
                texts = [" ".join([*row, text]) for row, text in zip(unknown, texts, strict=True)]
            for guesses, row in zip(self.predict(texts, k, threshold)[0], labels, strict=True):
                if row := [label for label in row if label in known]:
                    lines += 1
                    predicted.update(guesses)
                    true.update(row)
                    correct.update(label for label in guesses if label in row)
        return lines, [predicted, true, correct]

    def test(self, path: PathLike, k: int = 1, threshold: float = 0.0) -> tuple[int, float, float]:
        """The number of lines with a known label, and the precision and recall at `k`."""
        lines, outcomes = self._count_outcomes(path, k, threshold)
        predicted, true, correct = (counts.total() for counts in outcomes)
        return lines, _ratio(correct, predicted), _ratio(correct, true)

    def test_label(
        self, path: PathLike, k: int = 1, threshold: float = 0.0
    ) -> dict[str, dict[str, float]]:
        """Each label's precision, recall and F1, which are NaN where nothing defines them."""
        _, (predicted, true, correct) = self._count_outcomes(path, k, threshold)
        return {
            label: {
                "precision": _ratio(correct[label], predicted[label]),
                "recall": _ratio(correct[label], true[label]),
                "f1score": _ratio(2 * correct[label], predicted[label] + true[label]),
            }
            for label in self.labels
        }

    @cached_property
    def labels(self) -> list[str]:
        return self.get_labels()

    def get_labels(self, include_freq: bool = False, on_unicode_error: str = "strict") -> Any:
        labels = self._decoded(on_unicode_error).tolist()
        if not include_freq:
            return labels
        counts = self.predictor.summary_["labels"]
        return labels, np.array([counts[str(name)] for name in self.predictor.classes_.tolist()])

    @cached_property
    def words(self) -> list[str]:
        return self.get_words()

    def get_words(self, include_freq: bool = False, on_unicode_error: str = "strict") -> Any:
        """A model of Tallygram's keeps only its strongest features' spelling, and no counts."""
        if self._fasttext:
            spellings = self._fasttext.spellings(0, self._fasttext.inputs.words)
            words = [word.decode("utf-8", on_unicode_error) for word in spellings]
            counts = self._fasttext.model.arrays["counts"][: len(words)].copy()
        else:
            strongest = self.predictor.strongest_features(1000).values()
            words = list({name: 0 for features in strongest for name, _ in features})
            counts = np.zeros(len(words), np.int64)
        return (words, counts) if include_freq else words

    def get_dimension(self) -> int:
        """The length of a sentence vector."""
        return (
            self._fasttext.model.settings["dimension"] if self._fasttext else len(self._spellings)
        )

    @cached_property
    def _unprojected(self) -> InputLayer:
        assert self._fasttext
        whole = self._fasttext.inputs.rows.shape[1] == self.get_dimension()
        return self._fasttext.inputs if whole else input_layer(self._fasttext.model)

    def get_sentence_vector(self, text: str) -> np.ndarray:
        """The mean of a line's input rows; from Tallygram's models, each label's score."""
        if "\n" in text:
            raise InputError(_ONE_LINE)
        if not self._fasttext:
            return self.predictor.scores([text]).values[0].astype(np.float32)
        if EOS in text:
            words = WORD.findall(f"{text} {EOS}")
            text = " ".join(words[: words.index(EOS)])
        data, offsets = Utf8.of_text(text)
        sums, counts, _ = sum_spans(self._unprojected, data, offsets[:1], offsets[1:], add_eos=True)
        return sums[0] / np.float32(max(counts[0], 1))

    def quantize(
        self,
        input: PathLike | None = None,
        qout: bool = False,
        cutoff: int = 0,
        retrain: bool = False,
        epoch: int | None = None,
        lr: float | None = None,
        thread: int | None = None,
        verbose: int | None = None,
        dsub: int = 2,
        qnorm: bool = False,
    ) -> None:
        """Shrink a model that Tallygram trained, in place. The arguments have no meaning."""
        if self.is_quantized():
            return
        if self._fasttext:
            raise InputError(
                "Only a model that Tallygram trained can be quantised. Train it again with "
                "train_supervised, or quantise this one with fastText."
            )
        size = stored_size(self.predictor.stored())
        try:
            self._use(tallygram.shrink(self.predictor, size // 3))
        except InputError as error:  # A tiny model is mostly header.
            note(f"The model stays as it is, at {size:,} bytes. {error}")

    def is_quantized(self) -> bool:
        return bool(self.predictor.info().get("quantised"))

    def save_model(self, path: PathLike) -> None:
        """Write Tallygram's own format, whatever the name. fastText cannot read it."""
        self.predictor.save(path)


def _ratio(part: int, whole: int) -> float:
    return part / whole if whole else float("nan")


def load_model(path: PathLike, threads: int | None = None) -> _FastText:
    """Open a supervised fastText model, or a Tallygram classifier. Lists use `threads` threads."""
    return _FastText(path, threads)


def train_supervised(*arguments: Any, **named: Any) -> _FastText:
    """Train a `tallygram.Classifier` on a file of labelled lines. Takes fastText's arguments."""
    settings = bind_arguments(arguments, named)
    model = _FastText(train(settings))
    vars(model).update(settings)
    return model


def tokenize(text: str) -> list[str]:
    """Words as fastText splits them. A line break is the word `</s>`."""
    return WORD.findall(text.replace("\n", f" {EOS} "))
