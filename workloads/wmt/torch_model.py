"""The Transformer in PyTorch. Layer names are the official ones, since optimizers go by them."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from algoperf import spec
from algoperf.torch_backend.layers import Rate, attention, dropout, linear, xavier_linear
from workloads.wmt.config import LAYER_NORM_EPSILON, Config, attention_masks

KeysValues = tuple[Tensor, ...]  # Each [batch, head, position, size].


class Attention(nn.Module):
    out_proj: nn.Linear

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config

    def heads(self, x: Tensor) -> tuple[Tensor, ...]:
        """Splits the output of a fused projection into its parts, and those into heads."""
        parts = x.unflatten(-1, (-1, self.config.heads, self.config.head_size))
        return tuple(part.transpose(1, 2) for part in parts.unbind(2))

    def attend(self, query: Tensor, memory: KeysValues, mask: Tensor, rate: Rate) -> Tensor:
        mixed = attention(query * self.config.query_scale, memory[0], memory[1], mask, rate)
        result: Tensor = self.out_proj(mixed.transpose(1, 2).flatten(2))
        return result


class SelfAttention(Attention):
    def __init__(self, c: Config) -> None:
        super().__init__(c)
        self.in_proj, self.out_proj = (
            xavier_linear(c.width, 3 * c.width),
            xavier_linear(c.width, c.width),
        )

    def forward(
        self,
        x: Tensor,
        mask: Tensor,
        rate: Rate,
        with_past: Callable[[KeysValues], KeysValues] | None,
    ) -> Tensor:
        query, key, value = self.heads(self.in_proj(x))
        return self.attend(
            query, with_past((key, value)) if with_past else (key, value), mask, rate
        )


class CrossAttention(Attention):
    def __init__(self, c: Config) -> None:
        super().__init__(c)
        self.q_proj, self.kv_proj = (
            xavier_linear(c.width, c.width),
            xavier_linear(c.width, 2 * c.width),
        )
        self.out_proj = xavier_linear(c.width, c.width)

    def project(self, source: Tensor) -> KeysValues:
        return self.heads(self.kv_proj(source))

    def forward(self, x: Tensor, memory: KeysValues, mask: Tensor, rate: Rate) -> Tensor:
        return self.attend(self.heads(self.q_proj(x))[0], memory, mask, rate)


class Layer(nn.Module):
    def __init__(self, c: Config, in_decoder: bool) -> None:
        super().__init__()
        self.pre_ln, self.activation = c.pre_ln, getattr(torch, c.activation)
        self.self_attn = SelfAttention(c)
        if in_decoder:
            self.multihead_attn = CrossAttention(c)
        self.linear1 = xavier_linear(c.width, c.mlp_width, bias_std=1e-6)
        self.linear_glu = xavier_linear(c.width, c.mlp_width, bias_std=1e-6) if c.glu else None
        self.linear2 = xavier_linear(c.mlp_width, c.width, bias_std=1e-6)
        self.norm1 = nn.LayerNorm(c.width, LAYER_NORM_EPSILON)
        self.norm2 = nn.LayerNorm(c.width, LAYER_NORM_EPSILON)
        if in_decoder:
            self.norm3 = nn.LayerNorm(c.width, LAYER_NORM_EPSILON)

    def forward(
        self,
        x: Tensor,
        mask: Tensor,
        rate: Rate,
        source: KeysValues | None = None,
        source_mask: Tensor | None = None,
        with_past: Callable[[KeysValues], KeysValues] | None = None,
    ) -> Tensor:
        """Decoding passes its cache through `with_past`."""

        def residual(x: Tensor, norm: nn.Module, branch: Callable[[Tensor], Tensor]) -> Tensor:
            if self.pre_ln:
                return x + dropout(branch(norm(x)), rate)
            normalised: Tensor = norm(x + dropout(branch(x), rate))
            return normalised

        def mlp(y: Tensor) -> Tensor:
            hidden = self.activation(self.linear1(y))
            if self.linear_glu is not None:
                hidden = hidden * self.linear_glu(y)
            result: Tensor = self.linear2(dropout(hidden, rate))
            return result

        x = residual(x, self.norm1, lambda y: self.self_attn(y, mask, rate, with_past))
        if source is None:
            return residual(x, self.norm2, mlp)
        x = residual(x, self.norm2, lambda y: self.multihead_attn(y, source, source_mask, rate))
        return residual(x, self.norm3, mlp)


class Stack(nn.Module):
    def __init__(self, c: Config, is_decoder: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(c, is_decoder) for _ in range(c.layers))
        self.norm = nn.LayerNorm(c.width, LAYER_NORM_EPSILON) if c.pre_ln else nn.Identity()


class Model(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.config = c
        # The holders and their doubled names give the parameters their official paths.
        self.pos_encoder: Any = nn.Module()
        self.pos_encoder.register_buffer("pe", torch.from_numpy(c.position_codes()))
        self.shared_embedding = nn.Embedding(c.vocab_size, c.width)
        nn.init.normal_(self.shared_embedding.weight, std=1 / c.embedding_scale)
        self.encoder: Any = nn.ModuleDict({"encoder": Stack(c, is_decoder=False)})
        self.decoder: Any = nn.ModuleDict({"decoder": Stack(c, is_decoder=True)})

    def embed(self, tokens: Tensor, positions: Tensor | int | None = None) -> Tensor:
        at = slice(tokens.shape[1]) if positions is None else positions
        embedded: Tensor = self.shared_embedding(tokens) * self.config.embedding_scale
        return embedded + self.pos_encoder.pe[at]

    def encode(self, x: Tensor, mask: Tensor, rate: Rate) -> list[KeysValues]:
        """Returns each decoder layer's view of the source."""
        for layer in self.encoder.encoder.layers:
            x = layer(x, mask, rate)
        x = self.encoder.encoder.norm(x)
        return [layer.multihead_attn.project(x) for layer in self.decoder.decoder.layers]

    def logits(self, y: Tensor) -> Tensor:
        y = self.decoder.decoder.norm(y) * self.config.logit_scale
        return linear(y, self.shared_embedding.weight)

    def forward(self, batch: spec.Batch, rate: Rate) -> Tensor:
        targets = batch["targets"]
        masks = attention_masks(batch, torch.arange(targets.shape[1], device=targets.device))
        x = dropout(self.embed(batch["inputs"], batch.get("inputs_position")), rate)
        sources = self.encode(x, masks.encoder, rate)
        # The whole row moves, so a packed sentence starts from the end mark of the one before.
        previous = F.pad(targets[:, :-1], (1, 0))
        y = dropout(self.embed(previous, batch.get("targets_position")), rate)
        for layer, source in zip(self.decoder.decoder.layers, sources, strict=True):
            y = layer(y, masks.decoder, rate, source, masks.cross)
        return self.logits(y)


def output_parameters(config: Config) -> list[str]:
    return ["shared_embedding.weight"]
