"""The default point of a paper baseline is the middle of its search space."""

import dataclasses
import math

from algoperf.baseline import CosineOptions


def middle(least: float, most: float) -> float:
    """Of a range on a log scale."""
    return math.sqrt(least * most)


@dataclasses.dataclass(frozen=True)
class PaperOptions(CosineOptions):
    """Of two choices the middle is the second, as the sampler counts."""

    learning_rate: float = middle(1e-4, 1e-2)
    label_smoothing: float = 0.2
    dropout_rate: float | None = 0.1
