"""An encoder in PyTorch, for fine-tuning and for GPUs."""

from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tallygram.classify.embedding.embedder import Embedder
from tallygram.classify.embedding.head import Head
from tallygram.classify.embedding.pooling import window_shares
from tallygram.classify.embedding.ragged import Ragged, by_length
from tallygram.classify.embedding.transformer.forward import MASKED, FromIds, hidden_states
from tallygram.classify.embedding.transformer.model import KnownTransformer, Transformer
from tallygram.classify.embedding.transformer.quantise import float_rows
from tallygram.classify.neural.backend import find_device, project, using_device
from tallygram.classify.neural.network import Dense, Network
from tallygram.runtime.errors import InputError, require_extra

_CPU_TOKENS, _GPU_TOKENS = 1024, 32768
_ACTIVATIONS: dict[str, Any] = {
    "gelu": functional.gelu,
    "gelu-tanh": partial(functional.gelu, approximate="tanh"),
    "relu": torch.relu,
    "silu": functional.silu,
    "tanh": torch.tanh,
}


class TorchTransformer(nn.Module):
    """It has no dropout, which would draw from a generator that threads share."""

    def __init__(self, transformer: KnownTransformer) -> None:
        super().__init__()
        self.architecture, self.layers = transformer.architecture, transformer.layers
        self.weights = nn.ParameterDict()
        for name in self.architecture.shapes():
            part, _, ending = name.rpartition(".")
            own = transformer.weights
            array = float_rows(own, part) if ending == "weight" else own[name]
            self.weights[_key(name)] = nn.Parameter(torch.tensor(array))

    def forward(self, windows: Ragged) -> list[Tensor]:
        """For each of `layers`, windows by places by width. The padding's states mean nothing."""
        ops = TorchOperators(self.weights, windows)
        numbered = enumerate(hidden_states(ops, self.architecture), 1)
        return [states for number, states in numbered if number in self.layers]

    def as_arrays(self) -> KnownTransformer:
        names = self.architecture.shapes()
        weights = {name: self.weights[_key(name)].detach().cpu().numpy() for name in names}
        return KnownTransformer(self.architecture, weights, self.layers)


