"""The speech models' shared layers in PyTorch. `valid` is [batch, frame, 1], and 1 or 0.

Buffers have the official names too. A few serve no purpose but that.
"""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from algoperf import spec
from algoperf.torch_backend.devices import to_device
from algoperf.torch_backend.layers import xavier_linear
from algoperf.torch_backend.normalisation import MaskedBatchNorm, OffsetLayerNorm
from workloads.speech import features
from workloads.speech.config import BATCH_NORM_EPSILON, LAYER_NORM_EPSILON, SpeechConfig

WIDE = 64  # From so many channels on, skipping padding is worth a call for each utterance.
linear = functools.partial(xavier_linear, bias_std=0)


def layer_norm(c: SpeechConfig) -> OffsetLayerNorm:
    return OffsetLayerNorm(c.width, LAYER_NORM_EPSILON)


def batch_norm(c: SpeechConfig, scale_name: str) -> MaskedBatchNorm:
    return MaskedBatchNorm(c.width, c.batch_norm_momentum, BATCH_NORM_EPSILON, scale_name)


class FrontEnd(nn.Module):
    def __init__(self, c: SpeechConfig) -> None:
        super().__init__()
        self.config, fixed = c, features.constants()
        self.filters, self.stft = to_device(fixed.filters), nn.Module()
        self.stft.register_buffer("window", torch.from_numpy(fixed.window))
        self.register_buffer("_normalizer_mean", torch.from_numpy(fixed.mean))
        self.register_buffer("_normalizer_stddev", torch.from_numpy(fixed.std))

    def forward(self, batch: spec.Batch) -> tuple[Tensor, Tensor]:
        fixed = features.Constants(
            self.stft.window, self.filters, self._normalizer_mean, self._normalizer_stddev
        )
        with torch.autocast(self.filters.device.type, enabled=False):
            x, paddings = features.log_mel(torch, fixed, *batch["inputs"])
        if self.training and self.config.use_specaug:
            uniform = functools.partial(torch.rand, device=x.device)
            x = features.spec_augment(torch, self.config, x, paddings, uniform)
        return x, 1 - paddings[..., None]


class HalvingConv(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.kernel = nn.Parameter(nn.init.xavier_uniform_(torch.empty(outputs, inputs, 3, 3)))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor) -> Tensor:
        """Takes and returns [batch, channel, frame, bin], and pads as "SAME" does."""
        return F.conv2d(F.pad(x, (x.shape[3] % 2, 1, x.shape[2] % 2, 1)), self.kernel, self.bias, 2)


class Subsample(nn.Module):
    """From features to a quarter as many frames. The two models name its last layer differently."""

    def __init__(self, c: SpeechConfig, last: str, activation: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.activation, self._last = activation, last
        self.conv1, self.conv2 = HalvingConv(1, c.channels), HalvingConv(c.channels, c.channels)
        self.add_module(last, linear(features.BINS // 4 * c.channels, c.width))

    def forward(self, x: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        """On a CPU, where shapes can change freely, the result ends after the longest utterance."""
        if not x.is_cpu or torch.compiler.is_compiling() or self.conv1.bias.numel() < WIDE:
            return self._subsample(x, valid)
        # The padding at the ends depends on the count modulo 4, and a convolution looks 2 ahead.
        ends = (x.shape[1] - (x.shape[1] - 2 - valid.sum((1, 2))).clamp(min=0) // 4 * 4).int()
        rows = (self._subsample(x[[i], :end], valid[[i], :end]) for i, end in enumerate(ends))
        x, valid = (pad_sequence([y[0] for y in each], True) for each in zip(*rows, strict=True))
        return x, valid

    def _subsample(self, x: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        x = x[:, None]
        for conv in (self.conv1, self.conv2):
            valid = valid[:, ::2]
            x = self.activation(conv(x).mul_(valid[:, None]))  # Either activation keeps 0 at 0.
        return getattr(self, self._last)(x.permute(0, 2, 3, 1).flatten(2)), valid


def outputs(logits: Tensor, valid: Tensor, batch: spec.Batch) -> tuple[Tensor, Tensor]:
    """Returns the logits and the flags of padding, with as many frames as the batch's rows have."""
    missing = -(-features.frame_count(batch["inputs"][0].shape[1]) // 4) - logits.shape[1]
    return F.pad(logits, (0, 0, 0, missing)), 1 - F.pad(valid[..., 0], (0, missing))


def output_parameters(config: SpeechConfig) -> list[str]:
    return ["lin.weight", "lin.bias"]
