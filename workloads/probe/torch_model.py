import torch
from torch import Tensor, nn

from algoperf import spec
from workloads.probe.definition import GRADIENT_SCALES, INPUTS, OUTPUTS, Config


class Model(nn.Module):
    def __init__(self, c: Config) -> None:
        super().__init__()
        self.fits = nn.ModuleList(nn.Linear(INPUTS, OUTPUTS) for _ in GRADIENT_SCALES)

    def forward(self, batch: spec.Batch, rate: float) -> Tensor:
        outputs = torch.stack([fit(batch["inputs"]) for fit in self.fits], 1)
        fixed = outputs.detach()
        return fixed + (outputs - fixed) * outputs.new_tensor(GRADIENT_SCALES)[:, None]


def output_parameters(config: Config) -> list[str]:
    return [f"fits.{len(GRADIENT_SCALES) - 1}.{name}" for name in ("weight", "bias")]
