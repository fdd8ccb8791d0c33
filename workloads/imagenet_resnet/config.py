"""The ResNet's settings, and the plan of its blocks."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

from algoperf.errors import InputError
from algoperf.workload.overrides import check_choice, check_limits
from workloads.datasets.images.batches import ImageSettings


class Conv(NamedTuple):
    inputs: int
    outputs: int
    size: int
    stride: int = 1


class Block(NamedTuple):
    stage: int
    branch: list[Conv]
    shortcut: Conv | None  # Where the block changes the shape.


@dataclasses.dataclass(frozen=True)
class Config(ImageSettings):
    width: int = 64  # Of the first stage. Each later one has twice that of the one before.
    blocks: tuple[int, ...] = (3, 4, 6, 3)
    bottleneck: bool = True
    large_stem: bool = True  # A 7x7 convolution and a max pool, each of stride 2.
    activation: str = "relu"
    last_scale: float = 0.0  # Where the last batch norm of each branch starts.
    # The official JAX ResNet-50 pads a 3x3 convolution of stride 2 only after, not before.
    uneven_jax_padding: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_limits(self, width=(1, 4096), last_scale=(-1000, 1000))
        check_choice(self, "activation", "relu", "silu", "gelu")
        if not self.blocks or not all(isinstance(n, int) and n > 0 for n in self.blocks):
            raise InputError("model.blocks must count each stage's blocks, as in 3,4,6,3.")

    def stem(self) -> Conv:
        return Conv(3, self.width, 7, 2) if self.large_stem else Conv(3, self.width, 3)

    def plan(self) -> Iterator[Block]:
        inputs = self.width
        for stage, count in enumerate(self.blocks):
            for index in range(count):
                w, stride = self.width * 2**stage, 2 if stage and not index else 1
                if self.bottleneck:
                    branch = [Conv(inputs, w, 1), Conv(w, w, 3, stride), Conv(w, 4 * w, 1)]
                else:
                    branch = [Conv(inputs, w, 3, stride), Conv(w, w, 3)]
                outputs = branch[-1].outputs
                is_same = (inputs, stride) == (outputs, 1)
                yield Block(stage, branch, None if is_same else Conv(inputs, outputs, 1, stride))
                inputs = outputs
