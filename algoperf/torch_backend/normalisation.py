"""Normalisation layers whose multiplier is 1 + scale, as the speech models have them."""

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn


class OffsetLayerNorm(nn.Module):
    def __init__(self, width: int, epsilon: float) -> None:
        super().__init__()
        self.epsilon = epsilon
        self.scale, self.bias = nn.Parameter(torch.zeros(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.scale.shape, 1 + self.scale, self.bias, self.epsilon)


class MaskedBatchNorm(nn.Module):
    """Normalises [batch, frame, channel] over the valid frames of all ranks. Padding becomes 0."""

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, width: int, momentum: float, epsilon: float, scale_name: str) -> None:
        super().__init__()
        self.momentum, self.epsilon, self._scale_name = momentum, epsilon, scale_name
        self.track_running_stats = True
        for name in (scale_name, "bias"):
            self.register_parameter(name, nn.Parameter(torch.zeros(width)))
        self.register_buffer("running_mean", torch.zeros(width))
        self.register_buffer("running_var", torch.ones(width))

    def forward(self, x: Tensor, valid: Tensor) -> Tensor:
        """`valid` is [batch, frame, 1], and 1 or 0."""
        x = x.float()  # Statistics are not for bfloat16.
        if self.training:
            count = _over_ranks(valid.sum()).clamp(min=1)
            mean = _over_ranks((x * valid).sum((0, 1))) / count
            centred = (x - mean) * valid
            var = _over_ranks(centred.square().sum((0, 1))) / count
            if self.track_running_stats:
                self.running_mean.lerp_(mean.detach(), 1 - self.momentum)
                self.running_var.lerp_(var.detach(), 1 - self.momentum)
        else:
            centred, var = x - self.running_mean, self.running_var
        scale = (1 + getattr(self, self._scale_name)) * (var + self.epsilon).rsqrt()
        return torch.addcmul(self.get_parameter("bias"), centred, scale) * valid


def _over_ranks(x: Tensor) -> Tensor:
    """A sum whose gradient reaches all ranks."""
    if not dist.is_initialized():
        return x
    from torch.distributed.nn.functional import all_reduce

    summed: Tensor = all_reduce(x)
    return summed


BATCH_NORMS = nn.BatchNorm2d, MaskedBatchNorm
LAYER_NORMS = nn.LayerNorm, nn.RMSNorm, OffsetLayerNorm
