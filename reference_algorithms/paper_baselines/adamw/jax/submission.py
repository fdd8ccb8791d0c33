"""AdamW in JAX. The formula is in `../hyperparameters.py`."""

from typing import Any

import optax

from algoperf import baseline, spec
from algoperf.jax_backend import step
from reference_algorithms.paper_baselines.adamw.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


def adamw(h: Hyperparameters, step_hint: int) -> optax.GradientTransformation:
    rate, beta1 = h.schedule(step_hint), 1 - h.one_minus_beta1
    return optax.adamw(rate, beta1, h.beta2, h.epsilon, weight_decay=h.weight_decay)


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, params: Any, h: Hyperparameters) -> Any:
    return step.init(workload, params, adamw(h, workload.step_hint), h)
