"""Pieces that the JAX models share."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from algoperf.jax_backend.convolution import convolve

XAVIER = nn.initializers.xavier_uniform()
CAUSAL_BLOCK = 256


def lecun_kernel(key: jax.Array, shape: Sequence[int], dtype: Any = jnp.float32) -> jax.Array:
    """Flax's default, drawn as a vector, which compiles several times faster."""
    init = nn.initializers.variance_scaling(shape[-1], "fan_in", "truncated_normal", 0, ())
    return init(key, (math.prod(shape),), dtype).reshape(shape)


Conv = functools.partial(nn.Conv, kernel_init=lecun_kernel, conv_general_dilated=convolve)


def xavier_dense(width: int) -> nn.Dense:
    return nn.Dense(width, kernel_init=XAVIER, bias_init=nn.initializers.normal(1e-6))


def _mix(x: jax.Array) -> jax.Array:
    """MurmurHash3's finaliser: each input bit flips each output bit half of the time."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


class Dropout:
    """Inverted dropout for one forward pass. Each call draws a mask of its own.

    A mask is a keyed hash of each element's index. That fuses into the operations around it, and
    is much cheaper to compile and to run than `jax.random`. The rate may be a traced value.
    """

    def __init__(self, rng: jax.Array | None = None, rate: float | jax.Array = 0.0) -> None:
        self.rng, self.rate = rng, rate  # There is a key only in training.
        self.is_off = isinstance(rate, int | float) and rate == 0
        self._calls = 0

    def __call__(self, x: jax.Array) -> jax.Array:
        if self.is_off:
            return x
        keep = self._draw(x.shape) >= jnp.asarray(self.rate * 2**24, jnp.int32)
        return jnp.where(keep, x * (1 / (1 - self.rate)), 0)

    def uniform(self, *shape: int) -> jax.Array:
        """Returns fresh numbers in [0, 1), for a model's other random choices."""
        return self._draw(shape) / 2**24

    def _draw(self, shape: tuple[int, ...]) -> jax.Array:
        assert self.rng is not None, "training needs a random key"
        self._calls += 1
        key = jax.random.key_data(self.rng)
        salt = np.uint32(self._calls * 0x9E3779B9 % 2**32)
        index = jax.lax.iota(jnp.uint32, math.prod(shape)).reshape(shape)
        return (_mix(_mix(index + key[0]) ^ (key[-1] + salt)) >> 8).astype(jnp.int32)


def attention(
    query: jax.Array, key: jax.Array, value: jax.Array, mask: jax.Array | None, dropout: Dropout
) -> jax.Array:
    """Takes [batch, head, position, size] arrays, a scaled query and a mask that is true to attend.

    XLA fuses the softmax. JAX's one-kernel attention needs half precision, which no flavor uses.
    """
    scores = jnp.einsum("bhqd,bhkd->bhqk", query, key)
    if mask is not None:
        scores = jnp.where(mask, scores, jnp.finfo(scores.dtype).min)
    return jnp.einsum("bhqk,bhkd->bhqd", dropout(jax.nn.softmax(scores)), value)


def causal_attention(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    """As `attention`, in blocks of queries, so that most masked scores are never formed."""
    length, blocks = query.shape[2], []
    for first in range(0, length, CAUSAL_BLOCK):
        end = min(first + CAUSAL_BLOCK, length)
        mask = jnp.arange(first, end)[:, None] >= jnp.arange(end)
        seen = key[:, :, :end], value[:, :, :end]
        blocks.append(attention(query[:, :, first:end], *seen, mask, Dropout()))
    return jnp.concatenate(blocks, 2)
