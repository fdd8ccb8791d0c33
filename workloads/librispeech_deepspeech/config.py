import dataclasses

from algoperf.workload.overrides import check_choice, check_limits
from workloads.speech.config import SpeechConfig


@dataclasses.dataclass(frozen=True)
class Config(SpeechConfig):
    lstm_layers: int = 6
    dense_layers: int = 3
    activation: str = "relu"
    residual: bool = True
    batch_norm: bool = True  # If not, layer norms take their places, and the last one goes.

    def __post_init__(self) -> None:
        super().__post_init__()
        check_limits(self, lstm_layers=(1, 256), dense_layers=(0, 256))
        check_choice(self, "activation", "relu", "tanh")
