import dataclasses
from typing import Any

from algoperf.errors import InputError
from algoperf.workload.overrides import check_limits

LAYER_NORM_EPSILON, BATCH_NORM_EPSILON = 1e-6, 1e-3


@dataclasses.dataclass(frozen=True)
class SpeechConfig:
    vocab_size: int = 1024
    width: int = 512
    channels: int = 512  # Of the two convolutions that subsample.
    batch_norm_momentum: float = 0.999
    use_specaug: bool = True
    time_masks: int = 10
    frequency_masks: int = 2
    widest_frequency_mask: int = 27
    # Whether rows are as long as the data's longest utterance, and not always 20 seconds.
    fit_rows_to_data: bool = False

    def __post_init__(self) -> None:
        check_limits(self, vocab_size=(4, 2**15), width=(4, 8192), channels=(1, 4096))
        check_limits(self, batch_norm_momentum=(0, 1), widest_frequency_mask=(1, 80))
        check_limits(self, time_masks=(0, 100), frequency_masks=(0, 80))
        if self.width % 2:
            raise InputError("model.width must be even.")


MINI: dict[str, Any] = {
    "vocab_size": 32,
    "channels": 16,
    "batch_norm_momentum": 0.95,  # At 0.999 the running statistics lag by a whole mini run.
    "time_masks": 2,
    "frequency_masks": 1,
    "widest_frequency_mask": 12,
    "fit_rows_to_data": True,
}
