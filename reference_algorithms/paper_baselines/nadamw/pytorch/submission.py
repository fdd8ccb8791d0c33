"""NAdamW in PyTorch. The formula is in `../hyperparameters.py`."""

import math
from collections.abc import Iterable
from typing import Any

import torch

from algoperf import baseline, spec
from algoperf.torch_backend import step
from reference_algorithms.paper_baselines.nadamw.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


class NAdamW(torch.optim.Optimizer):
    """Works on all tensors at once, which on a GPU takes a few kernels in all."""

    def __init__(self, params: Iterable[torch.Tensor], h: Hyperparameters) -> None:
        super().__init__(params, {"lr": h.learning_rate, "t": 0})
        self.h = h
        for tensor in self.param_groups[0]["params"]:
            self.state[tensor] = {"m": torch.zeros_like(tensor), "v": torch.zeros_like(tensor)}

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        h, (group,) = self.h, self.param_groups
        group["t"] += 1
        params, rate, t = group["params"], group["lr"], group["t"]
        grads = [tensor.grad for tensor in params]
        m, v = ([self.state[tensor][name] for tensor in params] for name in "mv")

        torch._foreach_lerp_(m, grads, h.one_minus_beta1)
        torch._foreach_mul_(v, h.beta2)
        torch._foreach_addcmul_(v, grads, grads, 1 - h.beta2)
        d = torch._foreach_sqrt(v)
        torch._foreach_div_(d, math.sqrt(1 - h.beta2**t))
        torch._foreach_add_(d, h.epsilon)
        ahead = torch._foreach_lerp(m, grads, h.one_minus_beta1)
        torch._foreach_mul_(params, 1 - rate * h.weight_decay)
        torch._foreach_addcdiv_(params, ahead, d, -rate / (1 - (1 - h.one_minus_beta1) ** t))


def init_optimizer_state(
    workload: spec.Workload,
    model_params: torch.nn.Module,
    model_state: spec.ModelAuxiliaryState,
    hyperparameters: spec.Hyperparameters,
    rng: spec.RandomState,
) -> spec.OptimizerState:
    h = Hyperparameters.of(hyperparameters)
    return step.init(NAdamW(model_params.parameters(), h), h.schedule(workload.step_hint), h)
