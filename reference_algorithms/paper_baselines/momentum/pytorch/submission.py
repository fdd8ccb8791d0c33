"""Heavy-ball SGD in PyTorch. The formula is in `../hyperparameters.py`."""

from collections.abc import Iterable
from typing import Any

import torch

from algoperf import baseline, spec
from algoperf.torch_backend import step
from reference_algorithms.paper_baselines.momentum.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


def sgd(
    params: Iterable[torch.Tensor], h: Hyperparameters, nesterov: bool = False
) -> torch.optim.Optimizer:
    beta1 = 1 - h.one_minus_beta1
    nesterov = nesterov and beta1 > 0  # Without momentum it is the same, and PyTorch refuses it.
    return torch.optim.SGD(
        params, h.learning_rate, beta1, weight_decay=h.weight_decay, nesterov=nesterov, fused=True
    )


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, model: Any, h: Hyperparameters) -> Any:
    return step.init(sgd(model.parameters(), h), h.schedule(workload.step_hint), h)
