"""Schedule-Free AdamW, version 2 of the self-tuning winner (Defazio et al. 2024, arXiv 2405.15682).

    g = the gradient at y = b1 x + (1 - b1) z, and v = EMA_b2(g^2)
    z -= rate * sqrt(1 - b2^t) * (g / (sqrt(v) + eps) + decay * y)
    x += c (z - x), with c = rate^2 / (the sum of rate^2 so far)

The rate warms up and never decays. Between steps the model holds x, which is what is evaluated.
So batch norm's running statistics come from an extra forward pass at x, every third step.
"""

import dataclasses
import math
from typing import Any

from algoperf.baseline import StepOptions

BATCH_SIZES = {"fastmri": 16, "librispeech_conformer": 224, "librispeech_deepspeech": 128}
STEPS_PER_BATCH_NORM_PASS = 3
LEAST_RATE = 1e-8


@dataclasses.dataclass(frozen=True)
class Hyperparameters(StepOptions):
    """The defaults are the entry's self-tuning constants."""

    learning_rate: float = 0.0025
    one_minus_beta1: float = 0.1
    beta2: float = 0.9955159689799007
    epsilon: float = 1e-8
    weight_decay: float = 0.08121616522670176
    warmup_factor: float = 0.015
    label_smoothing: float = 0.2

    def rate(self, t: Any, step_hint: int) -> Any:
        """Takes a Python integer, or a JAX one that may be traced."""
        warmup = max(math.floor(self.warmup_factor * step_hint), 1)
        rate = self.learning_rate * ((t < warmup) * (t / warmup) + (t >= warmup))
        return (rate > LEAST_RATE) * rate + (rate <= LEAST_RATE) * LEAST_RATE
