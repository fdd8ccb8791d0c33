"""`algoperf.backend.Backend` for JAX.

A model file has a Flax module `Model(config)` that is called with a batch and a `Dropout`, and
the functions `example_batch(config)` and `output_parameters(config)`. It may have
`TYPE_EXCEPTIONS`, where the official parameter types are not the true ones, and
`BATCH_NORM_FOLLOWS_MODE`.
"""

import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from algoperf import spec
from algoperf.backend import KEYS_PER_STEP, STEPS_PER_KEY_BLOCK, Backend
from algoperf.jax_backend import devices, distributed, parameters
from algoperf.jax_backend.layers import Dropout
from algoperf.jax_backend.losses import ACTIVATIONS, LOSSES
from algoperf.jax_backend.precision import in_bfloat16
from algoperf.ranks.team import Team

KEYS_AT_ONCE = 16  # Each output of a program takes 10 ms to compile.


@jax.jit
def _key_block(seed: np.uint32, block: int) -> jax.Array:
    key = jax.random.fold_in(jax.random.PRNGKey(seed), block)
    return jax.random.split(key, STEPS_PER_KEY_BLOCK * KEYS_PER_STEP)


@jax.jit
def _some_keys(keys: jax.Array, first: int) -> tuple[jax.Array, ...]:
    return jnp.unstack(jax.lax.dynamic_slice_in_dim(keys, first, KEYS_AT_ONCE))


@jax.jit
def _all_finite(params: spec.ParameterContainer) -> jax.Array:
    return jnp.isfinite(sum(leaf.sum() for leaf in jax.tree.leaves(params)))


