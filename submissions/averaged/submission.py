"""Adam at a constant rate, evaluated at a moving average of its weights. It is self-tuning."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from algoperf import baseline, spec
from algoperf.jax_backend import step

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params
prepare_for_eval = step.prepare_for_eval

SHARE = 0.02  # Of the newest weights.


def average(state: Any, params: Any) -> Any:
    return state[-1]


def keep_average() -> optax.GradientTransformation:
    def update(updates: Any, old: Any, params: Any) -> tuple[Any, Any]:
        return updates, optax.incremental_update(optax.apply_updates(params, updates), old, SHARE)

    return optax.GradientTransformation(lambda params: jax.tree.map(jnp.copy, params), update)


@baseline.StepOptions.initializer
def init_optimizer_state(workload: spec.Workload, params: Any, h: baseline.StepOptions) -> Any:
    optimizer = optax.chain(optax.adam(1e-3), keep_average())
    return step.init(workload, params, optimizer, h, eval_weights=average)
