"""Adafactor in JAX. The formula is in `../hyperparameters.py`."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from algoperf import baseline, spec
from algoperf.jax_backend import step
from reference_algorithms.paper_baselines.adafactor.hyperparameters import (
    Hyperparameters,
    mean_squares,
    precondition,
)

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


def scale_by_factors(h: Hyperparameters) -> optax.GradientTransformation:
    def init(params: Any) -> Any:
        return jnp.zeros((), jnp.int32), jax.tree.map(mean_squares, optax.tree.zeros_like(params))

    def update(grads: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        t, squares = state[0] + 1, jax.tree.map(lambda g: mean_squares(g * g + h.epsilon), grads)
        averages = optax.incremental_update(squares, state[1], h.share(t))
        return jax.tree.map(precondition, grads, averages), (t, averages)

    return optax.GradientTransformation(init, update)


def adafactor(h: Hyperparameters, step_hint: int) -> optax.GradientTransformation:
    rate = h.schedule(step_hint)
    return optax.chain(
        scale_by_factors(h),
        optax.scale_by_learning_rate(rate),
        optax.ema(1 - h.one_minus_beta1, debias=False),
        optax.inject_hyperparams(optax.add_decayed_weights)(lambda k: -rate(k) * h.weight_decay),
    )


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, params: Any, h: Hyperparameters) -> Any:
    return step.init(workload, params, adafactor(h, workload.step_hint), h)
