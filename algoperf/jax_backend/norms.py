"""The JAX side of `algoperf.run.norms`."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from algoperf import spec
from algoperf.baseline import StepOptions
from algoperf.jax_backend.objective import Objective


def _norms(tree: Any) -> dict[str, jax.Array]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="/"): optax.tree.norm(leaf)
        for path, leaf in jax.tree.leaves_with_path(tree)
    }


@jax.jit
def _after(params: Any, start: Any) -> Any:
    return _norms(optax.tree.sub(params, start)), _norms(params)


class Norms:
    def __init__(self, workload: spec.Workload) -> None:
        def before(params: Any, model_state: Any, batch: spec.Batch) -> Any:
            options, rng = StepOptions(dropout_rate=0.0), jax.random.PRNGKey(0)
            grads = Objective(workload, options, batch, rng).gradient(params, model_state)[1]
            return _norms(grads), jax.tree.map(jnp.copy, params)  # The step may donate them.

        self._before, self._start = jax.jit(before), None

    def before(self, params: Any, model_state: Any, batch: spec.Batch) -> Any:
        """Returns the gradient's norms."""
        norms, self._start = self._before(params, model_state, batch)
        return norms

    def after(self, params: Any) -> Any:
        """Returns the norms of the update since `before`, and of the parameters."""
        start, self._start = self._start, None
        return _after(params, start)
