"""What JAX submissions import to place arrays on the one mesh axis, `batch`."""

from typing import Any

import jax

from algoperf.jax_backend.devices import by_rows as get_batch_dim_sharding
from algoperf.jax_backend.devices import replicated as get_replicate_sharding

__all__ = ["get_batch_dim_sharding", "get_replicate_sharding", "replicate", "shard_along_batch_dim"]


def replicate(x: Any) -> Any:
    return jax.device_put(x, get_replicate_sharding())


def shard_along_batch_dim(x: Any) -> Any:
    return jax.device_put(x, get_batch_dim_sharding())
