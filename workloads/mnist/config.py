import dataclasses

from algoperf.workload.overrides import check_limits
from workloads.datasets.images.batches import ImageSettings


@dataclasses.dataclass(frozen=True)
class Config(ImageSettings):
    image_size: int = 28
    classes: int = 10
    width: int = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        check_limits(self, width=(1, 65_536))
