"""DLRM in PyTorch. Layer names are the official ones, which count the activations too."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from algoperf import spec
from algoperf.torch_backend.devices import empty, to_device
from algoperf.torch_backend.layers import Rate, dropout
from workloads.criteo1tb.config import CHUNKS, COUNTS, LAYER_NORM_EPSILON, TOKENS, Config, triangle

TYPE_EXCEPTIONS = {
    r"embedding_chunk_\d|..._mlp\..*weight": spec.ParameterType.WEIGHT,
    r"..._mlp\..*bias": spec.ParameterType.BIAS,
}


class Lookup(torch.autograd.Function):
    """Takes rows of a table that is held in chunks, without joining them."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, *chunks: Tensor) -> Tensor:
        height, width = ctx.chunk_shape = chunks[0].shape
        ctx.save_for_backward(rows)
        if torch.compiler.is_compiling():  # No shape may depend on the data, and this fuses.
            found = chunks[0][rows % height]
            for index, chunk in enumerate(chunks[1:], 1):
                found = torch.where((rows // height == index)[:, None], chunk[rows % height], found)
            return found
        # Most rows are in the first chunk, where all the features with few values lie.
        found = torch.index_select(chunks[0], 0, rows % height, out=empty(len(rows), width))
        for index, chunk in enumerate(chunks[1:], 1):
            (places,) = torch.nonzero(rows // height == index, as_tuple=True)
            found.index_copy_(0, places, chunk.index_select(0, rows[places] % height))
        return found

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        height, width = ctx.chunk_shape
        room = grads[0].new_empty if torch.compiler.is_compiling() else empty
        table = room(CHUNKS * height, width).zero_().index_add_(0, *ctx.saved_tensors, *grads)
        return None, *table.split(height)


class Dropout(nn.Module):
    """Holds the place of the official layer, which later layers' names depend on."""


def _linear(inputs: int, outputs: int, init: Callable[[Tensor], Tensor]) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    init(layer.weight)
    nn.init.normal_(layer.bias, std=outputs**-0.5)
    return layer


class Residual(nn.Module):
    def __init__(self, layers: list[nn.Module], adds: bool) -> None:
        super().__init__()
        self.module, self.adds = nn.Sequential(*layers), adds


def _run(layers: nn.Sequential, x: Tensor, rate: Rate) -> Tensor:
    for layer in layers:
        if isinstance(layer, Residual):
            y = _run(layer.module, x, rate)
            x = x + y if layer.adds else y
        else:
            x = dropout(x, rate) if isinstance(layer, Dropout) else layer(x)
    return x


def _mlp(c: Config, widths: list[int], is_top: bool) -> nn.Sequential:
    """`widths` begins with the input's."""
    init = nn.init.xavier_normal_ if is_top else nn.init.xavier_uniform_
    blocks: list[list[nn.Module]] = []
    for inputs, outputs in itertools.pairwise(widths):
        norm = [nn.LayerNorm(outputs, LAYER_NORM_EPSILON)] if c.layer_norm else []
        blocks.append([_linear(inputs, outputs, init), nn.ReLU(inplace=True), *norm])
    if is_top:
        blocks[-1].append(Dropout())
        blocks.append([_linear(widths[-1], 1, init)])
    if c.residual:
        hidden = range(1, len(widths) - 1)
        return nn.Sequential(*(Residual(block, i in hidden) for i, block in enumerate(blocks)))
    return nn.Sequential(*itertools.chain(*blocks))


class Model(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.config, self.triangle = c, to_device(triangle())
        for index in range(CHUNKS):
            chunk = empty(c.table_rows // CHUNKS, c.embedding_width).uniform_(0, c.table_scale)
            self.register_parameter(f"embedding_chunk_{index}", nn.Parameter(chunk))
        bottom = c.bottom_widths()
        mixed = TOKENS * c.embedding_width if c.residual else len(self.triangle)
        self.bot_mlp = _mlp(c, [COUNTS, *bottom], is_top=False)
        self.top_mlp = _mlp(c, [bottom[-1] + mixed, *c.top_widths()], is_top=True)
        norm = nn.LayerNorm if c.layer_norm else nn.Identity
        self.embed_ln = norm(c.embedding_width, LAYER_NORM_EPSILON)

    def forward(self, batch: spec.Batch, rate: Rate) -> Tensor:
        c, inputs = self.config, batch["inputs"]
        dense = _run(self.bot_mlp, inputs[:, :COUNTS], rate)
        rows = inputs[:, COUNTS:].long().ravel() % c.table_rows
        chunks = (getattr(self, f"embedding_chunk_{index}") for index in range(CHUNKS))
        mixed = self.embed_ln(Lookup.apply(rows, *chunks)).view(len(inputs), TOKENS, -1)
        if c.residual:
            mixed = mixed.flatten(1)
        else:
            vectors = torch.cat([dense[:, None], mixed], 1)
            mixed = (vectors @ vectors.mT).flatten(1).index_select(1, self.triangle)
        return _run(self.top_mlp, torch.cat([dense, mixed], 1), rate)


def output_parameters(config: Config) -> list[str]:
    hidden = len(config.top_widths())
    layer = f"{hidden}.module.0" if config.residual else hidden * (2 + config.layer_norm) + 1
    return [f"top_mlp.{layer}.weight", f"top_mlp.{layer}.bias"]
