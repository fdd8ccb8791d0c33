"""The train step that JAX algorithms share: an optax transformation becomes a submission.

The optimizer state is `(optax state, step)`. While the evaluation weights are in the parameters'
place, the training weights wait in it as a third entry.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from algoperf import spec
from algoperf.baseline import StepOptions, require_prepare_for_eval, should_log
from algoperf.jax_backend import devices, sharing
from algoperf.jax_backend.objective import Objective

# (objective, optax state, params, model state) -> (loss, gradient, new model state)
GradientHook = Callable[[Objective, Any, Any, Any], tuple[jax.Array, Any, Any]]
# (optax state, params) -> the params to evaluate
EvalWeightsHook = Callable[[Any, Any], Any]


def _plain_gradient(objective: Objective, state: Any, params: Any, model_state: Any) -> Any:
    return objective.gradient(params, model_state)


class _Compiled:
    def __init__(self, step: Callable[..., Any], eval_weights: Callable[..., Any] | None) -> None:
        self._step, self.eval_weights = step, eval_weights

    def __call__(self, *arguments: Any) -> Any:
        return self._step(*arguments)


def init(
    workload: spec.Workload,
    params: spec.ParameterContainer,
    optimizer: optax.GradientTransformation,
    options: StepOptions,
    *,
    gradient: GradientHook = _plain_gradient,
    eval_weights: EvalWeightsHook | None = None,
) -> spec.OptimizerState:
    """Returns the optimizer state that `update_params` and `prepare_for_eval` work on."""
    optimizer = optax.with_extra_args_support(optimizer)

    def train_step(state: Any, params: Any, model_state: Any, batch: Any, rng: jax.Array) -> Any:
        objective = Objective(workload, options, batch, rng)
        loss, grads, new_model_state = gradient(objective, state, params, model_state)
        norm = optax.tree.norm(grads)
        if options.grad_clip is not None:
            grads = optax.tree.scale(jnp.minimum(1, options.grad_clip / (norm + 1e-6)), grads)
        # What optax's line searches and loss-based step sizes ask for.
        extras = {
            "value": loss,
            "grad": grads,
            "value_fn": lambda params: objective.loss(params, model_state)[0],
        }
        updates, state = optimizer.update(grads, state, params, **extras)
        metrics = {"loss": loss, "grad_norm": norm}
        return state, optax.apply_updates(params, updates), new_model_state, metrics

    everywhere, places = devices.replicated(), devices.replicated()
    if devices.mesh().size > 1:
        places = sharing.shardings(jax.eval_shape(optimizer.init, params))
    outputs = (places, everywhere, everywhere, everywhere)
    return jax.jit(optimizer.init, out_shardings=places)(params), _Compiled(
        jax.jit(train_step, donate_argnums=(0, 1, 2), out_shardings=outputs),
        jax.jit(eval_weights, out_shardings=everywhere) if eval_weights else None,
    )


def _training_state(optimizer_state: spec.OptimizerState, params: Any) -> tuple[Any, Any, Any]:
    state, step, *waiting = optimizer_state
    return state, step, jax.device_put(waiting[0], devices.replicated()) if waiting else params


def update_params(
    workload: spec.Workload,
    current_param_container: spec.ParameterContainer,
    model_state: spec.ModelAuxiliaryState,
    batch: spec.Batch,
    optimizer_state: spec.OptimizerState,
    global_step: int,
    rng: spec.RandomState,
    eval_results: spec.EvalResults | None = None,
    **_: Any,
) -> spec.UpdateReturn:
    state, step, params = _training_state(optimizer_state, current_param_container)
    if step.eval_weights and params is current_param_container:
        require_prepare_for_eval(eval_results, global_step)
    state, params, model_state, metrics = step(state, params, model_state, batch, rng)
    if should_log(workload, global_step):
        workload.metrics_logger.append_scalar_metrics(metrics, global_step)
    return (state, step), params, model_state


def prepare_for_eval(
    current_param_container: spec.ParameterContainer,
    model_state: spec.ModelAuxiliaryState,
    optimizer_state: spec.OptimizerState,
    **_: Any,
) -> spec.UpdateReturn:
    """Swaps in the evaluation weights, if there are any. The next step swaps them out."""
    state, step, params = _training_state(optimizer_state, current_param_container)
    if step.eval_weights is None:
        return optimizer_state, params, model_state
    return (state, step, params), step.eval_weights(state, params), model_state
