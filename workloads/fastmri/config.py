import dataclasses

from algoperf.workload.overrides import check_choice, check_limits

INSTANCE_NORM_EPSILON, LAYER_NORM_EPSILON, LEAK = 1e-5, 1e-6, 0.2


@dataclasses.dataclass(frozen=True)
class Config:
    channels: int = 32  # At the top level. Each lower one has twice as many.
    levels: int = 4
    activation: str = "leaky_relu"
    layer_norm: bool = False

    def __post_init__(self) -> None:
        check_limits(self, channels=(1, 4096), levels=(1, 8))
        check_choice(self, "activation", "leaky_relu", "tanh")

    def widths(self) -> list[int]:
        """The channels of each level, from the top, without the middle block's."""
        return [self.channels * 2**level for level in range(self.levels)]
