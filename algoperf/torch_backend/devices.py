"""The device of this process, and how batches get there."""

import functools
import sys

import numpy as np
import torch

from algoperf.errors import InputError
from algoperf.ranks.place import Place


@functools.cache
def device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    place, count = Place.from_environment(), torch.cuda.device_count()
    if count == 1:  # A launcher may have given each rank its own.
        return torch.device("cuda", 0)
    if place.local_rank >= count:
        raise InputError(f"{place.local_size} ranks cannot share {count} GPUs. Start one for each.")
    return torch.device("cuda", place.local_rank)


def to_device(array: np.ndarray) -> torch.Tensor:
    """Integers travel narrow and are widened on the device to int64, which PyTorch indexes with."""
    tensor = torch.from_numpy(array)
    if device().type == "cuda":
        with torch.cuda.device(device()):  # In a loader's thread, pinning would go by GPU 0.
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
