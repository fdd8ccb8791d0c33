"""Nesterov SGD in JAX. The formula is in `../hyperparameters.py`."""

from typing import Any

from algoperf import baseline, spec
from algoperf.jax_backend import step
from reference_algorithms.paper_baselines.momentum.jax.submission import sgd
from reference_algorithms.paper_baselines.nesterov.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, params: Any, h: Hyperparameters) -> Any:
    return step.init(workload, params, sgd(h, workload.step_hint, nesterov=True), h)
