"""Matrix products with factors in bfloat16. Parameters and activations stay in float32."""

import contextlib
from collections.abc import Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

BF16 = "BF16_BF16_F32"


@contextlib.contextmanager
def in_bfloat16() -> Iterator[None]:
    """The setting covers all products, but only a GPU heeds it. Linear layers are cast anywhere."""
    with jax.default_matmul_precision(BF16), nn.intercept_methods(_cast_linear_layers):
        yield


def is_bfloat16() -> bool:
    return bool(jax.default_matmul_precision.value == BF16)


def times(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """For a linear layer that is not Flax's."""
    dtype = jnp.bfloat16 if is_bfloat16() else x.dtype
    return (x.astype(dtype) @ kernel.astype(dtype)).astype(x.dtype)


def _cast_linear_layers(call: Any, args: Any, kwargs: Any, context: Any) -> Any:
    layer = context.module
    if not isinstance(layer, nn.Dense | nn.DenseGeneral) or context.method_name != "__call__":
        return call(*args, **kwargs)
    object.__setattr__(layer, "dtype", jnp.bfloat16)  # The layer lives for this one pass.
    return call(*args, **kwargs).astype(jnp.float32)
