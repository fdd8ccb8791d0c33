"""AdEMAMix in PyTorch. The formula is in `../hyperparameters.py`."""

from collections.abc import Iterable
from typing import Any

import torch

from algoperf import baseline, spec
from algoperf.torch_backend import step
from reference_algorithms.common.pytorch.base import ListOptimizer, Tensors, adam_denominator
from reference_algorithms.leaderboard.ademamix.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


class AdEMAMix(ListOptimizer):
    def __init__(self, params: Iterable[torch.Tensor], h: Hyperparameters, step_hint: int) -> None:
        super().__init__(params, h.learning_rate, "m", "slow", "v")
        self.h, self.step_hint = h, step_hint

    def update(self, params: Tensors, grads: Tensors, rate: float, t: int) -> None:
        h, m, slow = self.h, self.each("m"), self.each("slow")
        beta3, alpha = h.slow(t, self.step_hint)
        torch._foreach_lerp_(m, grads, h.one_minus_beta1)
        torch._foreach_lerp_(slow, grads, 1 - beta3)
        d = adam_denominator(self.each("v"), grads, h.beta2, t, h.epsilon)
        torch._foreach_mul_(params, 1 - rate * h.weight_decay)
        torch._foreach_addcdiv_(params, m, d, -rate / (1 - (1 - h.one_minus_beta1) ** t))
        torch._foreach_addcdiv_(params, slow, d, -rate * alpha)


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, model: Any, h: Hyperparameters) -> Any:
    optimizer = AdEMAMix(model.parameters(), h, workload.step_hint)
    return step.init(optimizer, h.schedule(workload.step_hint), h)
