"""The U-Net in Flax. Layer names are the official ones, since optimizers go by them."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from algoperf import spec
from algoperf.jax_backend.layers import Conv, Dropout, lecun_kernel
from workloads.fastmri.config import INSTANCE_NORM_EPSILON, LAYER_NORM_EPSILON, LEAK, Config


def instance_norm(x: jax.Array) -> jax.Array:
    centred = x - x.mean((1, 2), keepdims=True)
    return centred * jax.lax.rsqrt((centred**2).mean((1, 2), keepdims=True) + INSTANCE_NORM_EPSILON)


def activate(config: Config, x: jax.Array) -> jax.Array:
    return nn.tanh(x) if config.activation == "tanh" else nn.leaky_relu(x, LEAK)


class ConvBlock(nn.Module):
    config: Config
    channels: int

    @nn.compact
    def __call__(self, x: jax.Array, dropout: Dropout) -> jax.Array:
        for _ in range(2):
            x = Conv(self.channels, (3, 3), use_bias=False)(x)
            if self.config.layer_norm:
                x = nn.LayerNorm(LAYER_NORM_EPSILON, reduction_axes=(1, 2, 3))(x)
            else:
                x = instance_norm(x)
            x = activate(self.config, x) * dropout(jnp.ones((len(x), 1, 1, self.channels)))
        return x


class Upsample(nn.Module):
    """A 2x2 transposed convolution of stride 2, as one matrix product and a pixel shuffle."""

    channels: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        batch, height, width, inputs = x.shape
        kernel = self.param("kernel", lecun_kernel, (2, 2, inputs, self.channels))
        y = jnp.einsum("nhwi,abio->nhawbo", x, kernel[::-1, ::-1])  # Flax's kernel is flipped.
        return y.reshape(batch, 2 * height, 2 * width, self.channels)


class TransposeConvBlock(nn.Module):
    config: Config
    channels: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = Upsample(self.channels, name="ConvTranspose_0")(x)
        return activate(self.config, instance_norm(x))


def halve(x: jax.Array) -> jax.Array:
    """2x2 average pooling, as a reshape, whose gradient is cheaper than a window's."""
    batch, height, width = len(x), x.shape[1] // 2, x.shape[2] // 2
    return x[:, : 2 * height, : 2 * width].reshape(batch, height, 2, width, 2, -1).mean((2, 4))


class Model(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, batch: spec.Batch, dropout: Dropout) -> jax.Array:
        c, x, skips = self.config, batch["inputs"][..., None], []
        for width in c.widths():
            skips.append(ConvBlock(c, width)(x, dropout))
            x = halve(skips[-1])
        x = ConvBlock(c, 2 * width)(x, dropout)
        for skip in reversed(skips):
            x = TransposeConvBlock(c, skip.shape[-1])(x)
            if x.shape != skip.shape:  # A side of odd length.
                x = jnp.pad(
                    x, [(0, n - m) for n, m in zip(skip.shape, x.shape, strict=True)], "reflect"
                )
            x = ConvBlock(c, skip.shape[-1])(jnp.concatenate([x, skip], -1), dropout)
        return Conv(1, (1, 1))(x)[..., 0]


def example_batch(config: Config) -> spec.Batch:
    return {"inputs": jnp.zeros((1, 2**config.levels, 2**config.levels))}


def output_parameters(config: Config) -> list[str]:
    return ["Conv_0"]
