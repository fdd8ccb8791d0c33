"""The train step that JAX algorithms share: an optax transformation becomes a submission.

The gradient is that of the loss summed over all devices, divided by their valid examples.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from algoperf import spec
from algoperf.baseline import StepOptions, should_log
from algoperf.jax_backend import devices


def init(
    workload: spec.Workload,
    params: spec.ParameterContainer,
    optimizer: optax.GradientTransformation,
    options: StepOptions,
) -> tuple[optax.OptState, Callable[..., Any]]:
    """Returns the optimizer state that `update_params` works on."""

    def mean_loss(params: Any, model_state: Any, batch: spec.Batch, rng: jax.Array) -> Any:
        logits, model_state = workload.model_fn(
            params, batch, model_state, spec.ForwardPassMode.TRAIN, rng, True, options.dropout_rate
        )
        loss = workload.loss_fn(
            batch["targets"], logits, batch.get("weights"), options.label_smoothing
        )
        return loss["summed"] / loss["n_valid_examples"], model_state

    def train_step(state: Any, params: Any, model_state: Any, batch: Any, rng: jax.Array) -> Any:
        with_gradient = jax.value_and_grad(mean_loss, has_aux=True)
        (loss, model_state), grads = with_gradient(params, model_state, batch, rng)
        norm = optax.tree.norm(grads)
        if options.grad_clip is not None:
            grads = optax.tree.scale(jnp.minimum(1, options.grad_clip / (norm + 1e-6)), grads)
        updates, state = optimizer.update(grads, state, params)
        metrics = {"loss": loss, "grad_norm": norm}
        return state, optax.apply_updates(params, updates), model_state, metrics

    everywhere = devices.replicated()
    state = jax.jit(optimizer.init, out_shardings=everywhere)(params)
    return state, jax.jit(train_step, donate_argnums=(0, 1, 2), out_shardings=everywhere)


def update_params(
    workload: spec.Workload,
    current_param_container: spec.ParameterContainer,
    model_state: spec.ModelAuxiliaryState,
    batch: spec.Batch,
    optimizer_state: tuple[optax.OptState, Callable[..., Any]],
    global_step: int,
    rng: spec.RandomState,
    **_: Any,
) -> spec.UpdateReturn:
    state, train_step = optimizer_state
    state, params, model_state, metrics = train_step(
        state, current_param_container, model_state, batch, rng
    )
    if should_log(workload, global_step):
        workload.metrics_logger.append_scalar_metrics(metrics, global_step)
    return (state, train_step), params, model_state
