"""Lion: the sign of a momentum (Chen et al. 2023, arXiv 2302.06675).

theta -= rate * (sign(b1 m + (1 - b1) g) + decay * theta)
m = EMA_b2(g), updated afterwards
"""

import dataclasses

from algoperf.baseline import CosineOptions


@dataclasses.dataclass(frozen=True)
class Hyperparameters(CosineOptions):
    learning_rate: float = 1e-4
    one_minus_beta1: float = 0.1
    beta2: float = 0.99
