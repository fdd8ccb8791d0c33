"""The mean loss of one batch, and its gradient, taken in micro-batches if need be."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from algoperf import spec
from algoperf.baseline import StepOptions


@dataclasses.dataclass(frozen=True)
class Objective:
    """The loss is summed over all devices and micro-batches, and divided by their valid examples.

    Batch norm uses each micro-batch's own statistics. To leave the running ones as they are, drop
    the model state that is returned.
    """

    workload: spec.Workload
    options: StepOptions
    batch: spec.Batch
    rng: jax.Array

    def loss(self, params: Any, model_state: Any) -> tuple[jax.Array, Any]:
        """Returns the loss and the new model state."""
        # A line search may differentiate this, and must not keep every micro-batch's activations.
        terms = self._terms if self._parts == 1 else jax.checkpoint(self._terms)
        (summed, count), model_state = self._sum(terms, params, model_state)
        return summed / count, model_state

    def gradient(self, params: Any, model_state: Any) -> tuple[jax.Array, Any, Any]:
        """Returns the loss, its gradient and the new model state."""
        if self._parts == 1:
            with_gradient = jax.value_and_grad(self.loss, has_aux=True)
            (loss, model_state), grads = with_gradient(params, model_state)
            return loss, grads, model_state
        (summed, count, grads), model_state = self._sum(self._with_gradient, params, model_state)
        return summed / count, optax.tree.scale(1 / count, grads), model_state

    @property
    def _parts(self) -> int:
        return self.options.count_micro_batches(self.workload, jax.tree.leaves(self.batch))

    def _terms(self, params: Any, model_state: Any, batch: spec.Batch, rng: jax.Array) -> Any:
        mode, options = spec.ForwardPassMode.TRAIN, self.options
        logits, model_state = self.workload.model_fn(
            params, batch, model_state, mode, rng, True, options.dropout_rate
        )
        terms = self.workload.loss_fn(
            batch["targets"], logits, batch.get("weights"), options.label_smoothing
        )
        return (terms["summed"], terms["n_valid_examples"]), model_state

    def _with_gradient(self, params: Any, *others: Any) -> Any:
        def summed(params: Any) -> Any:
            terms, model_state = self._terms(params, *others)
            return terms[0], (terms, model_state)

        grads, (terms, model_state) = jax.grad(summed, has_aux=True)(params)
        return (*terms, grads), model_state

    def _sum(self, function: Callable[..., Any], params: Any, model_state: Any) -> Any:
        """Adds up what `function` finds in each micro-batch, and passes the model state along."""
        if (parts := self._parts) == 1:
            return function(params, model_state, self.batch, self.rng)

        def on_part(index: Any, model_state: Any) -> Any:
            # Every n-th row, so that each micro-batch is spread over all devices.
            part = jax.tree.map(lambda x: x.reshape(-1, parts, *x.shape[1:])[:, index], self.batch)
            return function(params, model_state, part, jax.random.fold_in(self.rng, index))

        def add(index: jax.Array, carry: Any) -> Any:
            found, model_state = on_part(index, carry[1])
            return optax.tree.add(carry[0], found), model_state

        shapes, _ = jax.eval_shape(on_part, 0, model_state)
        start = jax.tree.map(jnp.zeros_like, shapes), model_state
        # On a CPU, XLA's convolutions take ten times as long inside a loop.
        has_kernels = any(leaf.ndim > 3 for leaf in jax.tree.leaves(params))
        unroll = has_kernels and jax.default_backend() == "cpu"
        return jax.lax.fori_loop(0, parts, add, start, unroll=unroll)
