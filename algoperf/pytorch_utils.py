"""What PyTorch submissions import to learn where they run."""

import torch

from algoperf.ranks.place import Place
from algoperf.torch_backend import devices


def pytorch_setup() -> tuple[bool, int, torch.device, int]:
    """Returns whether DDP is in use, the rank, its device, and the number of ranks or GPUs.

    Rank and number count over all nodes. A lone process on a CPU has 0 GPUs.
    """
    place, device = Place.from_environment(), devices.device()
    use_ddp = place.size > 1
    return use_ddp, place.rank, device, place.size if use_ddp else int(device.type == "cuda")
