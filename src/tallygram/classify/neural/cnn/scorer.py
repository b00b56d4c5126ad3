"""Kim's convolutional network, and its scorer."""

import os
import threading
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tallygram.classify.embedding.ragged import Ragged, by_length
from tallygram.classify.embedding.texts import joined, placed
from tallygram.classify.neural.backend import FEW_ROWS, project, torch_threads
from tallygram.classify.neural.cnn.convolution import ConvolveAndPool, lag_offsets, pool
from tallygram.classify.neural.network import (
    Dense,
    Network,
    TorchScorer,
    load_weights,
    stored_sizes,
    weights_of,
)
from tallygram.classify.neural.options import MAX_LAYERS, MAX_UNITS, MAX_WINDOW, VARIANTS
from tallygram.classify.neural.sparse import distinct
from tallygram.classify.scorer import Contributions
from tallygram.io.batch import Batch
from tallygram.io.container import Stored, require
from tallygram.io.roles import Roles
from tallygram.text.hash_index import HashIndex
from tallygram.text.tokeniser import punctuation_hashes, tokens, words

UNKNOWN = 0  # Its vector stays zero, like padding's.

_STACKED_WIDTH = 3
_PADDED_TOKENS = 1 << 14
_FIRST_TABLE_SIZE = 1 << 26  # Memory is used only as the table is filled.
_WORDS_AT_ONCE = 1024


class ConvolutionalNetwork(Network):
    """Word vectors, filters of several widths, ReLU, max-over-time pooling and a linear layer.

    `vectors` are trained and `static_vectors` are not; a variant has either or both.
    `filters` is laid out as `convolution` describes.
    """

    def __init__(
        self,
        words: int,
        dimensions: int,
        variant: str,
        widths: Sequence[int],
        filters: int,
        layers: int,
        classes: int,
    ) -> None:
        super().__init__()
        self.variant, self.widths = variant, sorted(map(int, widths), reverse=True)
        self.lags = lag_offsets(self.widths, filters)
        self.vectors = self.static_vectors = None
        if variant != "static":
            self.vectors = nn.Parameter(torch.empty(words, dimensions))
        if variant in ("static", "multichannel"):
            self.static_vectors = nn.Parameter(torch.empty(words, dimensions), False)
        units = int(self.lags[1])
        self.filters = nn.Parameter(torch.zeros(self.lags[-1], dimensions * len(self.channels)))
        self.bias = nn.Parameter(torch.zeros(units))
        self.stacked = nn.ModuleList(Dense(units * _STACKED_WIDTH, units) for _ in range(1, layers))
        self.output = Dense(units, classes)

    @property
    def channels(self) -> list[Tensor]:
        return [table for table in (self.vectors, self.static_vectors) if table is not None]

    def averaged(self) -> list[Tensor]:
        return [self.filters, self.bias, *self.stacked.parameters(), *self.output.parameters()]

    def forward(self, rows: Ragged) -> Tensor:
        rows.check(len(self.channels[0]))
        used, places = distinct(rows.ids, len(self.channels[0]))
        return self.from_vectors(self.look_up(used), Ragged(places, rows.offsets))

    def look_up(self, ids: np.ndarray) -> Tensor:
        index = torch.from_numpy(ids).to(self.device)
        parts = [functional.embedding(index, table, sparse=self.fused) for table in self.channels]
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]

    def from_vectors(self, vectors: Tensor, rows: Ragged) -> Tensor:
        """The scores of rows whose ids are positions in `vectors`."""
        if self.fused and not self.stacked:
            best = ConvolveAndPool.apply(vectors, self.filters, rows.ids, rows.offsets, self.lags)
            return self.from_windows(best)
        vectors = functional.pad(vectors, (0, 0, 0, 1))
        groups = list(by_length(rows.lengths, _PADDED_TOKENS)) or [np.arange(0)]
        pooled = torch.cat([self._padded(vectors, rows.take(group)) for group in groups])
        return self.output(self.dropped(pooled[np.argsort(np.concatenate(groups))]))

    def from_windows(self, best: Tensor) -> Tensor:
        return self.output(self.dropped((best + self.bias).relu_()))

    def conv1d_weights(self) -> list[Tensor]:
        """The filters of each width, widest first, in the shape that `Conv1d` has."""
        count = len(self.bias) // len(self.widths)
        return [
            torch.stack([self.filters[at : at + count] for at in starts[::-1].tolist()], 2)
            for starts in (self.lags[:width] + n * count for n, width in enumerate(self.widths))
        ]

    def _padded(self, vectors: Tensor, rows: Ragged) -> Tensor:
        """Plain convolutions. The last of `vectors` is zero."""
        ids = torch.from_numpy(rows.padded(len(vectors) - 1)).to(self.device)
        texts, widest = functional.embedding(ids, vectors).transpose(1, 2), self.widths[0]
        windows = [
            functional.conv1d(functional.pad(texts, (weight.shape[2] - 1, widest)), weight)
            for weight in self.conv1d_weights()
        ]
        values = (torch.cat(windows, 1) + self.bias[:, None]).relu()
        lengths = torch.from_numpy(rows.lengths + widest).to(self.device)
        for layer in self.stacked:
            values = functional.max_pool1d(_masked(values, lengths), 2, ceil_mode=True)
            lengths = (lengths + 1) // 2
            weight = layer.get_parameter("weight").view(len(self.bias), -1, _STACKED_WIDTH)
            values = functional.conv1d(values, weight, layer.get_parameter("bias"), 1, 1).relu()
        return _masked(values, lengths).max(2).values


