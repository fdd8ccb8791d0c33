"""SGD with heavy-ball momentum (Polyak 1964).

    u = g + decay * theta, b = b1 b + u
    theta -= rate * b

After the warm-up the rate falls linearly to `end_factor` of its peak, and stays there.
"""

import dataclasses

from algoperf.baseline import WarmupLinear
from reference_algorithms.paper_baselines.defaults import PaperOptions, middle


@dataclasses.dataclass(frozen=True)
class Hyperparameters(PaperOptions):
    learning_rate: float = middle(0.02, 5)
    one_minus_beta1: float = middle(0.005, 0.3)
    weight_decay: float = middle(1e-7, 5e-5)
    decay_steps_factor: float = 0.9  # Of the steps after the warm-up.
    end_factor: float = 0.01

    def schedule(self, step_hint: int) -> WarmupLinear:
        shape = self.warmup_factor, self.decay_steps_factor, self.end_factor
        return WarmupLinear(self.learning_rate, step_hint, *shape)
