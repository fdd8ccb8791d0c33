"""The graph network in Flax. Layer names are the official ones.

An update's first layer is split by the blocks of its input. So a node's or a graph's block is
multiplied once and then gathered, not once for each edge, and nothing is concatenated. The
embeddings are linear in a few features, so the first round multiplies their matrices instead.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from algoperf import spec
from algoperf.jax_backend.layers import Dropout
from algoperf.jax_backend.precision import times
from workloads.datasets.ogbg.packs import Graphs
from workloads.ogbg.config import EDGE_FEATURES, LAYER_NORM_EPSILON, NODE_FEATURES, Config

Values = jax.Array | tuple[jax.Array, jax.Array]  # A pair stands for its product.
Block = tuple[Values, jax.Array | None]  # With which of their rows to take.
IN_BOUNDS = "promise_in_bounds"


class Dense(nn.Module):
    """A linear layer on gathered blocks side by side. The rest of its inputs are zeros."""

    inputs: int
    width: int

    @nn.compact
    def __call__(self, blocks: list[Block]) -> jax.Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (self.inputs, self.width))
        total, start = self.param("bias", nn.initializers.zeros, (self.width,)), 0
        for x, rows in blocks:
            factors = x if isinstance(x, tuple) else (x,)
            product = kernel[start : (start := start + factors[-1].shape[1])]
            for factor in reversed(factors):
                product = times(factor, product)
            total += product if rows is None else product.at[rows].get(mode=IN_BOUNDS)
        return total


class Embedding(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> Values:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (x.shape[1], self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        return jnp.pad(x, ((0, 0), (0, 1)), constant_values=1), jnp.vstack([kernel, bias])


def _owners(counts: jax.Array, total: int) -> jax.Array:
    return jnp.repeat(np.arange(len(counts)), counts, total_repeat_length=total)


class Model(nn.Module):
    config: Config

    @nn.compact
    def __call__(self, batch: spec.Batch, dropout: Dropout) -> jax.Array:
        def update(inputs: int, blocks: list[Block]) -> jax.Array:
            for width in c.hidden:
                x = nn.LayerNorm(LAYER_NORM_EPSILON)(Dense(inputs, width)(blocks))
                x = dropout(getattr(nn, c.activation)(x))
                inputs, blocks = width, [(x, None)]
            return x

        def sums(x: jax.Array, owners: jax.Array, count: int) -> tuple[jax.Array, None]:
            return jax.ops.segment_sum(x, owners, count, mode=IN_BOUNDS), None

        def state(rows: jax.Array | None) -> list[Block]:
            return [] if u is None else [(u, rows)]

        c, g, u = self.config, batch["inputs"], None
        graphs, nodes = len(g.n_node), len(g.nodes)
        of_node, of_edge = _owners(g.n_node, nodes), _owners(g.n_edge, len(g.edges))
        v = Embedding(c.embedding_width, name="node_embedding")(g.nodes)
        e = Embedding(c.embedding_width, name="edge_embedding")(g.edges)
        for widths in map(c.input_widths, range(c.rounds)):
            ends = (v, g.senders), (v, g.receivers)
            e = update(widths[0], [(e, None), *ends, *state(of_edge)])
            sent, received = (sums(e, rows, nodes) for _, rows in ends)
            v = update(widths[1], [(v, None), sent, received, *state(of_node)])
            totals = sums(v, of_node, graphs), sums(sent[0], of_node, graphs)
            u = update(widths[2], [*totals, *state(None)])
        return Dense(c.hidden[-1], c.tasks)(state(None))


def example_batch(config: Config) -> spec.Batch:
    index, count = jnp.zeros(1, jnp.int32), jnp.ones(1, jnp.int32)
    nodes, edges = jnp.zeros((1, NODE_FEATURES)), jnp.zeros((1, EDGE_FEATURES))
    return {"inputs": Graphs(nodes, edges, index, index, {}, count, count)}


def output_parameters(config: Config) -> list[str]:
    return [f"Dense_{3 * config.rounds * len(config.hidden)}"]