class JaxBackend:
    losses = LOSSES
    activations = ACTIVATIONS
    has_global_arrays = True

    def __init__(self) -> None:
        self._compile_timer = devices.CompileTimer()

    def processes_per_node(self) -> int:
        return 1

    def connected(self, ranks: Team, timeout: float) -> AbstractContextManager[None]:
        return distributed.connected(ranks, timeout)

    def distribute(self, params: spec.ParameterContainer) -> spec.ParameterContainer:
        return params  # They are on the whole mesh from the start.

    def agreed(self, params: spec.ParameterContainer) -> spec.ParameterContainer:
        return params

    def for_this_rank(self, params: spec.ParameterContainer) -> spec.ParameterContainer:
        return distributed.for_this_process(params)

    def gather(self, tensor: jax.Array) -> np.ndarray:
        return distributed.whole(tensor)

    def configure(self, *, tf32: bool, cold: bool) -> None:
        jax.config.update("jax_default_matmul_precision", "tensorfloat32" if tf32 else "float32")
        if cold:
            jax.config.update("jax_enable_compilation_cache", False)

    def keeping_compiled(self, folder: Path) -> AbstractContextManager[None]:
        return devices.keeping_compiled(folder)

    def devices(self) -> list[str]:
        return [device.device_kind for device in jax.devices()]

    def on_cpu(self) -> bool:
        return jax.default_backend() == "cpu"

    def to_device(self, batch: spec.Batch) -> spec.Batch:
        placed: spec.Batch = devices.from_shares(batch)
        return placed

    def for_batches(self, function: Callable[[spec.Batch, Any], spec.Batch]) -> Callable[..., Any]:
        arrays = SimpleNamespace(
            constant=jnp.asarray, floats=jnp.float32, roll=jnp.roll, images=lambda x: x
        )
        return jax.jit(lambda batch: function(batch, arrays))

    def wait(self) -> None:
        devices.wait()

    def compile_seconds(self) -> float:
        return self._compile_timer.seconds

    def trace(self, folder: str) -> Any:
        return jax.profiler.trace(folder)

    def key(self, seed: int) -> spec.RandomState:
        return jax.random.PRNGKey(np.uint32(seed))

    def seed_of(self, rng: spec.RandomState) -> int:
        return zlib.crc32(np.asarray(jax.random.key_data(rng)).tobytes())

    def key_block(self, seed: int, block: int) -> list[spec.RandomState]:
        keys = _key_block(np.uint32(seed), block)
        return [key for at in range(0, len(keys), KEYS_AT_ONCE) for key in _some_keys(keys, at)]

    def init_model(
        self, model: ModuleType, config: Any, rng: spec.RandomState
    ) -> spec.ModelInitState:
        # Lazily: the initialisers run, and the forward pass is only traced for its shapes.
        batch = jax.eval_shape(lambda: model.example_batch(config))
        variables = model.Model(config).lazy_init(rng, batch, Dropout())
        state = jax.tree.map(lambda x: distributed.place(x, devices.replicated()), variables)
        return state.pop("params"), state or None

    def count_params(self, model: ModuleType, config: Any) -> int:
        def init() -> Any:
            return model.Model(config).init(self.key(0), model.example_batch(config), Dropout())

        return sum(leaf.size for leaf in jax.tree.leaves(jax.eval_shape(init)["params"]))

    def describe_params(
        self, params: spec.ParameterContainer, exceptions: spec.TypeExceptions
    ) -> tuple[spec.ParameterShapeTree, spec.ParameterTypeTree]:
        return parameters.shapes(params), parameters.types(params, exceptions)

    def forward(
        self,
        model: ModuleType,
        config: Any,
        params: spec.ParameterContainer,
        state: spec.ModelAuxiliaryState,
        batch: spec.Batch,
        rng: spec.RandomState,
        *,
        train: bool,
        update_batch_norm: bool,
        use_running_average: bool | None,
        dropout_rate: float,
        bf16: bool,
    ) -> tuple[spec.Tensor, spec.ModelAuxiliaryState]:
        # As officially, `update_batch_norm` alone chooses a ResNet's statistics, in either mode.
        usual = train if getattr(model, "BATCH_NORM_FOLLOWS_MODE", False) else update_batch_norm
        from_batch = usual if use_running_average is None else not use_running_average
        with in_bfloat16() if bf16 else nullcontext():
            outputs, changed = model.Model(config).apply(
                {"params": params, **(state or {})},
                batch,
                Dropout(rng if train else None, dropout_rate),
                mutable=["batch_stats"] if state and from_batch else [],
            )
        return outputs, changed if changed and update_batch_norm else state

    def compile(
        self, params: spec.ParameterContainer, loss: Callable[..., Any]
    ) -> Callable[..., Any]:
        return loss  # A JAX submission compiles its own step.

    def for_evaluation(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return jax.jit(function)

    def all_finite(self, params: spec.ParameterContainer) -> bool:
        return bool(_all_finite(params))

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, jax.Array)

    def export_tensor(self, tensor: jax.Array) -> tuple[np.ndarray, dict[str, Any]]:
        details: dict[str, Any] = {} if tensor.is_fully_addressable else {"is_global": True}
        if jax.dtypes.issubdtype(tensor.dtype, jax.dtypes.prng_key):
            details["key_impl"] = str(jax.random.key_impl(tensor))
            return distributed.whole(jax.random.key_data(tensor)), details
        # NumPy's file format does not know bfloat16, so the bits are stored as integers.
        bits = distributed.whole(tensor).view(f"u{tensor.dtype.itemsize}")
        return bits, details | {"dtype": tensor.dtype.name}

    def import_tensor(
        self, data: np.ndarray, details: dict[str, Any], like: Any, claimed: dict[int, int]
    ) -> jax.Array:
        is_key = "key_impl" in details
        value: Any = data if is_key else data.view(jnp.dtype(details["dtype"]))
        shape = value.shape[:-1] if is_key else value.shape
        was_placed = isinstance(like, jax.Array) and like.committed
        if was_placed and like.shape == shape:
            value = distributed.place(value, like.sharding)
        elif was_placed or details.get("is_global"):  # Perhaps padded for other devices than these.
            value = distributed.place(value, devices.replicated())
        else:
            value = jax.device_put(value)
        tensor: jax.Array = (
            jax.random.wrap_key_data(value, impl=details["key_impl"]) if is_key else value
        )
        return tensor

    def random_state(self) -> None:
        return None  # JAX has no global generator.

    def set_random_state(self, state: None) -> None:
        pass


BACKEND: Backend = JaxBackend()
