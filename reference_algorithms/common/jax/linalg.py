"""Decompositions of stacks of matrices."""

from collections.abc import Callable
from typing import Any

import jax


def batched(decompose: Callable[[jax.Array], Any], matrices: jax.Array) -> Any:
    # On the CPU a batched call waits for the thread pool that it runs in. With as many calls at
    # once as there are cores, jaxlib 0.10 deadlocks.
    if jax.default_backend() == "cpu":
        return jax.lax.map(decompose, matrices)
    return decompose(matrices)
