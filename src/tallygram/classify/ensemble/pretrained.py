"""A frozen pretrained encoder as a member of the blend."""

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.embedding.head import USUAL_PENALTY, Regression, choose_penalty
from tallygram.classify.ensemble.scorer import BlendedScorer
from tallygram.classify.ensemble.stacking import Blend
from tallygram.classify.linear.fit import columns_for
from tallygram.classify.neural.encoder.train import Frozen
from tallygram.classify.scorer import Scorer
from tallygram.runtime.errors import InputError


class EncoderMember:
    def __init__(self, name: str, data: Dataset, threads: int) -> None:
        if not data.roles.text:
            raise InputError("A pretrained encoder needs a text column.")
        self._frozen, self._data = Frozen.of(str(name), data, threads), data
        self._embeddings, self._penalty = self._frozen.embed(data)[0], USUAL_PENALTY

    def held_out_scores(self, folds: np.ndarray, dev: Dataset | None) -> np.ndarray:
        """Rows by columns, for the dev rows or else the folds. This also chooses the penalty."""
        data, embeddings = self._data, self._embeddings
        if dev is not None:
            trials = [(Regression(embeddings, data), self._frozen.embed(dev)[0])]
            self._penalty, scores = choose_penalty(trials, dev)
        else:
            held = [folds == fold for fold in range(folds.max() + 1)]
            trials = [
                (Regression(embeddings[~own], data.select(~own)), embeddings[own]) for own in held
            ]
            rows = np.concatenate(list(map(np.flatnonzero, held)))
            self._penalty, scores = choose_penalty(trials, data.select(rows))
            scores = scores[np.argsort(rows)]
        return (np.diff(scores) if columns_for(data) == 1 else scores).astype(np.float32)

    def known(self, rows: Dataset) -> np.ndarray:
        return self._frozen.embed(rows)[1]

    def beside(self, linear: Scorer, blend: Blend) -> Scorer:
        """The encoder is the blend's last member."""
        head = Regression(self._embeddings, self._data).fit(self._penalty)
        weights, bias = (blend.mixed(part * float(blend.weights[-1])) for part in head[2:])
        head = head._replace(weights=weights, bias=bias)
        return BlendedScorer(linear, self._frozen.scorer(head, self._data.roles))
