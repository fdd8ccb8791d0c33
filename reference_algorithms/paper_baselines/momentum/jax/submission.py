"""Heavy-ball SGD in JAX. The formula is in `../hyperparameters.py`."""

from typing import Any

import optax

from algoperf import baseline, spec
from algoperf.jax_backend import step
from reference_algorithms.paper_baselines.momentum.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


def sgd(h: Hyperparameters, step_hint: int, nesterov: bool = False) -> optax.GradientTransformation:
    return optax.chain(
        optax.add_decayed_weights(h.weight_decay),
        optax.sgd(h.schedule(step_hint), 1 - h.one_minus_beta1, nesterov),
    )


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, params: Any, h: Hyperparameters) -> Any:
    return step.init(workload, params, sgd(h, workload.step_hint), h)
