"""The device of this process, and how batches get there."""

import functools
import os
import sys

import numpy as np
import torch


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", "0"))


@functools.cache
def device() -> torch.device:
    return torch.device("cuda", local_rank()) if torch.cuda.is_available() else torch.device("cpu")


def to_device(array: np.ndarray) -> torch.Tensor:
    """Integers travel narrow and are widened on the device to int64, which PyTorch indexes with."""
    tensor = torch.from_numpy(array)
    if device().type == "cuda":
        tensor = tensor.pin_memory().to(device(), non_blocking=True)
    return tensor.long() if tensor.dtype == torch.int32 else tensor


def empty(*shape: int) -> torch.Tensor:
    """Room for many float32 numbers on the device."""
    if device().type != "cpu":
        return torch.empty(shape, device=device())
    # NumPy asks for huge pages. With a batch of images, page faults outweigh the work.
    return torch.from_numpy(np.empty(shape, np.float32))


def floats(tensor: torch.Tensor) -> torch.Tensor:
    return empty(*tensor.shape).copy_(tensor)


def wait() -> None:
    if device().type == "cuda":
        torch.cuda.synchronize(device())


def compile_seconds() -> float | None:
    """PyTorch has no public counter. Returns None if its private one is gone."""
    dynamo = sys.modules.get("torch._dynamo.utils")
    if dynamo is None:
        return 0.0
    try:
        return float(dynamo.calculate_time_spent()["total_wall_time"])
    except (AttributeError, KeyError):
        return None
