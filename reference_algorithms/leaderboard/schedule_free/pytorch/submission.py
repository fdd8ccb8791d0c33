"""Schedule-Free AdamW in PyTorch. The formula is in `../hyperparameters.py`."""

import math
from collections.abc import Iterable
from typing import Any

import torch

from algoperf import baseline, spec
from algoperf.torch_backend import step
from algoperf.torch_backend.objective import Objective
from reference_algorithms.common.pytorch.base import ListOptimizer, adam_denominator
from reference_algorithms.leaderboard.schedule_free.hyperparameters import (
    BATCH_SIZES,
    STEPS_PER_BATCH_NORM_PASS,
    Hyperparameters,
)

get_batch_size = baseline.batch_sizes(**BATCH_SIZES)
data_selection = baseline.data_selection
update_params = step.update_params


class ScheduleFree(ListOptimizer):
    def __init__(self, params: Iterable[torch.Tensor], h: Hyperparameters, step_hint: int) -> None:
        super().__init__(params, h.learning_rate, "v")
        self.h, self.step_hint = h, step_hint
        self.param_groups[0]["total_weight"] = 0.0
        for tensor, state in self.state.items():
            state["z"] = tensor.detach().clone()

    @torch.no_grad()
    def step(self, closure: Objective) -> None:  # type: ignore[override]
        h, (group,) = self.h, self.param_groups
        if group["t"] % STEPS_PER_BATCH_NORM_PASS == 0:
            closure.update_batch_norm()
        group["t"] += 1
        params, z, v, t = group["params"], self.each("z"), self.each("v"), group["t"]
        x = [tensor.clone() for tensor in params]
        torch._foreach_lerp_(params, z, h.one_minus_beta1)  # To y.
        closure(update_batch_norm=False)

        grads, rate = [tensor.grad for tensor in params], h.rate(t, self.step_hint)
        correction = math.sqrt(1 - h.beta2**t)
        d = adam_denominator(v, grads, h.beta2, t, h.epsilon / correction)
        torch._foreach_addcdiv_(z, grads, d, -rate)
        torch._foreach_add_(z, params, alpha=-rate * correction * h.weight_decay)
        group["total_weight"] += rate**2
        torch._foreach_lerp_(x, z, rate**2 / group["total_weight"])
        torch._foreach_copy_(params, x)


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, model: Any, h: Hyperparameters) -> Any:
    return step.init(ScheduleFree(model.parameters(), h, workload.step_hint), None, h)
