"""What the three networks and their scorers share."""

from abc import abstractmethod
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tallygram.classify.embedding.ragged import Ragged
from tallygram.classify.neural.backend import torch_threads
from tallygram.classify.scorer import Scorer, Scores
from tallygram.io.batch import Batch
from tallygram.io.conforming import conform
from tallygram.io.container import Stored, require
from tallygram.io.frames import to_batch
from tallygram.runtime.errors import InputError

# Far above any weight that training leaves.
MAX_WEIGHT = 1e6


class Dense(nn.Module):
    """A linear layer that starts at zero, and so draws nothing from PyTorch's shared generator."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(outputs, inputs))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, values: Tensor) -> Tensor:
        return nn.functional.linear(values, self.weight, self.bias)


class Network(nn.Module):
    """Turns `Ragged` rows into scores, rows by classes."""

    dropout = 0.0
    generator: torch.Generator | None = None  # Of the dropout masks.
    # The most padded tokens to take a gradient over at once, where that needs much memory.
    token_budget: int | None = None

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def fused(self) -> bool:
        """Whether our kernels do the work, which they can only on the CPU."""
        return self.device.type == "cpu"

    def capped(self) -> list[Tensor]:
        """The matrices whose rows the norm cap applies to."""
        return [self.get_parameter("output.weight")]

    def averaged(self) -> list[Tensor]:
        """The weights that are kept as their mean over the latest steps."""
        return []

    def dropped(self, values: Tensor) -> Tensor:
        if not (self.training and self.dropout):
            return values
        kept = torch.rand(values.shape, generator=self.generator).ge_(self.dropout)
        return values * kept.div_(1 - self.dropout).to(values.device)


class NeuralScorer(Scorer):
    """`module(inputs(X))` gives the scores as a tensor, for those who want gradients."""

    module: Any

    def inputs(self, X: Any) -> Ragged:
        """Texts or a table, as `module` takes them."""
        return self.encode(conform(to_batch(X), self.roles))

    @abstractmethod
    def encode(self, batch: Batch) -> Ragged: ...

    @abstractmethod
    def known(self, rows: Ragged) -> np.ndarray: ...

    def logits(self, rows: Ragged) -> Tensor:
        return self.module(rows)

    def scores(self, batch: Batch, threads: int) -> Scores:
        rows = self.encode(batch)
        with torch_threads(threads), torch.no_grad():
            values = self.logits(rows).cpu().numpy()
        if not np.isfinite(values).all():
            raise InputError("The model's scores overflow, so it is damaged. Train it again.")
        return Scores(values, self.known(rows))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled as it is stored, so that it opens without a GPU."""
        settings, arrays = self.stored()
        common = {"roles": self.roles.to_json(), "classes": [None] * self.width}
        restore = import_module(type(self).__module__).restore
        return restore, (Stored(self.kind, settings | common, arrays),)


def weights_of(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy() for name, tensor in _tensors(module).items()}


def load_weights(module: nn.Module, stored: Stored) -> None:
    """Fill a module that was built on the meta device, where false sizes cost no memory."""
    for name, empty in _tensors(module).items():
        array = stored.array(name, torch.empty(0, dtype=empty.dtype).numpy().dtype, *empty.shape)
        tensor = torch.from_numpy(array.copy())
        if not isinstance(empty, nn.Parameter):
            require(not tensor.isnan().any(), f"{name} holds NaN")
        else:
            require(in_range(tensor), f"{name} is out of range")
            tensor = nn.Parameter(tensor, empty.requires_grad)
        owner, _, attribute = name.rpartition(".")
        setattr(module.get_submodule(owner), attribute, tensor)
    module.eval()


def in_range(tensor: Tensor) -> bool:
    """False for NaN, too."""
    return not tensor.numel() or all(abs(end) < MAX_WEIGHT for end in tensor.detach().aminmax())


def _tensors(module: nn.Module) -> Mapping[str, Tensor]:
    parameters = module.named_parameters(remove_duplicate=False)
    return dict(parameters) | dict(module.named_buffers(remove_duplicate=False))


def stored_sizes(values: Any, name: str, most: int) -> tuple[int, ...]:
    """A stored list of at most 64 whole numbers from 1 to `most`."""
    fits = len(values) <= 64 and all(type(size) is int and 1 <= size <= most for size in values)
    require(fits, f"its {name} are out of range")
    return tuple(values)
