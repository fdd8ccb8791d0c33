"""`algoperf.backend.Backend` for PyTorch.

A model file has a module `Model(config)` that is called with a batch and a dropout rate, and a
function `output_parameters(config)`. It may have `TYPE_EXCEPTIONS`, where the official parameter
types are not the true ones.
"""

import atexit
import os
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch

from algoperf import spec
from algoperf.backend import KEYS_PER_STEP, STEPS_PER_KEY_BLOCK, Backend
from algoperf.ranks import team
from algoperf.torch_backend import devices, distributed, parameters
from algoperf.torch_backend.losses import ACTIVATIONS, LOSSES
from algoperf.torch_backend.normalisation import BATCH_NORMS

INTEGERS_BY_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def _keys(seed: list[int], count: int) -> list[np.ndarray]:
    return list(np.random.default_rng(seed).integers(2**31 - 1, size=(count, 2), dtype=np.int32))


def _to_host(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()


def _place(value: Any) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_place, value))
    return devices.to_device(value) if isinstance(value, np.ndarray) else value


def _in_bfloat16(model: torch.nn.Module) -> Callable[..., Any]:
    def run(*arguments: Any) -> Any:
        with torch.autocast(devices.device().type, torch.bfloat16):
            outputs = model(*arguments)
        return tuple(x.float() for x in outputs) if isinstance(outputs, tuple) else outputs.float()

    return run


