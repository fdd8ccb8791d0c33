import dataclasses
import math

import numpy as np

from algoperf.errors import InputError
from algoperf.workload.overrides import check_limits

EPSILON, INITIAL_STD, ROTARY_BASE = 1e-6, 0.02, 500_000
GPT2_TOKENS = 50_257


@dataclasses.dataclass(frozen=True)
class Config:
    vocab_size: int = GPT2_TOKENS
    context: int = 1024
    width: int = 1024
    heads: int = 8
    mlp_width: int = 4096
    layers: int = 12
    validation_windows: int = 100_096  # What the official 100,000 come to in whole batches.
    # For `prepare`: a name on the Hugging Face Hub, or a folder with a tokenizer.json. The default
    # is GPT-2's if the vocabulary has its size, and else one learned from the text.
    tokenizer: str | None = None

    def __post_init__(self) -> None:
        check_limits(self, vocab_size=(4, 2**16), context=(2, 2**16), width=(2, 2**14))
        check_limits(self, heads=(1, 256), mlp_width=(1, 2**16), layers=(1, 256))
        check_limits(self, validation_windows=(1, 2**31))
        if self.width % (2 * self.heads):
            raise InputError("model.width must be a multiple of twice model.heads.")

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def residual_std(self) -> float:
        """Of the layers that write to the residual stream."""
        return INITIAL_STD / math.sqrt(2 * self.layers)

    @property
    def attention_scale(self) -> float:
        return math.log2(self.context**2 - self.context)

    def rotation(self) -> np.ndarray:
        """Returns the cosines and the sines, each [position, 1, pair]."""
        speeds = ROTARY_BASE ** -np.linspace(0, 1, self.head_size // 2, endpoint=False)
        angles = np.arange(self.context)[:, None, None] * speeds
        return np.stack([np.cos(angles), np.sin(angles)]).astype(np.float32)
