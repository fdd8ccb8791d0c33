"""The train step that PyTorch algorithms share: a `torch.optim.Optimizer` becomes a submission.

An optimizer whose `step` cannot do without a closure gets the `Objective`, and takes its gradients
where it likes. One with `train` and `eval` methods has them called, as schedule-free ones expect.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.optim import Optimizer

from algoperf import spec
from algoperf.baseline import StepOptions, require_prepare_for_eval, should_log
from algoperf.torch_backend.objective import Objective


def init(
    optimizer: Optimizer | Sequence[Optimizer],
    schedule: Callable[[int], float] | None,
    options: StepOptions,
    *,
    eval_weights: Callable[[torch.Tensor], torch.Tensor] | None = None,
) -> dict[str, Any]:
    """Returns the optimizer state that `update_params` and `prepare_for_eval` work on.

    Several optimizers step in turn. `schedule` gives a step's rate for the first parameter group,
    and the others keep the ratio to it that they were made with. Without one, the rates are left
    alone. `eval_weights` takes a parameter, and returns the values to evaluate in its place.
    """
    state: dict[str, Any] = {"optimizer": optimizer, "schedule": schedule, "options": options}
    first, *others = _groups(state)
    for group in others:
        if schedule and first.get("lr"):
            group["lr_ratio"] = float(group["lr"] / first["lr"])
    _set_mode(state, "train")
    return state | ({"eval_weights": eval_weights} if eval_weights else {})


def update_params(
    workload: spec.Workload,
    current_param_container: torch.nn.Module,
    model_state: spec.ModelAuxiliaryState,
    batch: spec.Batch,
    optimizer_state: dict[str, Any],
    global_step: int,
    rng: spec.RandomState,
    eval_results: spec.EvalResults | None = None,
    **_: Any,
) -> spec.UpdateReturn:
    model, state = current_param_container, optimizer_state
    if "training_weights" in state:
        _back_to_training(model, state)
    elif "eval_weights" in state or any(hasattr(each, "eval") for each in _optimizers(state)):
        require_prepare_for_eval(eval_results, global_step)
    if state["schedule"]:
        rate = state["schedule"](global_step)
        for group in _groups(state):
            group["lr"] = rate * group.get("lr_ratio", 1)

    metrics: dict[str, torch.Tensor] | None = {} if should_log(workload, global_step) else None
    objective = Objective(workload, state["options"], model, batch, rng, metrics)
    first, *others = _optimizers(state)
    if _needs_closure(first.__class__):
        first.step(objective)
    else:
        objective()
        first.step()
    for optimizer in others:
        optimizer.step()
    if metrics:
        workload.metrics_logger.append_scalar_metrics(metrics, global_step)
    return state, model, model_state


@torch.no_grad()
def prepare_for_eval(
    current_param_container: torch.nn.Module,
    model_state: spec.ModelAuxiliaryState,
    optimizer_state: dict[str, Any],
    **_: Any,
) -> spec.UpdateReturn:
    """Swaps in the evaluation weights, if there are any. The next step swaps them out."""
    model, state = current_param_container, optimizer_state
    if "training_weights" not in state:
        _set_mode(state, "eval")
        swapped = list(model.parameters()) if "eval_weights" in state else []
        state["training_weights"] = [tensor.clone() for tensor in swapped]
        for tensor in swapped:
            tensor.copy_(state["eval_weights"](tensor))
    return state, model, model_state


@torch.no_grad()
def _back_to_training(model: torch.nn.Module, state: dict[str, Any]) -> None:
    if saved := state.pop("training_weights"):
        torch._foreach_copy_(list(model.parameters()), saved)
    _set_mode(state, "train")


def _optimizers(state: dict[str, Any]) -> Sequence[Any]:
    optimizer = state["optimizer"]
    return optimizer if isinstance(optimizer, list | tuple) else [optimizer]


def _groups(state: dict[str, Any]) -> list[dict[str, Any]]:
    return [group for optimizer in _optimizers(state) for group in optimizer.param_groups]


def _set_mode(state: dict[str, Any], mode: str) -> None:
    for optimizer in _optimizers(state):
        if hasattr(optimizer, mode):
            getattr(optimizer, mode)()


@functools.cache
def _needs_closure(kind: Any) -> bool:
    closure = inspect.signature(kind.step).parameters.get("closure")
    return closure is not None and closure.default is closure.empty
