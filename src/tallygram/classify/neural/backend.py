"""PyTorch's threads, devices and matrix products, as the neural models use them."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor

from tallygram.runtime.errors import InputError

FEW_ROWS = 32

_FIRST_PROCESS = os.getpid()
_HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")

# The setting that each thread inside `torch_threads` will leave behind: the user's own.
_outside: list[int] = []
_lock = threading.Lock()
_mps_lock = threading.RLock()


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
    """The device of this name, or else the CPU. A GPU is used only when it is asked for."""
    if name in (None, "cpu"):
        return torch.device("cpu")
    try:
        with using_device(device := torch.device(name)):
            return torch.zeros(1, device=device).cpu().to(device).device
    except (RuntimeError, AssertionError, ImportError, TypeError):
        raise InputError(
            f"The device {name!r} is not available to this PyTorch. Try --device cpu."
        ) from None


@contextmanager
def using_device(device: torch.device) -> Iterator[None]:
    """Wraps all work on a device, so that running out of its memory is a plain message.

    Two threads on Apple's MPS can abort the process (pytorch/pytorch#197805), so they take turns.
    """
    try:
        with _mps_lock if device.type == "mps" else nullcontext():
            yield
    except RuntimeError as error:  # CUDA has a class for it, and MPS has not.
        if device.type == "cpu" or "out of memory" not in str(error):
            raise
        raise InputError(
            f"The device {device} ran out of memory. Free some, use --device cpu or, in "
            "training, lower --batch-size."
        ) from None


def project(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ weight.T + bias`, for when no gradient is wanted.

    On AMD processors oneDNN is twice as fast as the MKL that PyTorch calls. It builds code for
    each new shape, which a few rows would not repay.
    """
    if _HAS_ONEDNN and rows.is_cpu and rows.numel() >= FEW_ROWS * rows.shape[-1]:
        return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")
    return torch.nn.functional.linear(rows, weight, bias)