class TorchBackend:
    losses = LOSSES
    activations = ACTIVATIONS
    has_global_arrays = False

    def __init__(self) -> None:
        self._is_compiled = False
        self._first_rate: float | None = None
        self._batch_norms = weakref.WeakKeyDictionary[torch.nn.Module, list[Any]]()

    def processes_per_node(self) -> int:
        is_under_torchrun = "WORLD_SIZE" in os.environ  # Which was told how many to start.
        return 1 if is_under_torchrun else max(1, torch.cuda.device_count())

    def connected(self, ranks: team.Team, timeout: float) -> AbstractContextManager[None]:
        return distributed.connected(ranks, timeout)

    def distribute(self, params: torch.nn.Module) -> torch.nn.Module:
        return distributed.wrap(params)

    def agreed(self, params: torch.nn.Module) -> torch.nn.Module:
        return distributed.unwrap(params)

    def for_this_rank(self, params: torch.nn.Module) -> torch.nn.Module:
        return params

    def gather(self, tensor: torch.Tensor) -> np.ndarray:
        if team.current().size == 1:
            return _to_host(tensor)
        by_rank = _to_host(distributed.from_all_ranks(tensor))
        return np.concatenate(by_rank) if tensor.ndim else by_rank.sum(dtype=np.float64)

    def configure(self, *, tf32: bool, cold: bool) -> None:
        torch.backends.cuda.matmul.allow_tf32 = tf32
        torch.backends.cudnn.benchmark = True
        if cold:
            empty = tempfile.mkdtemp(prefix="algoperf-compile-")
            atexit.register(shutil.rmtree, empty, ignore_errors=True)
            os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["TRITON_CACHE_DIR"] = empty

    def keeping_compiled(self, folder: Path) -> AbstractContextManager[None]:
        return nullcontext()  # Only training is compiled.

    def devices(self) -> list[str]:
        kind = "cpu" if self.on_cpu() else torch.cuda.get_device_name(devices.device())
        return [kind] * team.current().size

    def on_cpu(self) -> bool:
        return devices.device().type == "cpu"

    def to_device(self, batch: spec.Batch) -> spec.Batch:
        return {name: _place(value) for name, value in batch.items()}

    def for_batches(self, function: Callable[[spec.Batch, Any], spec.Batch]) -> Callable[..., Any]:
        # The memory stays channels-last, which convolutions are faster in.
        arrays = SimpleNamespace(
            constant=devices.to_device,
            floats=devices.floats,
            roll=distributed.roll,
            images=lambda x: x.permute(0, 3, 1, 2),
        )
        return lambda batch: function(batch, arrays)

    def wait(self) -> None:
        devices.wait()

    def compile_seconds(self) -> float | None:
        return devices.compile_seconds()

    def trace(self, folder: str) -> Any:
        save = torch.profiler.tensorboard_trace_handler(folder)
        return torch.profiler.profile(on_trace_ready=save)

    def key(self, seed: int) -> spec.RandomState:
        return _keys([seed], 1)[0]

    def seed_of(self, rng: spec.RandomState) -> int:
        return zlib.crc32(np.asarray(rng, np.int64).tobytes())

    def key_block(self, seed: int, block: int) -> list[spec.RandomState]:
        return _keys([seed, block], STEPS_PER_KEY_BLOCK * KEYS_PER_STEP)

    def init_model(
        self, model: ModuleType, config: Any, rng: spec.RandomState
    ) -> spec.ModelInitState:
        torch.manual_seed(int(rng[0]))  # Dropout goes on drawing from this generator.
        return model.Model(config).to(devices.device()), None

    def count_params(self, model: ModuleType, config: Any) -> int:
        with torch.device("meta"):
            return sum(tensor.numel() for tensor in model.Model(config).parameters())

    def describe_params(
        self, params: torch.nn.Module, exceptions: spec.TypeExceptions
    ) -> tuple[spec.ParameterShapeTree, spec.ParameterTypeTree]:
        return parameters.shapes(params), parameters.types(params, exceptions)

    def forward(
        self,
        model: ModuleType,
        config: Any,
        params: torch.nn.Module,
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
        # Evaluation switches the mode of the module inside DDP's wrapper, and not the wrapper's.
        if params.training != train or distributed.inner(params).training != train:
            params.train(train)
        if use_running_average is not None:
            raise ValueError("use_running_average_bn is for JAX. In PyTorch the mode decides.")
        if params not in self._batch_norms:
            found = (each for each in params.modules() if isinstance(each, BATCH_NORMS))
            self._batch_norms[params] = list(found)
        for layer in self._batch_norms[params]:
            if update_batch_norm and not train:
                raise ValueError("batch norm statistics cannot be updated in evaluation mode.")
            layer.track_running_stats = update_batch_norm or not train
        with torch.set_grad_enabled(train and torch.is_grad_enabled()):
            run, rate = _in_bfloat16(params) if bf16 else params, self._rate(dropout_rate)
            if train and team.current().size > 1:
                with distributed.own_random_numbers():
                    return run(batch, rate), None
            return run(batch, rate), None

    def _rate(self, rate: float) -> float | torch.Tensor:
        """A number is compiled in, and lets attention fuse. Later rates share one graph."""
        if not self._is_compiled or rate == 0:
            return rate
        self._first_rate = self._first_rate or rate
        return rate if rate == self._first_rate else torch.full((), rate, device=devices.device())

    def compile(self, params: torch.nn.Module, loss: Callable[..., Any]) -> Callable[..., Any]:
        self._is_compiled, self._first_rate = True, None
        params.compile()  # In place, so that the parameters keep their names.
        return torch.compile(loss)

    def for_evaluation(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @torch.no_grad()
        def evaluate(*args: Any) -> Any:
            if not self._is_compiled:
                return function(*args)
            # Evaluation has many shapes, and would use up the recompilations that training has.
            with torch.compiler.set_stance("force_eager"):
                return function(*args)

        return evaluate

    @torch.no_grad()
    def all_finite(self, params: torch.nn.Module) -> bool:
        return bool(torch.stack([tensor.sum() for tensor in params.parameters()]).sum().isfinite())

    def is_tensor(self, value: object) -> bool:
        return isinstance(value, torch.Tensor)

    def export_tensor(self, tensor: torch.Tensor) -> tuple[np.ndarray, dict[str, Any]]:
        # NumPy does not know bfloat16, so the bits are stored as integers.
        bits = tensor.detach().cpu().view(INTEGERS_BY_SIZE[tensor.element_size()])
        return bits.numpy(), {
            "dtype": str(tensor.dtype).removeprefix("torch."),
            "on_cpu": tensor.device.type == "cpu",
            "memory": tensor.untyped_storage().data_ptr(),
        }

    @torch.no_grad()
    def import_tensor(
        self, data: np.ndarray, details: dict[str, Any], like: Any, claimed: dict[int, int]
    ) -> torch.Tensor:
        tensor = torch.from_numpy(data).view(getattr(torch, details["dtype"]))
        if self.is_tensor(like) and (like.shape, like.dtype) == (tensor.shape, tensor.dtype):
            # In place, since others may refer to it. But not into memory that the fresh state
            # shares between two tensors and the saved state no longer did.
            owner = claimed.setdefault(like.untyped_storage().data_ptr(), details["memory"])
            if owner == details["memory"]:
                return like.copy_(tensor)
        return tensor if details["on_cpu"] else tensor.to(devices.device())

    def random_state(self) -> dict[str, torch.Tensor]:
        on_gpu = {} if self.on_cpu() else {"cuda": torch.cuda.get_rng_state(devices.device())}
        return {"cpu": torch.get_rng_state(), **on_gpu}

    def set_random_state(self, state: dict[str, torch.Tensor]) -> None:
        torch.set_rng_state(state["cpu"])
        if "cuda" in state and not self.on_cpu():
            torch.cuda.set_rng_state(state["cuda"], devices.device())


BACKEND: Backend = TorchBackend()
