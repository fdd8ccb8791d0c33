"""A template for JAX. Copy this folder, and put your optimizer in the place of AdamW.

`algoperf check` tells whether it is fit for a long run. docs/submissions.md has the details.
"""

import dataclasses
from typing import Any

import jax
import optax

from algoperf import baseline, spec
from algoperf.jax_backend import roles, step

# The API's other functions. Any of them may be your own, with a signature from `algoperf.spec`.
get_batch_size = baseline.get_batch_size  # Or `baseline.batch_sizes(wmt=256)`.
data_selection = baseline.data_selection
update_params = step.update_params
prepare_for_eval = step.prepare_for_eval


@dataclasses.dataclass(frozen=True)
class Hyperparameters(baseline.CosineOptions):
    """A search space may set these and the inherited ones. Self-tuning takes the defaults.

    Inherited: learning_rate, warmup_factor, weight_decay, grad_clip, label_smoothing, dropout_rate
    and micro_batches.
    """

    beta1: float = 0.9
    grad_clip: float | None = 1.0


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, params: Any, h: Hyperparameters) -> Any:
    # A tree like `params`. Each leaf has a `role`, and `to_matrix` and `from_matrix` for tensors.
    parameters = roles.describe(workload, params)
    is_decayed = jax.tree.map(lambda each: each.is_matrix, parameters)

    # Any optax transformation. All that changes must be in its state, which is what is saved.
    rate = h.schedule(workload.step_hint)
    optimizer = optax.adamw(rate, h.beta1, weight_decay=h.weight_decay, mask=is_decayed)

    # `eval_weights=` evaluates other weights than are trained; `gradient=` moves the gradient.
    return step.init(workload, params, optimizer, h)
