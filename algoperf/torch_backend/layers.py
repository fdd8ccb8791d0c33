"""Pieces that the PyTorch models share."""

from typing import TypeVar

import torch
import torch.nn.functional as F

FEW_ROWS = 16
TRUNCATED_NORMAL_STD = 0.87962566
Rate = float | torch.Tensor  # Of dropout. A compiled model gets one that changes as a tensor.
Layer = TypeVar("Layer", torch.nn.Linear, torch.nn.Conv2d, torch.nn.ConvTranspose2d)


def linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """`F.linear`. With few rows, as in decoding, a CPU is up to 3 times faster transposed."""
    if x.device.type != "cpu" or x.numel() > FEW_ROWS * x.shape[-1]:
        return F.linear(x, weight, bias)
    columns = x.reshape(-1, x.shape[-1]).T
    y = weight @ columns if bias is None else torch.addmm(bias[:, None], weight, columns)
    # Stacking the few columns copies faster than `contiguous` does.
    return torch.stack(y.unbind(1)).view(*x.shape[:-1], -1)


class Linear(torch.nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return linear(input, self.weight, self.bias)


def xavier_linear(inputs: int, outputs: int, bias_std: float | None = None) -> Linear:
    """Has a bias only if its initial deviation is given."""
    layer = Linear(inputs, outputs, bias=bias_std is not None)
    torch.nn.init.xavier_uniform_(layer.weight)
    if bias_std is not None:
        torch.nn.init.normal_(layer.bias, std=bias_std)
    return layer


def lecun(layer: Layer) -> Layer:
    """Gives a layer Flax's default start: a normal cut at 2 deviations, of variance 1 / fan-in."""
    std = (1 / layer.weight[0].numel()) ** 0.5 / TRUNCATED_NORMAL_STD
    torch.nn.init.trunc_normal_(layer.weight, std=std, a=-2 * std, b=2 * std)
    if layer.bias is not None:
        torch.nn.init.zeros_(layer.bias)
    return layer


def dropout(x: torch.Tensor, rate: Rate) -> torch.Tensor:
    """Inverted dropout. A rate of 0, as in evaluation, draws nothing."""
    if isinstance(rate, torch.Tensor):
        return x * (torch.rand(x.shape, device=x.device) >= rate) / (1 - rate)
    if rate == 0:
        return x
    if x.device.type != "cpu" or torch.compiler.is_compiling():
        return F.dropout(x, rate)
    # The CPU draws one number at a time, so each 64-bit draw is made to serve four elements.
    draws = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    bits = draws.view(torch.int16)[: x.numel()].view(x.shape)
    dropped = round(rate * 2**16)
    scale = bits.float().ge_(dropped - 2**15).mul_(2**16 / (2**16 - dropped))
    return x * scale


def attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None,
    rate: Rate,
) -> torch.Tensor:
    """Takes [batch, head, position, size] tensors, a scaled query and a mask, true to attend."""
    if not isinstance(rate, torch.Tensor) and (rate == 0 or query.device.type != "cpu"):
        return F.scaled_dot_product_attention(query, key, value, mask, dropout_p=rate, scale=1.0)
    # The CPU's fused kernel has no dropout, and no kernel takes its rate as a tensor.
    scores = query @ key.mT
    if mask is not None:
        scores += torch.where(mask, 0.0, torch.finfo(scores.dtype).min)
    return dropout(scores.softmax(-1), rate) @ value