def _masked(values: Tensor, lengths: Tensor) -> Tensor:
    """Zero, which no ReLU is below, wherever a row has ended."""
    return values * (torch.arange(values.shape[2], device=values.device) < lengths[:, None, None])


class _WordProducts:
    """Each word's products with the filters, worked out when the word is first met."""

    def __init__(self, module: ConvolutionalNetwork) -> None:
        count = len(module.channels[0])
        self.module, self.made_for = module, _weights_version(module)
        taps = len(module.filters)
        self.table = np.empty((min(count, _FIRST_TABLE_SIZE // taps), taps), np.float32)
        self.slots, self.filled, self.lock = np.full(count, -1), 0, threading.Lock()

    def rows_of(self, ids: np.ndarray) -> np.ndarray:
        slots = self.slots[ids]
        if slots.min(initial=0) >= 0:
            return slots
        with self.lock:
            new = np.unique(ids[self.slots[ids] < 0])
            if (needed := self.filled + len(new)) > len(self.table):
                rows = min(len(self.slots), 2 * needed)
                larger = np.empty((rows, self.table.shape[1]), np.float32)
                larger[: self.filled] = self.table[: self.filled]
                self.table = larger
            for start in range(0, len(new), _WORDS_AT_ONCE):
                part = new[start : start + _WORDS_AT_ONCE]
                first, self.filled = self.filled, self.filled + len(part)
                # Always by the same routine, so that no digit depends on which thread came first.
                vectors = self.module.look_up(np.resize(part, len(part) + -len(part) % FEW_ROWS))
                products = project(vectors, self.module.filters)
                self.table[first : self.filled] = products.numpy()[: len(part)]
                self.slots[part] = np.arange(first, self.filled)
        return self.slots[ids]


def _weights_version(module: ConvolutionalNetwork) -> list[int]:
    """Changes when a user edits the weights, and in a forked child, where a lock may be stuck."""
    return [os.getpid(), *(tensor._version for tensor in (module.filters, *module.channels))]


class CNNScorer(TorchScorer):
    kind = "cnn"
    block_share = 1 / 8

    def __init__(self, module: ConvolutionalNetwork, vocabulary: HashIndex, roles: Roles) -> None:
        self.module, self.vocabulary, self.roles = module, vocabulary, roles
        self.width = len(module.output.bias)
        self._products: _WordProducts | None = None

    def encode(self, batch: Batch) -> Ragged:
        hashes, offsets = tokens(joined(batch, self.roles))
        return Ragged(np.add(self.vocabulary.find(hashes), 1, dtype=np.int64), offsets)

    def known(self, rows: Ragged) -> np.ndarray:
        return rows.any(self._is_word[rows.ids])

    @cached_property
    def _is_word(self) -> np.ndarray:
        """Which ids are words, and not punctuation."""
        is_word = np.ones(len(self.vocabulary) + 1, np.bool_)
        is_word[UNKNOWN] = is_word[self.vocabulary.find(punctuation_hashes()) + 1] = False
        return is_word

    def logits(self, rows: Ragged) -> Tensor:
        if self.module.stacked or not self.module.fused:
            return self.module(rows)
        table, slots = self._table(rows)
        best, _ = pool(table, slots, rows.offsets, self.module.lags)
        return self.module.from_windows(torch.from_numpy(best))

    def _table(self, rows: Ragged) -> tuple[np.ndarray, np.ndarray]:
        products = self._products
        if products is None or products.made_for != _weights_version(self.module):
            products = self._products = _WordProducts(self.module)
        slots = products.rows_of(rows.ids)  # First, since it may replace the table.
        return products.table, slots

    def contributions(self, row: Batch, label: int) -> Contributions:
        """Gradient times input. The network is piecewise linear, so the rest is due to biases."""
        rows = self.encode(row)
        with torch_threads(1), torch.enable_grad():
            if self.module.stacked or not self.module.fused:
                vectors = self.module.look_up(rows.ids).detach().requires_grad_()
                in_order = Ragged(np.arange(len(vectors)), rows.offsets)
                score = self.module.from_vectors(vectors, in_order)[0, label]
                shares = (torch.autograd.grad(score, vectors)[0] * vectors.detach()).sum(1).cpu()
            else:
                score, shares = self._winning_shares(rows, label)
        found = words(joined(row, self.roles).column()[0].as_py())
        bias = score.item() - shares.sum().item()
        return Contributions(bias, placed(row, self.roles, found, shares.tolist()))

    def _winning_shares(self, rows: Ragged, label: int) -> tuple[Tensor, Any]:
        """The same, from the winning windows alone, so that a novel takes no more memory."""
        with torch.no_grad():
            table, slots = self._table(rows)
        lags = self.module.lags
        best, (ends,) = pool(table, slots, rows.offsets, lags)
        windows = torch.from_numpy(best).requires_grad_()
        score = self.module.from_windows(windows)[0, label]
        gradients, shares = torch.autograd.grad(score, windows)[0][0].numpy(), np.zeros(len(slots))
        for lag, count in enumerate(np.diff(lags)):
            places = ends[:count] - lag
            units = np.flatnonzero((places >= 0) & (places < len(slots)))
            taps = table[slots[places[units]], lags[lag] + units]
            np.add.at(shares, places[units], gradients[units] * taps)
        return score, shares

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return self._shape(), weights_of(self.module) | {"word_hashes": self.vocabulary.keys}

    def describe(self) -> dict[str, Any]:
        return self._shape() | {"words": len(self.vocabulary)}

    def _shape(self) -> dict[str, Any]:
        module = self.module
        return {
            "dimensions": module.channels[0].shape[1],
            "variant": module.variant,
            "widths": module.widths,
            "filters": len(module.bias) // len(module.widths),
            "layers": 1 + len(module.stacked),
        }


def restore(stored: Stored) -> CNNScorer:
    settings, hashes = stored.settings, stored.array("word_hashes", np.uint64, None)
    roles, variant = Roles.from_json(settings["roles"]), settings["variant"]
    require(variant in VARIANTS and roles.text and not roles.features, "it is no CNN")
    sizes = [settings["dimensions"], settings["filters"]]
    dimensions, filters = stored_sizes(sizes, "sizes", MAX_UNITS)
    widths = stored_sizes(settings["widths"], "widths", MAX_WINDOW)
    (layers,) = stored_sizes([settings["layers"]], "layers", MAX_LAYERS)
    with torch.device("meta"):
        module = ConvolutionalNetwork(
            len(hashes) + 1, dimensions, variant, widths, filters, layers, len(settings["classes"])
        )
    load_weights(module, stored)
    return CNNScorer(module, HashIndex(hashes), roles)
