"""AdEMAMix in JAX. The formula is in `../hyperparameters.py`."""

from typing import Any

import optax

from algoperf import baseline, spec
from algoperf.jax_backend import step
from reference_algorithms.leaderboard.ademamix.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, params: Any, h: Hyperparameters) -> Any:
    optimizer = optax.contrib.ademamix(
        h.schedule(workload.step_hint),
        b1=1 - h.one_minus_beta1,
        b2=h.beta2,
        b3=lambda k: h.slow(k + 1, workload.step_hint)[0],
        alpha=lambda k: h.slow(k + 1, workload.step_hint)[1],
        eps=h.epsilon,
        weight_decay=h.weight_decay,
    )
    return step.init(workload, params, optimizer, h)
