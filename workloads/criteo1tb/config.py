import dataclasses

import numpy as np

from algoperf.errors import InputError
from algoperf.workload.overrides import check_limits, check_widths

COUNTS, TOKENS = 13, 26  # The integer and the categorical features.
CHUNKS = 4  # PyTorch holds the table in so many parameters.
LAYER_NORM_EPSILON = 1e-6
RESIDUAL_BOTTOM_LAYERS, RESIDUAL_TOP_LAYERS = 3, 4


@dataclasses.dataclass(frozen=True)
class Config:
    table_rows: int = 4_194_304
    embedding_width: int = 128
    bottom: tuple[int, ...] = (512, 256)  # Hidden widths. A last layer has the embeddings'.
    top: tuple[int, ...] = (1024, 1024, 512, 256)
    layer_norm: bool = False
    residual: bool = (
        False  # Then there are no dot products, and all layers are as wide as the last.
    )
    unit_embeddings: bool = False
    piece_rows: int = 5_000_000  # So many consecutive rows are shuffled as one.

    def __post_init__(self) -> None:
        check_limits(self, table_rows=(CHUNKS, 2**24), embedding_width=(1, 256))
        check_limits(self, piece_rows=(1, 2**40))
        check_widths(self, "bottom", "top")
        if self.table_rows % CHUNKS:
            raise InputError(f"model.table_rows must be a multiple of {CHUNKS}.")

    @property
    def table_scale(self) -> float:
        return 1.0 if self.unit_embeddings else self.table_rows**-0.5

    def bottom_widths(self) -> list[int]:
        if self.residual:
            return [self.top[-1]] * RESIDUAL_BOTTOM_LAYERS
        return [*self.bottom, self.embedding_width]

    def top_widths(self) -> list[int]:
        return [self.top[-1]] * RESIDUAL_TOP_LAYERS if self.residual else list(self.top)


def triangle() -> np.ndarray:
    """Where the upper triangle, with the diagonal, lies in the flattened dot products."""
    side = 1 + TOKENS
    return np.ravel_multi_index(np.triu_indices(side), (side, side)).astype(np.int32)
