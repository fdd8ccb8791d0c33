"""What the reference algorithms share in both frameworks. Any submission may import it."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from algoperf import spec
from algoperf.errors import InputError, unknown
from algoperf.workload.registry import get_definition

LOGS_PER_STEP_HINT = 100
MOST_STEPS_BETWEEN_LOGS = 100


@dataclasses.dataclass(frozen=True)
class StepOptions:
    """The hyperparameters of the shared train step. An algorithm's subclass adds its own."""

    dropout_rate: float | None = None  # None is the workload's default.
    label_smoothing: float = 0.0
    grad_clip: float | None = None
    micro_batches: int | None = None  # None leaves it to the runner's flag of that name.

    @classmethod
    def of(cls, hyperparameters: spec.Hyperparameters) -> Self:
        return cls.from_point({} if hyperparameters is None else hyperparameters._asdict())

    @classmethod
    def default(cls, step_hint: int) -> Self:
        """The point of a run that is given none."""
        return cls()

    @classmethod
    def from_point(cls, point: Mapping[str, Any]) -> Self:
        """Returns the default point with the given values. A misspelt name is an error."""
        names = [field.name for field in dataclasses.fields(cls)]
        for name in point:
            if name not in names:
                raise unknown("hyperparameter", name, names)
        options = cls(**point)
        count = options.micro_batches
        if count is not None and (not isinstance(count, int) or count < 1):
            raise InputError(f"micro_batches is {count!r}. Use a whole number above 0.")
        return options

    @classmethod
    def initializer(
        cls, build: Callable[[Any, Any, Self], spec.OptimizerState]
    ) -> spec.InitOptimizerFn:
        """Makes an `init_optimizer_state` of `build(workload, params, options)`."""

        def init_optimizer_state(
            workload: spec.Workload,
            model_params: spec.ParameterContainer,
            model_state: spec.ModelAuxiliaryState,
            hyperparameters: spec.Hyperparameters,
            rng: spec.RandomState,
        ) -> spec.OptimizerState:
            is_given = hyperparameters is not None
            options = cls.of(hyperparameters) if is_given else cls.default(workload.step_hint)
            return build(workload, model_params, options)

        return init_optimizer_state

    def count_micro_batches(self, workload: spec.Workload, arrays: Sequence[spec.Tensor]) -> int:
        """Returns into how many equal parts a batch with these arrays is cut."""
        count = self.micro_batches or workload.micro_batches
        if count == 1:
            return 1
        rows, *others = {len(array) for array in arrays}
        if others:  # Packed graphs have no common rows to cut along.
            return 1
        if rows % count:
            raise InputError(f"micro_batches is {count}, which does not divide {rows} rows.")
        return count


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


@dataclasses.dataclass(frozen=True)
class WarmupLinear:
    """A rate that rises from 0 to its peak, falls linearly to a share of it, and stays there."""

    peak: float
    steps: int
    warmup_factor: float
    decay_steps_factor: float = 1.0  # Of the steps after the warm-up.
    end_factor: float = 0.0

    def __call__(self, step: Any) -> Any:
        """Takes a Python integer, or a JAX one that may be traced."""
        warmup = math.floor(self.warmup_factor * self.steps)
        decay = max(math.floor((self.steps - warmup) * self.decay_steps_factor), 1)
        left = (step < warmup + decay) * (1 - (step - warmup) / decay)
        falling = self.end_factor + (1 - self.end_factor) * left
        return self.peak * ((step < warmup) * (step / max(warmup, 1)) + (step >= warmup) * falling)


@dataclasses.dataclass(frozen=True)
class CosineOptions(StepOptions):
    """What most optimizers need. A subclass adds the rest, and may change the defaults."""

    learning_rate: float = 1e-3
    warmup_factor: float = 0.05
    weight_decay: float = 0.0

    def schedule(self, step_hint: int) -> Callable[[Any], Any]:
        return WarmupCosine(self.learning_rate, step_hint, self.warmup_factor)


def get_batch_size(workload_name: str) -> int:
    """Returns the batch size of the published baselines."""
    return get_definition(workload_name).full.baseline_batch_size


def batch_sizes(**own: int) -> Callable[[str], int]:
    """Returns a `get_batch_size` with the baselines' sizes, but for the workloads named here."""

    def size(name: str) -> int:
        return own.get(name) or own.get(get_definition(name).base) or get_batch_size(name)

    return size


def data_selection(workload: spec.Workload, input_queue: Iterator[spec.Batch], *_: Any) -> Any:
    """Takes the batches as they come."""
    return next(input_queue)


def should_log(workload: spec.Workload, step: int) -> bool:
    """Logging waits for the device, so it is done only now and then."""
    period = min(MOST_STEPS_BETWEEN_LOGS, max(10, workload.step_hint // LOGS_PER_STEP_HINT))
    return workload.metrics_logger is not None and step % period == 0


def require_prepare_for_eval(eval_results: spec.EvalResults | None, step: int) -> None:
    """For a step that has evaluation weights, and finds that they were not swapped in."""
    if eval_results and eval_results[-1][0] == step:
        raise InputError(
            "the optimizer has evaluation weights, but the training weights were evaluated. Add "
            "`prepare_for_eval = step.prepare_for_eval` to the submission."
        )
