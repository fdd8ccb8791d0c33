"""Distributed Shampoo, as it won the AlgoPerf competition (Shi et al. 2023, arXiv 2309.06497).

Each tensor is cut into blocks. For each block, with gradient g at step t:

    L_i = EMA_b2(Gram matrix of g along axis i)
    R_i = (L_i / (1 - b2^t) + eps I)^(-1 / (2 rank)), computed anew every so many steps
    g'  = EMA_b1(g), bias-corrected, with NAdam's look-ahead if `use_nadam`
    a   = g' / (sqrt(EMA_b2(g^2) / (1 - b2^t)) + eps), or g' for the SGD graft
    p   = g' multiplied by R_i along each axis i, scaled to the norm of a. Before the first R: a
    u   = p + decay * theta, with Nesterov momentum if `use_momentum`
    theta -= rate * u
"""

import dataclasses
import math
from typing import Any, Self

from algoperf.baseline import StepOptions, WarmupCosine
from algoperf.baseline.roles import Parameter, Role
from algoperf.errors import InputError

PUBLISHED_FREQUENCY = 100
LEAST_ROOTS = 30  # Within the step hint.
STEPS_PER_MERGED_ROW = 8  # A merged axis of length n needs several times n gradients.
SHORT_RUN = 8192  # Steps. From here on the default point is the published one.
MOST_RATE_FACTOR = 3
GRAFT_ONLY_LENGTH = 1_000_000


@dataclasses.dataclass(frozen=True)
class Hyperparameters(StepOptions):
    """The names of both published search spaces. The defaults are the winner's first point."""

    learning_rate: float = 0.0017486387539278373
    one_minus_beta1: float = 0.06733926164
    one_minus_beta2: float = 0.00448403102
    beta2: float | None = None  # The paper's search space names it so. It wins if given.
    weight_decay: float = 0.08121616522670176
    warmup_factor: float = 0.02
    step_hint_factor: float = 1.0
    dropout_rate: float | None = 0.1
    use_nadam: bool = True
    use_momentum: bool = False
    one_minus_momentum: float = 0.0
    grafting_type: str = "ADAM"
    grafting_epsilon: float = 1e-8
    epsilon: float = 1e-8
    inv_root_override: int = 0
    exponent_multiplier: float = 1.0
    max_preconditioner_dim: int = 1024
    start_preconditioning_step: int = -1  # -1 is the frequency.
    # Without a frequency, `fitted` chooses these three for the length of the run.
    precondition_frequency: int | None = None
    max_merged_dim: int | None = None
    precondition_embeddings: bool | None = None
    # The published points name these, all with these values.
    use_cosine_decay: bool = True
    use_normalized_grafting: bool = False
    communication_dtype: str = "FP32"
    communicate_params: bool = True

    def __post_init__(self) -> None:
        supported: dict[str, list[Any]] = {
            "grafting_type": ["ADAM", "SGD"],
            "use_cosine_decay": [True],
            "use_normalized_grafting": [False],
            "communication_dtype": ["FP32"],
        }
        for name, values in supported.items():
            if getattr(self, name) not in values:
                raise InputError(
                    f"Shampoo's {name} is {getattr(self, name)!r}. Use one of {values}."
                )
        for name in ("max_preconditioner_dim", "precondition_frequency", "max_merged_dim"):
            value = getattr(self, name)
            if value is not None and (not isinstance(value, int) or value < 1):
                raise InputError(f"Shampoo's {name} is {value!r}. Use a whole number above 0.")

    @classmethod
    def default(cls, step_hint: int) -> Self:
        """A short run needs a higher rate, and is over before dropout pays off."""
        if step_hint >= SHORT_RUN:
            return cls()
        factor = min(math.sqrt(SHORT_RUN / step_hint), MOST_RATE_FACTOR)
        return cls(learning_rate=factor * cls.learning_rate, dropout_rate=0.0)

    def fitted(self, step_hint: int) -> Self:
        """Fills in what was left open. A run of the official length gets the published values."""
        frequency = self.precondition_frequency
        merged, embeddings = self.max_preconditioner_dim, True
        if frequency is None:
            frequency = max(1, min(PUBLISHED_FREQUENCY, step_hint // LEAST_ROOTS))
            merged = max(1, min(merged, step_hint // STEPS_PER_MERGED_ROW))
            # Between a short run's roots, most rows of an embedding see too few gradients.
            embeddings = frequency == PUBLISHED_FREQUENCY
        if self.precondition_embeddings is not None:
            embeddings = self.precondition_embeddings
        start = self.start_preconditioning_step
        return dataclasses.replace(
            self,
            one_minus_beta2=self.one_minus_beta2 if self.beta2 is None else 1 - self.beta2,
            precondition_frequency=frequency,
            start_preconditioning_step=frequency if start < 0 else start,
            max_merged_dim=self.max_merged_dim or merged,
            precondition_embeddings=embeddings,
        )

    def schedule(self, step_hint: int) -> WarmupCosine:
        steps = int(self.step_hint_factor * step_hint)
        return WarmupCosine(self.learning_rate, steps, self.warmup_factor)

    def preconditions(self, parameter: Parameter) -> bool:
        is_table = parameter.role == Role.EMBEDDING and len(parameter.shape) == 2
        if is_table and not self.precondition_embeddings:
            return False
        return max(parameter.shape, default=1) < GRAFT_ONLY_LENGTH

    def uses_adam_graft(self, preconditioned: bool) -> bool:
        return self.grafting_type == "ADAM" or not preconditioned

    def exponent(self, rank: int) -> float:
        return -self.exponent_multiplier / (self.inv_root_override or 2 * rank)

    def is_preconditioning(self, t: Any) -> Any:
        return t >= self.start_preconditioning_step

    def roots_are_due(self, t: Any) -> Any:
        on_period = t % self.precondition_frequency == 0
        return self.is_preconditioning(t) & (on_period | (t == self.start_preconditioning_step))
