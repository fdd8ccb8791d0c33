"""Schedule-Free AdamW in JAX. The formula is in `../hyperparameters.py`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from algoperf import baseline, spec
from algoperf.jax_backend import step
from algoperf.jax_backend.objective import Objective
from reference_algorithms.leaderboard.schedule_free.hyperparameters import (
    BATCH_SIZES,
    STEPS_PER_BATCH_NORM_PASS,
    Hyperparameters,
)

get_batch_size = baseline.batch_sizes(**BATCH_SIZES)
data_selection = baseline.data_selection
update_params = step.update_params


class State(NamedTuple):
    t: jax.Array
    total_weight: jax.Array
    z: Any
    v: Any


def _y(x: Any, state: State, h: Hyperparameters) -> Any:
    return optax.incremental_update(state.z, x, h.one_minus_beta1)


def schedule_free(h: Hyperparameters, step_hint: int) -> optax.GradientTransformation:
    """Takes gradients at y, and gives updates of x. optax's has y in the parameters' place."""

    def init(x: Any) -> State:
        z = jax.tree.map(jnp.copy, x)
        return State(jnp.zeros((), jnp.int32), jnp.zeros(()), z, optax.tree.zeros_like(x))

    def update(grads: Any, state: State, x: Any) -> tuple[Any, State]:
        t = state.t + 1
        rate = h.rate(t, step_hint)
        total_weight, size = state.total_weight + rate**2, rate * jnp.sqrt(1 - h.beta2**t)
        v = optax.tree.update_moment(grads, state.v, h.beta2, 2)

        def descend(z: jax.Array, g: jax.Array, v: jax.Array, y: jax.Array) -> jax.Array:
            return z - size * (g / (jnp.sqrt(v) + h.epsilon) + h.weight_decay * y)

        z = jax.tree.map(descend, state.z, grads, v, _y(x, state, h))
        updates = optax.tree.scale(rate**2 / total_weight, optax.tree.sub(z, x))
        return updates, State(t, total_weight, z, v)

    return optax.GradientTransformation(init, update)


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, params: Any, h: Hyperparameters) -> Any:
    def gradient(objective: Objective, state: State, x: Any, statistics: Any) -> Any:
        loss, grads, _ = objective.gradient(_y(x, state, h), statistics)
        if statistics:
            is_due = state.t % STEPS_PER_BATCH_NORM_PASS == 0
            statistics = jax.lax.cond(
                is_due, lambda s: objective.loss(x, s)[1], lambda s: s, statistics
            )
        return loss, grads, statistics

    return step.init(workload, params, schedule_free(h, workload.step_hint), h, gradient=gradient)
