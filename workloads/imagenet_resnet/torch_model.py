"""The ResNet in PyTorch. Layer names are the official ones, since optimizers go by them."""

import collections
import functools
import itertools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from algoperf import spec
from algoperf.torch_backend.layers import Rate, lecun
from workloads.imagenet_resnet.config import Block, Config, Conv

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu_,
    "silu": F.silu,
    "gelu": functools.partial(F.gelu, approximate="tanh"),
}


def conv_norm(conv: Conv) -> tuple[nn.Conv2d, nn.BatchNorm2d]:
    return lecun(nn.Conv2d(*conv, padding=conv.size // 2, bias=False)), nn.BatchNorm2d(conv.outputs)


class Residual(nn.Module):
    def __init__(self, c: Config, block: Block) -> None:
        super().__init__()
        self.activation, self.depth = ACTIVATIONS[c.activation], len(block.branch)
        for number, (conv, norm) in enumerate(map(conv_norm, block.branch), 1):
            self.add_module(f"conv{number}", conv)
            self.add_module(f"bn{number}", norm)
        nn.init.constant_(norm.weight, c.last_scale)
        self.downsample: nn.Module = nn.Identity()
        if block.shortcut:
            conv, norm = conv_norm(block.shortcut)
            self.downsample = nn.Sequential(collections.OrderedDict(conv=conv, bn=norm))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn1(self.conv1(x))  # type: ignore[operator]
        for number in range(2, self.depth + 1):
            y = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(self.activation(y)))
        return self.activation(y.add_(self.downsample(x)))


class Model(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.config, blocks = c, list(c.plan())
        self.conv1, self.bn1 = conv_norm(c.stem())
        for stage, group in itertools.groupby(blocks, lambda block: block.stage):
            self.add_module(f"layer{stage + 1}", nn.Sequential(*(Residual(c, b) for b in group)))
        self.fc = nn.Linear(blocks[-1].branch[-1].outputs, c.classes)
        nn.init.normal_(self.fc.weight, std=0.01)
        nn.init.zeros_(self.fc.bias)

    def forward(self, batch: spec.Batch, rate: Rate) -> Tensor:
        x = batch["inputs"].contiguous(memory_format=torch.channels_last)  # As the pipeline has it.
        x = ACTIVATIONS[self.config.activation](self.bn1(self.conv1(x)))
        if self.config.large_stem:
            x = F.max_pool2d(x, 3, 2, padding=1)
        for stage in range(len(self.config.blocks)):
            x = getattr(self, f"layer{stage + 1}")(x)
        return self.fc(x.mean((2, 3)))


def output_parameters(config: Config) -> list[str]:
    return ["fc.weight", "fc.bias"]
