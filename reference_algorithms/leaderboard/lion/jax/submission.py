"""Lion in JAX. The formula is in `../hyperparameters.py`."""

from typing import Any

import optax

from algoperf import baseline, spec
from algoperf.jax_backend import step
from reference_algorithms.leaderboard.lion.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, params: Any, h: Hyperparameters) -> Any:
    rate, beta1 = h.schedule(workload.step_hint), 1 - h.one_minus_beta1
    optimizer = optax.lion(rate, beta1, h.beta2, weight_decay=h.weight_decay)
    return step.init(workload, params, optimizer, h)
