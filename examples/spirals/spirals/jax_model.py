import flax.linen as nn
import jax
import jax.numpy as jnp

from algoperf import spec
from algoperf.jax_backend.layers import Dropout
from spirals.config import Config


class Model(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, batch: spec.Batch, dropout: Dropout) -> jax.Array:
        x = batch["inputs"]
        for _ in range(2):
            x = nn.relu(nn.Dense(self.config.width)(x))
        return nn.Dense(self.config.classes, name="head")(dropout(x))


def example_batch(config: Config) -> spec.Batch:
    return {"inputs": jnp.zeros((1, 2))}


def output_parameters(config: Config) -> list[str]:
    return ["head"]
