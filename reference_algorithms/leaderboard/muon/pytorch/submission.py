"""Muon in PyTorch. The formula is in `../hyperparameters.py`."""

from typing import Any

import torch

from algoperf import baseline, spec
from algoperf.baseline.roles import Parameter
from algoperf.torch_backend import roles, step
from algoperf.torch_backend.sharing import Shares
from reference_algorithms.common.matrices import Matrices
from reference_algorithms.common.pytorch.base import ListOptimizer, Tensors
from reference_algorithms.leaderboard.muon.hyperparameters import (
    NORM_EPSILON,
    ROUNDS,
    A,
    B,
    C,
    Hyperparameters,
    is_orthogonalised,
    scale,
)

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


def _orthogonalise(x: torch.Tensor) -> torch.Tensor:
    if x.shape[1] > x.shape[2]:
        return _orthogonalise(x.mT).mT
    x = x / (torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) + NORM_EPSILON)
    x = x if x.is_cpu else x.bfloat16()
    for _ in range(ROUNDS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=B, alpha=C), x, beta=A)
    return x


class Muon(ListOptimizer):
    """`torch.optim.Muon` takes no kernels, and repeats its work on each rank."""

    def __init__(self, parameters: dict[torch.Tensor, Parameter], h: Hyperparameters) -> None:
        super().__init__(list(parameters), h.learning_rate, "m")
        self.h, self.scales = h, [scale(each) for each in parameters.values()]
        self.matrices = Matrices(list(parameters.values()), torch.stack)
        self.shares = Shares(self.matrices.shapes)

    def update(self, params: Tensors, grads: Tensors, rate: float, t: int) -> None:
        h, m = self.h, self.each("m")
        torch._foreach_lerp_(m, grads, 1 - h.muon_beta)
        own = self.shares.own(self.matrices.stack(torch._foreach_lerp(grads, m, h.muon_beta)))
        found = self.shares.gather([_orthogonalise(x) for x in own])
        updates = self.matrices.unstack([x.float() for x in found])
        torch._foreach_mul_(updates, self.scales)
        torch._foreach_mul_(params, 1 - rate * h.weight_decay)
        torch._foreach_add_(params, updates, alpha=-rate)


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, model: Any, h: Hyperparameters) -> Any:
    parameters = roles.describe(workload, model)
    matrices = {tensor: each for tensor, each in parameters.items() if is_orthogonalised(each)}
    optimizers: list[torch.optim.Optimizer] = [Muon(matrices, h)]
    if others := [tensor for tensor in parameters if tensor not in matrices]:
        settings = (1 - h.one_minus_beta1, h.beta2), h.epsilon, h.adamw_weight_decay
        optimizers.append(torch.optim.AdamW(others, h.learning_rate, *settings, fused=True))
    return step.init(optimizers, h.schedule(workload.step_hint), h)
