"""Pieces that the PyTorch models share."""

import torch
import torch.nn.functional as F

FEW_ROWS = 16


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


def dropout(x: torch.Tensor, rate: float) -> torch.Tensor:
    """Inverted dropout. A rate of 0, as in evaluation, draws nothing."""
    if rate == 0:
        return x
    if x.device.type != "cpu" or torch.compiler.is_compiling():
        return F.dropout(x, rate)
    # The CPU draws one number at a time, so each 64-bit draw is made to serve four elements.
    draws = torch.empty(-(-x.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    bits = draws.view(torch.int16)[: x.numel()].view(x.shape)
    dropped = round(rate * 2**16)
    scale = bits.to(x.dtype).ge_(dropped - 2**15).mul_(2**16 / (2**16 - dropped))
    return x * scale


def attention(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor, rate: float
) -> torch.Tensor:
    """Takes [batch, head, position, size] tensors, a scaled query and a mask, true to attend."""
    if rate == 0 or query.device.type != "cpu":
        return F.scaled_dot_product_attention(query, key, value, mask, dropout_p=rate, scale=1.0)
    # The CPU's fused kernel has no dropout.
    bias = torch.where(mask, 0.0, torch.finfo(query.dtype).min)
    return dropout((query @ key.mT).add_(bias).softmax(-1), rate) @ value
