"""LAMB: AdamW with a trust ratio for each tensor (You et al. 2019, arXiv 1904.00962).

u = m / (1 - b1^t) / d + decay * theta, with AdamW's m and d
theta -= rate * u * |theta| / |u|, the ratio being 1 if either norm is 0
"""

import dataclasses

from reference_algorithms.paper_baselines.defaults import PaperOptions, middle


@dataclasses.dataclass(frozen=True)
class Hyperparameters(PaperOptions):
    one_minus_beta1: float = middle(0.05, 0.3)
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = middle(0.001, 1)
