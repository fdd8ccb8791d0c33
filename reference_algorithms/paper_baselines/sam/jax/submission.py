"""SAM in JAX. The formula is in `../hyperparameters.py`."""

from typing import Any

import jax.numpy as jnp
import optax

from algoperf import baseline, spec
from algoperf.jax_backend import step
from algoperf.jax_backend.objective import Objective
from reference_algorithms.paper_baselines.adamw.jax.submission import adamw
from reference_algorithms.paper_baselines.sam.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, params: Any, h: Hyperparameters) -> Any:
    def gradient(objective: Objective, state: Any, params: Any, model_state: Any) -> Any:
        loss, grads, model_state = objective.gradient(params, model_state)
        norm = optax.tree.norm(grads)
        uphill = optax.tree.add_scale(params, jnp.where(norm > 0, h.rho / norm, 0), grads)
        return loss, objective.gradient(uphill, model_state)[1], model_state

    return step.init(workload, params, adamw(h, workload.step_hint), h, gradient=gradient)
