"""Adafactor in PyTorch. The formula is in `../hyperparameters.py`."""

from collections.abc import Iterable
from typing import Any

import torch

from algoperf import baseline, spec
from algoperf.torch_backend import step
from reference_algorithms.common.pytorch.base import ListOptimizer, Tensors
from reference_algorithms.paper_baselines.adafactor.hyperparameters import (
    Hyperparameters,
    mean_squares,
    precondition,
)

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


class Adafactor(ListOptimizer):
    def __init__(self, params: Iterable[torch.Tensor], h: Hyperparameters) -> None:
        super().__init__(params, h.learning_rate, "m")
        self.h = h
        for state in self.state.values():
            state["averages"] = mean_squares(state["m"].clone())

    def update(self, params: Tensors, grads: Tensors, rate: float, t: int) -> None:
        h = self.h
        for g, m, averages in zip(grads, self.each("m"), self.each("averages"), strict=True):
            torch._foreach_lerp_(averages, mean_squares(g.square().add_(h.epsilon)), h.share(t))
            m.lerp_(precondition(g, averages).mul_(rate), h.one_minus_beta1)
        torch._foreach_mul_(params, 1 - rate * h.weight_decay)
        torch._foreach_sub_(params, self.each("m"))


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, model: Any, h: Hyperparameters) -> Any:
    return step.init(Adafactor(model.parameters(), h), h.schedule(workload.step_hint), h)
