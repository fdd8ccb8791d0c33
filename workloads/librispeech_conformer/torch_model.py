"""The Conformer in PyTorch. Layer names are the official ones."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from algoperf import spec
from algoperf.torch_backend.layers import Rate, attention, dropout
from workloads.librispeech_conformer.config import MLP_RATIO, SOFTPLUS_TO_ONE, TAPS, Config
from workloads.speech.torch_layers import (
    FrontEnd,
    Subsample,
    batch_norm,
    layer_norm,
    linear,
    outputs,
)
from workloads.speech.torch_layers import output_parameters as output_parameters


class FeedForward(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.activation = nn.SiLU() if c.activation == "swish" else nn.GELU("tanh")
        self.ln = layer_norm(c)
        self.linear1 = linear(c.width, MLP_RATIO * c.width)
        self.linear2 = linear(MLP_RATIO * c.width, c.width)

    def forward(self, x: Tensor, valid: Tensor, rate: Rate) -> Tensor:
        return dropout(self.linear2(self.activation(self.linear1(self.ln(x)))) * valid, rate)


class QueryScaler(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.zeros(size))

    def forward(self, query: Tensor) -> Tensor:
        return query * (F.softplus(self.scale) * (SOFTPLUS_TO_ONE / len(self.scale) ** 0.5))


class SelfAttention(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.config, self.ln = c, layer_norm(c)
        projections = {
            "in_proj": linear(c.width, 3 * c.width),
            "out_proj": linear(c.width, c.width),
        }
        self.self_attention = nn.ModuleDict({**projections, "qs": QueryScaler(c.head_size)})

    def forward(self, x: Tensor, valid: Tensor, rate: Rate) -> Tensor:
        c, layers = self.config, self.self_attention
        projected = layers["in_proj"](self.ln(x)).unflatten(-1, (3, c.heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        mixed = attention(layers["qs"](query), key, value, valid.mT[:, None] > 0, 0.0)
        joined = mixed.transpose(1, 2).flatten(2) * c.attention_temperature
        return dropout(layers["out_proj"](joined), rate)


class Convolution(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.activation = nn.SiLU() if c.activation == "swish" else nn.GELU()
        self.ln = layer_norm(c)
        self.lin1, self.lin2 = linear(c.width, c.width), linear(c.width, c.width)
        self.conv1 = nn.Conv1d(c.width, c.width, TAPS, padding="same", groups=c.width, bias=False)
        nn.init.xavier_uniform_(self.conv1.weight)
        self.bn = batch_norm(c, "scale")
        self.bn.register_buffer("dim", torch.tensor([float(c.width)]))
        self.lin3 = linear(c.width, c.width)

    def forward(self, x: Tensor, valid: Tensor, rate: Rate) -> Tensor:
        x = self.ln(x)
        x = self.conv1((self.lin1(x) * self.lin2(x).sigmoid() * valid).mT).mT.contiguous()
        return dropout(self.lin3(self.activation(self.bn(x, valid))), rate)


class Block(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.ff1, self.mhsa = FeedForward(c), SelfAttention(c)
        self.conv, self.ff2 = Convolution(c), FeedForward(c)
        self.ln = layer_norm(c) if c.norm_after_block else nn.Identity()

    def forward(self, x: Tensor, valid: Tensor, rate: Rate) -> Tensor:
        for branch, share in ((self.ff1, 0.5), (self.mhsa, 1), (self.conv, 1), (self.ff2, 0.5)):
            x = torch.add(x, branch(x, valid, rate), alpha=share)
        return self.ln(x)


class Positions(nn.Module):
    inv_timescales: Tensor

    def __init__(self, c: Config) -> None:
        super().__init__()
        self.input_scale = c.input_scale
        self.register_buffer("inv_timescales", torch.from_numpy(c.position_speeds()))

    def forward(self, x: Tensor) -> Tensor:
        angles = torch.arange(x.shape[1], device=x.device)[:, None] * self.inv_timescales
        return torch.add(torch.cat([angles.sin(), angles.cos()], 1), x, alpha=self.input_scale)


class ConformerSubsample(Subsample):
    def __init__(self, c: Config) -> None:
        super().__init__(c, "linear", torch.relu_)
        self.pos_encode = Positions(c)
        for conv in (self.conv1, self.conv2):
            conv.register_buffer("paddings_kernel", torch.ones(1, 1, 1))


class Model(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.preprocessor, self.subsample = FrontEnd(c), ConformerSubsample(c)
        self.conformers = nn.ModuleList(Block(c) for _ in range(c.layers))
        self.ln, self.lin = layer_norm(c), linear(c.width, c.vocab_size)

    def forward(self, batch: spec.Batch, rate: Rate) -> tuple[Tensor, Tensor]:
        x, valid = self.subsample(*self.preprocessor(batch))
        x = dropout(self.subsample.pos_encode(x), rate)
        for block in self.conformers:
            x = block(x, valid, rate)
        return outputs(self.lin(self.ln(x)), valid, batch)
