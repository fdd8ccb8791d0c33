"""The graph network in PyTorch, computed as in `jax_model`. Layer names are the official ones."""

import functools
import itertools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from algoperf import spec
from algoperf.torch_backend.layers import dropout, lecun
from workloads.ogbg.config import EDGE_FEATURES, LAYER_NORM_EPSILON, NODE_FEATURES, Config

Block = tuple[Tensor, Tensor | None]  # Values, and which of their rows to take.
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "gelu": functools.partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
}


def _on_blocks(layer: nn.Linear, blocks: list[Block]) -> Tensor:
    """Applies the layer to gathered blocks side by side. The rest of its inputs are zeros."""
    widths = [x.shape[1] for x, _ in blocks]
    first, *weights = layer.weight.split([*widths, layer.in_features - sum(widths)], 1)
    total = F.linear(blocks[0][0], first, layer.bias)
    for (x, rows), weight in zip(blocks[1:], weights, strict=False):
        if rows is None:
            total.addmm_(x, weight.T)
        else:
            total += F.linear(x, weight).index_select(0, rows)
    return total


class Update(nn.Module):
    def __init__(self, c: Config, inputs: int) -> None:
        super().__init__()
        self.config = c
        for index, (fan_in, width) in enumerate(itertools.pairwise([inputs, *c.hidden])):
            self.add_module(f"dense_{index}", lecun(nn.Linear(fan_in, width)))
            self.add_module(f"norm_{index}", nn.LayerNorm(width, LAYER_NORM_EPSILON))

    def forward(self, blocks: list[Block], rate: float) -> Tensor:
        for index in range(len(self.config.hidden)):
            x = getattr(self, f"norm_{index}")(_on_blocks(getattr(self, f"dense_{index}"), blocks))
            x = dropout(ACTIVATIONS[self.config.activation](x), rate)
            blocks = [(x, None)]
        return x


class Round(nn.Module):
    def __init__(self, c: Config, index: int) -> None:
        super().__init__()
        self.update_edge_fn, self.update_node_fn, self.update_global_fn = (
            Update(c, inputs) for inputs in c.input_widths(index)
        )


def _sums(x: Tensor, owners: Tensor, count: int) -> Block:
    return x.new_zeros(count, x.shape[1]).index_add_(0, owners, x), None


class Model(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.node_embedder = lecun(nn.Linear(NODE_FEATURES, c.embedding_width))
        self.edge_embedder = lecun(nn.Linear(EDGE_FEATURES, c.embedding_width))
        self.graph_network = nn.ModuleList(Round(c, index) for index in range(c.rounds))
        self.decoder = lecun(nn.Linear(c.hidden[-1], c.tasks))

    def forward(self, batch: spec.Batch, rate: float) -> Tensor:
        def state(rows: Tensor | None) -> list[Block]:
            return [] if u is None else [(u, rows)]

        g, u = batch["inputs"], None
        graphs, nodes = len(g.n_node), len(g.nodes)
        of_node = torch.repeat_interleave(g.n_node, output_size=nodes)
        of_edge = torch.repeat_interleave(g.n_edge, output_size=len(g.edges))
        v, e = self.node_embedder(g.nodes), self.edge_embedder(g.edges)
        for update_edges, update_nodes, update_graphs in map(Round.children, self.graph_network):
            e = update_edges([(e, None), (v, g.senders), (v, g.receivers), *state(of_edge)], rate)
            sent, received = _sums(e, g.senders, nodes), _sums(e, g.receivers, nodes)
            v = update_nodes([(v, None), sent, received, *state(of_node)], rate)
            totals = _sums(v, of_node, graphs), _sums(sent[0], of_node, graphs)
            u = update_graphs([*totals, *state(None)], rate)
        return self.decoder(u)


def output_parameters(config: Config) -> list[str]:
    return ["decoder.weight", "decoder.bias"]
