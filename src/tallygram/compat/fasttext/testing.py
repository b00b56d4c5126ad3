"""Precision and recall on a file of labelled lines, counted as fastText counts them."""

from typing import NamedTuple

import numpy as np

from tallygram.compat.fasttext.files import line_blocks
from tallygram.compat.fasttext.ranking import Ranker
from tallygram.io.atomic import PathLike
from tallygram.io.lines import Block
from tallygram.runtime.parallel import ordered_map


class LabelCounts(NamedTuple):
    """Over the lines that have a known label. The arrays have a number for each label."""

    lines: int
    predicted: np.ndarray
    true: np.ndarray
    correct: np.ndarray

    def overall(self) -> tuple[int, float, float]:
        """The lines, the precision and the recall."""
        predicted, true, correct = (int(counts.sum()) for counts in self[1:])
        return self.lines, _ratio(correct, predicted), _ratio(correct, true)

    def by_label(self) -> list[dict[str, float]]:
        rows = zip(self.predicted.tolist(), self.true.tolist(), self.correct.tolist(), strict=True)
        return [
            {
                "precision": _ratio(correct, predicted),
                "recall": _ratio(correct, true),
                "f1score": _ratio(2 * correct, predicted + true),
            }
            for predicted, true, correct in rows
        ]


def count_labels(ranker: Ranker, path: PathLike, k: int, threshold: float) -> LabelCounts:
    k, width = ranker.checked(k), len(ranker.spellings)
    numbers = {spelling: number for number, spelling in enumerate(ranker.spellings)}

    def count(block: Block) -> tuple[int, np.ndarray]:
        """Each pair of a line and a label is the number `line * width + label`."""
        true = np.array(
            [
                line * width + numbers[word]
                for line, text in enumerate(ranker.cleaned(block.data).split(b"\n"))
                for word in ranker.label_word.findall(text)
                if word in numbers
            ],
            np.int64,
        )
        lines = np.unique(true // width)
        labels = np.vstack([part.labels[:, :k] for part in ranker.block(block, k, threshold)])[
            lines
        ]
        predicted = (lines[:, None] * width + labels)[labels >= 0]
        pairs = predicted, true, predicted[np.isin(predicted, true)]
        return len(lines), np.array([np.bincount(p % width, minlength=width) for p in pairs])

    lines, totals = 0, np.zeros((3, width), np.int64)
    for more, counts in ordered_map(count, line_blocks(path), ranker.predictor.threads):
        lines, totals = lines + more, totals + counts
    return LabelCounts(lines, *totals)


def _ratio(part: int, whole: int) -> float:
    return part / whole if whole else float("nan")
