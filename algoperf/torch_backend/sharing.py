"""Shares an optimizer's work on stacks of equal blocks among the ranks."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from algoperf.errors import InputError


def process_count() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


class Shares:
    """Deals the blocks of [blocks, ...] stacks to the ranks, so that their products even out."""

    def __init__(self, shapes: Sequence[tuple[int, ...]]) -> None:
        ranks = process_count()
        self.place = [dist.get_rank() if ranks > 1 else 0, ranks]
        self._shapes = shapes
        self._counts = [[shape[0] // ranks] * ranks for shape in shapes]  # By stack, then by rank.
        costs = [math.prod(shape[1:]) * sum(shape[1:]) for shape in shapes]
        loads = [0] * ranks
        for index in sorted(range(len(shapes)), key=costs.__getitem__, reverse=True):
            for rank in sorted(range(ranks), key=loads.__getitem__)[: shapes[index][0] % ranks]:
                self._counts[index][rank] += 1
                loads[rank] += costs[index]
        self.own_blocks = [counts[self.place[0]] for counts in self._counts]

    def own(self, stacks: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Returns this rank's blocks of each stack. It may have none of some."""
        pairs = zip(stacks, self._counts, strict=True)
        return [stack.split(counts)[self.place[0]] for stack, counts in pairs]

    def gather(self, own: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Undoes `own`, in one collective."""
        rank, ranks = self.place
        if ranks == 1 or not own:
            return list(own)
        by_stack = zip(self._counts, self._shapes, strict=True)
        sizes = [[n * math.prod(shape[1:]) for n in counts] for counts, shape in by_stack]
        by_rank = list(zip(*sizes, strict=True))
        sent = own[0].new_zeros(max(map(sum, by_rank)))
        torch.cat([blocks.flatten() for blocks in own], out=sent[: sum(by_rank[rank])])
        received = list(sent.new_empty(ranks, len(sent)))
        dist.all_gather(received, sent)
        pieces = (row[: sum(n)].split(n) for row, n in zip(received, by_rank, strict=True))
        stacks = zip(self._shapes, *pieces, strict=True)
        return [torch.cat(parts).view(shape) for shape, *parts in stacks]

    def guard(self, optimizer: torch.optim.Optimizer) -> None:
        """Makes an optimizer that keeps only its own blocks' state refuse another rank's."""
        optimizer.param_groups[0]["place"] = list(self.place)

        def check(_: Any, saved: dict[str, Any]) -> None:
            rank, ranks = place = saved["param_groups"][0].get("place", [0, 1])
            if place != self.place:
                raise InputError(
                    f"this optimizer state is the share of rank {rank} of {ranks}, and cannot go "
                    f"to rank {self.place[0]} of {self.place[1]}. Resume with {ranks} processes."
                )

        optimizer.register_load_state_dict_pre_hook(check)
