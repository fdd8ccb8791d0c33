"""AdEMAMix: AdamW with a second, slow momentum (Pagliardini et al. 2024, arXiv 2409.03137).

    m = EMA_b1(g), s = EMA_b3(g), with AdamW's d
    theta -= rate * ((m / (1 - b1^t) + alpha s) / d + decay * theta)

Over the step hint, alpha rises linearly from 0, and the half-life of b3 from that of b1.
"""

import dataclasses
import math
from typing import Any

from algoperf.baseline import CosineOptions


@dataclasses.dataclass(frozen=True)
class Hyperparameters(CosineOptions):
    one_minus_beta1: float = 0.1
    beta2: float = 0.999
    beta3: float = 0.9999
    alpha: float = 5.0
    epsilon: float = 1e-8

    def slow(self, t: Any, step_hint: int) -> tuple[Any, Any]:
        """Returns b3 and alpha at step t, a Python integer or a traced one."""
        done = (t < step_hint) * (t / step_hint) + (t >= step_hint)
        first = 1 / math.log(1 - self.one_minus_beta1) if self.one_minus_beta1 < 1 else 0
        memory = (1 - done) * first + done / math.log(self.beta3)
        return math.e ** (1 / memory), done * self.alpha
