"""The Transformer's settings, and the parts of it that are the same in both frameworks."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from algoperf import spec
from algoperf.errors import InputError
from algoperf.workload.overrides import check_choice, check_limits

LAYER_NORM_EPSILON = 1e-6
LIMITS = {
    "vocab_size": (16, 1_000_000),
    "max_length": (2, 16_384),
    "width": (4, 65_536),
    "heads": (1, 1024),
    "mlp_width": (1, 262_144),
    "layers": (1, 1024),
    "embedding_scale": (0.001, 1000),
}


@dataclasses.dataclass(frozen=True)
class Config:
    vocab_size: int = 32_000
    max_length: int = 256  # Of a row, in tokens. Longer sentences are left out.
    width: int = 1024
    heads: int = 16
    mlp_width: int = 1024
    layers: int = 6  # In each of the two stacks.
    # The table is stored divided by this. The model starts as the same function, but a step of
    # Adam's size moves its embeddings that much further, so a short run can learn them.
    embedding_scale: float = 1.0
    pre_ln: bool = True
    attention_temp: float = 1.0
    activation: str = "relu"
    glu: bool = False

    def __post_init__(self) -> None:
        check_limits(self, **LIMITS)
        check_choice(self, "activation", "relu", "tanh")
        if self.width % 2 or self.width % self.heads:
            raise InputError("model.width must be even and a multiple of model.heads.")

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def query_scale(self) -> float:
        return float(self.attention_temp / self.head_size**0.5)

    @property
    def logit_scale(self) -> float:
        return float(self.embedding_scale / self.width**0.5)

    def position_codes(self) -> np.ndarray:
        """[max_length, width]: sines in the first half of a row, cosines in the second."""
        half = self.width // 2
        angles = np.arange(self.max_length)[:, None] * 10_000 ** (-np.arange(half) / (half - 1))
        return np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32)


class Masks(NamedTuple):
    """[batch, 1, query, key], true where the query may see the key."""

    encoder: Any
    decoder: Any
    cross: Any


def attention_masks(batch: spec.Batch, columns: Any) -> Masks:
    """`columns` is the framework's `arange` over the target positions."""

    def mask(queries: str, keys: str) -> Any:
        allowed = (batch[queries] > 0)[:, None, :, None] & (batch[keys] > 0)[:, None, None, :]
        if batch.get(f"{queries}_segmentation") is None:
            return allowed
        segments = batch[f"{queries}_segmentation"], batch[f"{keys}_segmentation"]
        return allowed & (segments[0][:, None, :, None] == segments[1][:, None, None, :])

    causal = columns[:, None] >= columns
    return Masks(
        mask("inputs", "inputs"), mask("targets", "targets") & causal, mask("targets", "inputs")
    )
