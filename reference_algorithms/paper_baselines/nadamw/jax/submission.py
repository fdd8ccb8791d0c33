"""NAdamW in JAX. The formula is in `../hyperparameters.py`."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from algoperf import baseline, spec
from algoperf.jax_backend import step
from reference_algorithms.paper_baselines.nadamw.hyperparameters import Hyperparameters

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


def scale_by_nadam(beta1: float, beta2: float, epsilon: float) -> optax.GradientTransformation:
    def update(grads: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        t = state.count + 1
        m = optax.tree.update_moment(grads, state.mu, beta1, 1)
        v = optax.tree.update_moment(grads, state.nu, beta2, 2)

        def direction(g: jax.Array, m: jax.Array, v: jax.Array) -> jax.Array:
            ahead = (beta1 * m + (1 - beta1) * g) / (1 - beta1**t)
            return ahead / (jnp.sqrt(v / (1 - beta2**t)) + epsilon)

        return jax.tree.map(direction, grads, m, v), optax.ScaleByAdamState(t, m, v)

    return optax.GradientTransformation(optax.scale_by_adam().init, update)


def nadamw(h: Hyperparameters, step_hint: int) -> optax.GradientTransformation:
    return optax.chain(
        scale_by_nadam(1 - h.one_minus_beta1, h.beta2, h.epsilon),
        optax.add_decayed_weights(h.weight_decay),
        optax.scale_by_learning_rate(h.schedule(step_hint)),
    )


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, params: Any, h: Hyperparameters) -> Any:
    return step.init(workload, params, nadamw(h, workload.step_hint), h)
