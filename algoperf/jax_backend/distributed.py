"""One mesh over the devices of several processes."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Sharding

from algoperf.jax_backend import devices
from algoperf.ranks import link
from algoperf.ranks.place import Place
from algoperf.ranks.team import Team


@contextlib.contextmanager
def connected(ranks: Team, timeout: float) -> Iterator[None]:
    with link.listen(ranks.first_host) as probe:
        interface, port = ranks.first(probe.getsockname())
    # That service would take SIGTERM away from the trial, which saves on it.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        f"{ranks.first_host}:{port}",
        ranks.size,
        ranks.rank,
        _own_gpus(ranks.place),
        cluster_detection_method="deactivate",
        initialization_timeout=int(timeout),
        heartbeat_timeout_seconds=int(timeout),
        coordinator_bind_address=f"{interface}:{port}",
    )
    yield
    ranks.gather(None)
    jax.distributed.shutdown()


def _own_gpus(place: Place) -> list[int] | None:
    """A node's only process takes all that it sees, and so does one that was given its own."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if place.local_size == 1 or (visible and len(visible.split(",")) < place.local_size):
        return None
    return [place.local_rank]


def place(value: Any, sharding: Sharding) -> jax.Array:
    """Takes a value that all processes have whole. Unlike `device_put`, it sends nothing."""
    if sharding.is_fully_addressable:
        placed: jax.Array = jax.device_put(value, sharding)
        return placed
    return jax.make_array_from_callback(value.shape, sharding, value.__getitem__)


def whole(array: jax.Array) -> np.ndarray:
    """All processes must call it together, unless each has all of the array."""
    if not (array.is_fully_addressable or array.is_fully_replicated):
        array = _replicate(array)
    return np.asarray(array)


def for_this_process(tree: Any) -> Any:
    """Returns replicated arrays on this process's devices only. They share their memory."""

    def own(array: jax.Array) -> jax.Array:
        if array.is_fully_addressable:
            return array
        array = array if array.is_fully_replicated else _replicate(array)
        copies = [shard.data for shard in array.addressable_shards]
        return jax.make_array_from_single_device_arrays(array.shape, devices.own(), copies)

    return jax.tree.map(own, tree)


def _identity(array: jax.Array) -> jax.Array:
    return array


def _replicate(array: jax.Array) -> jax.Array:
    replicated: jax.Array = jax.jit(_identity, out_shardings=devices.replicated())(array)
    return replicated
