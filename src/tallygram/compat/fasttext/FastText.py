"""fastText's model class, under the names that programs import."""

import os
from functools import cached_property
from typing import Any

import numpy as np

import tallygram
from tallygram.classify.fasttext.file import write_fasttext
from tallygram.classify.fasttext.kernels import InputLayer
from tallygram.classify.fasttext.scorer import WORD, FastTextScorer, sum_spans
from tallygram.classify.fasttext.tables import input_layer
from tallygram.classify.predictor import Predictor
from tallygram.compat.fasttext.binding import NativeModel, predict_list
from tallygram.compat.fasttext.ranking import ONE_LINE, ranker_for
from tallygram.compat.fasttext.testing import count_labels
from tallygram.compat.fasttext.training import bind_arguments, quantised, train
from tallygram.io.atomic import PathLike
from tallygram.io.container import write_model
from tallygram.io.utf8 import Utf8
from tallygram.runtime.errors import InputError

EOS = "</s>"


class _FastText:
    """A classifier from fastText or from Tallygram, with fastText's methods.

    Parameters
    ----------
    model_path : path or Predictor
        A supervised fastText model, or a Tallygram classifier of plain text.
    threads : int, optional
        For lists and files. By default, all cores.

    Attributes
    ----------
    predictor : Predictor
        The same model, as `tg.load` gives it.
    f : NativeModel
        The calls of fastText's inner object.

    Examples
    --------
    >>> from tallygram.compat.fasttext.FastText import _FastText
    >>> _FastText(tg.NaiveBayes().fit(["good", "bad"], ["yes", "no"])).labels
    ['__label__no', '__label__yes']
    """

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
        self.predictor, self.ranker = predictor, ranker_for(predictor)
        self.f = NativeModel(self.ranker)
        self._fasttext = (
            predictor.scorer_ if isinstance(predictor.scorer_, FastTextScorer) else None
        )
        for stale in ("labels", "words", "_unprojected"):
            vars(self).pop(stale, None)

    def predict(
        self,
        text: str | list[str],
        k: int = 1,
        threshold: float = 0.0,
        on_unicode_error: str = "strict",
    ) -> tuple[Any, Any]:
        """The likeliest labels of a line, or of each line of a list.

        Parameters
        ----------
        text : str or list of str
            Without line breaks.
        k : int
            The most labels to give; -1 for all.
        threshold : float
            The least probability.
        on_unicode_error : str
            How to decode a label that is not UTF-8, as for `bytes.decode`.

        Returns
        -------
        labels, probabilities
            A tuple and an array, best first. For a list, a list of each.

        Examples
        --------
        >>> from tallygram.compat import fasttext
        >>> model = fasttext.load_model(tg.NaiveBayes().fit(["good", "bad"], ["yes", "no"]))
        >>> model.predict("good")
        (('__label__yes',), array([0...]))
        """
        names = self.f.names[on_unicode_error]
        if k != 1:
            k = self.ranker.checked(k)
        if not isinstance(text, str):
            return predict_list(self.ranker, list(text), k, float(threshold), names)
        if "\n" in text:
            raise InputError(ONE_LINE)
        data = text.encode("utf-8", "replace")
        values, labels, count = self.ranker.line(data, True, k, float(threshold))
        if count == 1:
            return (names[labels.item(0)],), values[0, :1]
        return tuple(names[labels[0, :count]].tolist()), values[0, :count]

    def test(self, path: PathLike, k: int = 1, threshold: float = 0.0) -> tuple[int, float, float]:
        r"""Score a file of labelled lines.

        Parameters
        ----------
        path : path
        k, threshold
            As for `predict`.

        Returns
        -------
        lines, precision, recall
            Over the lines that have a known label.

        Examples
        --------
        >>> from tallygram.compat import fasttext
        >>> model = fasttext.load_model(tg.NaiveBayes().fit(["good", "bad"], ["yes", "no"]))
        >>> with open("test.txt", "w") as file:
        ...     print("__label__yes good\n__label__yes bad", file=file)
        >>> model.test("test.txt")
        (2, 0.5, 0.5)
        """
        return count_labels(self.ranker, path, k, float(threshold)).overall()

    def test_label(
        self, path: PathLike, k: int = 1, threshold: float = 0.0
    ) -> dict[str, dict[str, float]]:
        """Score a file of labelled lines, label by label.

        Parameters
        ----------
        path : path
        k, threshold
            As for `predict`.

        Returns
        -------
        dict
            Each label's precision, recall and F1, which are NaN where nothing defines them.

        Examples
        --------
        >>> from tallygram.compat import fasttext
        >>> model = fasttext.load_model(tg.NaiveBayes().fit(["good", "bad"], ["yes", "no"]))
        >>> with open("test.txt", "w") as file:
        ...     print("__label__yes good", file=file)
        >>> model.test_label("test.txt")["__label__yes"]
        {'precision': 1.0, 'recall': 1.0, 'f1score': 1.0}
        """
        scores = count_labels(self.ranker, path, k, float(threshold)).by_label()
        return dict(zip(self.labels, scores, strict=True))

    @cached_property
    def labels(self) -> list[str]:
        """The labels, with their prefix."""
        return self.get_labels()

    def get_labels(self, include_freq: bool = False, on_unicode_error: str = "strict") -> Any:
        """The labels, with their prefix.

        Parameters
        ----------
        include_freq : bool
            Also give how often each occurred in training.
        on_unicode_error : str
            As for `predict`.

        Returns
        -------
        list of str, or that and an array

        Examples
        --------
        >>> from tallygram.compat import fasttext
        >>> model = fasttext.load_model(tg.NaiveBayes().fit(["good", "bad"], ["yes", "no"]))
        >>> model.get_labels(include_freq=True)
        (['__label__no', '__label__yes'], array([1, 1]))
        """
        labels = self.f.names[on_unicode_error].tolist()
        if not include_freq:
            return labels
        counts = self.predictor.summary_["labels"]
        return labels, np.array([counts[str(name)] for name in self.predictor.classes_.tolist()])

    @cached_property
    def words(self) -> list[str]:
        """What `get_words` gives."""
        return self.get_words()

    def get_words(self, include_freq: bool = False, on_unicode_error: str = "strict") -> Any:
        """The words. A model of Tallygram's can spell only its strongest features.

        Parameters
        ----------
        include_freq : bool
            Also give how often each occurred in training. Tallygram's models give zeros.
        on_unicode_error : str
            As for `predict`.

        Returns
        -------
        list of str, or that and an array

        Examples
        --------
        >>> from tallygram.compat import fasttext
        >>> model = fasttext.load_model(tg.NaiveBayes().fit(["good", "bad"], ["yes", "no"]))
        >>> "good" in model.get_words()
        True
        """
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
        """The length of a sentence vector.

        Returns
        -------
        int

        Examples
        --------
        >>> from tallygram.compat import fasttext
        >>> model = fasttext.load_model(tg.NaiveBayes().fit(["good", "bad"], ["yes", "no"]))
        >>> model.get_dimension()
        2
        """
        if self._fasttext:
            return self._fasttext.model.settings["dimension"]
        return len(self.ranker.spellings)

    @cached_property
    def _unprojected(self) -> InputLayer:
        assert self._fasttext
        whole = self._fasttext.inputs.rows.shape[1] == self.get_dimension()
        return self._fasttext.inputs if whole else input_layer(self._fasttext.model)

    def get_sentence_vector(self, text: str) -> np.ndarray:
        """The mean of a line's input rows; from Tallygram's models, each label's score.

        Parameters
        ----------
        text : str
            Without line breaks.

        Returns
        -------
        ndarray of float32

        Examples
        --------
        >>> from tallygram.compat import fasttext
        >>> model = fasttext.load_model(tg.NaiveBayes().fit(["good", "bad"], ["yes", "no"]))
        >>> model.get_sentence_vector("good").shape
        (2,)
        """
        if "\n" in text:
            raise InputError(ONE_LINE)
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
        """Shrink the model in place: one of fastText's to an eighth, one of Tallygram's to a third.

        Parameters
        ----------
        cutoff : int
            Keep only this many of a fastText model's words and n-grams. A model of Tallygram's
            becomes no larger than that would leave one of fastText's default dimension.
        input, qout, retrain, epoch, lr, thread, verbose, dsub, qnorm
            Accepted, with no meaning.

        Examples
        --------
        >>> from tallygram.compat import fasttext
        >>> tg.MaxEnt().fit(tg.read("examples/tickets.csv")).save("tickets.tgm")
        >>> model = fasttext.load_model("tickets.tgm")
        >>> model.quantize()
        >>> model.is_quantized()
        True
        """
        if not self.is_quantized():
            self._use(quantised(self.predictor, cutoff, retrain))

    def is_quantized(self) -> bool:
        """Whether the weights have been shrunk.

        Returns
        -------
        bool

        Examples
        --------
        >>> from tallygram.compat import fasttext
        >>> model = fasttext.load_model(tg.NaiveBayes().fit(["good", "bad"], ["yes", "no"]))
        >>> model.is_quantized()
        False
        """
        return bool(self.predictor.info().get("quantised"))

    def save_model(self, path: PathLike) -> None:
        """Write the model. fastText can read it only if fastText trained it.

        Parameters
        ----------
        path : path
            A model of fastText's is written in its format, unless this ends in `.tgm`. Any other
            is written in Tallygram's, whatever the name.

        Examples
        --------
        >>> from tallygram.compat import fasttext
        >>> model = fasttext.load_model(tg.NaiveBayes().fit(["good", "bad"], ["yes", "no"]))
        >>> model.save_model("model.bin")
        """
        if self._fasttext and not os.fspath(path).endswith(".tgm"):
            write_fasttext(path, self._fasttext.model)
        else:
            write_model(path, self.predictor.stored())


