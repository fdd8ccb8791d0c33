"""Data parallelism over several ranks: NCCL between GPUs, gloo between CPUs."""

import contextlib
import datetime
import inspect
import os
from collections.abc import Iterator
from typing import Any

import psutil
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from algoperf.ranks import link, team
from algoperf.ranks.team import Team
from algoperf.torch_backend import devices


@contextlib.contextmanager
def connected(ranks: Team, timeout: float) -> Iterator[None]:
    device, limit = devices.device(), datetime.timedelta(seconds=timeout)
    _choose_interface(ranks)
    server = None if ranks.rank else link.listen(ranks.first_host)
    port = ranks.first(server.getsockname()[1] if server else 0)
    store = dist.TCPStore(
        ranks.first_host,
        port,
        ranks.size,
        is_master=server is not None,
        timeout=limit,
        master_listen_fd=server.detach() if server else None,
    )
    if on_gpu := device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group(
        "nccl" if on_gpu else "gloo",
        store=store,
        rank=ranks.rank,
        world_size=ranks.size,
        timeout=limit,
        device_id=device if on_gpu else None,
    )
    # PyTorch has no public counter. Without this one a hang is reported less exactly.
    counter = getattr(dist.group.WORLD, "_get_sequence_number_for_group", None)
    ranks.count_collectives = counter or ranks.count_collectives
    yield
    ranks.count_collectives = lambda: 0
    ranks.gather(None)
    dist.destroy_process_group()


def _choose_interface(ranks: Team) -> None:
    """Left alone, gloo goes by the host's name, which often resolves to its loopback."""
    assert ranks.link
    own, is_local = ranks.link.own_host, lambda host: host.startswith("127.")
    # Rank 0's node may have reached itself by loopback. The others know its real address.
    seen = [host for host in ranks.gather(ranks.link.other_host) if not is_local(host)]
    own = seen[0] if seen and is_local(own) else own
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address == own for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)


def wrap(model: torch.nn.Module) -> torch.nn.Module:
    if (size := team.current().size) == 1:
        return model
    # Buffers are sent before they are read, by `unwrap`, and not at every step.
    is_renamed = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
    no_sync: dict[str, Any] = {"forward_sync_buffers" if is_renamed else "broadcast_buffers": False}
    wrapped = DistributedDataParallel(model, **no_sync)
    if size > 2 and devices.device().type == "cpu":
        wrapped.register_comm_hook(None, _mean_in_rank_order)
    return wrapped


def _mean_in_rank_order(state: Any, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """DDP rearranges its buckets after a process's first step, and a ring's rounding follows the
    buckets. So with the usual reduction a resumed run would not equal an unbroken one."""
    own = bucket.buffer()
    parts = [torch.empty_like(own) for _ in range(dist.get_world_size())]
    work = dist.all_gather(parts, own, async_op=True)

    def mean(done: Any) -> torch.Tensor:
        done.wait()
        return sum(parts[1:], parts[0]) / len(parts)

    return work.get_future().then(mean)


def unwrap(model: torch.nn.Module) -> torch.nn.Module:
    """As under DDP's defaults, rank 0's running statistics are the model's."""
    if team.current().size > 1:
        for buffer in model.buffers():
            dist.broadcast(buffer, 0)
    return inner(model)


def inner(model: torch.nn.Module) -> torch.nn.Module:
    return model.module if isinstance(model, DistributedDataParallel) else model


def from_all_ranks(tensor: torch.Tensor) -> torch.Tensor:
    """Stacks the ranks' tensors, which have one shape."""
    own = tensor.detach().reshape(-1).view(torch.uint8)  # Not every type can be sent.
    parts = [torch.empty_like(own) for _ in range(team.current().size)]
    dist.all_gather(parts, own)
    return torch.stack(parts).view(tensor.dtype).view(len(parts), *tensor.shape)


def roll(tensor: torch.Tensor, shift: int, axis: int) -> torch.Tensor:
    """Rolls the global batch, so a rank's first rows come from the rank before it."""
    rolled, ranks = torch.roll(tensor, shift, axis), team.current()
    if axis == 0 and ranks.size > 1:
        rolled[:shift] = from_all_ranks(tensor[-shift:])[ranks.rank - 1]
    return rolled


@contextlib.contextmanager
def own_random_numbers() -> Iterator[None]:
    """Gives each rank its own masks for dropout and SpecAugment.

    Outside it the generators stay equal on all ranks, as an optimizer that draws from them needs.
    """
    device, seed = devices.device(), int(torch.randint(2**62, ()))
    is_gpu = device.type == "cuda"
    generator = torch.cuda.default_generators[device.index] if is_gpu else torch.default_generator
    state = generator.get_state()
    generator.manual_seed(seed + team.current().rank)
    try:
        yield
    finally:
        generator.set_state(state)
