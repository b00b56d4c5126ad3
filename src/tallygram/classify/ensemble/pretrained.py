"""A frozen pretrained encoder as a member of the blend."""

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.embedding.head import USUAL_PENALTY, Regression, choose_penalty
from tallygram.classify.ensemble.stacking import Blend
from tallygram.classify.linear.fit import columns_for
from tallygram.classify.neural.encoder.train import Frozen
from tallygram.classify.scorer import Scorer, Scores
from tallygram.classify.validation import Validation
from tallygram.runtime.errors import InputError


class EncoderMember:
    optional = False

    def __init__(self, name: str, data: Dataset, threads: int) -> None:
        if not data.roles.text:
            raise InputError("A pretrained encoder needs a text column.")
        self._frozen, self._data = Frozen.of(str(name), data, threads), data
        self._embeddings, self._penalty = self._frozen.embed(data)[0], USUAL_PENALTY

    @property
    def prior_weights(self) -> dict[str, float]:
        return {"pretrained encoder": 0.5}

    def held_out_scores(self, validation: Validation, threads: int) -> Scores:
        """This also chooses the penalty."""
        data, embeddings, folds = self._data, self._embeddings, validation.folds
        if (dev := validation.dev) is not None:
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
        scores = (np.diff(scores) if columns_for(data) == 1 else scores).astype(np.float32)
        return Scores(scores[:, None], self._frozen.embed(validation.held_out)[1])

    def refit(self, blend: Blend, threads: int) -> Scorer:
        head = Regression(self._embeddings, self._data).fit(self._penalty)
        weights, bias = (blend.mixed(part * float(blend.weights[0])) for part in head[2:])
        return self._frozen.scorer(head._replace(weights=weights, bias=bias), self._data.roles)
