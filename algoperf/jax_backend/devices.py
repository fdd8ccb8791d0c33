"""One mesh axis, `batch`, over all devices: parameters are replicated and batches are split."""

import contextlib
import functools
import math
import os
import platform
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

# On a CPU a queued step already holds its activations. That doubles the memory, and the fresh pages
# slow a full-size step by a third or more. It has no effect on a GPU, or once JAX has been used.
jax.config.update("jax_cpu_enable_async_dispatch", False)


@functools.cache
def mesh() -> Mesh:
    # `jax.make_mesh` would give explicit axes, which submissions do not expect.
    return Mesh(np.array(jax.devices()), ("batch",))


@functools.cache
def replicated() -> NamedSharding:
    return NamedSharding(mesh(), PartitionSpec())


@functools.cache
def by_rows() -> NamedSharding:
    return NamedSharding(mesh(), PartitionSpec("batch"))


@functools.cache
def own(*axes: str) -> NamedSharding:
    """Over this process's devices only."""
    return NamedSharding(Mesh(np.array(jax.local_devices()), ("batch",)), PartitionSpec(*axes))


def to_device(batch: Any) -> Any:
    """Splits the rows among this process's devices. A few that do not divide go to all of them."""
    divides = all(len(array) % own().num_devices == 0 for array in jax.tree.leaves(batch))
    return jax.device_put(batch, own("batch") if divides else own())


def from_shares(batch: Any) -> Any:
    """Returns the global batch of which each process gives its rows."""
    if own().num_devices == mesh().size:
        return to_device(batch)
    return jax.tree.map(functools.partial(jax.make_array_from_process_local_data, by_rows()), batch)


def wait() -> None:
    # All arrays, since a submission's state may hide some in objects that are not pytrees.
    jax.block_until_ready(jax.live_arrays())


@contextlib.contextmanager
def keeping_compiled(folder: Path) -> Iterator[None]:
    """Outside it nothing is stored, so timed code is compiled anew in every run."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:  # The user has a cache, with rules of their own.
        yield
        return
    # Hosts that share a home folder may have different processors.
    jax.config.update("jax_compilation_cache_dir", str(folder / platform.node()))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    try:
        yield
    finally:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", math.inf)


class CompileTimer:
    """Adds up the seconds that JAX spends tracing, lowering and compiling."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._spans: list[tuple[float, float]] = []
        jax.monitoring.register_event_time_span_listener(self._record)

    def _record(self, event: str, start_time: float, end_time: float, **_: Any) -> None:
        if not re.fullmatch("/jax/core/compile/.*_duration", event):
            return
        # Traces nest, and the inner ones are reported first.
        while self._spans and self._spans[-1][0] >= start_time:
            inner_start, inner_end = self._spans.pop()
            self.seconds -= inner_end - inner_start
        self._spans.append((start_time, end_time))
        self.seconds += end_time - start_time
