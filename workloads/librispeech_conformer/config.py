import dataclasses

import numpy as np

from algoperf.errors import InputError
from algoperf.workload.overrides import check_choice, check_limits
from workloads.speech.config import SpeechConfig

MLP_RATIO, TAPS = 4, 5
SOFTPLUS_TO_ONE = 1.442695041  # 1 / softplus(0).


@dataclasses.dataclass(frozen=True)
class Config(SpeechConfig):
    heads: int = 8
    layers: int = 4
    activation: str = "swish"
    attention_temperature: float = 1.0  # It scales attention's result, not its scores.
    norm_after_block: bool = True
    input_scale: float = 1.0  # Of the subsampled sound, before positions are added to it.

    def __post_init__(self) -> None:
        super().__post_init__()
        check_limits(self, heads=(1, 256), layers=(1, 256), attention_temperature=(0, 100))
        check_limits(self, input_scale=(0, 1000))
        check_choice(self, "activation", "swish", "gelu")
        if self.width % self.heads:
            raise InputError("model.width must be a multiple of model.heads.")

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    def position_speeds(self) -> np.ndarray:
        return np.geomspace(1, 1e-4, self.width // 2, dtype=np.float32)
