"""SAM in PyTorch. The formula is in `../hyperparameters.py`."""

from collections.abc import Iterable
from typing import Any

import torch

from algoperf import baseline, spec
from algoperf.torch_backend import step
from algoperf.torch_backend.objective import Objective
from reference_algorithms.paper_baselines.sam.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


class Sam(torch.optim.AdamW):
    def __init__(self, params: Iterable[torch.Tensor], h: Hyperparameters) -> None:
        betas = 1 - h.one_minus_beta1, h.beta2
        super().__init__(params, h.learning_rate, betas, h.epsilon, h.weight_decay, fused=True)
        self.rho = h.rho

    @torch.no_grad()
    def step(self, closure: Objective) -> None:  # type: ignore[override]
        params = self.param_groups[0]["params"]
        with torch.random.fork_rng([params[0].device] if params[0].is_cuda else []):
            closure(clip=False)
        grads, start = [p.grad for p in params], [p.clone() for p in params]
        norm = torch.nn.utils.get_total_norm(grads)
        torch._foreach_mul_(grads, torch.where(norm > 0, self.rho / norm, 0))
        torch._foreach_add_(params, grads)
        del grads
        closure(update_batch_norm=False)
        torch._foreach_copy_(params, start)
        super().step()


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, model: Any, h: Hyperparameters) -> Any:
    return step.init(Sam(model.parameters(), h), h.schedule(workload.step_hint), h)