def load_model(path: PathLike | Predictor, threads: int | None = None) -> _FastText:
    """Open a supervised fastText model, or a Tallygram classifier.

    Parameters
    ----------
    path : path or Predictor
    threads : int, optional
        For lists and files. By default, all cores.

    Returns
    -------
    _FastText

    Examples
    --------
    >>> from tallygram.compat import fasttext
    >>> tg.NaiveBayes().fit(["good", "bad"], ["yes", "no"]).save("model.tgm")
    >>> fasttext.load_model("model.tgm").predict("bad")[0]
    ('__label__no',)
    """
    return _FastText(path, threads)


def train_supervised(*arguments: Any, **named: Any) -> _FastText:
    r"""Train a `tallygram.Classifier` on a file of labelled lines.

    Parameters
    ----------
    *arguments, **named
        fastText's. Those that count are `input`, `label`, `minCountLabel`, `seed`, `thread`,
        `autotuneValidationFile` and `autotuneModelSize`; the classifier tunes the rest itself.

    Returns
    -------
    _FastText

    Examples
    --------
    >>> from tallygram.compat import fasttext
    >>> with open("train.txt", "w") as file:
    ...     print("__label__yes love it\n__label__no hate it", file=file)
    >>> fasttext.train_supervised("train.txt").predict("love")[0]
    ('__label__yes',)
    """
    settings = bind_arguments(arguments, named)
    model = _FastText(train(settings))
    vars(model).update(settings)
    return model


def tokenize(text: str) -> list[str]:
    r"""Words as fastText splits them. A line break is the word `</s>`.

    Parameters
    ----------
    text : str

    Returns
    -------
    list of str

    Examples
    --------
    >>> from tallygram.compat import fasttext
    >>> fasttext.tokenize("Hello, world\n")
    ['Hello,', 'world', '</s>']
    """
    return WORD.findall(text.replace("\n", f" {EOS} "))
