"""The Vision Transformer's settings, and its position codes."""

import dataclasses

import numpy as np

from algoperf.errors import InputError
from algoperf.workload.overrides import check_limits
from workloads.datasets.images.batches import ImageSettings

LAYER_NORM_EPSILON = 1e-6


@dataclasses.dataclass(frozen=True)
class Config(ImageSettings):
    randaugment: bool = True
    mixup: bool = True
    patch_size: int = 16
    width: int = 384
    heads: int = 6
    mlp_width: int = 1536
    layers: int = 12
    pre_ln: bool = True
    glu: bool = False
    attention_pooling: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = {"width": (8, 65_536), "mlp_width": (1, 262_144), "heads": (1, 1024)}
        check_limits(self, patch_size=(1, self.image_size), layers=(1, 1024), **sizes)
        if self.width % 4 or self.width % self.heads:
            raise InputError("model.width must be a multiple of 4 and of model.heads.")

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    def position_codes(self) -> np.ndarray:
        """[patches, width]: the sines and cosines of the column, then those of the row."""
        side, quarter = self.image_size // self.patch_size, self.width // 4
        rows, columns = np.divmod(np.arange(side * side)[:, None], side)
        omega = 10_000 ** (-np.arange(quarter) / (quarter - 1))
        parts = [wave(at * omega) for at in (columns, rows) for wave in (np.sin, np.cos)]
        return np.hstack(parts).astype(np.float32)
