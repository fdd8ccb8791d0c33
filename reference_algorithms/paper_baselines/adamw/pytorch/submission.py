"""AdamW in PyTorch. The formula is in `../hyperparameters.py`."""

from collections.abc import Iterable
from typing import Any

import torch

from algoperf import baseline, spec
from algoperf.torch_backend import step
from reference_algorithms.paper_baselines.adamw.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


def adamw(params: Iterable[torch.Tensor], h: Hyperparameters) -> torch.optim.Optimizer:
    betas = 1 - h.one_minus_beta1, h.beta2
    return torch.optim.AdamW(params, h.learning_rate, betas, h.epsilon, h.weight_decay, fused=True)


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, model: Any, h: Hyperparameters) -> Any:
    return step.init(adamw(model.parameters(), h), h.schedule(workload.step_hint), h)
