"""The fixed API between a submission and the benchmark. It imports no framework.

docs/submissions.md says when each function is called and what is on the clock.
"""

import abc
import dataclasses
import enum
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias


class LossType(enum.Enum):
    SOFTMAX_CROSS_ENTROPY = 0
    SIGMOID_CROSS_ENTROPY = 1
    MEAN_SQUARED_ERROR = 2
    CTC_LOSS = 3
    MEAN_ABSOLUTE_ERROR = 4


class ForwardPassMode(enum.Enum):
    TRAIN = 0
    EVAL = 1


class ParameterType(enum.Enum):
    WEIGHT = 0
    BIAS = 1
    CONV_WEIGHT = 2
    BATCH_NORM_SCALE = 3
    BATCH_NORM_BIAS = 4
    LAYER_NORM_SCALE = 5
    LAYER_NORM_BIAS = 6
    EMBEDDING = 7
    ATTENTION_Q = 8
    ATTENTION_K = 9
    ATTENTION_V = 10
    ATTENTION_OUT = 11
    ATTENTION_QKV = 12
    ATTENTION_KV = 13
    ATTENTION_BIAS = 14


class TrainingCompleteError(Exception):
    """Raised by a submission to end its trial. The step that raises it does not count."""


@dataclasses.dataclass(frozen=True)
class ShapeTuple:
    """A parameter's shape. It is not a tuple, so that JAX takes it for a leaf."""

    shape_tuple: tuple[int, ...]


Tensor: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...] | ShapeTuple
Batch: TypeAlias = dict[str, Any]
Hyperparameters: TypeAlias = Any  # A namedtuple, or None when self-tuning.
ModelAuxiliaryState: TypeAlias = Any
OptimizerState: TypeAlias = Any
ParameterContainer: TypeAlias = Any  # A nested dict in JAX, a module in PyTorch.
ParameterKey: TypeAlias = str
ParameterShapeTree: TypeAlias = dict[str, Any]
ParameterTypeTree: TypeAlias = dict[str, Any]
TypeExceptions: TypeAlias = Mapping[str, ParameterType]  # By a pattern of parameters' whole names.
RandomState: TypeAlias = Any
Timing: TypeAlias = float
Steps: TypeAlias = int
EvalResults: TypeAlias = list[tuple[int, dict[str, float]]]
ModelInitState: TypeAlias = tuple[ParameterContainer, ModelAuxiliaryState]
UpdateReturn: TypeAlias = tuple[OptimizerState, ParameterContainer, ModelAuxiliaryState]
InitOptimizerFn: TypeAlias = Callable[..., OptimizerState]
UpdateParamsFn: TypeAlias = Callable[..., UpdateReturn]
PrepareForEvalFn: TypeAlias = Callable[..., UpdateReturn]
DataSelectionFn: TypeAlias = Callable[..., Batch]


class Workload(abc.ABC):
    """What a submission may use of the problem that it trains."""

    step_hint: int  # The number of steps that a schedule should span.
    max_allowed_runtime_sec: float
    eval_period_time_sec: float
    loss_type: LossType
    target_metric_name: str
    param_shapes: ParameterShapeTree
    model_params_types: ParameterTypeTree
    micro_batches: int = 1  # Into how many parts the user asks that a batch be cut, to fit.
    metrics_logger: Any  # Has `append_scalar_metrics(metrics, global_step)`; None outside a trial.

    @abc.abstractmethod
    def init_model_fn(self, rng: RandomState) -> ModelInitState:
        """Returns fresh parameters and model state."""

    @abc.abstractmethod
    def model_fn(
        self,
        params: ParameterContainer,
        augmented_and_preprocessed_input_batch: Batch,
        model_state: ModelAuxiliaryState,
        mode: ForwardPassMode,
        rng: RandomState,
        update_batch_norm: bool,
        dropout_rate: float | None = None,
    ) -> tuple[Tensor, ModelAuxiliaryState]:
        """Returns the logits and the new model state. No rate means the workload's default."""

    @abc.abstractmethod
    def loss_fn(
        self,
        label_batch: Tensor,
        logits_batch: Tensor,
        mask_batch: Tensor | None = None,
        label_smoothing: float = 0.0,
    ) -> dict[str, Tensor]:
        """Returns `summed`, `n_valid_examples` and `per_example`, for this process's rows."""


# The signatures that a submission implements.


def get_batch_size(workload_name: str) -> int:
    """Returns the global batch size for the full-scale workload."""
    raise NotImplementedError


def init_optimizer_state(
    workload: Workload,
    model_params: ParameterContainer,
    model_state: ModelAuxiliaryState,
    hyperparameters: Hyperparameters,
    rng: RandomState,
) -> OptimizerState:
    """Returns the optimizer's first state. It runs off the clock."""
    raise NotImplementedError


def data_selection(
    workload: Workload,
    input_queue: Iterator[Batch],
    optimizer_state: OptimizerState,
    current_param_container: ParameterContainer,
    model_state: ModelAuxiliaryState,
    hyperparameters: Hyperparameters,
    global_step: int,
    rng: RandomState,
) -> Batch:
    """Returns the batch for the next step."""
    raise NotImplementedError


def update_params(
    workload: Workload,
    current_param_container: ParameterContainer,
    current_params_types: ParameterTypeTree,
    model_state: ModelAuxiliaryState,
    hyperparameters: Hyperparameters,
    batch: Batch,
    loss_type: LossType,
    optimizer_state: OptimizerState,
    eval_results: EvalResults,
    global_step: int,
    rng: RandomState,
    train_state: Mapping[str, Any] | None = None,
) -> UpdateReturn:
    """Takes one step. `train_state` is passed only if the signature names it."""
    raise NotImplementedError


def prepare_for_eval(
    workload: Workload,
    current_param_container: ParameterContainer,
    current_params_types: ParameterTypeTree,
    model_state: ModelAuxiliaryState,
    hyperparameters: Hyperparameters,
    loss_type: LossType,
    optimizer_state: OptimizerState,
    eval_results: EvalResults,
    global_step: int,
    rng: RandomState,
) -> UpdateReturn:
    """Optional. Returns what is evaluated; training goes on from it."""
    raise NotImplementedError
