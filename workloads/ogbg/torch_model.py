"""The graph network in PyTorch, computed as in `jax_model`. Layer names are the official ones."""

import functools
import itertools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from algoperf import spec
from algoperf.torch_backend.layers import Rate, dropout, lecun
from workloads.ogbg.config import EDGE_FEATURES, LAYER_NORM_EPSILON, NODE_FEATURES, Config

Values = Tensor | tuple[Tensor, Tensor]  # A pair stands for its product.
Block = tuple[Values, Tensor | None]  # With which of their rows to take.
Blocks = list[Block]
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "gelu": functools.partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
}


def _on_blocks(layer: nn.Linear, blocks: Blocks) -> Tensor:
    """Applies the layer to gathered blocks side by side. The rest of its inputs are zeros."""
    widths = [(x[1] if isinstance(x, tuple) else x).shape[1] for x, _ in blocks]
    weights = layer.weight.split([*widths, layer.in_features - sum(widths)], 1)
    total = None
    for (x, rows), weight in zip(blocks, weights, strict=False):
        if isinstance(x, tuple):
            x, weight = x[0], F.linear(weight, x[1])
        if total is None:
            total = F.linear(x, weight, layer.bias)
        elif rows is None:
            total.addmm_(x.to(total.dtype), weight.T.to(total.dtype))  # Autocast skips these.
        else:
            total += F.linear(x, weight).index_select(0, rows)
    assert total is not None
    return total


def _embed(layer: nn.Linear, x: Tensor) -> Values:
    return F.pad(x, (0, 1), value=1.0), torch.cat([layer.weight.T, layer.bias[None]])


class Update(nn.Module):
    def __init__(self, c: Config, inputs: int) -> None:
        super().__init__()
        self.config = c
        for index, (fan_in, width) in enumerate(itertools.pairwise([inputs, *c.hidden])):
            self.add_module(f"dense_{index}", lecun(nn.Linear(fan_in, width)))
            self.add_module(f"norm_{index}", nn.LayerNorm(width, LAYER_NORM_EPSILON))

    def forward(self, blocks: Blocks, rate: Rate) -> Tensor:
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


def _sums(x: Tensor, owners: Tensor, count: int) -> tuple[Tensor, None]:
    return torch.zeros(count, x.shape[1], device=x.device).index_add_(0, owners, x.float()), None


def _state(u: Tensor | None, rows: Tensor | None) -> Blocks:
    return [] if u is None else [(u, rows)]


class Model(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.node_embedder = lecun(nn.Linear(NODE_FEATURES, c.embedding_width))
        self.edge_embedder = lecun(nn.Linear(EDGE_FEATURES, c.embedding_width))
        self.graph_network = nn.ModuleList(Round(c, index) for index in range(c.rounds))
        self.decoder = lecun(nn.Linear(c.hidden[-1], c.tasks))

    def forward(self, batch: spec.Batch, rate: Rate) -> Tensor:
        g, u = batch["inputs"], None
        graphs, nodes = len(g.n_node), len(g.nodes)
        of_node = torch.repeat_interleave(g.n_node, output_size=nodes)
        of_edge = torch.repeat_interleave(g.n_edge, output_size=len(g.edges))
        v = _embed(self.node_embedder, g.nodes)
        e = _embed(self.edge_embedder, g.edges)
        for update_edges, update_nodes, update_graphs in map(Round.children, self.graph_network):
            ends = (v, g.senders), (v, g.receivers)
            e = update_edges([(e, None), *ends, *_state(u, of_edge)], rate)
            sent, received = (_sums(e, rows, nodes) for _, rows in ends)
            v = update_nodes([(v, None), sent, received, *_state(u, of_node)], rate)
            totals = _sums(v, of_node, graphs), _sums(sent[0], of_node, graphs)
            u = update_graphs([*totals, *_state(u, None)], rate)
        return self.decoder(u)


def output_parameters(config: Config) -> list[str]:
    return ["decoder.weight", "decoder.bias"]
