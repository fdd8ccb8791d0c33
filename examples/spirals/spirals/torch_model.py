from torch import Tensor, nn

from algoperf import spec
from algoperf.torch_backend.layers import dropout
from spirals.config import Config


class Model(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(2, c.width), nn.Linear(c.width, c.width)
        self.head = nn.Linear(c.width, c.classes)

    def forward(self, batch: spec.Batch, rate: float) -> Tensor:
        return self.head(dropout(self.second(self.first(batch["inputs"]).relu()).relu(), rate))


def output_parameters(config: Config) -> list[str]:
    return ["head.weight", "head.bias"]
