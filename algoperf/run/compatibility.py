"""What lets submissions for earlier versions of the benchmark run unedited, or says why not."""

import dataclasses
import functools
import importlib
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

from algoperf import spec, terminal
from algoperf.errors import InputError

V05_PACKAGE = "algorithmic_efficiency"
V05_MODULES = {
    "jax": ["spec", "random_utils"],
    "pytorch": ["spec", "random_utils", "pytorch_utils"],
}


def alias_v05_package(framework: str) -> None:
    for suffix in ["", *(f".{name}" for name in V05_MODULES[framework])]:
        sys.modules[V05_PACKAGE + suffix] = importlib.import_module("algoperf" + suffix)


def with_v05_dropout(init: spec.InitOptimizerFn) -> spec.InitOptimizerFn:
    """In v0.5 the runner took the dropout rate from the hyperparameters, not `model_fn`."""

    @functools.wraps(init)
    def init_optimizer_state(workload: Any, params: Any, state: Any, h: Any, rng: Any) -> Any:
        if (rate := getattr(h, "dropout_rate", None)) is not None:
            workload.definition = dataclasses.replace(workload.definition, default_dropout=rate)
        rate = workload.definition.default_dropout
        if getattr(h, "aux_dropout_rate", None) not in (None, rate):
            terminal.warn(f"aux_dropout_rate is ignored: the models have one rate, here {rate}.")
        return init(workload, params, state, h, rng)

    return init_optimizer_state


@functools.cache
def restore_clip_keywords() -> None:
    """The official version of JAX still has NumPy's old names for the bounds. Ours has not."""
    numpy: Any = importlib.import_module("jax.numpy")
    clip = numpy.clip

    @functools.wraps(clip)
    def with_old_names(*args: Any, **keywords: Any) -> Any:
        return clip(*args, **{name.removeprefix("a_"): x for name, x in keywords.items()})

    numpy.clip = with_old_names


def pmap_error(path: Path, error: Exception) -> InputError:
    cause = f"{type(error).__name__}: {error}".splitlines()[0]
    return InputError(
        f"{path} is written in the old pmap style, with a device axis on the parameters and the "
        "batch. Here they have none, and the step is compiled with jax.jit. docs/porting.md shows "
        f"the few lines to change. It failed with {cause}"
    )


def explaining_pmap(function: Callable[..., Any], path: Path) -> Callable[..., Any]:
    """Only a failure at the start tells the old style from a pmap that adds its own axis."""

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        try:
            return function(*args, **keywords)
        except Exception as error:
            if keywords.get("global_step") or isinstance(error, spec.TrainingCompleteError):
                raise
            raise pmap_error(path, error) from None

    return call


def fit_shampoo_group(module: types.ModuleType) -> None:
    """Lets Meta's Distributed Shampoo run on other hardware than its entry's eight GPUs.

    The entry fixes the size of the group that shares the blocks, and that mode allocates on CUDA.
    Which rank computes a block does not change the result.
    """
    if not (hasattr(module, "DDPShampooConfig") and hasattr(module, "DistributedShampoo")):
        return
    torch, original = sys.modules["torch"], module.DDPShampooConfig

    def config(*args: Any, **keywords: Any) -> Any:
        asked = original(*args, **keywords)
        if not torch.distributed.is_initialized():
            _rank_zero(str(module.__package__))
        elif torch.cuda.is_available():
            fits = torch.distributed.get_world_size() % asked.num_trainers_per_group == 0
            return asked if fits else dataclasses.replace(asked, num_trainers_per_group=-1)
        terminal.warn("Distributed Shampoo asks for a group of GPUs. It runs ungrouped instead.")
        return None  # The library's mode for a single device.

    vars(module)["DDPShampooConfig"] = config


def _rank_zero(package: str) -> None:
    """Even in that mode, the library's log messages ask for their rank."""
    for name, module in list(sys.modules.items()):
        if name.startswith(package) and name.endswith(".shampoo_preconditioner_list"):
            vars(module)["dist"] = types.SimpleNamespace(get_rank=lambda: 0)
