"""What PyTorch submissions import to learn where they run."""

import os

import torch

from algoperf.torch_backend import devices


def pytorch_setup() -> tuple[bool, int, torch.device, int]:
    """Returns whether DDP is in use, the local rank, its device, and the number of GPUs in use."""
    use_ddp, device = int(os.environ.get("WORLD_SIZE", "1")) > 1, devices.device()
    gpus = torch.cuda.device_count() if use_ddp else int(device.type == "cuda")
    return use_ddp, devices.local_rank(), device, gpus
