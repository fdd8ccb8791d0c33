"""The ResNet in Flax. Layer names are the official ones, since optimizers go by them."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from algoperf import spec
from algoperf.jax_backend import layers
from workloads.imagenet_resnet.config import Block, Config, Conv


class Layers(nn.Module):
    config: Config

    @nn.nowrap
    def conv_norm(self, x: jax.Array, conv: Conv, suffix: str, scale: float = 1.0) -> jax.Array:
        is_uneven = self.config.uneven_jax_padding and conv.size == 3
        x = layers.Conv(
            conv.outputs,
            (conv.size, conv.size),
            conv.stride,
            padding="SAME" if is_uneven else conv.size // 2,
            use_bias=False,
            name=f"Conv_{suffix}",
        )(x)
        return nn.BatchNorm(
            use_running_average=not self.is_mutable_collection("batch_stats"),
            momentum=0.9,
            epsilon=1e-5,
            scale_init=nn.initializers.constant(scale),
            name=f"BatchNorm_{suffix}",
        )(x)


class Residual(Layers):
    block: Block

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        activation, (*first, last) = getattr(nn, self.config.activation), self.block.branch
        y = x
        for index, conv in enumerate(first):
            y = activation(self.conv_norm(y, conv, str(index)))
        y = self.conv_norm(y, last, str(len(first)), self.config.last_scale)
        if self.block.shortcut:
            x = self.conv_norm(x, self.block.shortcut, "proj")
        return activation(x + y)


class Model(Layers):
    @nn.compact
    def __call__(self, batch: spec.Batch, dropout: layers.Dropout) -> jax.Array:
        c = self.config
        x = getattr(nn, c.activation)(self.conv_norm(batch["inputs"], c.stem(), "init"))
        if c.large_stem:
            x = nn.max_pool(x, (3, 3), (2, 2), padding=((1, 1), (1, 1)))
        kind = "BottleneckResNetBlock" if c.bottleneck else "ResNetBlock"
        for index, block in enumerate(c.plan()):
            x = Residual(c, block, name=f"{kind}_{index}")(x)
        return nn.Dense(c.classes, kernel_init=nn.initializers.normal(0.01))(x.mean((1, 2)))


def example_batch(config: Config) -> spec.Batch:
    return {"inputs": jnp.zeros((1, config.image_size, config.image_size, 3))}


def output_parameters(config: Config) -> list[str]:
    return ["Dense_0"]
