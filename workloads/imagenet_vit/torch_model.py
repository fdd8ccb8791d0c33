"""The Vision Transformer in PyTorch. Layer names are the official ones."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from algoperf import spec
from algoperf.torch_backend.devices import to_device
from algoperf.torch_backend.layers import Rate, attention, dropout, lecun, xavier_linear
from workloads.imagenet_vit.config import LAYER_NORM_EPSILON, Config


def attend(c: Config, query: Tensor, key: Tensor, value: Tensor, rate: Rate) -> Tensor:
    """Takes and returns [batch, position, width]."""
    query, key, value = (
        x.unflatten(-1, (c.heads, -1)).transpose(1, 2) for x in (query, key, value)
    )
    return attention(query / c.head_size**0.5, key, value, None, rate).transpose(1, 2).flatten(2)


class SelfAttention(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.config = c
        self.query, self.key, self.value, self.out = (
            xavier_linear(c.width, c.width, bias_std=0) for _ in range(4)
        )

    def forward(self, x: Tensor, rate: Rate) -> Tensor:
        return self.out(attend(self.config, self.query(x), self.key(x), self.value(x), rate))


class Mlp(nn.Module):
    def __init__(self, c: Config, glu: bool = False) -> None:
        super().__init__()
        self.linear1 = xavier_linear(c.width, c.mlp_width, bias_std=1e-6)
        self.glu_linear = xavier_linear(c.mlp_width, c.mlp_width, bias_std=1e-6) if glu else None
        self.linear2 = xavier_linear(c.mlp_width, c.width, bias_std=1e-6)

    def forward(self, x: Tensor, rate: Rate) -> Tensor:
        hidden = F.gelu(self.linear1(x), approximate="tanh")
        if self.glu_linear is not None:
            hidden = hidden * self.glu_linear(hidden)
        return self.linear2(dropout(hidden, rate))


class Block(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.pre_ln = c.pre_ln
        self.layer_norm0 = nn.LayerNorm(c.width, LAYER_NORM_EPSILON)
        self.self_attention1 = SelfAttention(c)
        self.layer_norm2 = nn.LayerNorm(c.width, LAYER_NORM_EPSILON)
        self.mlp3 = Mlp(c, c.glu)

    def forward(self, x: Tensor, rate: Rate) -> Tensor:
        def residual(x: Tensor, norm: nn.Module, branch: Callable[..., Tensor]) -> Tensor:
            if self.pre_ln:
                return x + dropout(branch(norm(x), rate), rate)
            return norm(x + dropout(branch(x, rate), rate))

        x = residual(x, self.layer_norm0, self.self_attention1)
        return residual(x, self.layer_norm2, self.mlp3)


class Encoder(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.net = nn.ModuleList(Block(c) for _ in range(c.layers))
        self.encoder_norm = nn.LayerNorm(c.width, LAYER_NORM_EPSILON) if c.pre_ln else nn.Identity()

    def forward(self, x: Tensor, rate: Rate) -> Tensor:
        for block in self.net:
            x = block(x, rate)
        return self.encoder_norm(x)


class AttentionPooling(nn.Module):
    """Pools the patches by attending to them from a learned probe."""

    def __init__(self, c: Config) -> None:
        super().__init__()
        self.config = c
        self.probe = nn.Parameter(nn.init.xavier_uniform_(torch.empty(1, 1, c.width)))
        widths = {"q_proj": c.width, "kv_proj": 2 * c.width, "out_proj": c.width}
        self.mha = nn.ModuleDict({k: xavier_linear(c.width, n, 1e-6) for k, n in widths.items()})
        self.layer_norm = nn.LayerNorm(c.width, LAYER_NORM_EPSILON)
        self.mlp = Mlp(c)

    def forward(self, x: Tensor, rate: Rate) -> Tensor:
        query = self.mha["q_proj"](self.probe).expand(len(x), -1, -1)
        key, value = self.mha["kv_proj"](x).chunk(2, -1)
        pooled = self.mha["out_proj"](attend(self.config, query, key, value, rate))[:, 0]
        return pooled + self.mlp(self.layer_norm(pooled), rate)


class Model(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.pre_logits = lecun(nn.Linear(c.width, c.width))
        self.conv_patch_extract = lecun(nn.Conv2d(3, c.width, c.patch_size, c.patch_size))
        self.encoder = Encoder(c)
        self.head = nn.Linear(c.width, c.classes)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)
        self.map = AttentionPooling(c) if c.attention_pooling else None
        # Not a buffer, since the official model has none.
        self.codes = to_device(c.position_codes())

    def forward(self, batch: spec.Batch, rate: Rate) -> Tensor:
        x = self.conv_patch_extract(batch["inputs"]).flatten(2).mT
        x = self.encoder(dropout(x + self.codes, rate), rate)
        x = x.mean(1) if self.map is None else self.map(x, rate)
        return self.head(self.pre_logits(x).tanh())


def output_parameters(config: Config) -> list[str]:
    return ["head.weight", "head.bias"]
