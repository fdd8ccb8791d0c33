"""LAMB in PyTorch. The formula is in `../hyperparameters.py`."""

from collections.abc import Iterable
from typing import Any

import torch

from algoperf import baseline, spec
from algoperf.torch_backend import step
from reference_algorithms.common.pytorch.base import ListOptimizer, Tensors, adam_denominator
from reference_algorithms.paper_baselines.lamb.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


class Lamb(ListOptimizer):
    def __init__(self, params: Iterable[torch.Tensor], h: Hyperparameters) -> None:
        super().__init__(params, h.learning_rate, "m", "v")
        self.h = h

    def update(self, params: Tensors, grads: Tensors, rate: float, t: int) -> None:
        h, m = self.h, self.each("m")
        torch._foreach_lerp_(m, grads, h.one_minus_beta1)
        u = torch._foreach_div(m, adam_denominator(self.each("v"), grads, h.beta2, t, h.epsilon))
        torch._foreach_div_(u, 1 - (1 - h.one_minus_beta1) ** t)
        torch._foreach_add_(u, params, alpha=h.weight_decay)
        size, length = (torch.stack(torch._foreach_norm(each)) for each in (params, u))
        ratios = torch.where((size == 0) | (length == 0), 1, size / length)
        torch._foreach_addcmul_(params, u, ratios.unbind(), -rate)


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, model: Any, h: Hyperparameters) -> Any:
    return step.init(Lamb(model.parameters(), h), h.schedule(workload.step_hint), h)
