"""NAdamW, the AlgoPerf baseline (Dahl et al. 2023, arXiv 2306.07179).

    m = EMA_b1(g), v = EMA_b2(g^2), d = sqrt(v / (1 - b2^t)) + eps
    theta -= rate * ((b1 m + (1 - b1) g) / (1 - b1^t) / d + decay * theta)

The bias correction is Adam's, so this is neither `optax.nadamw` nor `torch.optim.NAdam`.
"""

import dataclasses

from algoperf.baseline import StepOptions, WarmupCosine


@dataclasses.dataclass(frozen=True)
class Hyperparameters(StepOptions):
    """The defaults are the qualification baseline's self-tuning point."""

    learning_rate: float = 0.0017486387539278373
    one_minus_beta1: float = 0.06733926164
    beta2: float = 0.9955159689799007
    epsilon: float = 1e-8
    weight_decay: float = 0.08121616522670176
    warmup_factor: float = 0.02
    dropout_rate: float | None = 0.1

    def schedule(self, step_hint: int) -> WarmupCosine:
        return WarmupCosine(self.learning_rate, step_hint, self.warmup_factor)
