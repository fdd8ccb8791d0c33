"""NAdamW in PyTorch. The formula is in `../hyperparameters.py`."""

from collections.abc import Iterable
from typing import Any

import torch

from algoperf import baseline, spec
from algoperf.torch_backend import step
from reference_algorithms.common.pytorch.base import ListOptimizer, Tensors, adam_denominator
from reference_algorithms.paper_baselines.nadamw.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


class NAdamW(ListOptimizer):
    def __init__(self, params: Iterable[torch.Tensor], h: Hyperparameters) -> None:
        super().__init__(params, h.learning_rate, "m", "v")
        self.h = h

    def update(self, params: Tensors, grads: Tensors, rate: float, t: int) -> None:
        h, m = self.h, self.each("m")
        torch._foreach_lerp_(m, grads, h.one_minus_beta1)
        d = adam_denominator(self.each("v"), grads, h.beta2, t, h.epsilon)
        ahead = torch._foreach_lerp(m, grads, h.one_minus_beta1)
        torch._foreach_mul_(params, 1 - rate * h.weight_decay)
        torch._foreach_addcdiv_(params, ahead, d, -rate / (1 - (1 - h.one_minus_beta1) ** t))


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, model: Any, h: Hyperparameters) -> Any:
    return step.init(NAdamW(model.parameters(), h), h.schedule(workload.step_hint), h)
