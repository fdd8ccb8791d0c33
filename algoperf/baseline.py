"""What the reference algorithms share in both frameworks. Any submission may import it."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any, Self

from algoperf import spec
from algoperf.errors import unknown
from algoperf.workload.registry import get_definition

LOGS_PER_STEP_HINT = 100
MOST_STEPS_BETWEEN_LOGS = 100


@dataclasses.dataclass(frozen=True)
class StepOptions:
    """The hyperparameters of the shared train step. An algorithm's subclass adds its own."""

    dropout_rate: float | None = None  # None is the workload's default.
    label_smoothing: float = 0.0
    grad_clip: float | None = None

    @classmethod
    def of(cls, hyperparameters: spec.Hyperparameters) -> Self:
        return cls.from_point({} if hyperparameters is None else hyperparameters._asdict())

    @classmethod
    def from_point(cls, point: Mapping[str, Any]) -> Self:
        """Returns the default point with the given values. A misspelt name is an error."""
        names = [field.name for field in dataclasses.fields(cls)]
        for name in point:
            if name not in names:
                raise unknown("hyperparameter", name, names)
        return cls(**point)


@dataclasses.dataclass(frozen=True)
class WarmupCosine:
    """A rate that rises from 0 to its peak, falls to 0 along a cosine, and stays there."""

    peak: float
    steps: int
    warmup_factor: float

    def __call__(self, step: Any) -> Any:
        """Takes a Python integer, or a JAX one that may be traced."""
        warmup = math.floor(self.warmup_factor * self.steps)
        decay = max(self.steps - warmup, 1)
        cos = math.cos if isinstance(step, int) else step.__array_namespace__().cos
        rising = step / max(warmup, 1)
        falling = (1 + cos(math.pi * (step - warmup) / decay)) / 2
        is_falling = (step >= warmup) & (step < warmup + decay)
        return self.peak * ((step < warmup) * rising + is_falling * falling)


def get_batch_size(workload_name: str) -> int:
    """Returns the batch size of the published baselines."""
    return get_definition(workload_name).full.baseline_batch_size


def data_selection(workload: spec.Workload, input_queue: Iterator[spec.Batch], *_: Any) -> Any:
    """Takes the batches as they come."""
    return next(input_queue)


def should_log(workload: spec.Workload, step: int) -> bool:
    """Logging waits for the device, so it is done only now and then."""
    period = min(MOST_STEPS_BETWEEN_LOGS, max(10, workload.step_hint // LOGS_PER_STEP_HINT))
    return workload.metrics_logger is not None and step % period == 0
