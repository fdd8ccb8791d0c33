"""What the harness needs from a framework, and the choice between the two."""

import functools
import gc
import importlib
import importlib.util
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from algoperf import spec
from algoperf.allocator import collector_paused
from algoperf.errors import InputError, unknown
from algoperf.ranks.team import Team

# Each framework's import name, which also begins the names of its backend and model files.
FRAMEWORKS = {"jax": "jax", "pytorch": "torch"}
KEYS_PER_STEP = 2  # One for `data_selection`, one for `update_params`.
STEPS_PER_KEY_BLOCK = 64


class Backend(Protocol):
    """Implemented by `jax_backend.backend` and `torch_backend.backend`."""

    @property
    def losses(self) -> Mapping[str, Callable[..., dict[str, spec.Tensor]]]:
        """Loss functions by name, each with the arguments of `Workload.loss_fn`."""

    @property
    def activations(self) -> Mapping[spec.LossType, Callable[[spec.Tensor], spec.Tensor]]:
        """What turns logits into predictions, for the losses that need it."""

    # Ranks

    @property
    def has_global_arrays(self) -> bool:
        """Whether a batch on the devices is the global one, and not this rank's share."""

    def processes_per_node(self) -> int:
        """Returns how many ranks it takes to use this node's devices."""

    def connected(self, ranks: Team, timeout: float) -> AbstractContextManager[None]:
        """Within it the ranks' devices work as one. Enter it before any is used."""

    def distribute(self, params: spec.ParameterContainer) -> spec.ParameterContainer:
        """Returns the model as a submission trains it on all ranks."""

    def agreed(self, params: spec.ParameterContainer) -> spec.ParameterContainer:
        """Undoes `distribute`, and gives all ranks the same running statistics."""

    def for_this_rank(self, params: spec.ParameterContainer) -> spec.ParameterContainer:
        """Returns `agreed` parameters for work that a rank does without the others."""

    def gather(self, tensor: spec.Tensor) -> np.ndarray:
        """Of a result on a batch, returns the global batch's: a scalar's sum, or all the rows."""

    # Devices

    def configure(self, *, tf32: bool, cold: bool) -> None:
        """Sets the matmul precision and, if `cold`, turns off the compiler's disk cache."""

    def keeping_compiled(self, folder: Path) -> AbstractContextManager[None]:
        """What is compiled within it is kept for later runs. It is for work off the clock."""

    def devices(self) -> list[str]:
        """Returns the kind of each device that shares a batch, on all ranks."""

    def on_cpu(self) -> bool: ...

    def to_device(self, batch: spec.Batch) -> spec.Batch:
        """Places this rank's rows on its devices. The NumPy arrays may be nested in tuples."""

    def for_batches(self, function: Callable[[spec.Batch, Any], spec.Batch]) -> Callable[..., Any]:
        """Returns `function(batch, arrays)` as a fast function of a batch on the device.

        `arrays` has the framework's `constant(numpy_array)`, `floats(x)`, `roll(x, shift, axis)`
        and `images(x)`, which turns [batch, height, width, channel] into its own layout.
        """

    def wait(self) -> None:
        """Returns when the devices have done all the work that is queued."""

    def compile_seconds(self) -> float | None:
        """Returns this process's time in the compiler so far, if the framework tells."""

    def trace(self, folder: str) -> Any:
        """Returns a context that writes the framework's profile to `folder`."""

    # Random keys

    def key(self, seed: int) -> spec.RandomState: ...

    def seed_of(self, rng: spec.RandomState) -> int:
        """Returns a NumPy seed that stands for the key."""

    def key_block(self, seed: int, block: int) -> list[spec.RandomState]:
        """Returns the keys of `STEPS_PER_KEY_BLOCK` steps, drawn together to save time."""

    # Models

    def init_model(
        self, model: ModuleType, config: Any, rng: spec.RandomState
    ) -> spec.ModelInitState: ...

    def count_params(self, model: ModuleType, config: Any) -> int:
        """Without initialising them."""

    def describe_params(
        self, params: spec.ParameterContainer, exceptions: spec.TypeExceptions
    ) -> tuple[spec.ParameterShapeTree, spec.ParameterTypeTree]: ...

    def forward(
        self,
        model: ModuleType,
        config: Any,
        params: spec.ParameterContainer,
        state: spec.ModelAuxiliaryState,
        batch: spec.Batch,
        rng: spec.RandomState,
        *,
        train: bool,
        update_batch_norm: bool,
        use_running_average: bool | None,
        dropout_rate: float,
        bf16: bool,
    ) -> tuple[spec.Tensor, spec.ModelAuxiliaryState]:
        """With `bf16`, products take their factors in bfloat16. The outputs stay float32."""

    def compile(
        self, params: spec.ParameterContainer, loss: Callable[..., Any]
    ) -> Callable[..., Any]:
        """Compiles the model in place, where that is the runner's job. Returns the loss to use."""

    def for_evaluation(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Returns `function` made fast for calls that need no gradient."""

    def all_finite(self, params: spec.ParameterContainer) -> bool: ...

    # Checkpoints

    def is_tensor(self, value: object) -> bool: ...

    def export_tensor(self, tensor: spec.Tensor) -> tuple[np.ndarray, dict[str, Any]]:
        """Returns the tensor's data, and as JSON what else `import_tensor` needs.

        Its entry `memory`, if any, is equal for tensors that share theirs.
        """

    def import_tensor(
        self, data: np.ndarray, details: dict[str, Any], like: Any, claimed: dict[int, int]
    ) -> spec.Tensor:
        """Rebuilds a tensor. `like` is what a fresh trial has in its place, if anything.

        `claimed` starts empty for each checkpoint, and is the backend's to track memory with.
        """

    def random_state(self) -> Any:
        """Returns the state of the framework's global generators."""

    def set_random_state(self, state: Any) -> None: ...


_last_loaded: str | None = None


def is_installed(framework: str) -> bool:
    return importlib.util.find_spec(FRAMEWORKS[framework]) is not None


def default_framework() -> str:
    """Returns the framework in use; before there is one, JAX if it is installed."""
    return _last_loaded or next(filter(is_installed, FRAMEWORKS), "jax")


def require(framework: str) -> None:
    if framework not in FRAMEWORKS:
        raise unknown("framework", framework, FRAMEWORKS)
    if not is_installed(framework):
        raise InputError(
            f"the framework {framework} is not installed. In the algoperf folder, run: "
            f"pip install -c constraints.txt '.[{framework}]'"
        )


def load_backend(framework: str) -> Backend:
    global _last_loaded
    require(framework)
    _last_loaded = framework
    return _import_backend(framework)


@functools.cache
def _import_backend(framework: str) -> Backend:
    with collector_paused():
        module = importlib.import_module(f"algoperf.{FRAMEWORKS[framework]}_backend.backend")
        gc.freeze()  # A framework stays for good.
    backend: Backend = module.BACKEND
    return backend
