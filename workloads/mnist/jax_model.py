"""The perceptron in Flax."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from algoperf import spec
from algoperf.jax_backend.layers import Dropout, lecun_kernel
from workloads.mnist.config import Config


class Model(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, batch: spec.Batch, dropout: Dropout) -> jax.Array:
        x = batch["inputs"].reshape(len(batch["inputs"]), -1)
        x = nn.sigmoid(nn.Dense(self.config.width, kernel_init=lecun_kernel)(x))
        return nn.Dense(self.config.classes, kernel_init=lecun_kernel)(x)


def example_batch(config: Config) -> spec.Batch:
    return {"inputs": jnp.zeros((1, config.image_size, config.image_size, 1))}


def output_parameters(config: Config) -> list[str]:
    return ["Dense_1"]
