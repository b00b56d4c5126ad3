"""What the three networks share in PyTorch."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tallygram.classify.embedding.ragged import Ragged
from tallygram.classify.neural.backend import find_device, torch_threads, using_device
from tallygram.classify.neural.scorer import NeuralScorer
from tallygram.io.container import Stored, require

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


class TorchScorer(NeuralScorer):
    """Scores with its module. Explanations always use the CPU."""

    _on_device: Network | None = None

    def logits(self, rows: Ragged) -> Tensor:
        """On the CPU."""
        return self.module(rows)

    def values(self, rows: Ragged, threads: int) -> np.ndarray:
        with torch_threads(threads), torch.no_grad():
            if self._on_device is None:
                return self.logits(rows).numpy()
            with using_device(self._on_device.device):
                return self._on_device(rows).cpu().numpy()

    def on(self, device: str) -> "TorchScorer":
        found, moved = find_device(device), object.__new__(type(self))
        with using_device(found):
            module = None if device == "cpu" else deepcopy(self.module).to(found)
        vars(moved).update(vars(self), _on_device=module, has_own_threads=module is not None)
        return moved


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
