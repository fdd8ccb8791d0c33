"""What the PyTorch optimizers that `torch.optim` lacks are built on."""

import inspect
import math
from collections.abc import Iterable
from typing import Any

import torch

Tensors = list[torch.Tensor] | tuple[torch.Tensor, ...]


class ListOptimizer(torch.optim.Optimizer):
    """Works on all tensors at once, which on a GPU takes a few kernels in all.

    `moments` names the state that each parameter has: tensors of its shape that start at zero.
    """

    # The wrappers only keep the compiler out, and to do so import it, which takes a second.
    add_param_group = inspect.unwrap(torch.optim.Optimizer.add_param_group)
    state_dict = inspect.unwrap(torch.optim.Optimizer.state_dict)

    def __init__(self, params: Iterable[torch.Tensor], rate: float, *moments: str) -> None:
        super().__init__(params, {"lr": rate, "t": 0})
        for tensor in self.param_groups[0]["params"]:
            self.state[tensor] = {name: torch.zeros_like(tensor) for name in moments}

    def each(self, name: str) -> list[Any]:
        """Returns that state of each parameter."""
        return [self.state[tensor][name] for tensor in self.param_groups[0]["params"]]

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        group["t"] += 1
        self.update(group["params"], [p.grad for p in group["params"]], group["lr"], group["t"])

    def update(self, params: Tensors, grads: Tensors, rate: float, t: int) -> None:
        raise NotImplementedError


def adam_denominator(v: Tensors, grads: Tensors, beta2: float, t: int, epsilon: float) -> Tensors:
    """Updates v = EMA_b2(g^2) in place, and returns sqrt(v / (1 - b2^t)) + eps."""
    torch._foreach_mul_(v, beta2)
    torch._foreach_addcmul_(v, grads, grads, 1 - beta2)
    d = torch._foreach_sqrt(v)
    torch._foreach_div_(d, math.sqrt(1 - beta2**t))
    torch._foreach_add_(d, epsilon)
    return d
