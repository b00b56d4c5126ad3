"""`model.f`: in fastText, the C++ object, which programs call to get round its NumPy 2 fault."""

from typing import Any

import numpy as np

from tallygram.compat.fasttext.ranking import Ranker


class _DecodedLabels(dict[str, np.ndarray]):
    """The labels as strings, for each way of treating bytes that are not UTF-8."""

    def __init__(self, spellings: list[bytes]) -> None:
        self._spellings = spellings

    def __missing__(self, errors: str) -> np.ndarray:
        self[errors] = np.array(
            [label.decode("utf-8", errors) for label in self._spellings], object
        )
        return self[errors]


class NativeModel:
    r"""The predicting calls of fastText's inner object, as `model.f`.

    Examples
    --------
    >>> from tallygram.compat import fasttext
    >>> model = fasttext.load_model(tg.NaiveBayes().fit(["good", "bad"], ["yes", "no"]))
    >>> model.f.predict("good\n", 1, 0.0, "strict")
    [(0..., '__label__yes')]
    """

    def __init__(self, ranker: Ranker) -> None:
        self._ranker, self.names = ranker, _DecodedLabels(ranker.spellings)

    def predict(
        self, text: str | bytes, k: int, threshold: float, on_unicode_error: str
    ) -> list[tuple[float, str]]:
        r"""The likeliest labels of a text's first line.

        Parameters
        ----------
        text : str or bytes
            As in fastText, only a line break gives it the feature `</s>` that training saw.
        k, threshold, on_unicode_error
            As for the model's `predict`.

        Returns
        -------
        list of (probability, label)

        Examples
        --------
        >>> from tallygram.compat import fasttext
        >>> model = fasttext.load_model(tg.NaiveBayes().fit(["good", "bad"], ["yes", "no"]))
        >>> [label for _, label in model.f.predict("good\n", -1, 0.0, "strict")]
        ['__label__yes', '__label__no']
        """
        data = text.encode("utf-8", "replace") if isinstance(text, str) else bytes(text)
        line, ended, _ = data.partition(b"\n")
        asked = bool(ended), self._ranker.checked(k), float(threshold)
        values, labels, count = self._ranker.line(line, *asked)
        names = self.names[on_unicode_error][labels[0, :count]]
        return list(zip(values[0, :count].tolist(), names.tolist(), strict=True))

    def multilinePredict(
        self, lines: list[str], k: int, threshold: float, on_unicode_error: str
    ) -> tuple[list[list[str]], list[np.ndarray]]:
        r"""`predict` for each of a list.

        Parameters
        ----------
        lines : list of str
        k, threshold, on_unicode_error
            As for the model's `predict`.

        Returns
        -------
        labels, probabilities
            A list and an array for each line.

        Examples
        --------
        >>> from tallygram.compat import fasttext
        >>> model = fasttext.load_model(tg.NaiveBayes().fit(["good", "bad"], ["yes", "no"]))
        >>> model.f.multilinePredict(["good\n", "bad\n"], 1, 0.0, "strict")[0]
        [['__label__yes'], ['__label__no']]
        """
        if all(line.endswith("\n") and line.count("\n") == 1 for line in lines):
            asked = self._ranker.checked(k), float(threshold), self.names[on_unicode_error]
            return predict_list(self._ranker, [line[:-1] for line in lines], *asked)
        rows = [self.predict(line, k, threshold, on_unicode_error) for line in lines]
        values = [np.array([value for value, _ in row], np.float32) for row in rows]
        return [[label for _, label in row] for row in rows], values


def predict_list(
    ranker: Ranker, texts: list[str], k: int, threshold: float, names: np.ndarray
) -> tuple[list[list[str]], list[np.ndarray]]:
    """In the shape that fastText returns, with as few steps of Python as can be for each line."""
    all_labels: list[Any] = []
    all_values: list[np.ndarray] = []
    for values, labels, shortest in ranker.texts(texts, k, threshold) if texts else ():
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
