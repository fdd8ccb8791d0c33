"""`algoperf.backend.Backend` for JAX.

A model file has a Flax module `Model(config)` that is called with a batch and a `Dropout`, and
the functions `example_batch(config)` and `output_parameters(config)`. It may have
`TYPE_EXCEPTIONS`, where the official parameter types are not the true ones, and
`BATCH_NORM_FOLLOWS_MODE`.
"""

import zlib
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from algoperf import spec
from algoperf.backend import KEYS_PER_STEP, STEPS_PER_KEY_BLOCK, Backend
from algoperf.jax_backend import devices, parameters
from algoperf.jax_backend.layers import Dropout
from algoperf.jax_backend.losses import ACTIVATIONS, LOSSES


@jax.jit
def _key_block(seed: np.uint32, block: int) -> list[jax.Array]:
    key = jax.random.fold_in(jax.random.PRNGKey(seed), block)
    return list(jnp.unstack(jax.random.split(key, STEPS_PER_KEY_BLOCK * KEYS_PER_STEP)))


@jax.jit
def _all_finite(params: spec.ParameterContainer) -> jax.Array:
    return jnp.isfinite(sum(leaf.sum() for leaf in jax.tree.leaves(params)))


class JaxBackend:
    losses = LOSSES
    activations = ACTIVATIONS

    def __init__(self) -> None:
        self._compile_timer = devices.CompileTimer()

    def configure(self, *, tf32: bool, cold: bool) -> None:
        jax.config.update("jax_default_matmul_precision", "tensorfloat32" if tf32 else "float32")
        if cold:
            jax.config.update("jax_enable_compilation_cache", False)

    def devices(self) -> list[str]:
        return [device.device_kind for device in jax.devices()]

    def on_cpu(self) -> bool:
        return jax.default_backend() == "cpu"

    def to_device(self, batch: spec.Batch) -> spec.Batch:
        placed: spec.Batch = devices.to_device(batch)
        return placed

    def to_host(self, tensor: jax.Array) -> np.ndarray:
        return np.asarray(tensor)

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
        keys: list[spec.RandomState] = _key_block(np.uint32(seed), block)
        return keys

    def init_model(
        self, model: ModuleType, config: Any, rng: spec.RandomState
    ) -> spec.ModelInitState:
        # Lazily: the initialisers run, and the forward pass is only traced for its shapes.
        batch = jax.eval_shape(lambda: model.example_batch(config))
        variables = model.Model(config).lazy_init(rng, batch, Dropout())
        state = jax.device_put(variables, devices.replicated())
        return state.pop("params"), state or None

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
    ) -> tuple[spec.Tensor, spec.ModelAuxiliaryState]:
        # As officially, `update_batch_norm` alone chooses a ResNet's statistics, in either mode.
        usual = train if getattr(model, "BATCH_NORM_FOLLOWS_MODE", False) else update_batch_norm
        from_batch = usual if use_running_average is None else not use_running_average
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
        if jax.dtypes.issubdtype(tensor.dtype, jax.dtypes.prng_key):
            impl = str(jax.random.key_impl(tensor))
            return np.asarray(jax.random.key_data(tensor)), {"key_impl": impl}
        # NumPy's file format does not know bfloat16, so the bits are stored as integers.
        return np.asarray(tensor).view(f"u{tensor.dtype.itemsize}"), {"dtype": tensor.dtype.name}

    def import_tensor(
        self, data: np.ndarray, details: dict[str, Any], like: Any, claimed: dict[int, int]
    ) -> jax.Array:
        value: Any
        if "key_impl" in details:
            value = jax.random.wrap_key_data(jnp.asarray(data), impl=details["key_impl"])
        else:
            value = data.view(jnp.dtype(details["dtype"]))
        is_placed = isinstance(like, jax.Array) and like.committed
        placed: jax.Array = jax.device_put(value, like.sharding if is_placed else None)
        return placed

    def random_state(self) -> None:
        return None  # JAX has no global generator.

    def set_random_state(self, state: None) -> None:
        pass


BACKEND: Backend = JaxBackend()
