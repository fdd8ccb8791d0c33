"""Muon in JAX. The formula is in `../hyperparameters.py`."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from algoperf import baseline, spec
from algoperf.baseline.roles import Parameter
from algoperf.jax_backend import roles, sharing, step
from reference_algorithms.common.matrices import Matrices
from reference_algorithms.leaderboard.muon.hyperparameters import (
    NORM_EPSILON,
    ROUNDS,
    A,
    B,
    C,
    Hyperparameters,
    is_orthogonalised,
    scale,
)

get_batch_size = baseline.get_batch_size
data_selection = baseline.data_selection
update_params = step.update_params


def _orthogonalise(x: jax.Array) -> jax.Array:
    if x.shape[1] > x.shape[2]:
        return _orthogonalise(x.mT).mT

    def iterate(_: int, x: jax.Array) -> jax.Array:
        gram = x @ x.mT
        return A * x + (B * gram + C * (gram @ gram)) @ x

    x = x / (jnp.linalg.norm(x, axis=(1, 2), keepdims=True) + NORM_EPSILON)
    x = x if jax.default_backend() == "cpu" else x.astype(jnp.bfloat16)
    found: jax.Array = jax.lax.fori_loop(0, ROUNDS, iterate, x)
    return found


def orthogonalise(parameters: list[Parameter]) -> optax.GradientTransformation:
    matrices = Matrices(parameters, jnp.stack)

    def update(momenta: Any, params: Any) -> Any:
        leaves, structure = jax.tree.flatten(momenta)
        stacks = [
            sharing.gather(sharing.on_shares(_orthogonalise, sharing.pad(x, len(x))), len(x))
            for x in matrices.stack(leaves)
        ]
        pairs = zip(parameters, matrices.unstack(stacks), strict=True)
        return jax.tree.unflatten(structure, (scale(p) * x.astype(jnp.float32) for p, x in pairs))

    return optax.stateless(update)


@Hyperparameters.initializer
def init_optimizer_state(workload: spec.Workload, params: Any, h: Hyperparameters) -> Any:
    parameters, rate = roles.describe(workload, params), h.schedule(workload.step_hint)
    muon = optax.chain(
        optax.trace(h.muon_beta, nesterov=True),
        optax.scale(1 - h.muon_beta),  # `trace` sums where the formula averages.
        orthogonalise(list(filter(is_orthogonalised, jax.tree.leaves(parameters)))),
        optax.add_decayed_weights(h.weight_decay),
        optax.scale_by_learning_rate(rate),
    )
    beta1, decay = 1 - h.one_minus_beta1, h.adamw_weight_decay
    adamw = optax.adamw(rate, beta1, h.beta2, h.epsilon, weight_decay=decay)
    labels = jax.tree.map(lambda each: "muon" if is_orthogonalised(each) else "adamw", parameters)
    return step.init(workload, params, optax.partition({"muon": muon, "adamw": adamw}, labels), h)
