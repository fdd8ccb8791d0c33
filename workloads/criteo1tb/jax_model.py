"""DLRM in Flax. Layer names are the official ones."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from algoperf import spec
from algoperf.jax_backend.layers import XAVIER, Dropout
from algoperf.jax_backend.tables import take_rows
from workloads.criteo1tb.config import COUNTS, LAYER_NORM_EPSILON, TOKENS, Config, triangle

XAVIER_NORMAL = nn.initializers.variance_scaling(1.0, "fan_avg", "normal")


@functools.partial(jax.jit, static_argnums=1)
def _initial_table(key: jax.Array, c: Config) -> jax.Array:
    # `jax.random` would need several times the table's 2 GiB.
    return Dropout(key).uniform(c.table_rows, c.embedding_width) * c.table_scale


def _dense(x: jax.Array, width: int, kernel_init: nn.initializers.Initializer) -> jax.Array:
    bias_init = nn.initializers.normal(width**-0.5)
    return nn.Dense(width, kernel_init=kernel_init, bias_init=bias_init)(x)


class Model(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, batch: spec.Batch, dropout: Dropout) -> jax.Array:
        def norm(x: jax.Array) -> jax.Array:
            return nn.LayerNorm(LAYER_NORM_EPSILON)(x) if c.layer_norm else x

        def mlp(
            x: jax.Array, widths: list[int], init: nn.initializers.Initializer, last: Dropout
        ) -> jax.Array:
            for index, width in enumerate(widths):
                y = norm(nn.relu(_dense(x, width, init)))
                y = last(y) if index == len(widths) - 1 else y
                x = x + y if c.residual and index else y
            return x

        c, inputs = self.config, batch["inputs"]
        dense = mlp(inputs[:, :COUNTS], c.bottom_widths(), XAVIER, Dropout())
        rows = inputs[:, COUNTS:].astype(jnp.int32) % c.table_rows
        table = self.param("embedding_table", _initial_table, c)
        mixed = norm(take_rows(table, rows))
        if c.residual:
            mixed = mixed.reshape(len(inputs), -1)
        else:
            vectors = jnp.concatenate([dense[:, None], mixed], 1)
            mixed = (vectors @ vectors.mT).reshape(len(inputs), -1)[:, triangle()]
        x = mlp(jnp.concatenate([dense, mixed], 1), c.top_widths(), XAVIER_NORMAL, dropout)
        return _dense(x, 1, XAVIER_NORMAL)


def example_batch(config: Config) -> spec.Batch:
    return {"inputs": jnp.zeros((1, COUNTS + TOKENS))}


def output_parameters(config: Config) -> list[str]:
    return [f"Dense_{len(config.bottom_widths()) + len(config.top_widths())}"]