class _ForeignModule(nn.Module):
    """The same for an architecture that only Transformers implements."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        require_extra("neural", "transformers", "onnx")
        from tallygram.classify.embedding.transformer.export import ExportableModel

        self.model = ExportableModel(folder)

    def forward(self, windows: Ragged) -> list[Tensor]:
        ids, device = windows.padded(), next(self.parameters()).device
        mask = np.arange(ids.shape[1]) < windows.lengths[:, None]
        return self.model(*(torch.from_numpy(array).long().to(device) for array in (ids, mask)))

    def as_arrays(self) -> Transformer:
        return self.model.exported()


def _in_torch(transformer: Transformer) -> TorchTransformer | _ForeignModule:
    if isinstance(transformer, KnownTransformer):
        return TorchTransformer(transformer)
    if folder := getattr(transformer, "folder", None):
        return _ForeignModule(folder)
    raise InputError(
        f"This {transformer.family} encoder is an ONNX graph: it runs only frozen, on the CPU."
    )


def _key(name: str) -> str:
    return name.replace(".", "_")  # PyTorch keeps the dot for nested modules.


class TorchOperators:
    """The `forward.Operators` that compute at once, on one padded batch."""

    add = staticmethod(torch.add)
    multiply = staticmethod(torch.mul)
    matmul = staticmethod(torch.matmul)

    def __init__(self, weights: nn.ParameterDict, windows: Ragged) -> None:
        self.weights, self.ids = weights, windows.padded()
        self.device = weights["words_weight"].device
        self.real = self.computed(
            lambda ids: np.arange(ids.shape[1]) < windows.lengths[:, None], bool
        )

    def computed(self, compute: FromIds, dtype: type) -> Tensor:
        return torch.from_numpy(np.array(compute(self.ids), dtype)).to(self.device)

    def look_up(self, name: str, rows: FromIds) -> Tensor:
        table, sparse = (
            self.weights[f"{name}_weight"],
            name == "words" and self.device.type == "cpu",
        )
        return functional.embedding(self.computed(rows, np.int64), table, sparse=sparse)

    def linear(self, values: Tensor, name: str) -> Tensor:
        return (functional.linear if torch.is_grad_enabled() else project)(
            values, *self._pair(name)
        )

    def norm(self, values: Tensor, name: str, epsilon: float) -> Tensor:
        return functional.layer_norm(values, values.shape[-1:], *self._pair(name), epsilon)

    def convolve(self, states: Tensor, name: str) -> Tensor:
        by_channel = (states * self.real[:, :, None]).transpose(1, 2)
        return functional.conv1d(by_channel, *self._pair(name), padding="same").transpose(1, 2)

    def activate(self, values: Tensor, activation: str) -> Tensor:
        return _ACTIVATIONS[activation](values)

    def attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        heads: int,
        scale: float,
        bias: Tensor | None,
    ) -> Tensor:
        mask = torch.where(self.real, 0.0, MASKED)[:, None, None]
        query, key, value = (
            t.unflatten(2, (heads, -1)).transpose(1, 2) for t in (query, key, value)
        )
        mask = mask if bias is None else mask + bias
        attended = functional.scaled_dot_product_attention(query, key, value, mask, scale=scale)
        return attended.transpose(1, 2).flatten(2)

    def reshape(self, values: Tensor, *shape: int) -> Tensor:
        return values.reshape(*values.shape[:2], *shape)

    def transpose(self, values: Tensor, *axes: int) -> Tensor:
        return values.permute(axes)

    def take(self, values: Tensor, indices: list[int], axis: int) -> Tensor:
        return values.index_select(axis, torch.tensor(indices, device=self.device))

    def take_along(self, values: Tensor, indices: Tensor) -> Tensor:
        return values.gather(-1, indices)

    def _pair(self, name: str) -> tuple[Tensor, Tensor]:
        return self.weights[_key(f"{name}.weight")], self.weights[_key(f"{name}.bias")]


def transformer_on(transformer: Transformer, name: str) -> Transformer:
    """A copy that runs on this device, in PyTorch and in full precision."""
    device, moved = find_device(name), copy(transformer)
    with using_device(device):
        module = _in_torch(transformer).to(device)

    def run(ids: np.ndarray) -> list[np.ndarray]:
        windows = Ragged(ids.ravel(), np.arange(len(ids) + 1) * ids.shape[1])
        with using_device(device), torch.no_grad():
            return [states.cpu().numpy() for states in module(windows)]

    moved.run, moved.tokens_at_once = run, _GPU_TOKENS
    return moved


class EncoderNetwork(Network):
    """The head reads standardised embeddings, so that one learning rate suits any encoder."""

    token_budget = _CPU_TOKENS
    centre: Tensor
    scale: Tensor

    def __init__(self, embedder: Embedder, head: Head) -> None:
        super().__init__()
        self.embedder, self.output = embedder, Dense(embedder.size, len(head.bias))
        self.transformer = _in_torch(embedder.transformer)
        self.register_buffer("centre", torch.tensor(head.centre))
        self.register_buffer("scale", torch.tensor(head.scale))
        self.output.weight.detach().copy_(torch.tensor(head.weights.T))
        self.output.bias.detach().copy_(torch.tensor(head.bias))

    def forward(self, rows: Ragged) -> Tensor:
        return self.output(self.dropped((self.embed(rows) - self.centre) * self.scale))

    def embed(self, rows: Ragged) -> Tensor:
        """As `Embedder.embed` does."""
        windows, owners = self.embedder.windows(rows)
        shares = torch.from_numpy(window_shares(windows, owners))[:, None]
        totals = torch.zeros(len(rows), self.embedder.size)
        for group in by_length(windows.lengths, _CPU_TOKENS if self.fused else _GPU_TOKENS):
            # Added up on the CPU, where the order of the sums is fixed.
            pooled = self._pooled(windows.take(group)).cpu() * shares[group]
            totals.index_add_(0, torch.from_numpy(owners[group]), pooled)
        return totals.to(self.device)

    def _pooled(self, windows: Ragged) -> Tensor:
        pooling, parts = self.embedder.pooling, []
        for states, mode in pooling.parts(self.transformer(windows)):
            weights = torch.from_numpy(pooling.token_weights(mode, windows.lengths))
            weights = weights[:, :, None].to(self.device)
            if mode == "max":
                parts.append(states.masked_fill(weights == 0, MASKED).amax(1))
            else:
                parts.append((states * weights).sum(1))
        return torch.cat(parts, 1)

    def as_arrays(self) -> tuple[Embedder, Head]:
        """The weights as they are now."""
        tensors = self.centre, self.scale, self.output.weight.T, self.output.bias
        head = Head(*(tensor.detach().cpu().numpy() for tensor in tensors))
        return replace(self.embedder, transformer=self.transformer.as_arrays()), head
