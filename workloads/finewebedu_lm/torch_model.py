"""The language model in PyTorch. Layer names are the official ones."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from algoperf import spec
from algoperf.torch_backend.devices import to_device
from algoperf.torch_backend.layers import Rate
from workloads.finewebedu_lm.config import EPSILON, INITIAL_STD, Config


def _linear(inputs: int, outputs: int, std: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False, device="meta")
    layer.weight = nn.Parameter(torch.empty(outputs, inputs).normal_(std=std))
    return layer


def _rotated_unit(x: Tensor, rotation: Tensor) -> Tensor:
    """Takes [batch, position, head, size]. Adjacent components form the pairs that turn."""
    (cos, sin), (a, b) = rotation[:, : x.shape[1]], x.unflatten(-1, (-1, 2)).unbind(-1)
    # The pairs' order does not matter to a dot product, so they are not interleaved again.
    turned = torch.cat([a * cos - b * sin, a * sin + b * cos], -1)
    return turned / (x.norm(dim=-1, keepdim=True) + EPSILON)


class Attention(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.heads = c.heads
        self.attn_scale = nn.Parameter(torch.tensor(c.attention_scale))
        self.w_qkv = _linear(c.width, 3 * c.width, INITIAL_STD)
        self.w_out = _linear(c.width, c.width, c.residual_std)

    def forward(self, x: Tensor, rotation: Tensor) -> Tensor:
        query, key, value = self.w_qkv(x).unflatten(-1, (3, self.heads, -1)).unbind(2)
        query, key = self.attn_scale * _rotated_unit(query, rotation), _rotated_unit(key, rotation)
        query, key, value = (y.transpose(1, 2) for y in (query, key, value))
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True, scale=1.0)
        return self.w_out(mixed.transpose(1, 2).flatten(2))


class Mlp(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.fc1 = _linear(c.width, 2 * c.mlp_width, INITIAL_STD)
        self.fc2 = _linear(c.mlp_width, c.width, c.residual_std)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(F.glu(self.fc1(x)))


class Block(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.attn, self.attn_norm = Attention(c), nn.RMSNorm(c.width, EPSILON)
        self.mlp, self.mlp_norm = Mlp(c), nn.RMSNorm(c.width, EPSILON)

    def forward(self, x: Tensor, rotation: Tensor) -> Tensor:
        x = x + self.attn(self.attn_norm(x), rotation)
        return x + self.mlp(self.mlp_norm(x))


class Model(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.embed_tokens = nn.Embedding(c.vocab_size, c.width, device="meta")
        self.layers = nn.ModuleList(Block(c) for _ in range(c.layers))
        self.out_norm = nn.RMSNorm(c.width, EPSILON)
        self.lm_head = _linear(c.width, c.vocab_size, INITIAL_STD)
        self.embed_tokens.weight = self.lm_head.weight
        self.rotation = to_device(c.rotation())

    def forward(self, batch: spec.Batch, rate: Rate) -> Tensor:
        ids = batch["inputs"]
        x = self.embed_tokens(ids.argmax(-1) if ids.ndim == 3 else ids)
        for block in self.layers:
            x = block(x, self.rotation)
        return self.lm_head(self.out_norm(x))


def output_parameters(config: Config) -> list[str]:
    return ["embed_tokens.weight"]
