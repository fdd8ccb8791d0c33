"""Shares an optimizer's work on a stack of equal blocks among the devices."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec

from algoperf.jax_backend import devices


def pad(stack: Any, blocks: int) -> Any:
    """Returns the first `blocks` rows of each array, and zeros up to an equal share for all.

    State that was padded for another number of devices is padded anew.
    """
    spare = -blocks % devices.mesh().size

    def fit(x: jax.Array) -> jax.Array:
        if len(x) == blocks + spare:
            return x
        return jnp.pad(x[:blocks], [(0, spare)] + [(0, 0)] * (x.ndim - 1))

    return jax.tree.map(fit, stack)


def on_shares(function: Callable[..., Any], stacks: Any, *common: Any) -> Any:
    """Calls `function(its rows of the padded stacks, *common)` on each device, and joins them."""
    if devices.mesh().size == 1:
        return function(stacks, *common)
    rows, whole = PartitionSpec("batch"), PartitionSpec()
    specs = (rows, *[whole] * len(common))
    mapped = jax.shard_map(
        function, mesh=devices.mesh(), in_specs=specs, out_specs=rows, check_vma=False
    )
    return mapped(stacks, *common)


def gather(stack: jax.Array, blocks: int) -> jax.Array:
    """Gives every device the whole stack, without its padding."""
    if devices.mesh().size == 1:
        return stack
    whole: jax.Array = jax.lax.with_sharding_constraint(stack, devices.replicated())
    return whole[:blocks]


def shardings(state: Any) -> Any:
    """Optimizer state is replicated, but for the nodes whose attribute `is_shared` is true."""

    def is_shared(node: Any) -> bool:
        return getattr(node, "is_shared", False)

    nodes, structure = jax.tree.flatten(state, is_shared)
    if devices.mesh().size == 1 or not any(map(is_shared, nodes)):
        return devices.replicated()
    places = (devices.by_rows() if is_shared(node) else devices.replicated() for node in nodes)
    return jax.tree.unflatten(structure, places)
