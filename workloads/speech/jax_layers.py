"""The speech models' shared layers in Flax. `valid` is [batch, frame, 1], and 1 or 0."""

import functools
import math
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

from algoperf import spec
from algoperf.jax_backend.convolution import convolve
from algoperf.jax_backend.layers import XAVIER, Dropout
from workloads.speech import features
from workloads.speech.config import BATCH_NORM_EPSILON, LAYER_NORM_EPSILON, SpeechConfig

Dense = functools.partial(nn.Dense, kernel_init=XAVIER)


def _scaled(layer: nn.Module, x: jax.Array) -> jax.Array:
    scale, bias = (
        layer.param(name, nn.initializers.zeros, x.shape[-1:]) for name in ("scale", "bias")
    )
    return x * (1 + scale) + bias


class LayerNorm(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        centred = x - x.mean(-1, keepdims=True)
        var = jnp.square(centred).mean(-1, keepdims=True)
        return _scaled(self, centred * jax.lax.rsqrt(var + LAYER_NORM_EPSILON))


class BatchNorm(nn.Module):
    """Over the valid frames of the global batch. Padding becomes 0."""

    momentum: float

    @nn.compact
    def __call__(self, x: jax.Array, valid: jax.Array) -> jax.Array:
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, x.shape[-1])
        running_var = self.variable("batch_stats", "var", jnp.ones, x.shape[-1])
        mean, var = running_mean.value, running_var.value
        if self.is_mutable_collection("batch_stats") and not self.is_initializing():
            count = jnp.maximum(valid.sum(), 1)
            mean = (x * valid).sum((0, 1)) / count
            var = (jnp.square(x - mean) * valid).sum((0, 1)) / count
            for running, new in ((running_mean, mean), (running_var, var)):
                running.value += (1 - self.momentum) * (new - running.value)
        return _scaled(self, (x - mean) * jax.lax.rsqrt(var + BATCH_NORM_EPSILON)) * valid


class Conv2dSubsampling(nn.Module):
    channels: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        bound = math.sqrt(6 / (9 * (x.shape[-1] + self.channels)))  # Xavier's.
        shape = 3, 3, x.shape[-1], self.channels
        kernel = self.param("kernel", lambda key: bound * (2 * Dropout(key).uniform(*shape) - 1))
        bias = self.param("bias", nn.initializers.zeros, (self.channels,))
        return convolve(x, kernel, (2, 2), "SAME") + bias


class Subsample(nn.Module):
    """From audio to a quarter as many frames as it has features."""

    config: SpeechConfig
    activation: Callable[[jax.Array], jax.Array] = nn.relu

    @nn.compact
    def __call__(self, batch: spec.Batch, dropout: Dropout) -> tuple[jax.Array, jax.Array]:
        c = self.config
        x, paddings = features.log_mel(jnp, features.constants(), *batch["inputs"])
        if c.use_specaug and dropout.rng is not None:
            x = features.spec_augment(jnp, c, x, paddings, dropout.uniform)
        x, valid = x[..., None], 1 - paddings[..., None]
        for _ in range(2):
            valid = valid[:, ::2]
            x = self.activation(Conv2dSubsampling(c.channels)(x)) * valid[..., None]
        return Dense(c.width)(x.reshape(*x.shape[:2], -1)), valid


def example_batch(config: SpeechConfig) -> spec.Batch:
    return {"inputs": (jnp.zeros((1, 1280)), jnp.zeros((1, 1280)))}


def output_parameters(config: SpeechConfig) -> list[str]:
    return ["Dense_0"]
