"""A multi-layer perceptron over sparse features, and its scorer."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tallygram.classify.embedding.ragged import Ragged
from tallygram.classify.linear.scorer import feature_shares
from tallygram.classify.neural.backend import torch_threads
from tallygram.classify.neural.network import (
    Dense,
    Network,
    TorchScorer,
    load_weights,
    stored_sizes,
    weights_of,
)
from tallygram.classify.neural.options import MAX_UNITS
from tallygram.classify.neural.sparse import SparseProduct
from tallygram.classify.scorer import Contributions
from tallygram.io.batch import Batch
from tallygram.io.container import Stored
from tallygram.text.featuriser import CsrRows, Featuriser

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "leaky-relu": partial(functional.leaky_relu, negative_slope=0.1),
    "elu": functional.elu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "maxout": lambda values: torch.maximum(*values.chunk(2, 1)),
    "none": lambda values: values,
}
_PATH_STEPS = 128


def layer_sizes(hidden: Sequence[int], activation: str, classes: int) -> list[int]:
    """The outputs of each linear layer. A maxout unit is the larger of two."""
    return [*(int(units) * (2 if activation == "maxout" else 1) for units in hidden), classes]


class Perceptron(Network):
    """`table` and `bias` are the first layer, with a row of `table` for each feature."""

    def __init__(self, features: int, hidden: Sequence[int], activation: str, classes: int) -> None:
        super().__init__()
        self.hidden, self.activation = list(map(int, hidden)), activation
        self.activate = _ACTIVATIONS[activation]
        first, *others = layer_sizes(hidden, activation, classes)
        self.table = nn.Parameter(torch.empty(features, first))
        self.bias = nn.Parameter(torch.zeros(first))
        self.layers = nn.ModuleList(map(Dense, self.hidden, others))

    def capped(self) -> list[Tensor]:
        return [layer.get_parameter("weight") for layer in self.layers] or [self.table.T]

    def forward(self, rows: Ragged) -> Tensor:
        return self.from_products(self.products(rows))

    def products(self, rows: Ragged) -> Tensor:
        rows.check(len(self.table))
        if self.fused:
            return SparseProduct.apply(self.table, rows)
        arrays = rows.ids, rows.offsets[:-1], rows.values
        ids, starts, values = (torch.from_numpy(array).to(self.device) for array in arrays)
        return functional.embedding_bag(
            ids, self.table, starts, mode="sum", per_sample_weights=values
        )

    def from_products(self, products: Tensor) -> Tensor:
        values = products + self.bias
        for layer in self.layers:
            values = layer(self.dropped(self.activate(values)))
        return values


def ragged(rows: CsrRows) -> Ragged:
    return Ragged(rows.ids.astype(np.int64), rows.offsets, rows.values)


class MLPScorer(TorchScorer):
    kind = "mlp"

    def __init__(self, module: Perceptron, featuriser: Featuriser, width: int) -> None:
        self.module, self.featuriser, self.width = module, featuriser, width
        self.roles = featuriser.roles

    def encode(self, batch: Batch) -> Ragged:
        return ragged(self.featuriser.rows(batch))

    def known(self, rows: Ragged) -> np.ndarray:
        return self.featuriser.known([CsrRows(rows.ids, np.empty(0), rows.offsets)])

    def contributions(self, row: Batch, label: int) -> Contributions:
        """Integrated gradients, from a row with no features to this one."""
        with torch_threads(1), torch.enable_grad():
            products = self.module.products(self.encode(row)).detach()
            score = self.module.from_products(products)[0, label].item()
            path = products * (torch.arange(_PATH_STEPS)[:, None] + 0.5) / _PATH_STEPS
            scores = self.module.from_products(path.requires_grad_())[:, label]
            gradients = torch.autograd.grad(scores.mean(), path)[0].sum(0).numpy()
        table = self.module.table.detach().numpy()
        shares = feature_shares(self.featuriser, row, lambda ids: table[ids] @ gradients)
        return Contributions(score - math.fsum(share.share for share in shares), shares)

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings, arrays = self.featuriser.stored()
        return settings | self._shape(), arrays | weights_of(self.module)

    def describe(self) -> dict[str, Any]:
        features = {"features": self.featuriser.size, "blocks": self.featuriser.describe()}
        return self._shape() | features

    def _shape(self) -> dict[str, Any]:
        return {"hidden": self.module.hidden, "activation": self.module.activation}


def restore(stored: Stored) -> MLPScorer:
    featuriser, settings = Featuriser.restore(stored), stored.settings
    hidden, width = stored_sizes(settings["hidden"], "layers", MAX_UNITS), len(settings["classes"])
    with torch.device("meta"):
        module = Perceptron(featuriser.size, hidden, settings["activation"], width)
    load_weights(module, stored)
    return MLPScorer(module, featuriser, width)
