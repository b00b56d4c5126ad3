"""A frozen pretrained encoder as a member of the blend."""

import numpy as np

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.embedding.frozen import FrozenEncoder
from tallygram.classify.embedding.regression import USUAL_PENALTY, Regression, choose_penalty
from tallygram.classify.ensemble.stacking import Blend
from tallygram.classify.linear.fit import columns_for
from tallygram.classify.neural.encoder.scorer import EncoderScorer
from tallygram.classify.scorer import Scorer, Scores
from tallygram.classify.validation import Validation
from tallygram.io.roles import Roles


class EncoderMember:
    optional = False

    def __init__(self, name: str, data: Dataset, threads: int) -> None:
        self._frozen, self._data = FrozenEncoder.of(name, data, threads), data
        self._embeddings, self._penalty = self._frozen.embed(data)[0], USUAL_PENALTY

    @property
    def prior_weights(self) -> dict[str, float]:
        return {"pretrained encoder": 0.5}

    def held_out_scores(self, validation: Validation, threads: int) -> Scores:
        """This also chooses the penalty."""
        data = self._data
        self._penalty, scores = choose_penalty(self._frozen, validation, threads)
        scores = (np.diff(scores) if columns_for(data) == 1 else scores).astype(np.float32)
        return Scores(scores[:, None], self._frozen.embed(validation.held_out)[1])

    def refit(self, blend: Blend, threads: int) -> Scorer:
        head = Regression(self._embeddings, self._data).fit(self._penalty)
        weights, bias = (blend.mixed(part * float(blend.weights[0])) for part in head[2:])
        head = head._replace(weights=weights, bias=bias)
        return EncoderScorer(self._frozen.embedder, head, Roles(self._data.roles.text))
