"""The perceptron in PyTorch. As in an official first trial, it has PyTorch's default start."""

from torch import Tensor, nn

from algoperf import spec
from algoperf.torch_backend.layers import Rate
from workloads.mnist.config import Config


class Model(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.net = nn.Sequential()
        self.net.add_module("layer1", nn.Linear(c.image_size**2, c.width))
        self.net.add_module("sigmoid", nn.Sigmoid())
        self.net.add_module("layer2", nn.Linear(c.width, c.classes))

    def forward(self, batch: spec.Batch, rate: Rate) -> Tensor:
        return self.net(batch["inputs"].flatten(1))


def output_parameters(config: Config) -> list[str]:
    return ["net.layer2.weight", "net.layer2.bias"]
