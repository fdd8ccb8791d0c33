"""AdamW (Loshchilov and Hutter 2017, arXiv 1711.05101).

m = EMA_b1(g), v = EMA_b2(g^2), d = sqrt(v / (1 - b2^t)) + eps
theta -= rate * (m / (1 - b1^t) / d + decay * theta)
"""

import dataclasses

from reference_algorithms.paper_baselines.defaults import PaperOptions, middle


@dataclasses.dataclass(frozen=True)
class Hyperparameters(PaperOptions):
    one_minus_beta1: float = middle(0.02, 0.5)
    beta2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = middle(0.005, 1)
