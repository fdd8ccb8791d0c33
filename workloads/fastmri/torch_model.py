"""The U-Net in PyTorch. Layer names are the official ones, since optimizers go by them."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from algoperf import spec
from algoperf.torch_backend.layers import Rate, dropout, lecun
from workloads.fastmri.config import INSTANCE_NORM_EPSILON, LAYER_NORM_EPSILON, LEAK, Config


def instance_norm(channels: int) -> nn.Module:
    # A group for each channel is the same, and has the faster kernel.
    return nn.GroupNorm(channels, channels, INSTANCE_NORM_EPSILON, affine=False)


def activation(c: Config) -> nn.Module:
    return nn.Tanh() if c.activation == "tanh" else nn.LeakyReLU(LEAK, inplace=True)


class ChannelDropout(nn.Module):
    def forward(self, x: Tensor, rate: Rate) -> Tensor:
        if isinstance(rate, Tensor):
            return x * dropout(x.new_ones(*x.shape[:2], 1, 1), rate)
        return F.dropout2d(x, rate) if rate else x


class ConvBlock(nn.Module):
    def __init__(self, c: Config, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv_layers = nn.ModuleList()
        for width in (inputs, outputs):
            conv = lecun(nn.Conv2d(width, outputs, 3, padding=1, bias=False))
            norm = (
                nn.GroupNorm(1, outputs, LAYER_NORM_EPSILON)
                if c.layer_norm
                else instance_norm(outputs)
            )
            self.conv_layers.extend([conv, norm, activation(c), ChannelDropout()])

    def forward(self, x: Tensor, rate: Rate) -> Tensor:
        for layer in self.conv_layers:
            x = layer(x, rate) if isinstance(layer, ChannelDropout) else layer(x)
        return x


class Upsample(nn.Module):
    def __init__(self, c: Config, outputs: int) -> None:
        super().__init__()
        conv = lecun(nn.ConvTranspose2d(2 * outputs, outputs, 2, stride=2, bias=False))
        self.layers = nn.Sequential(conv, instance_norm(outputs), activation(c))

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        x = self.layers(x)
        if x.shape != skip.shape:  # A side of odd length.
            x = F.pad(x, (0, skip.shape[3] - x.shape[3], 0, skip.shape[2] - x.shape[2]), "reflect")
        return torch.cat([x, skip], 1)


class LastBlock(nn.ModuleList):
    def forward(self, x: Tensor, rate: Rate) -> Tensor:
        return self[1](self[0](x, rate))


class Model(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        widths = c.widths()
        pairs = zip([1, *widths], widths, strict=False)
        self.down_sample_layers = nn.ModuleList(ConvBlock(c, *pair) for pair in pairs)
        self.conv = ConvBlock(c, widths[-1], 2 * widths[-1])
        *blocks, last = (ConvBlock(c, 2 * width, width) for width in reversed(widths))
        self.up_conv = nn.ModuleList(
            [*blocks, LastBlock([last, lecun(nn.Conv2d(c.channels, 1, 1))])]
        )
        self.up_transpose_conv = nn.ModuleList(Upsample(c, width) for width in reversed(widths))

    def forward(self, batch: spec.Batch, rate: Rate) -> Tensor:
        x, skips = batch["inputs"][:, None], []
        for block in self.down_sample_layers:
            skips.append(block(x, rate))
            x = F.avg_pool2d(skips[-1], 2)
        x = self.conv(x, rate)
        for upsample, block in zip(self.up_transpose_conv, self.up_conv, strict=True):
            x = block(upsample(x, skips.pop()), rate)
        return x[:, 0]


def output_parameters(config: Config) -> list[str]:
    return [f"up_conv.{config.levels - 1}.1.{name}" for name in ("weight", "bias")]
