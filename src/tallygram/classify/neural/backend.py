"""PyTorch's threads, devices and matrix products, as the neural models use them."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from tallygram.runtime.errors import InputError

FEW_ROWS = 32

_FIRST_PROCESS = os.getpid()
_HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")

# The setting that each thread inside `torch_threads` will leave behind: the user's own.
_outside: list[int] = []
_lock = threading.Lock()


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Limit PyTorch's threads for the calling thread, and put the user's setting back after."""
    with _lock:
        _outside.append(_outside[0] if _outside else torch.get_num_threads())
        torch.get_num_threads()  # A thread's first call would overwrite the setting below.
        # OpenMP's pool does not survive a fork: a child that used it would hang.
        torch.set_num_threads(count if os.getpid() == _FIRST_PROCESS else 1)
    try:
        yield
    finally:
        with _lock:
            torch.set_num_threads(_outside.pop())


def find_device(name: str | None) -> torch.device:
    """The device of this name, or else a GPU where there is one."""
    if name is None:
        found = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        return torch.device(next((kind for kind in found if found[kind]), "cpu"))
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError, TypeError):
        raise InputError(
            f"The device {name!r} is not available to this PyTorch. Try --device cpu."
        ) from None


def project(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ weight.T + bias`, for when no gradient is wanted.

    On AMD processors oneDNN is twice as fast as the MKL that PyTorch calls. It builds code for
    each new shape, which a few rows would not repay.
    """
    if _HAS_ONEDNN and rows.is_cpu and rows.numel() >= FEW_ROWS * rows.shape[-1]:
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return torch.nn.functional.linear(rows, weight, bias)
