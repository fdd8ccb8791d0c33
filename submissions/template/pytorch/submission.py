"""A template for PyTorch. Copy this folder, and put your optimizer in the place of AdamW.

Check it with `algoperf check` before a long run. The details are in docs/submissions.md.
"""

import dataclasses
from typing import Any

import torch

from algoperf import baseline, spec
from algoperf.torch_backend import roles, step

# The shared step does the forward and backward passes, on any number of GPUs.
update_params = step.update_params
prepare_for_eval = step.prepare_for_eval
# To choose the batches or their sizes, write these with the signatures in `algoperf.spec`.
data_selection = baseline.data_selection
get_batch_size = baseline.get_batch_size


@dataclasses.dataclass(frozen=True)
class Hyperparameters(baseline.CosineOptions):
    """The names that a search space may set, with the values that self-tuning takes.

    It inherits learning_rate, warmup_factor, weight_decay, grad_clip, label_smoothing,
    dropout_rate and micro_batches.
    """

    beta1: float = 0.9
    grad_clip: float | None = 1.0


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, model: Any, h: Hyperparameters) -> Any:
    # By tensor: its `role`, and `to_matrix` and `from_matrix` for tensors of its shape.
    parameters = roles.describe(workload, model)
    groups: list[dict[str, Any]] = [
        {"params": [p for p in parameters if parameters[p].is_matrix]},
        {"params": [p for p in parameters if not parameters[p].is_matrix], "weight_decay": 0},
    ]

    # Any optimizer, or a list of them. Keep all that changes in `state`, which is what is saved.
    betas = h.beta1, 0.999
    optimizer = torch.optim.AdamW(groups, h.learning_rate, betas, weight_decay=h.weight_decay)

    # With `eval_weights=`, other weights are evaluated than are trained.
    return step.init(optimizer, h.schedule(workload.step_hint), h)
